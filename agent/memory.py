"""Reflective memory: when to reflect, on what, and what is kept (sections 3.3 and C.3)."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field

from eqsmith.agent.policy import gain

PERIOD, BREAKTHROUGH = 12, 0.1
EXEMPLARS, INSIGHTS, CAPACITY, INSIGHT_LENGTH = 3, 3, 9, 240


def trigger(
    generation: int, before: float, after: float, newly_stagnant: bool = False
) -> str | None:
    """Equation 13, and the stagnation trigger."""
    if gain(before, after) > BREAKTHROUGH:
        return "breakthrough"
    if newly_stagnant:
        return "stagnation"
    return "periodic" if generation % PERIOD == 0 else None


@dataclass
class Memory:
    insights: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # the latest edits that did much harm
    breakthroughs: list[str] = field(default_factory=list)

    def note(self, edit: str, reward: float) -> None:
        if reward <= -0.3:
            self.failures = [*self.failures, edit][-EXEMPLARS:]
        elif reward > BREAKTHROUGH:
            self.breakthroughs = [*self.breakthroughs, edit][-EXEMPLARS:]

    def absorb(self, new: Sequence[str]) -> None:
        """Equation 15: a new insight replaces its near-duplicates, and the oldest make room."""
        for insight in (text[:INSIGHT_LENGTH] for text in new[:INSIGHTS]):
            alike = difflib.get_close_matches(insight, self.insights, n=CAPACITY, cutoff=0.85)
            self.insights = [*(old for old in self.insights if old not in alike), insight][
                -CAPACITY:
            ]
