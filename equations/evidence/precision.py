"""How much error the rounding of the data alone would leave in a perfect equation."""

import math

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.numerics.fitting import polish
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.numerics.program import Bounds, Program, Rows
from eqsmith.equations.tree import Node

COARSEST = 1e-4  # of a column's spread: an input rounded more coarsely is taken as set, not read
FINEST = 1e-11  # relative error that double-precision arithmetic may pile up
EXACT_LOSS = 12.0  # mean squared residual, in standard errors of rounding
MISS = 20.0  # such errors: a row this far off is not explained by its rounding


def rounding_step(values: Array) -> Array:
    """The gap between neighbouring values in the format that the column was written in."""
    decade = 10.0 ** np.floor(np.log10(np.abs(values) + 1e-300))

    def coarsest(unit: Array) -> Array:
        for digit in range(13):
            counts = values / unit * 10.0**digit
            if np.all(np.abs(counts - np.round(counts)) <= 1e-15 * np.abs(counts)):
                return unit / 10.0**digit
        return np.zeros(len(values))

    with np.errstate(all="ignore"):
        significant = coarsest(decade)
        step = np.maximum(significant, coarsest(np.full(len(values), decade.max())))
        single = values.astype(np.float32)
        if np.all(single == values) or np.all(significant >= 0.9e-8 * decade):
            step = np.maximum(step, np.nan_to_num(np.spacing(np.abs(single)).astype(float)))
    return step


class Precision:
    """The rounding of each cell of `rows`."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        sizes, spread = np.abs(rows.y), float(np.std(rows.y))
        # On a large offset, what varies may be far finer than the arithmetic's usual slack.
        slack = np.minimum(FINEST * (sizes + 0.01 * np.median(sizes)), COARSEST * spread / 10)
        slack += 2 * np.spacing(sizes) + 1e-150
        step = rounding_step(rows.y)
        self.y_rounding = step / 12**0.5 + slack  # as the target is written
        self.y_error = np.minimum(step, 10 * COARSEST * spread) / 12**0.5 + slack  # in an exact fit
        steps = np.array([rounding_step(x) for x in rows.X]).reshape(rows.X.shape)
        fine = steps <= COARSEST * np.maximum(rows.X.std(axis=1, keepdims=True), np.abs(rows.X))
        self.x_error = (steps * fine + 1e-15 * np.abs(rows.X)) / 12**0.5

    def weighted(self, node: Node, index: Array) -> Rows:
        """These rows, with residuals measured in standard errors of rounding, given `node`."""
        rows, program = self.rows.take(index), Program(node, self.rows.names)
        with np.errstate(all="ignore"):
            carried = program.input_slopes(program.sweep(rows.X)[1]) * self.x_error[:, index]
            error = np.hypot(self.y_error[index], np.hypot.reduce(carried, axis=0, initial=0.0))
        return rows.aimed(rows.y, 1 / error)

    def may_be_exact(self, node: Node, index: Array) -> bool:
        """A cheap test that most candidates fail."""
        rows = self.rows.take(index)
        allowed = 1e-5 * (np.abs(rows.y) + np.std(rows.y)) + 5 * self.y_error[index]
        return bool(np.mean(np.abs(rows.y - rows.values(node)) <= allowed) >= 0.8)

    def exact_fit(self, node: Node, index: Array, bounds: Bounds) -> tuple[Node, Rows] | None:
        """If `node` is exact: its best constants, and the rows weighted by rounding errors."""
        rows = self.weighted(node, index).bounded(bounds)
        node, loss = polish(node, rows, 20, 1e-3)
        spare = len(rows) - t.count_constants(node)
        # With few rows, only a form much shorter than the digits that it explains is no accident.
        span = np.minimum(np.abs(rows.y), np.std(rows.y))
        error = np.maximum(1 / rows.w, self.y_rounding[index])
        digits = math.log(max(float(np.median(span / error)), 1.0))
        convincing = spare * digits > node.cost or not node.columns
        return (node, rows) if convincing and loss * len(rows) < EXACT_LOSS * spare else None

    def misses(self, node: Node, index: Array) -> Array:
        """Which of these rows `node` fails to meet within their rounding."""
        if not len(index):
            return np.zeros(0, bool)
        rows = self.weighted(node, index)
        return ~(np.abs(rows.y - rows.values(node)) * rows.w <= MISS)
