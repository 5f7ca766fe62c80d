"""Getting the most out of a rough proposal: missing constants, needless parts and useful terms."""

from collections.abc import Iterator, Sequence

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.pool import Entry
from eqsmith.tools.solvers.workshop import Workshop

MOST_CONSTANTS = 12
MOST_EDITED = 4  # of a generation's proposals, so that a large one is not held up


def _with_constants(node: Node, exponents: bool) -> Node:
    """Every term, argument and number gets a constant to fit."""

    def scaled(part: Node) -> Node:
        if part.op == t.HOLE:
            return part
        return t.add(*[t.multiply(t.constant(), term) for term in t.terms(part)])

    def loosen(part: Node) -> Node:
        if part.op == "^":
            base, exponent = part.args
            free = exponents and exponent.op == "number" and exponent.value != -1
            return t.power(base, t.constant(exponent.value) if free else exponent)
        if part.op == "+":
            return t.add(part.args[0], *map(scaled, part.args[1:]))
        return (
            t.rebuild(part, [scaled(arg) for arg in part.args])
            if part.args and part.op != "*"
            else part
        )

    return scaled(t.transform(node, loosen))


def _variants(node: Node) -> Iterator[Node]:
    yield t.multiply(t.constant(), node)
    untied = t.with_constants(node, (t.constant() for _ in range(node.free)))
    yield from (_with_constants(untied, False), _with_constants(untied, True))
    yield t.add(_with_constants(untied, False), t.constant())


def mine(
    shop: Workshop,
    proposals: Sequence[tuple[Node, int | None]],
    rng: np.random.Generator,
    steps: int = 2,
) -> list[Entry]:
    """The best forms near each (form, its candidate's id). They also enter the pool."""
    fitted = []
    for node, source in proposals:
        node = t.anonymous(node, shop.judge.constraints.kept_names)
        forms = {form.key: form for form in (node, *_variants(node)) if form.free <= MOST_CONSTANTS}
        offered = [shop.offer(form, "mining", source, rng) for form in forms.values()]
        if found := [entry for entry in offered if entry and entry.loss < np.inf]:
            fitted.append(min(found, key=shop.length))
            shop.take_hints(fitted[-1].node)
    results: list[Entry] = []
    for start in sorted(fitted, key=shop.length)[:MOST_EDITED]:
        best = start
        for _ in range(steps * (start.loss > 1e-12)):
            best.visits += 1
            if (better := min([best, *shop.edit(best, rng)], key=shop.length)) is best:
                break
            best = better
        results += map(shop.shorten, dict.fromkeys([start, best]))
    return results
