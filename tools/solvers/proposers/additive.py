"""Sums of curves of one input each, with interactions, grown and pruned a term at a time."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.numerics.fitting import Fit
from eqsmith.equations.numerics.program import Rows
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import COSTS, Effort
from eqsmith.tools.solvers.parts.edits import linearised
from eqsmith.tools.solvers.parts.subsets import orthonormal
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

KNOTS = (0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.92)  # quantiles
RATES = (-6.0, -2.0, 2.0, 6.0)  # over a column's range
EXPONENTS = (-2.5, -0.5, 0.5, 3.0)
# A column with few values, each on many rows, may be a code between whose values the target jumps.
MOST_LEVELS, ROWS_A_LEVEL = 20, 10
PARTNERS = 6  # columns that are tried in new interactions, at each step
EACH_CARRIER = 2
LEAST_GAIN = 1e-3  # of the loss
FITTED = 3  # of the terms that promise most
OVERSHOOT = 1.25  # times the largest size: it grows past that, and is then pruned
JITTER = 0.25  # of the log of each term's promise, so that each try differs
STEPS = 6


def additive(shop: Workshop, view: View, rng: np.random.Generator, _: int) -> Iterator[Node]:
    judge = shop.judge
    columns = [*map(judge.problem.column, judge.problem.inputs)]
    builder = Builder(view.rows, columns, judge.constraints.functions, shop.effort, rng)
    return builder.path(judge.constraints.max_size - view.left.size + 1)


class Builder:
    def __init__(
        self,
        rows: Rows,
        columns: Sequence[Node],
        functions: Sequence[str],
        effort: Effort,
        rng: np.random.Generator,
    ) -> None:
        self.rows, self.effort, self.rng = rows, effort, rng
        curves = [c for x in columns for c in _curves(x, rows.values(x))]
        curves = [curve for curve in curves if t.functions_in(curve) <= set(functions)]
        values = np.array([rows.values(curve) for curve in curves])
        usable = np.isfinite(values).all(axis=1)
        self.curves, self.values = list(itertools.compress(curves, usable)), values[usable]
        self.squares, self.sizes = self.values**2, np.array([c.size for c in self.curves])
        self.columns = list(columns)

    def path(self, most: int) -> Iterator[Node]:
        """The sums on the way back down, from the largest allowed."""
        found = self.effort.polish(t.constant(0), self.rows)
        while found.node.size < OVERSHOOT * most and (grown := self._grown(found)):
            found = grown
        while found.node.columns:
            if found.node.size <= most:
                yield found.node
            found = self._pruned(found)

    def _grown(self, found: Fit) -> Fit | None:
        """By the term that gains most for its size: a curve, alone or times a present factor."""
        jacobian, residual = linearised(found.node, self.rows)[1]
        basis = orthonormal(jacobian)
        residual = residual - (basis @ residual) @ basis
        frame, options = np.vstack([basis, residual]), []
        terms = [t.split_coefficient(term)[1] for term in t.terms(found.node) if term.columns]
        extra = [self.columns[i] for i in self.rng.permutation(len(self.columns))[:PARTNERS]]
        for carrier in {c.key: c for c in (t.ONE, *terms, *extra)}.values():
            direction = self.rows.values(carrier) * self.rows.w
            shadows = self.values @ (frame * direction).T
            whole = self.squares @ direction**2
            new = whole - np.sum(shadows[:, :-1] ** 2, axis=1)
            gains = np.where(new > 1e-9 * whole, shadows[:, -1] ** 2 / new, 0)
            merits = np.nan_to_num(gains) / (self.sizes + 2 + carrier.size * bool(carrier.columns))
            merits *= np.exp(JITTER * self.rng.standard_normal(len(merits)))
            options += [
                (merits[i], carrier, self.curves[i]) for i in np.argsort(-merits)[:EACH_CARRIER]
            ]
            self.effort.spend(COSTS.screening + COSTS.product * self.values.size * len(frame))
        options.sort(key=lambda option: -option[0])
        sums = [t.add(found.node, t.multiply(t.constant(0), a, b)) for _, a, b in options[:FITTED]]
        fits = [self.effort.polish(total, self.rows, STEPS, 1e-3) for total in sums]
        best = min(fits, key=lambda fit: _rate(found, fit))
        return best if best.loss < (1 - LEAST_GAIN) * found.loss else None

    def _pruned(self, found: Fit) -> Fit:
        """Without the term whose loss costs least for its size."""
        terms = t.terms(found.node)
        sums = [t.add(*terms[:i], *terms[i + 1 :]) for i, term in enumerate(terms) if term.columns]
        fits = [self.effort.polish(total, self.rows, 0) for total in sums]
        return self.effort.polish(
            max(fits, key=lambda fit: _rate(fit, found)).node, self.rows, STEPS
        )


def _rate(small: Fit, large: Fit) -> float:
    """The change in the log of the loss, for each node that the large one has more."""
    change = np.log((large.loss + 1e-300) / (small.loss + 1e-300))
    return change / max(large.node.size - small.node.size, 1)


def _curves(x: Node, values: np.ndarray) -> Iterator[Node]:
    span, levels = np.ptp(values), np.unique(values)
    yield x
    if len(levels) < 3:
        return
    yield t.power(x, 2)
    if values.min() > 0:
        yield from (t.power(x, -1), t.call("log", x))
    yield from (t.power(x, t.constant(p)) for p in EXPONENTS if values.min() >= 0)
    yield from (t.call("exp", t.multiply(t.constant(rate / span), x)) for rate in RATES)
    for knot in np.unique(np.quantile(values, KNOTS)).tolist():
        if levels[0] < knot < levels[-1]:
            yield from (t.call(name, x, t.constant(knot)) for name in ("min", "max"))
            yield t.call("abs", t.add(x, t.constant(-knot)))
    for low, high in (
        itertools.pairwise(levels)
        if len(levels) <= min(MOST_LEVELS, len(values) / ROWS_A_LEVEL)
        else ()
    ):
        yield t.call("heaviside", t.subtract(x, t.number((low + high) / 2)))
