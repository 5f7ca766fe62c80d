"""Sums of power laws with every exponent free. They reach degrees that no library could list."""

from collections.abc import Iterator, Sequence

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.numerics.fitting import Fit, descend
from eqsmith.equations.numerics.program import Program, Rows
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import COSTS, Effort
from eqsmith.tools.solvers.parts.simplify import rounded_exponents
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

STARTS, START_SPREADS = 5, (0.3, 1.0)  # of the exponents
THIRD_TERM = 0.3  # its chance, for each level
WAVE_SHARE = 0.4  # of the tries above level 0, in which one term has a sine or a cosine
ANGLE_RANGE = (1, 13)  # of a column that may be an angle
MOST_CONSTANTS = 0.7  # of the rows
ROWS_A_CONSTANT = 6  # with more, the starts run on every second row
TOLERANCES = (0.02, 0.05, 0.1, 0.1, 0.2, 0.26)  # within which exponents are rounded, in turn
ROUNDED_LOSS = 2.0  # times that before any rounding


def power_sums(shop: Workshop, view: View, rng: np.random.Generator, level: int) -> Iterator[Node]:
    values = {x: view.rows.values(x) for x in view.columns}
    signed = [x for x in values if values[x].min() < 0]
    angles = [x for x in values if ANGLE_RANGE[0] < np.ptp(values[x]) < ANGLE_RANGE[1]]
    waves = [t.call(name, x) for x in angles for name in ("cos", "sin")]
    bases = [x if values[x].min() > 0 else t.call("abs", x) for x in values if values[x].all()]
    for _ in range(1 + level if bases else 0):
        count = 2 + (rng.random() < THIRD_TERM * level)
        signs = [t.multiply(*[x for x in signed if rng.random() < 0.5]) for _ in range(count)]
        if waves and level and rng.random() < WAVE_SHARE:
            signs[0] = t.multiply(signs[0], waves[rng.integers(len(waves))])
        yield from _fitted(view.rows, bases, signs, rng, shop.effort)


def _fitted(
    rows: Rows,
    bases: Sequence[Node],
    signs: Sequence[Node],
    rng: np.random.Generator,
    effort: Effort,
) -> Iterator[Node]:
    """One power law for each of `signs`: factors that may change sign, which a power cannot."""
    powers = [t.power(base, t.constant(0)) for base in bases]
    node = t.add(*[t.multiply(t.constant(1), sign, *powers) for sign in signs])
    program = Program(node, rows.names)
    if (count := len(program.leaves)) > MOST_CONSTANTS * len(rows):
        return
    few = rows.take(slice(None, None, 2)) if len(rows) > ROWS_A_CONSTANT * count else rows
    trials = rng.standard_normal((STARTS, count)) * rng.choice(START_SPREADS, (STARTS, 1))
    effort.spend(STARTS * len(few) * (COSTS.start_node * node.size + COSTS.start_pair * count**2))
    losses = descend(program, few, trials, steps=30, tolerance=1e-3, enough=1e-12)
    best = effort.polish(program.filled(trials[losses.argmin()]), rows, steps=40)
    yield _rounded_in_steps(best, rows, effort).node


def _rounded_in_steps(best: Fit, rows: Rows, effort: Effort) -> Fit:
    """Round the exponents nearest to a half-integer first; refitting moves the rest closer."""
    limit = ROUNDED_LOSS * best.loss + 1e-12
    for tolerance in TOLERANCES:
        rounded = rounded_exponents(best.node, tolerance)
        if rounded.free < best.node.free:
            found = effort.polish(rounded, rows, steps=15)
            if not found.loss < limit:
                break
            best = found
    return best
