"""Solving a relation for the target."""

import math

from eqsmith.equations import tree as t
from eqsmith.equations.functions import FUNCTIONS
from eqsmith.equations.tree import Node

MOST_EXPANDED = 64  # terms


def solve(left: Node, right: Node, name: str) -> list[Node]:
    """Every branch of `name` that makes the two sides equal, as far as a closed form is at hand."""
    if name in right.columns:
        left, right = t.subtract(left, right), t.ZERO
    if left.op == "column":
        return [right]
    holding = [arg for arg in left.args if name in arg.columns]
    others = [arg for arg in left.args if name not in arg.columns]
    if left.op == "+" and len(holding) > 1:
        return _solve_polynomial(holding, t.subtract(t.add(*others), right), name)
    if left.op == "*" and len(holding) > 1:
        top, bottom = _fraction(left)
        cleared = t.subtract(expanded(top), expanded(t.multiply(right, bottom)))
        return solve(cleared, t.ZERO, name) if cleared.op == "+" and name in bottom.columns else []
    if len(holding) != 1:
        return []
    return [found for side in _undo(left, others, right) for found in solve(holding[0], side, name)]


def _fraction(product: Node) -> tuple[Node, Node]:
    below = [f for f in product.args if t.split_power(f)[1].value < 0]
    above = [f for f in product.args if f not in below]
    return t.multiply(*above), t.power(t.multiply(*below), -1)


def expanded(node: Node) -> Node:
    """Multiply out the sums among a product's factors, unless that gives too many terms."""
    parts = []
    for factor in t.factors(node):
        base, exponent = t.split_power(factor)
        parts += [base, base] if exponent.is_number(2) and base.op == "+" else [factor]
    if math.prod(len(t.terms(part)) for part in parts) > MOST_EXPANDED:
        return node
    total = [t.ONE]
    for part in parts:
        total = [t.multiply(a, b) for a in total for b in t.terms(part)]
    return t.add(*total)


def _undo(left: Node, others: list[Node], right: Node) -> list[Node]:
    if left.op == "+":
        return [t.subtract(right, t.add(*others))]
    if left.op == "*":
        return [t.divide(right, t.multiply(*others))]
    if left.op == "^" and others[0] is left.args[0]:
        return [t.divide(t.call("log", right), t.call("log", others[0]))]
    if left.op == "^":
        return _roots(right, others[0])
    if left.op == "abs":
        return [right, t.multiply(t.MINUS_ONE, right)]
    if left.op == "log10":
        return [t.power(t.number(10), right)]
    inverse = FUNCTIONS[left.op].inverse if left.op in FUNCTIONS else None
    if not inverse:
        return []
    principal = t.call(inverse, right)
    turns = {"sin": [math.pi], "cos": [0.0, 2 * math.pi], "cosh": [0.0]}.get(left.op, [])
    return [principal, *(t.subtract(t.number(turn), principal) for turn in turns)]


def _roots(value: Node, exponent: Node) -> list[Node]:
    root = t.power(value, t.power(exponent, -1))
    if exponent.op != "number" or not exponent.value.is_integer() or abs(exponent.value) == 1:
        return [root]
    if exponent.value % 2:
        root_of_negative = t.power(t.multiply(t.MINUS_ONE, value), 1 / exponent.value)
        return [root, t.multiply(t.MINUS_ONE, root_of_negative)]
    return [root, t.multiply(t.MINUS_ONE, root)]


def _solve_polynomial(holding: list[Node], rest: Node, name: str) -> list[Node]:
    """Linear or quadratic in some power of one subexpression."""
    by_power: dict[float, list[Node]] = {} if rest.is_number(0) else {0.0: [rest]}
    bases: dict[str, Node] = {}
    for term in [term for node in holding for term in t.terms(expanded(node))]:
        inside = [factor for factor in t.factors(term) if name in factor.columns]
        base, exponent = t.split_power(inside[0]) if inside else (t.ONE, t.ZERO)
        if len(inside) > 1 or exponent.free or base.free:
            return []
        bases |= {base.key: base} if inside else {}
        outside = [factor for factor in t.factors(term) if factor not in inside]
        by_power.setdefault(exponent.value, []).append(t.multiply(*outside))
    powers = sorted(by_power)
    if len(bases) != 1 or len(powers) not in (2, 3):
        return []
    low, *middle, high = (t.add(*by_power[power]) for power in powers)
    step, unknown = powers[1] - powers[0], next(iter(bases.values()))
    if unknown.op == "+" and sum(name in term.columns for term in unknown.args) > 1:
        return []
    if not middle:
        values = [t.multiply(t.MINUS_ONE, t.divide(low, high))]
    elif powers[2] - powers[1] == step:
        centre = t.multiply(t.number(-0.5), t.divide(middle[0], high))
        reach = t.power(t.subtract(t.power(centre, 2), t.divide(low, high)), 0.5)
        values = [t.add(centre, reach), t.subtract(centre, reach)]
    else:
        return []
    roots = [root for value in values for root in _roots(value, t.number(step))]
    return [found for root in roots for found in solve(unknown, root, name)]
