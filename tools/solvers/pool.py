"""The solvers' memory: the best forms at each level of complexity, and which to edit next."""

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node

TIER_WIDTH = 4.0  # nats
TIER_SIZE = 24
MOST_REMEMBERED = 60_000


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


class Pool:
    def __init__(self) -> None:
        self.tiers: dict[int, list[Entry]] = {}
        self.spent: Counter[int] = Counter()
        self.tried: dict[int, float] = {}  # by form: the loss to beat for another try

    def worth_trying(self, node: Node, promise: float) -> bool:
        """A form is tried again only from a start that promises much more than the last."""
        mark = zlib.crc32(node.key.encode())
        if mark in self.tried and not promise < 0.3 * self.tried[mark]:
            return False
        if len(self.tried) > MOST_REMEMBERED:
            self.tried.clear()
        self.tried[mark] = promise
        return True

    def is_contender(self, cost: float, loss: float) -> bool:
        rivals = self.tiers.get(int(cost / TIER_WIDTH), [])
        return loss < (3 * rivals[5].loss if len(rivals) > 5 else math.inf)

    def add(self, entry: Entry) -> None:
        if not entry.loss < math.inf:
            return
        level = int(entry.node.cost / TIER_WIDTH)
        for nearby in range(level - 3, level + 1):
            for other in self.tiers.get(nearby, ()):
                # The same loss means the same function, written another way.
                if (
                    abs(other.loss - entry.loss) < 1e-4 * entry.loss
                    and other.node.cost <= entry.node.cost
                ):
                    return
        tier = self.tiers.setdefault(level, [])
        if twin := next((other for other in tier if other.node.key == entry.node.key), None):
            if twin.loss <= entry.loss:
                return
            tier.remove(twin)
        tier.append(entry)
        tier.sort(key=lambda member: member.loss)
        if len(tier) > TIER_SIZE:  # keep the leaders, and those still to be edited
            tier.remove(next((e for e in reversed(tier[4:]) if e.visits), tier[-1]))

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
            entry = min(tier, key=lambda member: member.visits)
            priority = (
                math.log(2 + self.spent[level])
                + 1.5 * entry.visits
                + 0.2 * max(level - focus / TIER_WIDTH, 0.5 * (focus / TIER_WIDTH - level - 5), 0)
            )
            priority += 0.15 * math.log((entry.loss + 1e-30) / (record + 1e-30))
            if entry is tier[0] and not entry.visits and entry.loss < 0.7 * earlier:
                priority -= 2
            options.append((priority, level, entry))
        if not options:
            return None
        _, level, entry = min(options, key=lambda option: option[:2])
        self.spent[level] += 1
        entry.visits += 1
        return entry

    def snapshot(self) -> dict[str, Any]:
        entries = [entry.to_json() for entry in self.entries()]
        return {"entries": entries, "spent": [*self.spent.items()], "tried": [*self.tried.items()]}

    def restore(self, saved: dict[str, Any], names: Sequence[str]) -> None:
        self.tiers, self.spent, self.tried = {}, Counter(dict(saved["spent"])), dict(saved["tried"])
        for entry in (Entry.from_json(entry, names) for entry in saved["entries"]):
            self.tiers.setdefault(int(entry.node.cost / TIER_WIDTH), []).append(entry)
