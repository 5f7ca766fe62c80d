"""log|y| as a sparse sum of the logarithms of columns and of library factors."""

from collections.abc import Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import Effort
from eqsmith.tools.solvers.parts.library import Library
from eqsmith.tools.solvers.parts.subsets import Subset, SubsetSearch, leaders
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

PLAIN_FACTORS, FITTED_FACTORS = 5000, 12_000
MOST_FACTORS = 3  # in one product, beside the columns
FIRST_BEAM, BEAM_A_LEVEL = 4, 8
EVIDENCE = 24  # rows' worth: how much a factor's fit counts against its cost
EACH_SIZE = 3  # products that are handed in


def factor_products(
    shop: Workshop, view: View, _: np.random.Generator, level: int
) -> Iterator[Node]:
    most = FITTED_FACTORS if level else PLAIN_FACTORS
    library, found = shop.shelves.library(view, "factors", most, fitted=level > 0), []
    for product in products(view, library, FIRST_BEAM + BEAM_A_LEVEL * level, shop.effort):
        found.append(product)
        yield product
    # Near a pole, a right factor may not yet help the target.
    shop.noticed += [*found[1:3], *found[-3:]]


def products(view: View, factors: Library, beam: int, effort: Effort) -> Iterator[Node]:
    rows, size = view.rows, np.abs(view.rows.y)
    weights = np.minimum(size * rows.w, np.median(size * rows.w))
    weights /= weights.max()
    columns = [x for x in view.columns if rows.values(x).all()]
    logs = np.log(np.abs([np.full(len(rows), np.e), *map(rows.values, columns)]))
    base = (logs * weights, np.nan_to_num(np.log(size), neginf=0) * weights)
    search = SubsetSearch(factors, weights, effort)
    plain = Subset((), 0.0, 0.0, logs, size)
    levels = search.grow_and_swap(base, MOST_FACTORS, beam, EVIDENCE)
    for subset in (plain, *leaders(levels, EACH_SIZE)):
        (scale, *exponents), chosen = search.resolve(subset, base)
        parts = [t.constant(np.exp(scale))]
        for exponent, factor in [*zip(exponents, columns, strict=True), *chosen]:
            values = rows.values(factor)
            if values.min() < 0 < values.max():  # only a whole power can follow its sign
                parts.append(t.power(factor, round(exponent)))
            else:
                positive = t.multiply(t.number(-1 if values.min() < 0 else 1), factor)
                parts.append(t.power(positive, t.constant(exponent)))
        yield t.multiply(*parts)
