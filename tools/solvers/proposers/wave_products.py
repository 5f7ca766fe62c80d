"""Sparse sums whose terms may be one plain wave times another, as in sin(x**2)*cos(x)."""

from collections.abc import Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import COSTS
from eqsmith.tools.solvers.parts.library import joined, products
from eqsmith.tools.solvers.parts.subsets import Beam, SubsetSearch, sums
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

WAVES, PAIRS, MONOMIALS = 80, 2500, 100
BEAM = Beam(depth=3, width=8, evidence=24)


def wave_products(shop: Workshop, view: View, _: np.random.Generator, __: int) -> Iterator[Node]:
    grammar = shop.shelves.grammar(view)
    waves = grammar.plain_waves(2).distinct(WAVES)
    library = joined([grammar.monomials(MONOMIALS), waves, products(waves, waves, 2 * PAIRS)])
    shop.effort.spend(COSTS.small_library)
    search = SubsetSearch(library.distinct(PAIRS), view.rows.w, shop.effort)
    return sums(view.rows, search, [t.ONE], BEAM)
