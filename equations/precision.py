"""How much error the rounding of the data alone would leave in a perfect equation."""

import numpy as np

from eqsmith.equations.kernel import Array
from eqsmith.equations.program import Program, Rows
from eqsmith.equations.tree import Node

COARSEST = 1e-4  # of a column's spread: an input rounded more coarsely is taken as set, not read
FINEST = 1e-11  # relative error that double-precision arithmetic may pile up
EXACT_LOSS = 12.0  # mean squared residual, in standard errors of rounding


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
        self.y_error = np.minimum(rounding_step(rows.y), 10 * COARSEST * np.std(rows.y)) / 12**0.5
        self.y_error += FINEST * (np.abs(rows.y) + 0.01 * np.median(np.abs(rows.y))) + 1e-150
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
