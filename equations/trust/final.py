"""The last fit: on every row of the table, with errors that allow for how the form was chosen."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.equation import Equation
from eqsmith.equations.evidence import noise as noises
from eqsmith.equations.evidence.dataset import stray_rows
from eqsmith.equations.evidence.judge import Judge
from eqsmith.equations.evidence.noise import Noise
from eqsmith.equations.evidence.precision import MISS, Precision
from eqsmith.equations.evidence.prior import Claim
from eqsmith.equations.evidence.scales import freed
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.numerics.program import Bounds, Program, Rows
from eqsmith.equations.numerics.uncertainty import Curvature, on_bounds
from eqsmith.equations.problem import Problem
from eqsmith.equations.tree import Node

NOISE_ODDS = 20.0  # a kind of error with longer odds against it is ruled out
THOROUGH_ROWS = 20_000  # past this many, a few steps from a sample's fit are enough


@dataclass(eq=False)
class Settled:
    """The rows that the answer stands on: all but copies and outliers."""

    judge: Judge
    rows: Rows
    noise: Noise  # its outliers are positions in the problem
    exact: bool  # on all of these rows

    @cached_property
    def problem(self) -> Problem:
        return dataclasses.replace(self.judge.problem, X=self.rows.X, y=self.rows.y, sigma=None)

    @cached_property
    def sample(self) -> "Settled":
        """For the equations other than the answer."""
        rows = self.rows.take(slice(None, None, 1 + len(self.rows) // THOROUGH_ROWS))
        return dataclasses.replace(self, rows=rows)

    def residuals(self, node: Node) -> Array:
        return self.noise.residuals(self.rows, self.rows.values(node))

    def error(self, node: Node) -> float:
        """The root mean square residual, as the noise measures it."""
        error = float(np.sqrt(np.mean(self.residuals(node) ** 2)))
        return error if error < math.inf else math.inf

    def equation(self, node: Node, claim: Claim | None, exact: bool) -> Equation:
        rows = self.rows.bounded(claim.bounds if claim else {})
        if not exact:  # an exact one has its constants from weights that know the rounding
            refit = self.noise.fit(node, rows, 60 if len(rows) <= THOROUGH_ROWS else 3, 1e-10)
            node = node if self.judge.constraints.objection(refit) else refit
        return Equation.of(node, self.problem, self.noise.surrogate(rows, node)).under(claim)

    def with_doubts(self, equation: Equation, claim: Claim | None) -> Equation:
        """With errors wide enough for what was chosen for its fit: round numbers, and the noise.

        Had something near it been true, it would often have been chosen all the same.
        """
        if self.judge.plain or not equation.node.columns:
            return equation
        node, bounds = equation.node, claim.bounds if claim else {}
        options = [(node, noise) for noise in self._plausible_noises(node, bounds)]
        if not claim or (not claim.expected and t.is_monomial(node)):
            loose = _with_free_exponents(freed(node))
            if len(equation.errors) < t.count_constants(loose) < len(self.sample.rows) - 1:
                options.append((loose, self.noise))
        errors, values = dict(equation.errors), equation.constants
        for form, noise in options:
            for name, (value, error) in self._estimates(form, noise, bounds).items():
                if errors.get(name, 0) > 0:  # an interval reaches two errors
                    errors[name] = max(errors[name], math.hypot(error, (value - values[name]) / 2))
        return dataclasses.replace(equation, errors=errors)

    def _plausible_noises(self, node: Node, bounds: Bounds) -> list[Noise]:
        """Other than the one that was chosen."""
        objective, costs = self.judge.objective, {}
        for floor in objective.floors:
            noise = Noise(floor, objective.suspects)
            fitted = noise.fit(node, objective.fitting(noise).bounded(bounds))
            costs[floor] = objective.weigh(fitted, noise).cost
        limit = min(costs.values()) + math.log(NOISE_ODDS)
        return [Noise(f) for f, cost in costs.items() if cost < limit and f != self.noise.floor]

    def _estimates(
        self, node: Node, noise: Noise, bounds: Bounds
    ) -> dict[str, tuple[float, float]]:
        """Each constant's value and standard error."""
        rows = self.sample.rows
        program = Program(noise.fit(node, rows.bounded(bounds)), rows.names)
        held = on_bounds(program, rows.bounded(bounds).bounds)
        errors = Curvature.of(program, noise.surrogate(rows, program.node)).errors(held)
        errors *= math.sqrt(len(rows) / len(self.rows))
        pairs = zip(program.leaves, errors.tolist(), strict=True)
        return {leaf.name: (leaf.value, error) for leaf, error in pairs}


def _with_free_exponents(node: Node) -> Node:
    """Of the columns that are factors of a term. In a sum, a first power is taken as it stands."""

    def loosened(factor: Node) -> Node:
        base, exponent = t.split_power(factor)
        chosen = base.op == "column" and (node.op != "+" or base is not factor)
        return t.power(base, t.constant(exponent.value)) if chosen and not exponent.free else factor

    return t.add(*[t.multiply(*map(loosened, t.factors(term))) for term in t.terms(node)])


def settle(judge: Judge, node: Node, noise: Noise, exact: bool) -> Settled | None:
    """Look at the rows that the search did not see. None if `node` is undefined on a usual one."""
    data, rows = judge.data, judge.problem.rows(judge.data.rows.bounds)
    counted, far = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    counted[data.counted], far[data.index[list(noise.outliers)]] = True, True
    if len(data.counted) > len(data):
        unseen = counted.copy()
        unseen[data.index] = False
        residuals = _in_errors(judge, node, noise, exact, rows)
        missed = unseen & ~(np.abs(residuals) <= noises.OUTLIER_LIMIT)
        if missed.any() and not judge.plain:
            far |= missed & stray_rows(rows)
            if np.isfinite(residuals[~far]).all():
                far[~far] = missed[~far] & noises.gross(rows.X[:, ~far], residuals[~far], 1.0)
        if not np.isfinite(residuals[~far]).all():
            return None
        exact = exact and not (missed & ~far).any()
    kept = counted & ~far
    noise = Noise(noise.floor, tuple(np.flatnonzero(far).tolist()))
    return Settled(judge, rows if kept.all() else rows.take(kept), noise, exact)


def _in_errors(judge: Judge, node: Node, noise: Noise, exact: bool, rows: Rows) -> Array:
    """Residuals in standard errors, or for an exact form on a like scale of its rounding."""
    residuals = noise.residuals(rows, rows.values(node))
    seen = judge.data.index[judge.data.without(noise.outliers)]
    if not exact:
        return residuals / max(noises.robust_scale(residuals[seen]), 1e-150)
    # Rounding is slow to work out, so that is done only for rows that miss by more than seen ones.
    shares = np.abs(residuals) / (np.abs(rows.y) + np.median(np.abs(rows.y[seen])) + 1e-150)
    doubtful = np.flatnonzero(shares > 2 * shares[seen].max())
    result = np.where(np.isfinite(residuals), 0.0, np.nan)
    if len(doubtful):
        precision = Precision(rows.take(np.append(doubtful, seen)))
        weighted = precision.weighted(node, np.arange(len(doubtful)))
        errors = (weighted.y - weighted.values(node)) * weighted.w
        result[doubtful] = errors * noises.OUTLIER_LIMIT / MISS
    return result
