"""Edits at every node of the best forms of each length."""

import math
from collections.abc import Iterator

import numpy as np

from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import COSTS
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

UNITS = (450, 600, 900, 900, 900)  # of work, by level
REACH, EXACT_REACH = 16.0, 4.0  # nats past the best form, up to which others are edited
LAW_LENGTH = 36.0  # nats, around which most laws lie


def local_search(shop: Workshop, _: View, rng: np.random.Generator, level: int) -> Iterator[Node]:
    exact, wide = shop.exact, shop.judge.guide.wide
    while shop.effort.spent < UNITS[level] * (2 if wide else 1) and shop.exact is exact:
        best = shop.best()
        length = best.node.cost if best else math.inf
        # On rough data the answer may be long, and the tiers around it deserve the work.
        focus = length if wide else LAW_LENGTH
        entry = shop.pool.next_to_edit(length + (EXACT_REACH if exact else REACH), focus)
        if entry is None:
            break
        shop.effort.spend(COSTS.choice)
        shop.edit(entry, rng)
    return iter(())
