"""Whether the target takes two values for the same inputs, as on a circle or a hysteresis loop."""

import numpy as np

from eqsmith.equations.evidence.dataset import NEIGHBOUR_ROWS
from eqsmith.equations.numerics.program import Rows
from eqsmith.equations.tree import Node

NEARBY = 8  # rows in a neighbourhood
LEAST_ROWS = 3 * NEARBY
WIDE_GAP = 0.7  # of a neighbourhood's range; plain noise leaves such a gap in 1% of them
LEAST_STEPS = 3  # of the target's resolution: a narrower gap is rounding, or a yes and a no
LEAST_MIXED = 0.2  # of rows, whose nearest neighbour is on the other branch


def has_branches(rows: Rows, node: Node) -> bool:
    """In most neighbourhoods the residuals fall into two groups, whose rows are mixed."""
    rows = rows.take(slice(NEIGHBOUR_ROWS))
    residuals, levels = rows.y - rows.values(node), np.unique(rows.y)
    if len(rows) < LEAST_ROWS or len(levels) < 3 or not rows.names:
        return False
    places = np.array([np.searchsorted(np.sort(x), x) for x in rows.X], float)
    distances = (places**2).sum(axis=0)[None, :] - 2 * places.T @ places
    np.fill_diagonal(distances, -np.inf)
    nearby = np.argsort(distances, axis=1, kind="stable")[:, :NEARBY]
    ordered = np.sort(residuals[nearby], axis=1)
    gaps = np.diff(ordered, axis=1)[:, 1:-1]  # one row alone is an outlier, not a branch
    cut = np.take_along_axis(ordered[:, 1:], gaps.argmax(axis=1)[:, None], axis=1)
    split = gaps.max(axis=1) > WIDE_GAP * np.ptp(ordered, axis=1)
    split &= gaps.max(axis=1) > LEAST_STEPS * np.diff(levels).min()
    above = residuals[nearby[:, :2]] > cut
    mixed = above[split, 0] != above[split, 1]
    return bool(split.mean() > 0.5 and mixed.mean() > LEAST_MIXED)
