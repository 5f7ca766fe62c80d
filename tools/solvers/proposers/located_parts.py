"""A background plus several peaks, steps or kinks, as in a spectrum or a titration."""

from collections.abc import Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.numerics.fitting import Fit
from eqsmith.equations.numerics.program import Rows
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import Effort
from eqsmith.tools.solvers.parts.edits import linearised
from eqsmith.tools.solvers.parts.grammar import Grammar
from eqsmith.tools.solvers.parts.library import joined
from eqsmith.tools.solvers.parts.subsets import SubsetSearch
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

MOST_PARTS, PART_CONSTANTS = 5, 3
BEAM, PLACES = 2, 3  # sums that are kept, and places that are tried for each one's next part
MOST_LEFT = 0.9  # of the loss, after a part that is worth keeping
EVIDENCE = 400  # rows' worth, so that a shape is chosen for its fit more than its cost


def located_parts(
    shop: Workshop, view: View, rng: np.random.Generator, level: int
) -> Iterator[Node]:
    """At first on plain backgrounds, with parts of one shape. Later on the best form so far."""
    grammar, best = Grammar(view.rows, view.names, shop.judge.constraints.functions), shop.best()
    for x in view.columns:
        if not (families := grammar.located(x)):
            continue
        starts = [best.node] if level and best else filter(grammar.allowed, _backgrounds(x))
        fitted = [shop.effort.fit(start, view.rows, rng, 1) for start in starts]
        for library in [joined(families)] if level else [*families, joined(families)]:
            parts = SubsetSearch(library, view.rows.w, shop.effort)
            for start in fitted:
                yield from _added_in_turn(start, view.rows, parts, shop.effort)


def _backgrounds(x: Node) -> list[Node]:
    level, scale = t.constant(), t.constant()
    decay = t.multiply(scale, t.call("exp", t.multiply(t.constant(), x)))
    return [level, t.add(level, t.multiply(scale, x)), decay]


def _added_in_turn(start: Fit, rows: Rows, parts: SubsetSearch, effort: Effort) -> Iterator[Node]:
    """Each part goes where the residuals want it, and then all constants are fitted again.

    A best-subset search cannot do this: its parts keep the centres and widths of their grid.
    """
    beam = [start]
    for _ in range(MOST_PARTS):
        grown = []
        for node, _ in beam:
            base = linearised(node, rows)[1]
            if np.isfinite(base[1]).all() and node.free + PART_CONSTANTS < len(rows) / 2:
                sums = parts.additions(node, base, PLACES, EVIDENCE)
                grown += [effort.polish(total, rows) for total, _ in sums]
        distinct = {f"{fit.loss:.2g}": fit for fit in grown if fit.loss < MOST_LEFT * beam[0].loss}
        beam = sorted(distinct.values(), key=lambda fit: fit.loss)[:BEAM]
        yield from (fit.node for fit in beam)
