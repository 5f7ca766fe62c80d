"""Solver work, counted in deterministic units so that a seed repeats a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from eqsmith.equations.fitting import Fit, fit, polish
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

    @contextmanager
    def overtime(self) -> Iterator[None]:
        """For the brief work of handing in results."""
        expired, self.expired = self.expired, lambda: False
        try:
            yield
        finally:
            self.expired = expired

    def polish(self, node: Node, rows: Rows, steps: int = 25, tolerance: float = 1e-4) -> Fit:
        curved = node.free > node.linear
        self.spend(0.15 + node.size * (0.004 + 3e-6 * len(rows) * (steps * curved + 1)))
        return polish(node, rows, steps, tolerance)

    def fit(self, node: Node, rows: Rows, rng: np.random.Generator, batches: int) -> Fit:
        self.spend(batches * (1 + 0.12 * node.size))
        return fit(node, rows, rng, batches)
