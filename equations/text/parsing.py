"""Text to tree. The text is read with `ast` against an allow-list and never evaluated."""

import ast
import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence

from eqsmith.equations import tree as t
from eqsmith.equations.errors import ExpressionError, not_among
from eqsmith.equations.functions import FUNCTIONS
from eqsmith.equations.text.columns import bare_names
from eqsmith.equations.tree import Node

MAX_CHARACTERS = 4000
MAX_NODES = 400
MAX_DEPTH = 40

_ALIASES = {
    "ln": "log",
    "fabs": "abs",
    "absolute": "abs",
    "minimum": "min",
    "maximum": "max",
}
_RECIPROCALS = {
    "cot": "tan",
    "sec": "cos",
    "csc": "sin",
    "coth": "tanh",
    "sech": "cosh",
    "csch": "sinh",
}
_SPELLINGS = str.maketrans(
    {"^": "**", "×": "*", "·": "*", "⋅": "*", "−": "-", "÷": "/", "²": "**2", "³": "**3", "\n": " "}
)
_OPERATORS: dict[type, Callable[[Node, Node], Node]] = {
    ast.Add: t.add,
    ast.Sub: t.subtract,
    ast.Mult: t.multiply,
    ast.Div: t.divide,
    ast.Pow: t.power,
}
_MARK = "_column_"


def parse(text: str, columns: Sequence[str], *, holes: bool = False) -> Node:
    """Read an infix expression. A name that is not a column or π is a constant to fit.

    A column may be written without its unit.

    With `holes`, a call of an unknown function on columns marks a part to search for.
    """
    if len(text) > MAX_CHARACTERS:
        raise ExpressionError(f"The expression has over {MAX_CHARACTERS} characters.", "too-large")
    source = _mark_columns(text, columns).translate(_SPELLINGS).strip()
    source = re.sub(r"\b(np|numpy|math|sp|sympy)\.(?=[A-Za-z])", "", source)
    source = re.sub(r"\blambda\b", "lambda_", source)
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ExpressionError(f"Cannot read {text!r} as an expression.") from None
    if sum(isinstance(part, ast.expr) for part in ast.walk(body)) > MAX_NODES:
        raise ExpressionError(f"The expression has over {MAX_NODES} parts.", "too-large")
    return _Reader(text, columns, holes).read(body, 0)


def _mark_columns(text: str, columns: Sequence[str]) -> str:
    """Swap column names for identifiers, so that any name at all can be one."""
    meanings = bare_names(columns) | {name: [name] for name in columns}
    present = [spelling for spelling in meanings if spelling in text]
    patterns = []
    for spelling in sorted(present, key=len, reverse=True):
        patterns.append(f"`{re.escape(spelling)}`")
        if not re.fullmatch(r"[\W\d]*", spelling):  # a column called 2 or - needs its backticks
            called = r"(?!\s*\()" if _function_called(spelling) else ""
            patterns.append(rf"(?<![\w.]){re.escape(spelling)}(?![^\W²³]){called}")

    def mark(found: re.Match[str]) -> str:
        name, *others = meanings.get(found[0]) or meanings[found[0][1:-1]]
        if others:
            raise ExpressionError(f"{found[0]} may mean `{name}` or `{others[0]}`. Write it so.")
        return f"{_MARK}{columns.index(name)}"

    return re.sub("|".join(patterns), mark, text) if patterns else text


def _function_called(written: str) -> str | None:
    name = written if written in FUNCTIONS else re.sub("^arc", "a", written.lower())
    name = _ALIASES.get(name, name)
    return name if name in (*FUNCTIONS, *_RECIPROCALS, "pow", "power", "log2") else None


class _Reader:
    def __init__(self, text: str, columns: Sequence[str], holes: bool) -> None:
        self.text, self.holes = text, holes
        # Python folds look-alike letters, such as the two mus, to one.
        nodes = {name: t.column(name, place) for place, name in enumerate(columns)}
        bare = {b: nodes[full[0]] for b, full in bare_names(columns).items() if len(full) == 1}
        self.columns = {unicodedata.normalize("NFKC", n): x for n, x in (bare | nodes).items()}
        self.columns |= {f"{_MARK}{place}": x for place, x in enumerate(nodes.values())}

    def read(self, part: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise ExpressionError(f"The expression nests over {MAX_DEPTH} deep.", "too-large")
        match part:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                if value < 1e308:
                    return t.number(value)
            case ast.Name(id=name) if name in self.columns:
                return self.columns[name]
            case ast.Name(id="pi" | "π"):
                return t.number(math.pi)
            case ast.Name(id=name):
                return t.constant(name="lambda" if name == "lambda_" else name)
            case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=int() as index)):
                if name not in self.columns:
                    return t.constant(name=f"{name}{index}")
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                inner = self.read(operand, depth + 1)
                return t.multiply(t.MINUS_ONE, inner) if isinstance(sign, ast.USub) else inner
            case ast.BinOp(left=ast.Name(id="e"), op=ast.Pow()) if "e" not in self.columns:
                # Only with a column in the exponent: the e of e**n may well be a half-way dose.
                exponent = self.read(part.right, depth + 1)
                if exponent.columns:
                    return t.call("exp", exponent)
                return t.power(t.constant(name="e"), exponent)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                chained = not isinstance(op, ast.Pow)
                return _OPERATORS[type(op)](
                    self.read(left, depth + (not chained)), self.read(right, depth + 1)
                )
            case ast.Call(func=ast.Name(id=name), args=[_, *_] as args, keywords=[]):
                return self.call(name, [self.read(arg, depth + 1) for arg in args])
        raise ExpressionError(
            f"{self.text!r} may hold only numbers, names, + - * / ** and calls of functions."
        )

    def call(self, written: str, args: list[Node]) -> Node:
        name = _function_called(written)
        if written in self.columns and not name:
            column = self.columns[written].name
            raise ExpressionError(f"{column!r} is a column: put * before the '('.")
        if name in ("pow", "power") and len(args) == 2:
            return t.power(*args)
        if name == "log2":
            return t.divide(self.call("log", args), t.number(math.log(2)))
        if name and name in _RECIPROCALS:
            return t.power(self.call(_RECIPROCALS[name], args), -1)
        if name and name in FUNCTIONS:
            if len(args) != FUNCTIONS[name].arity:
                raise ExpressionError(f"{written} takes {FUNCTIONS[name].arity} argument(s).")
            return t.call(name, *args)
        if self.holes and all(arg.op == "column" for arg in args):
            return Node(t.HOLE, (t.add(*args),), name=written)
        raise ExpressionError(not_among("function", written, FUNCTIONS), "unknown-function")
