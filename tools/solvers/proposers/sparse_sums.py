"""Best subsets of library terms, by a beam with swaps."""

from collections.abc import Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.parts.subsets import Beam, sums
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

BEAMS = (Beam(4, 8, 24), Beam(5, 24, 24), Beam(5, 40, 24), Beam(5, 48, 24), Beam(5, 48, 24))
FIRST_TERMS, TERMS = 2000, 5000
MOST_FITTED_COLUMNS = 4  # past these, terms with a constant inside would crowd out the others
# From level 2 on, each try differs:
EVIDENCES = (8, 16, 40, 100)
SIMPLE_TERMS, FREE_SHARE = 9, 0.4  # terms that come free hide no other, and are pruned later


def sparse_sums(shop: Workshop, view: View, rng: np.random.Generator, level: int) -> Iterator[Node]:
    fitted = level > 0 and len(view.names) <= MOST_FITTED_COLUMNS
    search = shop.shelves.terms(view, TERMS if level else FIRST_TERMS, fitted, shop.effort)
    free, beam = list[Node](), BEAMS[level]
    if level > 1:
        simple = [t.ONE, *(t.power(x, p) for p in (1, 2, 3) for x in view.columns)]
        free = [term for term in simple[:SIMPLE_TERMS] if rng.random() < FREE_SHARE]
        beam = beam._replace(evidence=float(rng.choice(EVIDENCES)))
    return sums(view.rows, search, free, beam)
