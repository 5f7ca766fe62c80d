"""Solver work, counted in deterministic units so that a seed repeats a run."""

from collections.abc import Callable
from dataclasses import dataclass

from eqsmith.equations.fitting import Fit, polish
from eqsmith.equations.program import Rows
from eqsmith.equations.tree import Node


class OutOfTime(Exception):
    """Unwinds a solver when the run's clock has expired. What it found so far is kept."""


@dataclass
class Effort:
    """A unit is about a millisecond on one ordinary core."""

    expired: Callable[[], bool] = lambda: False
    spent: float = 0.0

    def spend(self, units: float) -> None:
        self.spent += units
        if self.expired():
            raise OutOfTime

    def polish(self, node: Node, rows: Rows, steps: int = 25, tolerance: float = 1e-4) -> Fit:
        curved = node.free > node.linear
        self.spend(0.15 + node.size * (0.004 + 3e-6 * len(rows) * (steps * curved + 1)))
        return polish(node, rows, steps, tolerance)
