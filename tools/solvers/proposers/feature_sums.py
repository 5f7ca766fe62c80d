"""Sparse sums, with the parts that recur in the best forms as further variables."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import COSTS
from eqsmith.tools.solvers.parts.grammar import Grammar
from eqsmith.tools.solvers.parts.library import joined, listed, products
from eqsmith.tools.solvers.parts.subsets import Beam, SubsetSearch, sums
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.workshop import Workshop

BEAM = Beam(depth=6, width=24, evidence=60)
WHOLE_CARRIERS, ROOT_CARRIERS, MIXED, ENTRIES = 500, 200, 2400, 3000
TIER_VOTERS, MOST_FEATURES = 3, 3  # the second, from the pool and from what was noticed each
PLAIN_RANGE, NEARLY = (0.4, 2.2), 0.05  # a constant in it that is this near a half counts as one


def feature_sums(shop: Workshop, view: View, _: np.random.Generator, level: int) -> Iterator[Node]:
    """At level 0, the monomials alone."""
    grammar = Grammar(view.rows, view.names, shop.judge.constraints.functions)
    whole = grammar.monomials(WHOLE_CARRIERS, (1, 2, -1, -2))
    carriers = joined([whole, grammar.monomials(ROOT_CARRIERS, (1, 0.5, -0.5))])
    carriers = carriers.distinct(len(carriers))
    parts = [part for part in features(shop) if part.columns <= set(view.names)]
    powers = [t.power(part, p) for part in parts for p in (1, 2, -1)]
    angles = [t.split_coefficient(part.args[0])[1] for part in parts if part.op in ("sin", "cos")]
    angles += [part for part in parts if part.op == "+"]
    powers += filter(
        grammar.allowed, (t.call(f, angle) for angle in angles for f in ("cos", "sin"))
    )
    mixed = products(carriers, listed(view.rows, powers), MIXED if level else 0)
    shop.effort.spend(COSTS.small_library)
    search = SubsetSearch(joined([carriers, mixed]).distinct(ENTRIES), view.rows.w, shop.effort)
    return sums(view.rows, search, [], BEAM)


def features(shop: Workshop) -> list[Node]:
    """The constant-free parts that recur in good forms, and the waves among the hints."""
    leaders = [e.node for _, tier in sorted(shop.pool.tiers.items()) for e in tier[:TIER_VOTERS]]
    found = {part.key: part for nodes in (leaders, shop.noticed) for part in _recurring(nodes)}
    waves = [hint for hint in shop.hints if hint.op in ("sin", "cos") and not hint.free]
    return list(({wave.key: wave for wave in waves[:MOST_FEATURES]} | found).values())


def _recurring(nodes: Iterable[Node]) -> list[Node]:
    votes: Counter[str] = Counter()
    parts: dict[str, Node] = {}
    for node in nodes:
        inner = [n for _, n in t.walk(node) if n.args and n.op not in "*^" and n.free < 2]
        plain = [t.transform(part, _rounded) for part in inner]
        found = {part.key: part for part in plain if part.columns and not part.free}
        votes.update(list(found))
        parts |= found
    return [parts[key] for key, _ in votes.most_common(MOST_FEATURES)]


def _rounded(node: Node) -> Node:
    if node.op == "constant" and PLAIN_RANGE[0] < abs(node.value) < PLAIN_RANGE[1]:
        nearest = round(2 * node.value) / 2
        return t.number(nearest) if abs(node.value / nearest - 1) < NEARLY else node
    return node
