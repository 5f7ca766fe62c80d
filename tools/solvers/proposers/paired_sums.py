"""Sparse sums that start from the best partner of each of many simple terms."""

from collections.abc import Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.parts.subsets import Beam, sums
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.proposers.sparse_sums import TERMS
from eqsmith.tools.solvers.workshop import Workshop

BEAM = Beam(depth=4, width=32, evidence=12)
FREE_SHARE = 0.2  # of the columns and their squares


def paired_sums(shop: Workshop, view: View, rng: np.random.Generator, _: int) -> Iterator[Node]:
    share = FREE_SHARE * rng.integers(2)
    free = [t.power(x, p) for x in view.columns for p in (1, 2) if rng.random() < share]
    return sums(view.rows, shop.shelves.terms(view, TERMS, True, shop.effort), free, BEAM, rng)
