"""A polynomial of any degree, if it is all but exact. It may have more terms than a beam finds."""

import itertools
from collections.abc import Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import COSTS
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

HIGHEST_DEGREE = 12
ROWS_A_TERM = 2
EXACT = 1e-12  # of the sum of squares
SUDDEN = 1e-6  # of what the degree before left: any smooth curve is neared, but step by step
IDLE = 1e-6  # of the target's size: a term that adds less is dropped


def polynomials(shop: Workshop, view: View, _: np.random.Generator, __: int) -> Iterator[Node]:
    rows, terms, target = view.rows, [t.ONE], view.rows.y * view.rows.w
    before = whole = float(target @ target)
    for degree in range(1, HIGHEST_DEGREE + 1):
        factors = list(itertools.combinations_with_replacement(view.columns, degree))
        if ROWS_A_TERM * (len(terms) + len(factors)) > len(rows):
            return
        terms += [t.multiply(*chosen) for chosen in factors]
        shop.effort.spend(COSTS.edit * len(terms))
        design = np.array([rows.values(term) * rows.w for term in terms])
        lengths = np.linalg.norm(design, axis=1) + 1e-300
        shares = np.linalg.lstsq(design.T / lengths, target)[0]
        left = float(np.sum((target - (shares / lengths) @ design) ** 2))
        if left < min(EXACT * whole, SUDDEN * before):
            kept = np.flatnonzero(np.abs(shares) > IDLE * whole**0.5)
            yield t.add(*[t.multiply(t.constant(shares[i] / lengths[i]), terms[i]) for i in kept])
            return
        before = left
