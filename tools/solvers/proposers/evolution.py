"""An evolutionary search from the best approximations so far."""

from collections.abc import Iterator

import numpy as np

from eqsmith.equations.numerics.fitting import Fit
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.parts.breeding import Breeder
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

MEMBERS, CHILDREN, HANDED_IN = 30, 600, 8
FUNCTIONS = ("exp", "log", "sqrt", "tanh")


def evolution(shop: Workshop, view: View, rng: np.random.Generator, _: int) -> Iterator[Node]:
    judge = shop.judge
    breeder = Breeder(
        judge.search,
        [*map(judge.problem.column, judge.problem.inputs)],
        [name for name in FUNCTIONS if name in judge.constraints.functions],
        lambda found: judge.rough_score(*found),
        judge.constraints.may_grow,
        shop.effort,
        rng,
    )
    founders = [Fit(entry.node, entry.loss) for entry in shop.pool.entries()]
    fittest = breeder.bred(founders, MEMBERS, CHILDREN)[:HANDED_IN]
    with shop.effort.overtime():  # or all would be lost when the time runs out
        for found in fittest:
            shop.offer(found.node, "evolution")
    return iter(())
