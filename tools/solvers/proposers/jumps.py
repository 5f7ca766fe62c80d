"""Laws with two branches, between which the target jumps at some value of one input."""

import math
from collections.abc import Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.numerics.program import Rows
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import COSTS
from eqsmith.tools.solvers.parts.grammar import Grammar
from eqsmith.tools.solvers.parts.library import listed, products
from eqsmith.tools.solvers.parts.subsets import Beam, SubsetSearch, orthonormal, sums
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

SMOOTH_TERMS, ROWS_A_TERM = 16, 6  # that stand in for either branch while the place is sought
LEAST_TERMS = 3
ASIDE = 3  # places to either side: a jump fits far better than these do, and a kink does not
SHARP = 15.0  # nats, by that much
BRANCH_TERMS = 600
BEAM = Beam(depth=6, width=16, evidence=60)


def jumps(shop: Workshop, view: View, _: np.random.Generator, __: int) -> Iterator[Node]:
    rows, functions = shop.judge.fitting, shop.judge.constraints.functions
    count = min(SMOOTH_TERMS, len(rows) // ROWS_A_TERM)
    if count < LEAST_TERMS or "heaviside" not in functions:
        return
    smooth = Grammar(rows, view.names, functions).monomials(4 * count, (1, 2, 3)).distinct(count)
    basis = orthonormal(smooth.values * rows.w).T
    shop.effort.spend(COSTS.split * len(rows) * len(view.names))
    found = [(*_best_place(rows, basis, rows.values(x)), x) for x in view.columns]
    sharpness, place, x = max(found, key=lambda option: option[0])
    if sharpness < SHARP:
        return
    values = rows.values(x)
    above = t.subtract(x, t.number(roundest(place, values[values > place].min())))
    sides = listed(
        view.rows, [t.call("heaviside", above), t.call("heaviside", t.multiply(t.MINUS_ONE, above))]
    )
    terms = shop.shelves.library(view, "terms", BRANCH_TERMS, fitted=False).distinct(BRANCH_TERMS)
    search = SubsetSearch(products(terms, sides, 2 * len(terms)), view.rows.w, shop.effort)
    yield from map(_gathered, sums(view.rows, search, [], BEAM))


def _best_place(rows: Rows, basis: Array, x: Array) -> tuple[float, float]:
    """How sharply the best split stands out, and the last value below it."""
    order = np.argsort(x, kind="stable")
    table, x = np.column_stack([basis, rows.y * rows.w])[order], x[order]
    below = np.cumsum(table[:, :, None] * table[:, None, :], axis=0)
    least = basis.shape[1] + 1
    places = np.flatnonzero(np.diff(x) > 0)
    places = places[(places >= least) & (places < len(x) - least - 1)]
    if len(places) <= 2 * ASIDE:
        return 0.0, 0.0
    squares = _left_over(below[places]) + _left_over(below[-1] - below[places])
    costs = len(x) / 2 * np.log(np.maximum(squares, 1e-10 * below[-1, -1, -1]))
    best = ASIDE + int(costs[ASIDE:-ASIDE].argmin())
    return float(min(costs[best - ASIDE], costs[best + ASIDE]) - costs[best]), x[places[best]]


def _left_over(products: Array) -> Array:
    """Of least squares, from each matrix of the products of the basis and the target."""
    normal, along = products[:, :-1, :-1], products[:, :-1, -1:]
    solved = np.linalg.solve(normal + 1e-12 * np.eye(normal.shape[1]), along)
    return products[:, -1, -1] - np.sum(solved * along, axis=(1, 2))


def _gathered(total: Node) -> Node:
    """With each branch's terms under one step."""
    branches: dict[str, tuple[Node, list[Node]]] = {}
    for term in t.terms(total):
        step = next((factor for factor in t.factors(term) if factor.op == "heaviside"), t.ONE)
        rest = t.multiply(*[factor for factor in t.factors(term) if factor is not step])
        branches.setdefault(step.key, (step, []))[1].append(rest)
    return t.add(*[t.multiply(step, t.add(*terms)) for step, terms in branches.values()])


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits between the two."""
    middle, digits = (low + high) / 2, -math.ceil(math.log10(max(abs(low), abs(high)))) - 1
    while not low < round(middle, digits) < high and digits < 400:
        digits += 1
    return round(middle, digits)
