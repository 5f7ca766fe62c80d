"""The kinds of error that a target may have, and the rows that fit none of them."""

from dataclasses import dataclass

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.numerics.fitting import polish
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.numerics.program import Rows
from eqsmith.equations.tree import Node

OUTLIER_LIMIT = 6.0  # robust standard deviations
MOST_OUTLIERS = 0.1  # of the rows
LEAST_FOR_OUTLIERS = 15  # rows
FLOORS = (1.0, 0.15, 0.01, 0.0)  # where error may turn from absolute to relative, in typical values
FLOOR_SPACING = 3.0  # closer floors, or a target that varies less, weigh the rows much alike


@dataclass(frozen=True)
class Noise:
    """The error of a row grows as sqrt(y**2 + floor**2); no floor at all means absolute error."""

    floor: float | None
    outliers: tuple[int, ...] = ()

    def weights(self, y: Array) -> Array:
        return np.ones(len(y)) if self.floor is None else 1 / np.hypot(y, self.floor)

    def axis(self, y: Array) -> Array:
        """The scale on which errors are all of one size: logarithmic, well above the floor."""
        return y if self.floor is None else np.arcsinh(y / self.floor)

    def residuals(self, rows: Rows, predicted: Array) -> Array:
        return (self.axis(rows.y) - self.axis(predicted)) * rows.w

    def surrogate(self, rows: Rows, node: Node | None = None) -> Rows:
        """Weighted least-squares rows that stand in for this noise: closely so, near `node`."""
        if node is None or self.floor is None:
            return rows.aimed(rows.y, rows.w * self.weights(rows.y))
        predicted = rows.values(node)
        weights = rows.w * self.weights(predicted)
        return rows.aimed(predicted + self.residuals(rows, predicted) / weights, weights)

    def fit(self, node: Node, rows: Rows, steps: int = 15, tolerance: float = 1e-4) -> Node:
        """Descend from the values that the constants have."""
        rough = polish(node, self.surrogate(rows), steps, tolerance).node
        if self.floor is None or not node.free:
            return rough
        target = rows.aimed(self.axis(rows.y), rows.w)
        # Built raw, so that the form comes out again as it went in.
        scale = t.number(1 / self.floor)
        starts = [Node("asinh", (Node("*", (scale, start)),)) for start in (rough, node)]
        return polish(min(starts, key=target.loss), target, steps, tolerance).node.args[0].args[1]

    def name(self, y: Array) -> str:
        """What to call the errors of the target `y`."""
        if self.floor is None:
            return "absolute"
        return "relative" if self.floor <= np.abs(y).min() else "mixed"

    @classmethod
    def from_json(cls, saved: dict) -> "Noise":
        return cls(saved["floor"], tuple(saved["outliers"]))


ABSOLUTE = Noise(None)


def typical(y: Array) -> float:
    return float(np.quantile(np.abs(y), 0.6) or np.abs(y).max() or 1.0)


def first_guess(y: Array) -> Noise:
    """Relative error, except near a zero that the target reaches or crosses."""
    one_sign = bool((y > 0).all() or (y < 0).all())
    return Noise(float(np.abs(y).min()) if one_sign else 0.5 * typical(y))


def floors_for(y: Array) -> list[float | None]:
    """Absolute error, and the relative and mixed kinds that these values can tell apart."""
    sizes = np.abs(y[y != 0])
    if not len(sizes) or sizes.max() < 1.2 * np.abs(y).min():
        return [None]
    # Beside a true zero, nothing is known more finely than the smallest reading.
    least = float(sizes.min()) / (1 if len(sizes) < len(y) else FLOOR_SPACING)
    mixed = [share * typical(y) for share in FLOORS]
    return [None, *(floor for floor in mixed if floor > FLOOR_SPACING**2 * least), least]


def robust_scale(residuals: Array) -> float:
    return 1.4826 * float(np.median(np.abs(residuals))) + 1e-300


def robust_fit(node: Node, rows: Rows, noise: Noise) -> Node:
    """Refit with Cauchy weights, which gross outliers cannot pull."""
    for _ in range(6):
        predicted = rows.values(node)
        weights = rows.w * noise.weights(np.maximum(np.abs(rows.y), np.abs(predicted)))
        residuals = (rows.y - predicted) * weights
        weights = weights / np.hypot(1, residuals / (2 * robust_scale(residuals)))
        node = polish(node, rows.aimed(rows.y, weights), 4, 1e-3).node
    return node


def gross(X: Array, residuals: Array, least_scale: float = 0.0) -> Array:
    """Which rows are outliers. They are few, far out and alone: a tail or a patch is misfit."""
    residuals = np.nan_to_num(residuals, nan=np.inf)
    sizes = np.abs(residuals) / max(robust_scale(residuals), least_scale)
    limit = OUTLIER_LIMIT
    while len(sizes) >= LEAST_FOR_OUTLIERS and (count := np.count_nonzero(far := sizes > limit)):
        shoulder = np.count_nonzero(sizes > limit / 2) - count
        if (
            count <= max(1, MOST_OUTLIERS * len(far))
            and shoulder <= 0.5 * count + 0.012 * len(far) * (limit == OUTLIER_LIMIT) + 1
            and _are_alone(X, residuals, far)
        ):
            return far
        limit *= 2 if limit < 8 * OUTLIER_LIMIT else limit
    return np.zeros(len(sizes), bool)


def _are_alone(X: Array, residuals: Array, far: Array) -> bool:
    """Whether few of the far rows have a nearest neighbour that misses in the same way."""
    index = np.flatnonzero(far)
    index = index[:: 1 + len(index) // max(2_000_000 // len(far), 8)]  # a sample bounds the work
    places = np.argsort(np.argsort(X, axis=1), axis=1).astype(float)
    squares, alike = (places**2).sum(axis=0), 0
    for row in index:
        gaps = squares - 2 * places[:, row] @ places
        gaps[row] = np.inf
        alike += abs(residuals[gaps.argmin()] / residuals[row] - 1) < 0.7
    return alike <= 0.25 * len(index)
