"""A power law times any shapes of one combination of two or three inputs.

Such a combination shows without its shapes being known: along it, the target is a smooth curve.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import COSTS
from eqsmith.tools.solvers.parts.grammar import Grammar
from eqsmith.tools.solvers.parts.library import joined
from eqsmith.tools.solvers.parts.variables import MOST_COLUMNS
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.proposers.factor_products import products
from eqsmith.tools.solvers.workshop import Workshop

LEAST_ROWS, MOST_ROWS = 60, 600
SMOOTH = 0.2  # of the roughness along a typical combination
TRIMMED = 0.8  # of the steps: the rest may cross a zero or a pole
BEAM = 48


def ridges(shop: Workshop, view: View, _: np.random.Generator, __: int) -> Iterator[Node]:
    rows = shop.judge.fitting.take(slice(MOST_ROWS))
    rows = rows.take(rows.y != 0)
    if len(rows) < LEAST_ROWS:
        return
    sizes = np.abs([*map(rows.values, view.columns), rows.y])
    logs = np.log(sizes[sizes.all(axis=1)])
    inners = list(_combinations(view.columns[:MOST_COLUMNS]))
    shop.effort.spend(COSTS.ridge * len(inners))
    roughness = [_roughness(logs, rows.values(inner)) for inner in inners]
    if min(roughness) < SMOOTH * np.median(roughness):
        inner = inners[int(np.argmin(roughness))]
        grammar = Grammar(
            view.rows, [], shop.judge.constraints.functions, [inner, t.power(inner, 2)]
        )
        shapes = joined([grammar.plain_atoms(0), grammar.fitted_atoms(0, rare=True)]).logarithms()
        yield from products(view, shapes.distinct(len(shapes), centred=True), BEAM, shop.effort)


def _combinations(columns: list[Node]) -> Iterator[Node]:
    for x, z in itertools.combinations(columns, 2):
        pairs = [t.subtract(x, z), t.add(x, z), t.multiply(x, z), t.divide(x, z)]
        others = [w for w in columns if w is not x and w is not z]
        yield from pairs
        yield from (
            join(pair, w) for pair in pairs for w in others for join in (t.multiply, t.divide)
        )


def _roughness(logs: Array, u: Array) -> float:
    """Of the target's logarithm from row to row along `u`, less what a power law accounts for."""
    steps = np.diff(logs[:, np.argsort(u)], axis=1)
    kept = np.ones(steps.shape[1], bool)
    for _ in range(2):
        exponents = np.linalg.lstsq(steps[:-1, kept].T, steps[-1, kept])[0]
        left = np.abs(steps[-1] - exponents @ steps[:-1])
        kept = left <= np.quantile(left, TRIMMED)
    return float(left[kept].mean())
