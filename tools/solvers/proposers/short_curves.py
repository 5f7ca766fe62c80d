"""Every short curve of one input. In noise none stands out as an exact one would."""

from collections.abc import Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.parts.grammar import applied, shape
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

_BENT = ("exp(k*u)", "1 - exp(k*u)", "1/(k + u)", "log(1 + k*u)", "tanh(k*u)")
_LOCATED = ("1/(1 + exp(k*(u - m)))", "exp(-exp(k*(u - m)))", "exp(k*(u - m)**2)", "(u - m)**k")
LARGEST_PAIRED = 5  # nodes of an exponential that is also tried twice over


def short_curves(shop: Workshop, view: View, rng: np.random.Generator, _: int) -> Iterator[Node]:
    x = view.columns[0]
    for form in _curves(x, positive=bool(view.rows.values(x).min() >= 0)):
        if form.free < len(view.rows):
            shop.offer(form, "short_curves", rng=rng)
    return iter(())


def _curves(x: Node, positive: bool) -> Iterator[Node]:
    """Each scale is left open, so they are the same in any units."""
    inners = [x, *([t.power(x, t.constant()), t.power(x, -1)] if positive else [])]
    cores = [applied(shape(text), inner) for text in _BENT for inner in inners]
    cores += [applied(shape(text), x) for text in _LOCATED]
    for core in (*inners, *cores, *[t.call("log", x)] * positive):
        scaled = t.multiply(t.constant(), t.anonymous(core))
        yield from (scaled, t.add(scaled, t.constant()), t.multiply(x, scaled))
        if core.op == "exp" and core.size <= LARGEST_PAIRED:
            yield t.add(scaled, scaled)
