"""The judge: which rows fit and which score, and what an equation's description length is."""

import math
from typing import NamedTuple

import numpy as np

from eqsmith.equations import noise as noises
from eqsmith.equations import tree as t
from eqsmith.equations.constraints import Constraints
from eqsmith.equations.fitting import fit, polish, spread_rows
from eqsmith.equations.kernel import Array
from eqsmith.equations.noise import Noise
from eqsmith.equations.numbers import CONSTANT_COST
from eqsmith.equations.precision import EXACT_LOSS, Precision
from eqsmith.equations.printing import named
from eqsmith.equations.problem import Problem
from eqsmith.equations.program import Rows
from eqsmith.equations.tree import Node
from eqsmith.equations.units import Balance

WORKING_ROWS = 2000  # a search looks at no more; the final fit takes all
SEARCH_ROWS, WIDE_ROWS = 128, 400
HOLDOUT = 0.25
MOST_EVIDENCE = 500  # rows' worth: past it, any slight misfit would buy another term
EXACT_EVIDENCE = 40  # rounding errors are not Gaussian, so they count for less
EXACT_BONUS = 1e5
# Misfit is not noise, and there is always more of it to chase. So past a size that people read,
# each further node must cut the squared error by a fixed share.
READABLE_SIZE, UNREADABLE = 36, 0.06
FEW_ROWS = 40  # below it, a long form can be exact by accident


class Assessment(NamedTuple):
    node: Node
    loss: float  # weighted error on the scoring rows, over that of the best constant
    nmse: float  # plain squared error on them, over the target's variance
    score: float  # description length in nats; lower is better
    exact: bool


def description_length(
    node: Node, loss: float, evidence: float, fitted_on: int | None, hidden: int = 0
) -> float:
    """Nats for the equation and its residuals. In-sample errors pay for their optimism.

    `hidden` counts constants that the form needs but that happen to be round numbers.
    """
    length = (
        t.description_length(node) + hidden * CONSTANT_COST + evidence / 2 * math.log(loss + 1e-300)
    )
    length += evidence / 2 * UNREADABLE * max(node.size - READABLE_SIZE, 0)
    # Beside a fitted term, a round offset is a coincidence of units, and so in truth fitted too.
    offset = bool(node.linear) and node.op == "+" and node.args[0].op == "number"
    length += CONSTANT_COST - node.args[0].cost + 0.1 if offset else 0
    if fitted_on is None:
        return length
    spare = fitted_on - node.free - max(offset, hidden)
    if spare < 1:
        return length + EXACT_BONUS * (1 - spare)
    # With few rows, each constant can absorb one whole row, however precise.
    absorbed = (fitted_on - spare) * min(1.0, FEW_ROWS / 2 / fitted_on) ** 2
    return (
        length + (evidence * math.log(fitted_on / spare) - absorbed * math.log(loss + 1e-300)) / 2
    )


def poles(node: Node, rows: Rows) -> list[Node]:
    """The denominators that pass through zero inside the data."""
    below = [n.args[0] for _, n in t.walk(node) if n.op == "^" and n.args[1].value < 0]
    below += [t.call("cos", n.args[0]) for _, n in t.walk(node) if n.op == "tan"]
    return [part for part in below if (v := rows.values(part)).min() <= 0 <= v.max()]


class Judge:
    """Tables under `split_from` rows are fitted and scored on all rows, with a penalty for it."""

    def __init__(
        self,
        problem: Problem,
        constraints: Constraints | None = None,
        seed: int = 0,
        split_from: int = 400,
        plain: bool = False,
    ) -> None:
        self.problem, self.constraints = problem, constraints or Constraints()
        self.index = np.random.default_rng(seed).permutation(len(problem))[:WORKING_ROWS]
        self.working = problem.rows(self.constraints.bounds).take(self.index)
        self.precision = Precision(self.working)
        count = len(self.working)
        self.held_out = int(HOLDOUT * count) if count >= split_from else 0
        # A fitted pole can sit beside one stray row and absorb it, and ruin predictions nearby.
        self.pole_cost = 0.0 if plain else 0.04 * min(count, MOST_EVIDENCE)
        self.fixed_floor = plain or problem.sigma is not None
        self._spread = self.held_out + spread_rows(self.working.X[:, self.held_out :], SEARCH_ROWS)
        self.first_noise = noises.first_guess(self.working.y[self._spread])
        self.set_noise(Noise(None) if self.fixed_floor else self.first_noise)

    def set_noise(self, noise: Noise, wide: bool = False) -> None:
        """A `wide` search looks at more rows, and typical ones, as rough data need."""
        self.noise, self.wide = noise, wide
        everything = np.setdiff1d(np.arange(len(self.working)), noise.outliers)
        weights = self.working.w * noise.weights(self.working.y)
        kept = self.working.y[everything] * weights[everything]
        self.weighted = self.working.aimed(
            self.working.y, weights / (math.hypot(*kept) or 1) * len(kept) ** 0.5
        )
        self._all = everything
        typical = everything[everything >= self.held_out][:WIDE_ROWS]
        self._search = typical if wide else np.setdiff1d(self._spread, noise.outliers)
        self.search = self.weighted.take(self._search)
        self.fitting = self.weighted.take(everything[everything >= self.held_out])
        self.scoring = self.weighted.take(everything[everything < (self.held_out or math.inf)])
        self.evidence = min(len(everything), MOST_EVIDENCE)
        level = polish(t.constant(0), self.scoring).loss
        self.baseline = level if level > 1e-28 else 1.0

    def in_rounding_errors(
        self, node: Node, index: Array | None = None
    ) -> tuple[Node, Rows] | None:
        """If `node` is exact: its best constants, and rows weighted by their rounding errors."""
        index = self._search if index is None else index
        if not self.precision.may_be_exact(node, self._search):
            return None
        rows = self.precision.weighted(node, index)
        node, loss = polish(node, rows, 20, 1e-3)
        spare = len(rows) - node.free
        # With few rows, only a form much shorter than the digits that it explains is no accident.
        span = np.minimum(np.abs(rows.y), np.std(rows.y))
        digits = math.log(max(float(np.median(rows.w * span)), 1.0))
        convincing = spare * digits > node.cost or not node.columns
        return (node, rows) if convincing and loss * len(rows) < EXACT_LOSS * spare else None

    def assess(
        self, node: Node, rng: np.random.Generator | None = None, effort: int = 0
    ) -> Assessment:
        """Fit and score. Without `effort`, the constants only descend from their values."""
        if rng is not None and effort:
            node = fit(node, self.fitting, rng, effort).node
        else:
            node = polish(node, self.fitting, 15, 1e-4).node
        if exact := self.in_rounding_errors(node, self._all):
            node, rows = exact
            if len(rows) < FEW_ROWS:
                rounding = np.mean((self.scoring.w / rows.w) ** 2) / self.baseline
                length = description_length(node, rounding, len(rows), len(rows))
                return self._scored(node)._replace(score=length, exact=True)
            length = description_length(node, rows.loss(node) + 0.3, EXACT_EVIDENCE, None)
            return self._scored(node)._replace(score=length - EXACT_BONUS, exact=True)
        return self._scored(node)

    def _scored(self, node: Node) -> Assessment:
        rows = self.scoring
        with np.errstate(all="ignore"):
            errors = rows.y - rows.values(node)
            loss = float(np.mean((errors * rows.w) ** 2)) / self.baseline
            nmse = float(np.mean(errors**2) / (np.var(rows.y) or 1.0))
        if not loss < math.inf or (self.held_out and self.fitting.loss(node) == math.inf):
            return Assessment(node, math.inf, math.inf, math.inf, False)
        fitted_on = None if self.held_out else len(rows)
        score = description_length(
            node, max(loss, 1e-26), self.evidence, fitted_on, self._clashes(node)
        )
        if self.pole_cost:
            score += self.pole_cost * sum(bool(part.free) for part in poles(node, self.search))
        return Assessment(node, loss, nmse, score, False)

    def _clashes(self, node: Node) -> int:
        """On few rows, a - 1 for a length a can fit by luck. Its 1 is a constant with a unit."""
        if not self.problem.units or len(self.working) >= FEW_ROWS:
            return 0
        return len(Balance(named(node), self.problem.target, self.problem.units).violations())

    def structure(self, node: Node) -> tuple[float, float]:
        rows = self.weighted.take(self._all)
        return noises.structure(rows, (rows.y - rows.values(node)) * rows.w)

    def likeliest_noise(self, leaders: list[Node]) -> tuple[Noise, Node]:
        """The noise that the best residuals show, and the fitted equation that left them."""
        rows, scale = self.working, noises.typical(self.working.y[self._spread])
        floors: list[float | None] = [None]
        if not self.fixed_floor:
            floors += [
                self.first_noise.floor,
                *(scale * 10.0**k for k in (0.5, -0.5, -1.5, -3, -6)),
            ]

        def length(node: Node, floors: list[float | None]) -> float:
            per_row = noises.estimate(rows, rows.values(node), floors)[1]
            return description_length(
                node, math.exp(2 * min(per_row, 300)), self.evidence, len(rows)
            )

        absolute = [polish(node, rows, 10, 1e-4).node for node in leaders]
        options = [
            *leaders,
            *absolute,
            *(noises.robust_fit(node, rows, self.noise) for node in leaders),
        ]
        node = min(options, key=lambda node: length(node, floors[:3]))
        predicted = rows.values(node)
        weights = rows.w * self.noise.weights(predicted)
        residuals = (rows.y - predicted) * weights
        if noises.structure(rows, residuals)[0] > 0.5:
            # Misfit says little of the noise: it may not tighten the weights around zero, and
            # once it is slight, the search is closing in on a law and is left alone.
            slight = noises.robust_scale(residuals) < 0.003 * noises.typical(rows.y * weights)
            loose = [f for f in floors if not f or f >= (self.first_noise.floor or 0)]
            floors = [self.noise.floor] if slight else loose
        likeliest, cost = noises.estimate(rows, predicted, floors)
        present, present_cost = noises.estimate(rows, predicted, [self.noise.floor])
        return likeliest if (present_cost - cost) * self.evidence > 4 else present, node
