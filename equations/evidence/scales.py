"""Scales and offsets. They depend on the units, so they are fitted, unless the data pin them."""

import math
from collections.abc import Collection

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.evidence.prior import PRIOR
from eqsmith.equations.numbers import PLAIN_COST, near
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.numerics.program import Program, evaluate
from eqsmith.equations.tree import Node

SCALE_RANGE = math.log(100)  # a scale that is not round could be anywhere over two decades
FAR_FROM_ZERO = 8.0  # times a column's range
LEAST_ORIGIN = 1000.0


def from_origin(column: Node, x: Array) -> Node:
    """The column, counted from a round value before its rows if they lie far from zero.

    exp(k*x) cannot be computed for timestamps, and its scale means nothing for years.
    """
    low, span = float(x.min()), float(np.ptp(x))
    if not span or low < max(FAR_FROM_ZERO * span, LEAST_ORIGIN):
        return column
    decade = 10.0 ** math.floor(math.log10(span))
    return t.subtract(column, t.number(float(f"{low // decade * decade:.15g}")))


def _is_from_origin(node: Node) -> bool:
    ops = [arg.op for arg in node.args]
    return node.op == "+" and ops == ["number", "column"] and -node.args[0].value >= LEAST_ORIGIN


def freed(node: Node, kept: Collection[str] = ()) -> Node:
    """The same curve in a form that holds in any units: each scale and offset is a constant.

    Constants stay tied only where they play the same part, or are among the names `kept`.
    """
    node = _untied(node, kept)
    holes = {(*path, 0): part.args[0] for path, part in t.walk(node) if part.op == t.HOLE}
    if not holes:
        return _free(node, absorbed=False)
    return t.replace_all(node, {path: _free(part, False) for path, part in holes.items()})


def _untied(node: Node, kept: Collection[str]) -> Node:
    parts: dict[str, set[str]] = {}
    for path, leaf in t.walk(node) if "$_" in node.key else ():
        if leaf.op == "constant" and leaf.name and leaf.name not in kept:
            parent = t.at(node, path[:-1])
            beside = [arg.key for arg in parent.args if arg.columns and parent.op != "^"]
            parts.setdefault(leaf.name, set()).add(f"{parent.op}{beside}")
    mixed = {name for name, roles in parts.items() if len(roles) > 1}
    if not mixed:
        return node
    return t.transform(
        node, lambda n: t.constant(n.value) if n.op == "constant" and n.name in mixed else n
    )


def _has_scale(node: Node) -> bool:
    """Whether its constants can multiply it, be that from inside a sum or an exponential."""
    if not node.columns:
        return bool(node.free)
    if node.op == "+":
        return all(map(_has_scale, node.args))
    if node.op == "*":
        return any(map(_has_scale, node.args))
    if node.op == "exp":
        return _has_offset(node.args[0])
    return node.op == "^" and not node.args[1].columns and _has_scale(node.args[0])


def _has_offset(node: Node) -> bool:
    varying = [factor for factor in t.factors(node) if factor.columns]
    if len(varying) != 1 or varying[0].op != "+":
        return False
    return any(term.free and not term.columns for term in varying[0].args)


def _scaled(node: Node, absorbed: bool) -> Node:
    return node if absorbed or _has_scale(node) else t.multiply(t.constant(1), node)


def _free(node: Node, absorbed: bool) -> Node:
    """`absorbed` says that a constant outside already sets this part's scale."""
    if not node.columns:
        plain = node.free or not node.args
        return _scaled(node if plain else t.number(_value(node)), absorbed)
    if node.op in ("column", "heaviside") or _is_from_origin(node):  # no fit can move a step
        return _scaled(node, absorbed)
    if node.op == "+" and (spread := t.add(*map(_spread, node.args))).key != node.key:
        return _free(spread, absorbed)
    if node.op in ("+", "min", "max"):
        return t.rebuild(node, _free_terms(node, absorbed))
    if node.op == "*":
        return _scaled(t.multiply(*[_free(factor, True) for factor in node.args]), absorbed)
    if node.op == "abs":
        return _scaled(t.call("abs", _free(node.args[0], True)), absorbed)
    if node.op == "^":
        base, exponent = node.args
        if not exponent.columns:
            return _scaled(t.power(_free(base, True), exponent), absorbed)
        if base.is_scalar and base.value > 0:
            rate = t.constant(math.log(base.value))
            return _free(t.call("exp", t.multiply(rate, exponent)), absorbed)
    return _scaled(t.rebuild(node, [_free(arg, False) for arg in node.args]), absorbed)


def _spread(term: Node) -> Node:
    """c*(1 + x) as c + c*x, so that its offset merges with any beside it."""
    weight, rest = t.split_coefficient(term)
    if rest.op != "+" or _is_from_origin(rest):
        return term
    return t.add(*[t.multiply(weight, part) for part in rest.args])


def _free_terms(total: Node, absorbed: bool) -> list[Node]:
    bare = [term for term in total.args if not _has_scale(term)]
    bare.sort(key=lambda term: (abs(term.value) != 1, not term.columns, term.size))
    anchor = bare[0] if absorbed and bare else None  # it keeps the scale that it has
    has_offset = total.op == "+" and any(not term.columns for term in total.args)
    terms = []
    for term in total.args:
        *outside, inner = sorted(t.factors(term), key=lambda factor: bool(factor.columns))
        if has_offset and inner.op in ("log", "log10") and not any(f.columns for f in outside):
            # The offset is the scale inside the logarithm.
            logarithm = t.call(inner.op, _free(inner.args[0], True))
            terms.append(_scaled(t.multiply(*outside, logarithm), term is anchor))
        else:
            terms.append(_free(term, term is anchor))
    return terms


def _value(node: Node) -> float:
    return float(evaluate(node, (), np.empty((0, 1)))[0])


def best_rounding(program: Program, errors: list[float], price: float) -> tuple[float, Node] | None:
    """The constant that is likeliest to be a plain number: the nats gained, and the form then.

    The gain is the ratio of its densities at that number, after the fit and before it. It is at
    most the `price` that the objective charged for a constant.
    """
    options = []
    for slot, (leaf, error) in enumerate(zip(program.leaves, errors, strict=True)):
        if (leaf.name and not leaf.name.startswith("_")) or not 0 < error < abs(leaf.value):
            continue
        for plain in near(leaf.value, 4 * error)[:1]:
            z = (abs(leaf.value) - plain.value) / error
            pinned = math.log(SCALE_RANGE * plain.value / (math.sqrt(2 * math.pi) * error))
            gain = min(pinned, price) - z**2 / 2 - plain.cost - PRIOR.round_number
            if gain > 0 and plain.cost <= PLAIN_COST:
                options.append((gain, slot, math.copysign(plain.value, leaf.value)))
    if not options:
        return None
    gain, chosen, value = max(options)
    paths = [path for path, leaf in t.walk(program.node) if leaf.op == "constant"]
    places = [path for path, slot in zip(paths, program.slots, strict=True) if slot == chosen]
    return gain, t.replace_all(program.node, dict.fromkeys(places, t.number(value)))
