"""The solvers' rough fits: the best forms at each level of complexity, and which to edit next."""

import math
import zlib
from collections import ChainMap, Counter
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node

TIER_WIDTH = 4.0  # nats
TIER_SIZE = 24
TIER_LEADERS = 4  # they stay, however often they were edited
CONTENDERS, CONTENDING = 5, 3.0  # a form within this factor of the one at that rank may yet lead
SAME_LOSS = 1e-4  # two forms this close are one function, written in two ways
TWINS_REACH = 3  # tiers below a form in which its twin is looked for
RETRY = 0.3  # of the loss that the last try promised
MOST_REMEMBERED = 60_000


@dataclass(frozen=True)
class Turns:
    """What puts off the next edit in a tier. The log of the edits that it has had counts as 1."""

    visit: float = 1.5  # each earlier edit of the same form
    above_focus: float = 0.2  # each tier above the one in focus
    below_focus: float = 0.1  # and each below it,
    near_focus: int = 5  # past this many
    worse: float = 0.15  # the log of its loss over that of the best simpler form
    new_leader: float = -2.0  # an unedited form that has at most
    breakthrough: float = 0.7  # this share of that loss


TURNS = Turns()


@dataclass(eq=False)
class Entry:
    node: Node
    loss: float
    origin: str  # the solver that made it, or that made the form it was edited from
    source: int | None = None  # the id of the proposal that it descends from
    visits: int = 0

    def to_json(self) -> list[Any]:
        return [t.to_json(self.node), self.loss, self.origin, self.source, self.visits]

    @classmethod
    def from_json(cls, saved: list[Any], names: Sequence[str]) -> "Entry":
        return cls(t.from_json(saved[0], names), *saved[1:])


@dataclass(frozen=True)
class Changes:
    """What a task did to its copy of a pool."""

    entries: list[Entry]  # the new ones
    visits: dict[str, int]  # to the others, by form
    edits: Counter[int]
    tried: dict[int, float]


class Pool:
    def __init__(self) -> None:
        self.tiers: dict[int, list[Entry]] = {}
        self.edits: Counter[int] = Counter()  # by tier
        self.tried: MutableMapping[int, float] = {}  # by form: the loss that its last try promised

    def worth_trying(self, node: Node, promise: float) -> bool:
        """A form is tried again only from a start that promises much more than the last."""
        mark = zlib.crc32(node.key.encode())
        last = self.tried.get(mark)
        if last is not None and not promise < RETRY * last:
            return False
        self.tried[mark] = promise
        return True

    def is_contender(self, cost: float, loss: float) -> bool:
        rivals = self.tiers.get(_tier(cost), [])
        return loss < (CONTENDING * rivals[CONTENDERS].loss if rivals[CONTENDERS:] else math.inf)

    def add(self, entry: Entry) -> None:
        if not entry.loss < math.inf:
            return
        level = _tier(entry.node.cost)
        for nearby in range(level - TWINS_REACH, level + 1):
            for other in self.tiers.get(nearby, ()):
                alike = abs(other.loss - entry.loss) < SAME_LOSS * entry.loss
                if alike and other.node.cost <= entry.node.cost:
                    return
        tier = self.tiers.setdefault(level, [])
        if twin := next((other for other in tier if other.node.key == entry.node.key), None):
            if twin.loss <= entry.loss:
                return
            tier.remove(twin)
        tier.append(entry)
        tier.sort(key=lambda member: member.loss)
        if len(tier) > TIER_SIZE:  # keep the leaders, and those still to be edited
            tier.remove(next((e for e in reversed(tier[TIER_LEADERS:]) if e.visits), tier[-1]))

    def entries(self) -> list[Entry]:
        return [entry for level in sorted(self.tiers) for entry in self.tiers[level]]

    def front(self) -> list[Entry]:
        front: list[Entry] = []
        for entry in sorted(self.entries(), key=lambda entry: (entry.node.cost, entry.loss)):
            if not front or entry.loss < front[-1].loss:
                front.append(entry)
        return front

    def next_to_edit(self, most_cost: float, focus: float) -> Entry | None:
        """Share the work among the tiers, but follow a new leader at once."""
        options, record = list[tuple[float, int, Entry]](), math.inf
        for level in sorted(self.tiers):
            tier = self.tiers[level]
            if not tier or (level * TIER_WIDTH > most_cost and options):
                continue
            earlier, record = record, min(record, tier[0].loss)
            entry, above = min(tier, key=lambda member: member.visits), level - focus / TIER_WIDTH
            wait = math.log(2 + self.edits[level]) + TURNS.visit * entry.visits
            wait += max(
                TURNS.above_focus * above, TURNS.below_focus * (-above - TURNS.near_focus), 0
            )
            wait += TURNS.worse * math.log((entry.loss + 1e-30) / (record + 1e-30))
            if entry is tier[0] and not entry.visits and entry.loss < TURNS.breakthrough * earlier:
                wait += TURNS.new_leader
            options.append((wait, level, entry))
        if not options:
            return None
        _, level, entry = min(options, key=lambda option: option[:2])
        self.edits[level] += 1
        entry.visits += 1
        return entry

    def copy(self) -> "Pool":
        """For a task to work in. This one stays as it is."""
        copy = Pool()
        copy.tiers = {level: [*map(replace, tier)] for level, tier in self.tiers.items()}
        copy.edits, copy.tried = self.edits.copy(), ChainMap({}, self.tried)
        return copy

    def changes_since(self, original: "Pool") -> Changes:
        assert isinstance(self.tried, ChainMap)
        known = {(entry.node.key, entry.loss): entry.visits for entry in original.entries()}
        new, visits = [], {}
        for entry in self.entries():
            before = known.get((entry.node.key, entry.loss))
            if before is None:
                new.append(entry)
            elif entry.visits > before:
                visits[entry.node.key] = entry.visits - before
        return Changes(new, visits, self.edits - original.edits, dict(self.tried.maps[0]))

    def apply(self, changes: Changes) -> None:
        for entry in self.entries() if changes.visits else ():
            entry.visits += changes.visits.get(entry.node.key, 0)
        for entry in changes.entries:
            self.add(entry)
        if len(self.tried) > MOST_REMEMBERED:
            self.tried.clear()
        self.edits += changes.edits
        self.tried.update(changes.tried)

    def frozen(self) -> "Pool":
        """A copy that shares nothing that may change."""
        copy = self.copy()
        copy.tried = dict(self.tried)
        return copy

    def to_json(self) -> dict[str, Any]:
        entries = [entry.to_json() for entry in self.entries()]
        return {"entries": entries, "spent": [*self.edits.items()], "tried": [*self.tried.items()]}

    @classmethod
    def from_json(cls, saved: dict[str, Any], names: Sequence[str]) -> "Pool":
        pool = cls()
        pool.edits, pool.tried = Counter(dict(saved["spent"])), dict(saved["tried"])
        for entry in (Entry.from_json(entry, names) for entry in saved["entries"]):
            pool.tiers.setdefault(_tier(entry.node.cost), []).append(entry)
        return pool


def _tier(cost: float) -> int:
    return int(cost / TIER_WIDTH)
