"""How the errors of the target are distributed, judged from the residuals of the best equations."""

import math
from dataclasses import dataclass

import numpy as np

from eqsmith.equations.fitting import polish
from eqsmith.equations.kernel import Array
from eqsmith.equations.program import Rows
from eqsmith.equations.tree import Node

OUTLIER_LIMIT = 6.0  # robust standard deviations
MOST_OUTLIERS = 0.1
NEIGHBOUR_ROWS = 1000
STRUCTURE_Z = 3.5
COARSE_FIT = 0.1  # typical error over typical value


@dataclass(frozen=True)
class Noise:
    """The error of a row grows as sqrt(y**2 + floor**2); no floor at all means absolute error."""

    floor: float | None
    outliers: tuple[int, ...] = ()

    def weights(self, y: Array) -> Array:
        return np.ones(len(y)) if self.floor is None else 1 / np.hypot(y, self.floor)


def typical(y: Array) -> float:
    return float(np.quantile(np.abs(y), 0.6) or np.abs(y).max() or 1.0)


def first_guess(y: Array) -> Noise:
    """Relative error, except near a zero that the target reaches or crosses."""
    one_sign = bool((y > 0).all() or (y < 0).all())
    return Noise(float(np.abs(y).min()) if one_sign else 0.5 * typical(y))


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


def structure(rows: Rows, residuals: Array) -> tuple[float, float]:
    """How alike neighbouring rows' residuals are: a rank correlation, and its z-score.

    Neighbours are taken along each input, and in all inputs at once; the largest counts.
    """
    X, residuals = rows.X[:, :NEIGHBOUR_ROWS], residuals[:NEIGHBOUR_ROWS]
    count = len(residuals)
    if count < 8 or not len(X):
        return 0.0, 0.0
    ranks = np.argsort(np.argsort(residuals)) - (count - 1) / 2
    ranks /= ranks.std()
    shuffle = np.random.default_rng(0).permutation(count)  # ties must not keep the file's order
    orders = [shuffle[np.argsort(x[shuffle], kind="stable")] for x in X]
    found = [(np.mean(ranks[order[1:]] * ranks[order[:-1]]), count) for order in orders]
    if len(X) > 1:
        places = np.argsort(orders, axis=1).astype(float)
        gaps = (places**2).sum(axis=0)[None, :] - 2 * places.T @ places
        np.fill_diagonal(gaps, np.inf)
        found.append((np.mean(ranks * ranks[gaps.argmin(axis=1)]), count // 2))
    return max(((float(r), float(r * math.sqrt(n))) for r, n in found), key=lambda pair: pair[1])


def estimate(rows: Rows, predicted: Array, floors: list[float | None]) -> tuple[Noise, float]:
    """The likeliest noise for these residuals, and their negative log-likelihood a row under it."""
    results = []
    for floor in floors:
        noise = Noise(floor)
        weights = rows.w * noise.weights(predicted)
        residuals = (rows.y - predicted) * weights
        if not np.isfinite(residuals).all():
            continue
        scale = max(robust_scale(residuals), 1e-9 * typical(rows.y * weights))
        sizes = np.abs(residuals) / scale
        limits = (OUTLIER_LIMIT * factor for factor in (1, 2, 4))
        far = sizes > next((k for k in limits if _are_gross(rows, residuals / scale, k)), math.inf)
        coarse = scale > COARSE_FIT * typical(rows.y * weights)
        if far.any() and coarse and structure(rows, residuals)[1] > STRUCTURE_Z:
            far[:] = False  # such rows may be what is most telling of the law, such as its poles
        scale = max(math.sqrt(np.mean(residuals[~far] ** 2)), 1e-12 * typical(rows.y * weights))
        surprise = far * (4 + np.log(np.maximum(np.abs(residuals) / scale, 1)))
        cost = math.log(scale) + float(np.mean(surprise - np.log(weights)))
        results.append((Noise(floor, tuple(np.flatnonzero(far).tolist())), cost))
    return min(results, key=lambda result: result[1], default=(Noise(floors[0]), math.inf))


def _are_gross(rows: Rows, residuals: Array, limit: float) -> bool:
    """Outliers are few and stand alone. A long tail, or a patch of neighbours, is misfit."""
    far = np.abs(residuals) > limit
    if len(residuals) < 15 or not 0 < far.sum() <= max(1, MOST_OUTLIERS * len(far)):
        return False
    shoulder = np.count_nonzero((np.abs(residuals) > limit / 2) & ~far)
    if shoulder > 0.5 * far.sum() + 0.012 * len(far) + 1:
        return False
    if "places" not in rows.cache:
        rows.cache["places"] = np.argsort(np.argsort(rows.X, axis=1), axis=1).astype(float)
    places, index = rows.cache["places"], np.flatnonzero(far)
    gaps = (places**2).sum(axis=0) - 2 * places[:, index].T @ places
    gaps[np.arange(len(index)), index] = np.inf
    nearest = gaps.argmin(axis=1)
    alike = np.abs(residuals[nearest] - residuals[index]) < 0.7 * np.abs(residuals[index])
    return bool(alike.mean() <= 0.25)
