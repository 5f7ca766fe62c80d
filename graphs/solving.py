"""The solvers' part in the graph: their node, mining, the noise model, and when they have done."""

import contextlib
import math
import time
from collections.abc import Sequence

import numpy as np

from eqsmith.agent.archive import Candidate
from eqsmith.equations import verdict
from eqsmith.equations.printing import infix
from eqsmith.graphs.search import Proposal, Search, State
from eqsmith.graphs.trace import ToolUse
from eqsmith.tools.solvers import schedule
from eqsmith.tools.solvers.effort import OutOfTime
from eqsmith.tools.solvers.mining import mine
from eqsmith.tools.solvers.pool import Entry
from eqsmith.tools.solvers.simplify import deletions

MOST_NOISE_CHANGES = 6
ROUGH_LOSS, ROUGH_WORK = 1e-5, 5000  # a fit no closer after this much work is not about to be exact


def _proposal(entry: Entry) -> Proposal:
    return Proposal(
        entry.node, "solver", entry.origin, () if entry.source is None else (entry.source,)
    )


def solve(state: State, search: Search) -> State:
    """Run the solvers' schedule for this generation's share of work."""
    if converged(search):
        return {}
    # A generation with a model takes long anyway, and the solvers should not be starved by it.
    first, most = (4000.0, 10_000.0) if search.chat else (200.0, 2000.0)
    units, started = min(first * 2 ** min(state["round"] - 1, 8), most), time.perf_counter()
    if search.chat and state["round"] == 1:  # a short time limit must leave the model its turn
        units = min(units, 300 * search.clock.remaining)
    done, entries = schedule.work(search.workshop, units, search.seed)
    search.findings = [*map(_proposal, entries)]
    result = infix(entries[0].node, search.problem.inputs) if entries else "nothing"
    search.record.tools.append(
        ToolUse("solvers", {"tasks": done}, result, True, time.perf_counter() - started, "schedule")
    )
    return {}


def admit_all(search: Search, proposals: Sequence[Proposal], round: int) -> list[Candidate]:
    """Solvers hand in their whole front each time, so forms already judged are passed over."""
    admitted = []
    for proposal in proposals:
        twin, rows = search.archive.by_form.get(proposal.node.key), search.judge.search
        recalled = twin and search.is_recalled(proposal) and not search.is_recalled(twin)
        if not twin or recalled or rows.loss(proposal.node) < 0.5 * rows.loss(twin.node):
            admitted.append(search.admit(proposal, round, effort=0))
    return [outcome for outcome in admitted if isinstance(outcome, Candidate)]


def mine_all(search: Search, candidates: Sequence[Candidate], round: int) -> list[Candidate]:
    entries: list[Entry] = []
    with contextlib.suppress(OutOfTime), np.errstate(all="ignore"):
        forms = {c.node.key: (c.node, c.id) for c in candidates if c.node.free or not c.exact}
        entries = mine(search.workshop, list(forms.values()), search.rng("mine", round))
    return admit_all(search, [*map(_proposal, entries)], round)


def review(search: Search, round: int) -> None:
    """Note any progress, and weigh the rows afresh if the best residuals call for it."""
    archive, progress, judge = search.archive, search.progress, search.judge
    best = archive.best
    if best is None:
        return
    if best.score < progress.best_score - 1:
        progress.best_score, progress.improved_at = best.score, search.workshop.effort.spent
        progress.improved_in = round
    rough = not best.exact and best.loss > ROUGH_LOSS and search.workshop.effort.spent > ROUGH_WORK
    if rough and not judge.wide and len(judge.fitting) > len(judge.search):
        judge.set_noise(judge.noise, wide=True)
        with contextlib.suppress(OutOfTime), np.errstate(all="ignore"):
            search.workshop.refresh()
    if (
        best.exact
        or best.id == progress.noise_checked
        or progress.noise_changes >= MOST_NOISE_CHANGES
    ):
        return
    progress.noise_checked = best.id
    if search.clock.expired() and round > 1:
        return
    front = archive.front()
    leaders = {
        c.node.key: c for c in (best, *front[:: 1 + len(front) * len(judge.working) // 4000])
    }
    # The best may have grown a part only to reach an outlier, so it is also tried without each.
    pruned = [node for node in deletions(best.node) if judge.constraints.may_grow(node)]
    nodes = [*(c.node for c in leaders.values()), *pruned[: 4000 // len(judge.working)]]
    with np.errstate(all="ignore"):
        noise, robust = judge.likeliest_noise(nodes)
    if noise == judge.noise:
        return
    judge.set_noise(noise, judge.wide)
    progress.noise_changes += 1
    kept = list({c.id: c for c in (*archive.leaders, *front)}.values())
    archive.restart(len(archive))
    search.population.islands = [[] for _ in search.population.islands]
    for old in kept:
        node = robust if old.node.key == robust.key else old.node
        new = search.admit(Proposal(node, "judge", "reweigh", (old.id,)), round, effort=0)
        for island in range(search.method.islands if isinstance(new, Candidate) else 0):
            search.population.add(new, island)  # type: ignore[arg-type]
    with contextlib.suppress(OutOfTime), np.errstate(all="ignore"):
        search.workshop.step = 0
        search.workshop.refresh()
        search.workshop.offer(robust, "robust_fit")
    progress.best_score = archive.best.score if archive.best else math.inf
    progress.improved_at = search.workshop.effort.spent
    search.note(noise={"floor": noise.floor, "outliers": len(noise.outliers)})


def converged(search: Search) -> bool:
    """Whether the solvers have looked long enough, since the last gain, for a better form.

    The longer the best form, the more forms there are that could still beat it.
    """
    best, idle = search.archive.best, search.workshop.effort.spent - search.progress.improved_at
    if best is None:
        return idle > 60_000
    if best.id not in search.patience:
        search.patience = {best.id: _patience(search, best)}
    return idle >= search.patience[best.id]


def _patience(search: Search, best: Candidate) -> float:
    growth = 2 ** (min(best.node.cost, 100) / 5)
    if best.exact:
        # Along a single curve, many forms agree to seven digits. Over a volume, few do.
        curve = len(best.node.columns) < 2 or verdict.tied_inputs(search.judge.working)
        units = growth * (6 if curve else 0.5)
        return min(units, 40_000) if units > 250 else 0
    if verdict.leaves_structure(best.node, search.judge):
        return math.inf if search.clock.limit < math.inf else 25_000
    return min(max(250 * growth, 1500 if best.loss < 0.05 else 6000), 25_000)
