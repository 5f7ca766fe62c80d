"""Random nestings of power laws, sums and one or two functions, fitted from many starts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

DRAWS, MOST_CONSTANTS = 60, 6
INNER_SHARE, OUTER_SHARE = 0.7, 0.4  # of the columns, in a power law inside and outside a function
# Here and below, an option that is listed twice is twice as likely.
_FUNCTIONS = ("exp", "exp", "exp", "log", "log", "tanh", "^", "^", "/", "/", "sin", "atan")


def small_forms(shop: Workshop, view: View, rng: np.random.Generator, level: int) -> Iterator[Node]:
    for _ in range(DRAWS):
        form = small_form(view.columns, rng)
        if form.free <= MOST_CONSTANTS and shop.pool.worth_trying(form, 1 / max(level, 1)):
            shop.offer(form, "small_forms", rng=rng)
    return iter(())


def small_form(columns: Sequence[Node], rng: np.random.Generator) -> Node:
    """With its constants left open."""

    def pick(*options: Any) -> Any:
        return options[rng.integers(len(options))]

    def raised(base: Node) -> Node:
        return t.power(base, pick(t.ONE, t.ONE, t.MINUS_ONE, t.constant()))

    def power_law(share: float) -> Node:
        return t.multiply(*map(raised, [x for x in columns if rng.random() < share]))

    def term() -> Node:
        options = power_law(INNER_SHARE), pick(*columns), t.power(pick(*columns), t.constant())
        return t.multiply(t.constant(), pick(*options))

    def shaped(depth: int) -> Node:
        inner = t.multiply(t.constant(), shaped(depth - 1)) if depth else term()
        inner = t.add(inner, pick(t.ZERO, t.ZERO, t.ONE, t.constant(), term()))
        function = pick(*_FUNCTIONS)
        if function in "^/":
            return t.power(inner, t.constant() if function == "^" else t.MINUS_ONE)
        return t.call(function, inner)

    core = t.multiply(t.constant(), raised(shaped(pick(0, 0, 1))), power_law(OUTER_SHARE))
    return t.add(core, pick(t.ZERO, t.ZERO, t.ZERO, t.constant(), term()))
