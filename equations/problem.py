"""The table of numbers to explain, and what is known of its columns."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.numerics.program import Bounds, Rows


@dataclass(eq=False)
class Problem:
    """`X` has one row an input. All values are finite."""

    target: str
    inputs: tuple[str, ...]
    X: Array
    y: Array
    sigma: Array | None = None
    descriptions: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was left out in reading, and why
    labels: Array | None = None  # each row's position in the user's table
    sigma_is_absolute: bool = False  # False for weights that are only relative to one another
    fixed: dict[str, float] = field(default_factory=dict)  # the columns that never change
    table_rows: int = 0  # of the user's table, with those that were left out
    screened_from: list[str] = field(default_factory=list)  # all inputs, if there were too many

    def __len__(self) -> int:
        return len(self.y)

    @property
    def names(self) -> tuple[str, ...]:
        """Of all columns that a tree may hold, in the order of their places."""
        return (*self.inputs, self.target)

    def column(self, name: str) -> t.Node:
        return t.column(name, self.names.index(name))

    def rows(self, bounds: Bounds | None = None) -> Rows:
        weights = np.ones(len(self)) if self.sigma is None else 1 / self.sigma
        return Rows(self.inputs, self.X, self.y, weights, bounds or {})

    def take(self, index: Array | slice) -> "Problem":
        X, y = self.X[:, index], self.y[index]
        return Problem(self.target, self.inputs, X, y, None, self.descriptions, self.units)

    def thinned(self, most: int) -> "Problem":
        return self.take(slice(None, None, -(-len(self) // most)))

    @property
    def columns(self) -> dict[str, Array]:
        return {self.target: self.y, **dict(zip(self.inputs, self.X, strict=True))}

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.target, self.inputs)).encode())
        for array in (self.X, self.y, np.empty(0) if self.sigma is None else self.sigma):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
