"""When a search ends, and the finish node: final fits, rivals and the verdict."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eqsmith.agent.archive import Candidate
from eqsmith.equations import noise as noises
from eqsmith.equations import rivals
from eqsmith.equations import tree as t
from eqsmith.equations.equation import Equation
from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.fitting import polish
from eqsmith.equations.noise import Noise
from eqsmith.equations.precision import EXACT_LOSS, Precision
from eqsmith.equations.problem import Problem
from eqsmith.equations.program import Rows
from eqsmith.equations.verdict import Verdict, is_significant, judge_equation
from eqsmith.graphs import solving
from eqsmith.graphs.search import Proposal, Search, State
from eqsmith.tools.diagnostics import spearman
from eqsmith.tools.solvers.effort import Effort
from eqsmith.tools.solvers.simplify import simplify

RELATION_MARGIN = 4.0  # nats by which a relation must beat a constant
RELATION_Z = 4.0  # standard errors of rank correlation that a weak one must show
RIVAL_MARGIN = 10.0  # nats of description length
NEARLY_AS_GOOD = 0.95  # of what the best equation explains
MOST_RIVALS = 5
RUNNER_UP_ROWS = 20_000  # equations other than the best are refitted on no more


@dataclass
class Outcome:
    """Equations are kept by the id of their candidate."""

    equations: dict[int, Equation]
    best: int
    front: list[int]
    rivals: list[int]
    simpler: int | None
    verdict: Verdict
    noise: Noise  # its outliers are positions in the user's table
    stopped: str
    notes: list[str]
    seconds: float

    def to_json(self) -> dict[str, Any]:
        equations = {id: equation.to_json() for id, equation in self.equations.items()}
        return vars(self) | {
            "equations": equations,
            "verdict": vars(self.verdict),
            "noise": vars(self.noise),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any], problem: Problem) -> "Outcome":
        equations = {
            int(id): Equation.from_json(e, problem) for id, e in saved["equations"].items()
        }
        verdict = Verdict(saved["verdict"]["kind"], tuple(saved["verdict"]["cautions"]))
        noise = Noise(saved["noise"]["floor"], tuple(saved["noise"]["outliers"]))
        return replace(cls(**saved), equations=equations, verdict=verdict, noise=noise)


def stop_reason(state: State, search: Search) -> str | None:
    chat, best, scheduled = search.chat, search.archive.best, search.method.schedule
    if search.clock.interrupted.is_set():
        return "interrupted"
    if chat and chat.fault:
        return "model-failed"
    # An exact guess does not silence the model.
    heard = state["round"] > 0 or not (best and best.node.columns)
    if best and best.exact and heard and (not scheduled or solving.converged(search)):
        return "exact"
    if not search.problem.inputs:
        return "converged"
    if search.clock.expired():
        return "time-limit"
    if state["samples"] >= search.max_samples:
        return "max-samples"
    if chat and (chat.spent or search.usage.calls >= (search.settings.max_calls or math.inf)):
        return "model-budget"
    # A model gets the samples that the user named, or else a few generations since the last gain.
    quiet = state["round"] - search.progress.improved_in
    model_done = not chat or (not search.counted_budget and quiet >= (1 if chat.model.small else 4))
    if scheduled and state["round"] and model_done and solving.converged(search):
        return "converged"
    return None


def _final_rows(search: Search, best: Candidate) -> tuple[Rows, np.ndarray]:
    """All rows but the outliers, weighted by the errors that the best equation expects."""
    judge, rows = search.judge, search.problem.rows(search.judge.constraints.bounds)
    predicted = rows.values(best.node)
    # Weights from the observed values would favour the rows that happen to read low.
    size = np.where(np.abs(predicted - rows.y) < 0.5 * np.abs(rows.y), predicted, rows.y)
    rows = rows.aimed(rows.y, rows.w * judge.noise.weights(size))
    far = _outliers(search, best, rows) if judge.noise.outliers else np.zeros(len(rows), bool)
    return rows.take(~far) if far.any() else rows, np.flatnonzero(far)


def _outliers(search: Search, best: Candidate, rows: Rows) -> np.ndarray:
    """The rows were flagged under an earlier equation, whose misfit the best may have explained."""
    judge, everything = search.judge, np.arange(len(rows))
    weights = Precision(rows).weighted(best.node, everything).w if best.exact else rows.w
    residuals = (rows.y - rows.values(best.node)) * weights
    scale = max(noises.robust_scale(residuals), best.exact * math.sqrt(EXACT_LOSS))
    far = np.abs(residuals) > noises.OUTLIER_LIMIT * scale
    flagged = np.isin(everything, judge.index[list(judge.noise.outliers)])
    unseen = ~np.isin(everything, judge.index)
    return far & (flagged | unseen) if (far & flagged).any() else far & flagged


def _refitted(search: Search, candidate: Candidate, rows: Rows) -> Equation:
    node = candidate.node
    if not candidate.exact:  # an exact one has its constants from weights that know the rounding
        refit = polish(node, rows, 30 if len(rows) <= RUNNER_UP_ROWS else 3, 1e-8).node
        node = node if search.judge.constraints.objection(refit) else refit
    return Equation.of(node, search.problem, rows)


def _choose(search: Search, round: int) -> Candidate:
    archive = search.archive
    if archive.best is None:
        raise EqsmithError(
            "No equation met the constraints within the budget. Loosen them, or allow more time."
        )
    if archive.best.proposer != "solver" and (search.method.solvers or archive.best.exact):
        short = simplify(archive.best.node, search.judge, Effort())
        if short.key != archive.best.node.key:
            search.admit(Proposal(short, "solver", "simplify", (archive.best.id,)), round, effort=0)
    rows = search.problem.rows()
    # The search saw only some of a long table's rows, and the answer must hold on all of them.
    best = next((c for c in archive.leaders if rows.loss(c.node) < math.inf), archive.best)
    levels = [c for c in archive.by_form.values() if not c.node.columns]
    if not levels or not search.method.solvers or best.exact:
        return best
    if best.score < min(c.score for c in levels) - RELATION_MARGIN and _follows_target(
        search, best
    ):
        return best
    search.judge.set_noise(Noise(None))  # relative error would pull a weak fit towards zero
    # Description length doubts a constant more than a trend in few or scattered rows deserves.
    plain = [c for c in (archive[0], *archive.front(), *archive.leaders) if c.node.columns]
    trends = [c for c in plain if is_significant(c.node, search.judge.working)]
    proposals = [Proposal(c.node, "judge", "reweigh", (c.id,)) for c in trends]
    outcomes = [
        search.admit(p, round) for p in proposals or [Proposal(t.constant(), "seed", "constant")]
    ]
    admitted = [outcome for outcome in outcomes if isinstance(outcome, Candidate)]
    return min(admitted, key=archive.merit, default=best)


def _follows_target(search: Search, best: Candidate) -> bool:
    """Under relative error, a form can gain by chasing the few smallest values of pure noise."""
    rows = search.judge.working
    if len(rows) < 30 or best.nmse < 0.5:
        return True
    return spearman(rows.values(best.node), rows.y) * math.sqrt(len(rows)) > RELATION_Z


def _rivals(search: Search, best: Candidate) -> list[Candidate]:
    """Those that fit as well, are not much longer, and differ somewhere near the data."""
    judge = search.judge
    close = [
        c for c in search.archive.leaders
        if c is not best and c.node.columns and c.score < best.score + RIVAL_MARGIN
        and (c.exact or judge.evidence / 2 * math.log(c.loss / best.loss + 1e-300) < 3)
    ]  # fmt: skip
    if not close or not best.node.columns:
        return []
    points = rivals.probe_points(search.problem, {}, widen=0.5)[0]
    departures = rivals.in_noise_units(
        [c.node for c in (best, *close)], search.problem, judge.noise, points
    )
    y = judge.working.y
    error = np.sqrt(np.mean(((y - judge.working.values(best.node)) * judge.noise.weights(y)) ** 2))
    least = max(2 * error, 1e-4 * np.median(np.abs(y) * judge.noise.weights(y)))
    kept = [0]
    for index in range(1, len(departures)):
        if all(np.quantile(np.abs(departures[index] - departures[k]), 0.95) > least for k in kept):
            kept.append(index)
    return [close[index - 1] for index in kept[1 : MOST_RIVALS + 1]]


def finish(state: State, search: Search) -> State:
    """Choose the answer, fit it on all rows, and say how far to trust it."""
    stopped = stop_reason(state, search) or "ended"
    with np.errstate(all="ignore"):
        best = _choose(search, state["round"])
        front = [
            c
            for c in search.archive.front()
            if c.node.size < best.node.size or (c.loss < 0.98 * best.loss and not best.exact)
        ]
        front = sorted(
            [best, *(c for c in front if c.node.size != best.node.size)], key=lambda c: c.node.size
        )
        others = _rivals(search, best)
        enough = 1 - NEARLY_AS_GOOD * (1 - best.loss)
        simpler = next(
            (
                c
                for c in front
                if c.node.columns and c.node.size < best.node.size and c.loss <= enough
            ),
            None,
        )
        rows, outliers = _final_rows(search, best)
        fewer = rows.take(slice(None, None, 1 + len(rows) // RUNNER_UP_ROWS))
        equations = {
            c.id: _refitted(search, c, rows if c is best else fewer) for c in (*front, *others)
        }
        verdict = judge_equation(
            equations[best.id], best.exact, [equations[c.id] for c in others], search.judge
        )
    problem, usage = search.problem, search.usage
    labels = outliers if problem.labels is None else problem.labels[outliers]
    if len(labels):
        search.warn(
            f"{len(labels)} row(s) were left out of the fit as gross outliers: see `outliers`."
        )
    if search.chat and search.chat.fault:
        search.warn(f"The run ended early: {search.chat.fault}")
    elif search.chat and not usage.valid and (usage.calls or stopped != "exact"):
        causes = (
            ", ".join(f"{kind}: {count}" for kind, count in usage.failures.most_common())
            or "the budget allowed no reply"
        )
        search.warn(f"The model gave nothing usable ({causes}).")
    search.outcome = Outcome(
        equations, best.id, [c.id for c in front], [c.id for c in others],
        simpler.id if simpler and not best.exact else None, verdict,
        Noise(search.judge.noise.floor, tuple(labels.tolist())), stopped,
        [*problem.notes, *search.progress.notes], search.clock.elapsed,
    )  # fmt: skip
    search.note(best=str(equations[best.id]), verdict=verdict.kind, stopped=stopped)
    return {}
