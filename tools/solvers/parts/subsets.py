"""Best-subset least squares over a library, as a beam search.

Greedy selection commits to the wrong one of two collinear terms; a beam keeps both. Each entry is
tried together with its slope, which refines its inner constant to first order.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.numbers import CONSTANT_COST
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.numerics.program import Rows
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import COSTS, Effort
from eqsmith.tools.solvers.parts.library import Library

INDEPENDENT = 1e-14  # least share of a column's squared length that must be new
NOTHING_LEFT = 1e-13  # of a sum of squares, for each row: rounding
SWAP_GAIN = 0.5  # swaps go on while they cut the loss to this share
NEAR_GRID = 0.7  # how far an inner constant may move from its entry's, as a logarithm
SHORTLIST = 8  # times the beam's width, since many additions are of one family
FIRST_TERMS, AT_ONCE = 320, 64  # that are each given their best partner
FIRST_JITTER = 1.5  # nats, on the costs by which those are drawn
SINGLES = 4  # times as many subsets of one term are handed in: local search grows from them


class Beam(NamedTuple):
    depth: int  # terms in a subset
    width: int  # subsets of each size
    evidence: float  # rows' worth: how much a subset's fit counts against its cost


class Subset(NamedTuple):
    entries: tuple[int, ...]
    loss: float
    cost: float
    basis: Array  # orthonormal rows
    residual: Array


def orthonormal(columns: Array) -> Array:
    """Orthonormal rows that span the finite rows of `columns`."""
    lengths = np.linalg.norm(columns, axis=1)
    usable = (lengths > 0) & (lengths < np.inf)
    if not usable.any():
        return columns[:0]
    _, sizes, rows = np.linalg.svd(columns[usable] / lengths[usable, None], full_matrices=False)
    return rows[sizes > 1e-10]


class SubsetSearch:
    def __init__(self, library: Library, weights: Array, effort: Effort) -> None:
        sloped = library.slopes.any(axis=1)
        self.library = library = library.take(np.argsort(~sloped, kind="stable"))
        self.sloped, self.effort = int(sloped.sum()), effort
        values, slopes = library.values * weights, library.slopes[: self.sloped] * weights
        self.lengths = np.linalg.norm(values, axis=1)
        values /= self.lengths[:, None]
        slopes /= self.lengths[: self.sloped, None]
        self.columns = np.nan_to_num(np.vstack([values, slopes]), copy=False, posinf=0, neginf=0)
        self.squares = np.einsum("ij,ij->i", self.columns, self.columns)
        self.cross = np.einsum("ij,ij->i", values[: self.sloped], slopes)
        effort.spend(COSTS.weighing * self.columns.size)

    def grow(
        self, base: tuple[Array, Array], depth: int, width: int, evidence: float
    ) -> list[list[Subset]]:
        """The best subsets of each size. `base` is the weighted (free columns, target)."""
        return self._grow([self._empty(base)], depth, width, evidence)

    def additions(
        self, node: Node, base: tuple[Array, Array], width: int, evidence: float
    ) -> Iterator[tuple[Node, float]]:
        """`node` plus each of the best entries, with the loss to expect. `base` linearises it."""
        for subset in itertools.chain(*self.grow(base, 1, width, evidence)):
            ((weight, term),) = self.resolve(subset, base)[1]
            yield t.add(node, t.multiply(t.constant(weight), term)), subset.loss / len(base[1])

    def grow_from_each(
        self, base: tuple[Array, Array], beam: Beam, rng: np.random.Generator
    ) -> list[list[Subset]]:
        """Start from many simple entries, since a true term may explain little alone."""
        empty, costs, (depth, width, evidence) = self._empty(base), self.library.costs, beam
        firsts = np.argsort(costs + rng.gumbel(0, FIRST_JITTER, len(costs)))[:FIRST_TERMS].tolist()
        pairs: list[Subset] = []
        for batch in range(0, len(firsts), AT_ONCE):
            starts = [self._extended(empty, entry)[0] for entry in firsts[batch : batch + AT_ONCE]]
            pairs += itertools.chain(*self._grow(starts, 1, width // 2, evidence))
        pairs = _ranked(pairs, evidence)
        if not pairs:
            return []
        return [[], pairs, *self._grow(pairs[: 2 * width], depth - 2, width, evidence)]

    def grow_and_swap(
        self, base: tuple[Array, Array], depth: int, width: int, evidence: float
    ) -> list[list[Subset]]:
        """Like `grow`. Then the early picks, made before the later ones were known, are made
        again."""
        empty = self._empty(base)
        levels = self._grow([empty], depth, width, evidence)
        record = np.inf
        while (
            len(levels) > 2
            and (best := min(levels[-1], key=lambda s: s.loss)).loss < SWAP_GAIN * record
        ):
            record, starts = best.loss, []
            while len(best.entries) > 1:
                fewer = itertools.combinations(best.entries, len(best.entries) - 1)
                options = [
                    functools.reduce(lambda s, e: self._extended(s, e)[0], kept, empty)
                    for kept in fewer
                ]
                self.effort.spend(COSTS.subset * len(options) ** 2)
                best = min(options, key=lambda subset: subset.loss)
                starts += options
            for size in {len(start.entries) for start in starts}:
                group = [start for start in starts if len(start.entries) == size]
                for extra, level in enumerate(
                    [
                        group,
                        *self._grow(group, min(2, len(levels) - size), width // 3 + 1, evidence),
                    ]
                ):
                    merged = {frozenset(s.entries): s for s in (*levels[size + extra - 1], *level)}
                    levels[size + extra - 1] = _ranked(list(merged.values()), evidence)
            if record < NOTHING_LEFT * len(empty.residual):
                break
        return levels

    @staticmethod
    def _empty(base: tuple[Array, Array]) -> Subset:
        basis = orthonormal(base[0])
        residual = base[1] - (basis @ base[1]) @ basis
        return Subset((), float(residual @ residual), 0.0, basis, residual)

    def _grow(
        self, beam: list[Subset], depth: int, width: int, evidence: float
    ) -> list[list[Subset]]:
        count = len(self.library)
        shadows = [state.basis @ self.columns.T for state in beam]
        left = self.squares - np.array([np.einsum("ij,ij->j", s, s) for s in shadows])
        cross = self.cross - np.array(
            [(s[:, : self.sloped] * s[:, count:]).sum(0) for s in shadows]
        )
        self.effort.spend(
            self.columns.size * (COSTS.sweep * len(beam) + COSTS.product * sum(map(len, shadows)))
        )
        levels = []
        for level in range(depth):
            sweep = self.columns.size * (COSTS.sweep + COSTS.sweep_state * len(beam))
            self.effort.spend(COSTS.level + sweep + COSTS.subset * width)
            picks = self._best_additions(beam, left, cross, width, evidence)
            if not picks:
                break
            grown = [self._extended(beam[parent], entry) for parent, entry in picks]
            beam = [state for state, _ in grown]
            levels.append(beam)
            if level < depth - 1:
                parents = [parent for parent, _ in picks]
                left, cross = left[parents], cross[parents]
                for side in range(1 + bool(self.sloped)):
                    shadow = np.array([added[side] for _, added in grown]) @ self.columns.T
                    cross -= shadow[:, : self.sloped] * shadow[:, count:]
                    left -= np.square(shadow, out=shadow)
        return levels

    def _best_additions(
        self, beam: list[Subset], left: Array, cross: Array, width: int, evidence: float
    ) -> list[tuple[int, int]]:
        count, sloped = len(self.library), self.sloped
        along = np.array([state.residual for state in beam]) @ self.columns.T
        new = np.where(left[:, :count] > INDEPENDENT, left[:, :count], np.inf)
        coefficient = along[:, :count] / new
        gain = coefficient * along[:, :count]
        if sloped:
            lean = cross / new[:, :sloped]
            slope_left = left[:, count:] - lean * cross
            slope_along = along[:, count:] - lean * along[:, :sloped]
            second = slope_along / slope_left
            near_grid = np.abs(second) < NEAR_GRID * np.abs(coefficient[:, :sloped] - lean * second)
            near_grid &= slope_left > INDEPENDENT * self.squares[count:]
            gain[:, :sloped] += np.where(near_grid, second * slope_along, 0)
        losses = np.array([state.loss for state in beam])[:, None]
        gain = np.maximum(losses - gain, NOTHING_LEFT * losses + 1e-300, out=gain)
        gain *= np.exp(self.library.costs * (2 / evidence))
        gain *= np.exp(np.array([state.cost for state in beam]) * (2 / evidence))[:, None]
        flat = gain.ravel()
        top = np.argpartition(flat, min(SHORTLIST * width, len(flat) - 1))[: SHORTLIST * width]
        picks: dict[object, tuple[int, int]] = {}
        for place in top[np.argsort(flat[top], kind="stable")].tolist():
            parent, entry = divmod(place, count)
            if new[parent, entry] < np.inf and len(picks) < width:
                families = self.library.families[[*beam[parent].entries, entry]].tolist()
                picks.setdefault(tuple(sorted(families)), (parent, entry))
        return list(picks.values())

    def _rows_of(self, entry: int) -> list[int]:
        return [entry, len(self.library) + entry] if entry < self.sloped else [entry]

    def _extended(self, state: Subset, entry: int) -> tuple[Subset, Array]:
        basis, residual, added = state.basis, state.residual, np.zeros((2, len(state.residual)))
        for side, row in enumerate(self._rows_of(entry)):
            vector = self.columns[row]
            for _ in range(2):  # once is not enough for nearly dependent columns
                vector = vector - (basis @ vector) @ basis
            length = float(vector @ vector)
            if length > 1e-22 * self.squares[row]:
                added[side] = vector / length**0.5
                basis = np.concatenate([basis, added[side : side + 1]])
                residual = residual - (added[side] @ residual) * added[side]
        cost = state.cost + self.library.costs[entry] + CONSTANT_COST
        loss = float(residual @ residual)
        return Subset((*state.entries, entry), loss, cost, basis, residual), added

    def resolve(
        self, subset: Subset, base: tuple[Array, Array]
    ) -> tuple[Array, list[tuple[float, Node]]]:
        """The coefficients of the base's columns, and each entry's coefficient and expression."""
        rows = [row for entry in subset.entries for row in self._rows_of(entry)]
        design = np.nan_to_num(np.vstack([base[0], self.columns[rows]]), posinf=0, neginf=0)
        lengths = np.linalg.norm(design, axis=1) + 1e-300
        solution = np.linalg.lstsq((design / lengths[:, None]).T, base[1], rcond=1e-13)[0] / lengths
        by_row = dict(zip(rows, solution[len(base[0]) :].tolist(), strict=True))
        chosen = []
        for entry in subset.entries:
            shift = by_row.get(len(self.library) + entry, 0.0) / (by_row[entry] or 1.0)
            node = self.library.builders[entry](
                float(np.exp(np.clip(shift, -NEAR_GRID, NEAR_GRID)))
            )
            chosen.append((by_row[entry] / self.lengths[entry], node))
        self.effort.spend(COSTS.level)
        return solution[: len(base[0])], chosen


def _ranked(subsets: list[Subset], evidence: float) -> list[Subset]:
    return sorted(subsets, key=lambda s: evidence / 2 * np.log(s.loss + 1e-300) + s.cost)


def leaders(levels: list[list[Subset]], each: int) -> Iterator[Subset]:
    """The best few of each size, up to the size past which nothing more is gained."""
    for size, level in enumerate(levels, 1):
        if not level:
            continue
        best = min(level, key=lambda subset: subset.loss)
        count = SINGLES * each if size == 1 else each
        yield from {id(subset): subset for subset in [best, *level[:count]]}.values()
        if best.loss < NOTHING_LEFT / 10 * len(best.residual):
            return


def sums(
    rows: Rows,
    search: SubsetSearch,
    free: Sequence[Node],
    beam: Beam,
    rng: np.random.Generator | None = None,
) -> Iterator[Node]:
    """The target as `free` terms plus a few from the library; with `rng`, from random starts."""
    columns = np.array([rows.values(term) for term in free]).reshape(len(free), len(rows))
    base = (np.nan_to_num(columns * rows.w, posinf=0, neginf=0), rows.y * rows.w)
    levels = search.grow_from_each(base, beam, rng) if rng else search.grow_and_swap(base, *beam)
    # Random starts give subsets that differ more, so more of them are worth a fit.
    for subset in leaders(levels, each=2 + beam.width // (4 if rng else 16)):
        weights, chosen = search.resolve(subset, base)
        parts = [*zip(weights.tolist(), free, strict=True), *chosen]
        yield t.add(*[t.multiply(t.constant(weight), term) for weight, term in parts])
