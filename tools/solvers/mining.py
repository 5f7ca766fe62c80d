"""Getting the most out of a rough proposal: missing constants, needless parts and useful terms."""

from collections.abc import Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.pool import Entry
from eqsmith.tools.solvers.workshop import Workshop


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
    shop: Workshop, node: Node, source: int | None, rng: np.random.Generator, steps: int = 2
) -> list[Entry]:
    """The best forms within a few edits of `node`. They also enter the pool."""
    forms = {form.key: form for form in (node, *_variants(node))}
    offered = [
        shop.offer(form, "mining", source, rng) for form in forms.values() if form.free <= 12
    ]
    found = [entry for entry in offered if entry and entry.loss < np.inf]
    if not found:
        return []
    fitted = min(found, key=shop.length)
    shop.pool_terms(fitted.node)
    best = fitted
    for _ in range(steps):
        if best.loss < 1e-12:
            break
        children = shop.edit(best, rng)
        best.visits += 1
        if (better := min([best, *children], key=shop.length)) is best:
            break
        best = better
    return [shop.shorten(entry) for entry in dict.fromkeys([fitted, best])]
