"""Tree to text: infix for people and prompts, NumPy source, and SymPy."""

import itertools
import keyword
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from eqsmith.equations import tree as t
from eqsmith.equations.functions import FUNCTIONS
from eqsmith.equations.numbers import notable
from eqsmith.equations.tree import Node

SUM, PRODUCT, POWER, ATOM = range(4)


def quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


def named(node: Node, taken: Collection[str] = ()) -> Node:
    """Call the constants without a given name c0, c1, ..., in the order in which they print."""
    used = {leaf.name for leaf in t.constants(node)} | node.columns | set(taken)
    fresh = (name for i in itertools.count() if (name := f"c{i}") not in used)
    leaves = [t.constant(leaf.value, leaf.name or f"_{i}_") for i, leaf in enumerate(t.constants(node))]
    names: dict[str, str] = {}

    def note(leaf: Node) -> str:
        if leaf.name not in names:
            names[leaf.name] = next(fresh) if leaf.name.startswith("_") else leaf.name
        return ""

    Printer(constant=note, signed=False).text(t.with_constants(node, iter(leaves)))
    return t.with_constants(node, (t.constant(leaf.value, names[leaf.name]) for leaf in leaves))


def digits(value: float, count: int = 6) -> str:
    return f"{value:.{count}g}".replace("e+", "e").replace("e0", "e").replace("e-0", "e-")


@dataclass
class Printer:
    """With `signed`, a constant's sign is printed as an operator and `constant` gives its size."""

    constant: Callable[[Node], str] = lambda leaf: digits(abs(leaf.value))
    signed: bool = True
    column: Callable[[str], str] = quoted
    functions: Mapping[str, str] = field(default_factory=dict)
    pi: str = "pi"

    def text(self, node: Node, within: int = SUM) -> str:
        negative, body, level = self._unsigned(node)
        if negative:
            body, level = f"-{body}", SUM
        return f"({body})" if level < within else body

    def _unsigned(self, node: Node) -> tuple[bool, str, int]:
        if node.op == "column":
            return False, self.column(node.name), ATOM
        if node.op == "constant":
            return self.signed and node.value < 0, self.constant(node), ATOM
        if node.op == "+":
            ordered = sorted(node.args, key=lambda term: not term.columns and not term.is_number(1))
            parts = [self._unsigned(term) for term in ordered]
            parts.insert(0, parts.pop(next((i for i, p in enumerate(parts) if not p[0]), 0)))
            joined = "".join(f" {'-' if minus else '+'} {body}" for minus, body, _ in parts[1:])
            return False, "-" * parts[0][0] + parts[0][1] + joined, SUM
        if node.op in ("*", "number") or self._divides(node):
            return self._product(node)
        if node.op == "^":
            base, exponent = node.args
            if exponent.is_number(0.5):
                return False, self._call("sqrt", self.text(base)), ATOM
            return False, f"{self.text(base, ATOM)}**{self.text(exponent, ATOM)}", POWER
        if node.op == t.HOLE:
            return False, self.text(node.args[0], POWER), POWER
        return False, self._call(node.op, ", ".join(map(self.text, node.args))), ATOM

    def _call(self, function: str, arguments: str) -> str:
        return f"{self.functions.get(function, function)}({arguments})"

    @staticmethod
    def _divides(node: Node) -> bool:
        return node.op == "^" and node.args[1].op == "number" and node.args[1].value < 0

    def _product(self, node: Node) -> tuple[bool, str, int]:
        negative, top, bottom = False, list[str](), list[str]()
        for factor in sorted(t.factors(node), key=lambda f: (bool(f.columns), f.size > 3, f.size)):
            if factor.op == "number":
                negative ^= factor.value < 0
                self._number(abs(factor.value), top, bottom)
            elif self._divides(factor):
                base, exponent = factor.args
                inverse = base if exponent.value == -1 else Node("^", (base, t.number(-exponent.value)))
                bottom.append(self.text(inverse, POWER))
            else:
                minus, body, level = self._unsigned(factor)
                negative ^= minus
                top.append(f"({body})" if level < POWER else body)
        body = "*".join(top) or "1"
        if bottom:
            body += f"/{bottom[0]}" if len(bottom) == 1 else f"/({'*'.join(bottom)})"
        return negative, body, PRODUCT if bottom or len(top) > 1 or "**" in body else ATOM

    def _number(self, value: float, top: list[str], bottom: list[str]) -> None:
        entry = notable(value)
        short = len(repr(value)) <= 5 and entry and entry.ratio.denominator > 4
        if not entry or short:
            top.append(repr(value).removesuffix(".0"))
        elif entry.root > 1:
            inner = t.number(entry.ratio * math.pi**entry.pi)
            top.append(self.text(Node("^", (inner, t.number(1 / entry.root)))))
        else:
            for part, side in ((entry.ratio.numerator, top), (entry.ratio.denominator, bottom)):
                side.extend([str(part)] * (part > 1))
            if entry.pi:
                (top if entry.pi > 0 else bottom).append(self.pi + "**2" * (abs(entry.pi) == 2))


def infix(node: Node, columns: Collection[str] = (), constant: Any = None) -> str:
    """With the constants' values. `parse` reads it back."""
    printer = Printer(pi="π" if "pi" in columns or "pi" in node.columns else "pi")
    printer.constant = constant or printer.constant
    return printer.text(node)


def skeleton(node: Node, columns: Collection[str] = ()) -> str:
    """With the constants' names."""
    pi = "π" if "pi" in columns or "pi" in node.columns else "pi"
    return Printer(lambda leaf: leaf.name, signed=False, pi=pi).text(named(node, columns))


def identifiers(names: Collection[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """A distinct Python identifier for each name: the name itself where it can be one."""
    result: dict[str, str] = {}
    for name in names:
        safe = "".join(c if f"_{c}".isidentifier() else "_" for c in name)
        safe = name if name.isidentifier() else safe.strip("_")
        safe = safe if safe.isidentifier() else f"x{safe}"
        while keyword.iskeyword(safe) or safe in reserved or safe in result.values():
            safe += "_"
        result[name] = safe
    return result


def numpy_source(node: Node, inputs: Collection[str], name: str) -> str:
    arguments = identifiers(inputs, {"np", "scipy", *t.functions_in(node)})
    functions = {key: function.numpy for key, function in FUNCTIONS.items()}
    printer = Printer(lambda leaf: repr(abs(leaf.value)), True, arguments.__getitem__, functions, "np.pi")
    lines = ["import numpy as np", *["import scipy.special"] * ("erf" in t.functions_in(node))]
    lines += ["", "", f"def {name}({', '.join(arguments.values())}):"]
    lines += [f"    {safe} = np.asarray({safe}, dtype=float)" for safe in arguments.values()]
    return "\n".join([*lines, f"    return {printer.text(node)}", ""])


def to_sympy(node: Node, constant: Callable[[Node], str] = lambda leaf: repr(leaf.value)) -> Any:
    import sympy

    if node.op == "column":
        return sympy.Symbol(node.name)
    if node.op == "constant":
        return sympy.Float(constant(node), 17)
    if node.op == "number":
        entry = notable(node.value)
        if not entry:
            whole = node.value.is_integer() and abs(node.value) < 1e6
            return sympy.Integer(int(node.value)) if whole else sympy.Float(repr(node.value), 17)
        size = (sympy.Rational(entry.ratio) * sympy.pi**entry.pi) ** sympy.Rational(1, entry.root)
        return size if node.value > 0 else -size
    special = {
        "+": sympy.Add, "*": sympy.Mul, "^": sympy.Pow, "abs": sympy.Abs, "min": sympy.Min,
        "max": sympy.Max, "log10": lambda x: sympy.log(x, 10), t.HOLE: lambda x: x,
    }  # fmt: skip
    if node.op in special:
        build = special[node.op]
    elif node.op in FUNCTIONS and not FUNCTIONS[node.op].user:
        build = getattr(sympy, node.op)
    else:
        build = sympy.Function(node.op)
    return build(*[to_sympy(arg, constant) for arg in node.args])
