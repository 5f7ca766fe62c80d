"""A task is pure: the same snapshot gives the same result, in whichever process it runs."""

import contextlib
import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.text.printing import infix
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import COSTS, Effort, OutOfTime
from eqsmith.tools.solvers.parts.views import View
from eqsmith.tools.solvers.pool import Changes, Entry
from eqsmith.tools.solvers.workshop import Workshop

Proposer = Callable[[Workshop, View, np.random.Generator, int], Iterable[Node]]


@dataclass(frozen=True)
class Task:
    proposer: str
    left: Node  # the left-hand side of its view
    level: int
    seed: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.proposer}({infix(self.left)})"

    def to_json(self) -> list[Any]:
        return [self.proposer, t.to_json(self.left), self.level, self.seed]

    @classmethod
    def from_json(cls, saved: list[Any], names: Sequence[str]) -> "Task":
        return cls(saved[0], t.from_json(saved[1], names), saved[2], tuple(saved[3]))


@dataclass(frozen=True)
class Result:
    changes: Changes
    noticed: list[Node]
    hints: list[Node]
    exact: Entry | None  # if it found a shorter one
    spent: float


def proposer(name: str) -> Proposer:
    """Each has a file of its name, which is read only if a search gets that far."""
    return getattr(importlib.import_module(f"eqsmith.tools.solvers.proposers.{name}"), name)


def run_task(task: Task, snapshot: Workshop, expired: Callable[[], bool]) -> Result:
    """What it had found is kept if the time runs out, or the numbers pass the limits of floats."""
    shop, rng = snapshot.copy(Effort(expired)), np.random.default_rng(task.seed)
    with (
        np.errstate(all="ignore"),
        contextlib.suppress(OutOfTime, ArithmeticError, np.linalg.LinAlgError),
    ):
        shop.effort.spend(COSTS.task)
        if view := shop.shelves.view(task.left):
            rights = proposer(task.proposer)(shop, view, rng, task.level)
            shop.offer_under(view, rights, task.proposer)
    return Result(
        shop.pool.changes_since(snapshot.pool),
        shop.noticed[len(snapshot.noticed) :],
        [hint for hint in shop.hints if hint not in snapshot.hints],
        None if shop.exact is snapshot.exact else shop.exact,
        shop.effort.spent,
    )
