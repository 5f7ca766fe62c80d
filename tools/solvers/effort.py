"""Solver work, counted in deterministic units so that a seed repeats a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eqsmith.equations.numerics.fitting import Fit, fit, polish
from eqsmith.equations.numerics.program import Rows
from eqsmith.equations.tree import Node


class OutOfTime(Exception):
    """Unwinds a solver when the run's clock has expired. What it found so far is kept."""


class Deadline(Protocol):
    @property
    def remaining(self) -> float: ...
    def expired(self) -> bool: ...


@dataclass(frozen=True)
class Costs:
    """Of each kind of step, in units of work."""

    task: float = 2.0
    small_library: float = 15.0
    spectrum_row: float = 1.5e-3
    split: float = 0.015  # of the rows in two, at one place
    ridge: float = 0.4  # one combination of inputs
    judging: float = 2.0  # of one form, on all rows
    exactness: float = 0.3
    branch: float = 0.2  # of a relation that is solved for the target
    choice: float = 0.5  # of the form to edit
    edit: float = 0.08
    variation: float = 0.2  # a mutation or a crossover
    polish: float = 0.15
    polish_node: float = 0.004
    polish_value: float = 3e-6  # for each node, row and step
    batch: float = 1.0  # of drawn starts
    batch_node: float = 0.12
    start_node: float = 2e-4  # for each row, in a descent from one start
    start_pair: float = 2e-5  # the same, for each pair of constants
    screening: float = 0.06  # of one library at one node
    product: float = 6e-8  # for each multiplication in a product of matrices
    weighing: float = 1.2e-5  # for each value of a library
    sweep: float = 6e-7  # the same, for a pass over it
    sweep_state: float = 2.5e-7  # and for each subset in the beam
    level: float = 0.2  # of a beam, or a subset's coefficients
    subset: float = 0.04  # that a beam keeps or tries


COSTS = Costs()


def _never() -> bool:
    return False


@dataclass
class Effort:
    """A unit is about a millisecond on one ordinary core."""

    expired: Callable[[], bool] = _never
    spent: float = 0.0

    def spend(self, units: float) -> None:
        self.spent += units
        if self.expired():
            raise OutOfTime

    @contextmanager
    def overtime(self) -> Iterator[None]:
        """For the brief work of handing in results."""
        expired, self.expired = self.expired, _never
        try:
            yield
        finally:
            self.expired = expired

    def polish(self, node: Node, rows: Rows, steps: int = 25, tolerance: float = 1e-4) -> Fit:
        curved = node.free > node.linear
        values = len(rows) * (steps * curved + 1)
        self.spend(COSTS.polish + node.size * (COSTS.polish_node + COSTS.polish_value * values))
        return polish(node, rows, steps, tolerance)

    def fit(self, node: Node, rows: Rows, rng: np.random.Generator, batches: int) -> Fit:
        self.spend(batches * (COSTS.batch + COSTS.batch_node * node.size))
        return fit(node, rows, rng, batches)
