"""Which of the solvers' rough fits are worth judging on all the rows."""

from eqsmith.equations.evidence.behaviour import implausibility
from eqsmith.tools.solvers.pool import Entry
from eqsmith.tools.solvers.workshop import Workshop

LEADERS, PLAUSIBLE, SHORTENED = 6, 3, 3
LATE_FRONT = 6  # of its forms, once the time is up
MOST_EXAMINED = 100
EXACT_REACH = 3.0  # nats past the shortest exact form, within which another may be its rival
FRONT_REACH = 12.0  # nats past the leader, up to which the front is shown


def findings(shop: Workshop) -> list[Entry]:
    """The front, and the runners-up to the best."""
    usable = [e for e in shop.pool.entries() if not shop.judge.constraints.objection(e.node)]
    leaders, late = _likeliest(shop, usable), shop.effort.expired()
    if exact := shop.exact:
        leaders = [exact, *(e for e in leaders if e.node.cost <= exact.node.cost + EXACT_REACH)]
    else:
        with shop.effort.overtime():
            first = leaders[: 1 if late else SHORTENED]
            leaders += [shop.shorten(entry) for entry in first if shop.is_unshortened(entry)]
    reach = leaders[0].node.cost + (0 if exact else FRONT_REACH) if leaders else 0
    front = [entry for entry in shop.pool.front() if entry.node.cost < reach]
    front = front[:: -(-len(front) // LATE_FRONT)] if late and front else front
    return list({entry.node.key: entry for entry in (*leaders, *front)}.values())


def _likeliest(shop: Workshop, entries: list[Entry]) -> list[Entry]:
    """The best fits may all be implausible, so the few that lead despite that come too."""
    lengths = {entry: shop.length(entry) for entry in entries}
    ranked, scores = sorted(entries, key=lengths.__getitem__), dict[Entry, float]()
    for entry in ranked[:MOST_EXAMINED] if not shop.exact else ():
        if len(scores) >= LEADERS and lengths[entry] > sorted(scores.values())[PLAUSIBLE - 1]:
            break
        scores[entry] = lengths[entry] + implausibility(entry.node, shop.judge.search)
    plausible = sorted(scores, key=scores.__getitem__)[:PLAUSIBLE]
    return list(dict.fromkeys([*plausible, *ranked[:LEADERS]]))
