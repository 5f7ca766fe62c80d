"""Many terms, evaluated once on the search rows, and built as trees only when they are chosen.

An entry with a constant k also has a slope, its derivative by log k, so that a search can move k
off its grid.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.numerics.program import Rows
from eqsmith.equations.tree import Node

Builder = Callable[[float], Node]  # takes the factor by which k moves


@dataclass(eq=False)
class Library:
    values: Array
    slopes: Array
    costs: Array
    families: Array  # entries that differ only in k share one
    builders: Sequence[Builder]

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def squares(self) -> Array:
        return self.values**2

    def take(self, index: Array) -> "Library":
        builders = [self.builders[i] for i in index.tolist()]
        values, slopes = self.values[index], self.slopes[index]
        return Library(values, slopes, self.costs[index], self.families[index], builders)

    def distinct(self, most: int, *, centred: bool = False) -> "Library":
        """The cheapest finite entries, less those that are multiples of a cheaper one."""
        values = self.values - self.values.mean(axis=1, keepdims=True) if centred else self.values
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
        probe = np.random.default_rng(0).standard_normal(values.shape[1])
        marks = np.round(np.abs(values @ probe) / lengths, 9) + 100 * self.slopes.any(axis=1)
        fine = np.isfinite(marks + self.slopes.sum(axis=1)) & (
            lengths > (1e-9 if centred else 1e-140)
        )
        order = np.flatnonzero(fine & (lengths < 1e140))
        order = order[np.argsort(self.costs[order], kind="stable")]
        return self.take(order[np.sort(np.unique(marks[order], return_index=True)[1])[:most]])

    def exponentials(self) -> "Library":
        """The logarithms of exp(entry)."""
        builders = [partial(_exponential, builder) for builder in self.builders]
        return Library(
            self.values, self.slopes, self.costs + t.FUNCTION_COST, self.families, builders
        )

    def logarithms(self) -> "Library":
        values, slopes = np.log(np.abs(self.values)), self.slopes / self.values
        # The log of exp(k*x) is linear in k: the exponent does what its slope would.
        slopes[np.abs(slopes - values).max(axis=1) < 1e-9] = 0
        return Library(values, slopes, self.costs, self.families, self.builders)


def joined(parts: Sequence[Library]) -> Library:
    offsets = np.cumsum([0, *(part.families.max(initial=0) + 1 for part in parts)])
    return Library(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.slopes for part in parts]),
        np.concatenate([part.costs for part in parts]),
        np.concatenate(
            [part.families + shift for part, shift in zip(parts, offsets, strict=False)]
        ),
        [builder for part in parts for builder in part.builders],
    )


def _exponential(builder: Builder, move: float) -> Node:
    return t.call("exp", builder(move))


def _unchanged(node: Node, _: float) -> Node:
    return node


def listed(rows: Rows, nodes: Sequence[Node]) -> Library:
    values = np.array([rows.values(node) for node in nodes]).reshape(len(nodes), len(rows))
    costs = np.array([node.cost for node in nodes])
    builders = [partial(_unchanged, node) for node in nodes]
    return Library(values, np.zeros_like(values), costs, np.arange(len(nodes)), builders)


def _times(left: Builder, right: Builder, move: float) -> Node:
    return t.multiply(left(1.0), right(move))


def products(carriers: Library, atoms: Library, most: int) -> Library:
    costs = np.add.outer(carriers.costs, atoms.costs + t.OPERATOR_COST)
    i, j = np.unravel_index(np.argsort(costs, axis=None, kind="stable")[:most], costs.shape)
    builders = [
        partial(_times, carriers.builders[a], atoms.builders[b])
        for a, b in zip(i.tolist(), j.tolist(), strict=True)
    ]
    scale, families = carriers.values[i], atoms.families[j] * len(carriers) + i
    return Library(
        scale * atoms.values[j], scale * atoms.slopes[j], costs[i, j], families, builders
    )
