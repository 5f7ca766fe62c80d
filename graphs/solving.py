"""The solvers' part in the graph: the first pass, their weights, and when to stop."""

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from eqsmith.agent.archive import Candidate
from eqsmith.equations import tree as t
from eqsmith.equations.evidence.noise import Noise
from eqsmith.equations.numbers import CONSTANT_COST
from eqsmith.equations.printing import infix
from eqsmith.equations.trust import verdict
from eqsmith.graphs.search import Proposal, Search, State
from eqsmith.graphs.trace import ToolUse
from eqsmith.tools.catalogue.fitting import try_laws
from eqsmith.tools.solvers import schedule
from eqsmith.tools.solvers.effort import OutOfTime
from eqsmith.tools.solvers.mining import mine
from eqsmith.tools.solvers.pool import Entry
from eqsmith.tools.solvers.simplify import deletions

FIRST_PASS = 200.0  # units of work: the cheapest solvers, which find most simple laws
SEEDING_LAWS = 6  # the likeliest named laws, from which the solvers go on
REVIVED = 32
MOST_REMEMBERED = 1000
MOST_NOISE_CHANGES = 6
NOISY_LOSS = 1e-6  # a closer fit without a pattern is more likely near an exact law than at noise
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
    units = min(first * 2 ** min(state["round"] - 1, 8), most)
    if search.chat and state["round"] == 1:  # a short time limit must leave the model its turn
        units = min(units, 300 * search.clock.remaining)
    search.findings = _work(search, units)
    return {}


def _work(search: Search, units: float) -> list[Proposal]:
    started = time.perf_counter()
    done, entries = schedule.work(search.workshop, units, search.seed)
    result = infix(entries[0].node, search.problem.inputs) if entries else "nothing"
    search.record.tools.append(
        ToolUse("solvers", {"tasks": done}, result, True, time.perf_counter() - started, "schedule")
    )
    return [*map(_proposal, entries)]


def first_pass(search: Search) -> list[Candidate]:
    """The cheapest solvers and, unless those are exact, the catalogue."""
    with search.workshop.effort.overtime():
        found = admit_all(search, _work(search, FIRST_PASS), 0)
    return found if search.workshop.exact else found + _try_catalogue(search, 0)


def _try_catalogue(search: Search, round: int) -> list[Candidate]:
    if not search.laws or search.judge.constraints.template:
        return []
    with np.errstate(all="ignore"), search.workshop.effort.overtime():
        laws = try_laws(search.laws, search.judge, search.knowledge.context, search.clock.expired)
        proposals = [Proposal(node, "catalogue", "law", claim=claim) for node, claim in laws]
        outcomes = [search.admit(proposal, round, effort=0) for proposal in proposals]
        found = [outcome for outcome in outcomes if isinstance(outcome, Candidate)]
        by_form = {c.node.key: c for c in sorted(found, key=search.archive.merit)}
        for law in list(by_form.values())[:SEEDING_LAWS]:
            search.workshop.offer(t.anonymous(law.node), "catalogue", law.id)
    return found


def settle_on_islands(search: Search, candidates: Sequence[Candidate]) -> None:
    for candidate in candidates:
        search.population.add(candidate, candidate.id % search.method.islands)


def admit_all(search: Search, proposals: Sequence[Proposal], round: int) -> list[Candidate]:
    """Solvers hand in their whole front each time, so forms already judged are passed over."""
    admitted, judged = [], search.progress.judged
    if len(judged) > MOST_REMEMBERED:
        judged.clear()
    for proposal in proposals:
        loss = search.judge.search.loss(proposal.node)
        if loss < 0.5 * judged.get(proposal.node.key, math.inf):
            judged[proposal.node.key] = loss
            admitted.append(search.admit(proposal, round, effort=0))
    return [outcome for outcome in admitted if isinstance(outcome, Candidate)]


def mine_all(search: Search, candidates: Sequence[Candidate], round: int) -> list[Candidate]:
    entries: list[Entry] = []
    with contextlib.suppress(OutOfTime), np.errstate(all="ignore"):
        forms = {c.node.key: (c.node, c.id) for c in candidates if c.node.free or not c.exact}
        entries = mine(search.workshop, list(forms.values()), search.rng("mine", round))
    return admit_all(search, [*map(_proposal, entries)], round)


def review(search: Search, round: int) -> None:
    """Note any progress, look for outliers, and let the solvers' weights follow the best form."""
    archive, progress = search.archive, search.progress
    if archive.best is None:
        return
    in_time = not search.clock.expired() or round <= 1
    if not archive.best.exact and archive.best.id != progress.noise_checked and in_time:
        progress.noise_checked = archive.best.id
        _seek_outliers(search, archive.best, round)
    if archive.best.score < progress.best_score - 1:
        progress.best_score, progress.improved_at = archive.best.score, search.workshop.effort.spent
        progress.improved_in = round
    if not archive.best.exact and not search.clock.expired():
        _guide_solvers(search, archive.best)


def _seek_outliers(search: Search, best: Candidate, round: int) -> None:
    archive, judge = search.archive, search.judge
    front, most = archive.front(), max(4000 // len(judge.data), 2)
    forms = {c.node.key: c for c in (best, *front[:: 1 + len(front) // most])}
    # The best may have grown a part only to reach an outlier, so it is also tried without each.
    nodes = [c.node for c in forms.values() if not c.claim or c is best]
    nodes += [*filter(judge.constraints.may_grow, deletions(best.node))][:most]
    with np.errstate(all="ignore"):
        robust = judge.seek_outliers(nodes, best.noise)
    if robust is None:
        return
    found = search.admit(Proposal(robust, "judge", "robust_fit", (best.id,)), round, effort=0)
    if isinstance(found, Candidate) and found.noise.outliers:
        _guide_solvers(search, found)
        with contextlib.suppress(OutOfTime), np.errstate(all="ignore"):
            search.workshop.offer(found.node, "robust_fit", found.id)
        settle_on_islands(search, [found, *_weigh_again(search, [*archive.leaders, *front], round)])


def _weigh_again(search: Search, candidates: Sequence[Candidate], round: int) -> list[Candidate]:
    """Judge these afresh, with the seeds, the guesses and the catalogue."""
    stated = [c for c in search.archive.candidates if c.proposer in ("seed", "user")]
    kept = {c.node.key: c for c in (*candidates, *stated) if c.proposer != "catalogue"}
    outcomes = [
        search.admit(Proposal(c.node, c.proposer, "reweigh", (c.id,), c.claim), round, effort=0)
        for c in kept.values()
    ]
    search.progress.judged.clear()
    return [c for c in outcomes if isinstance(c, Candidate)] + _try_catalogue(search, round)


def revive(search: Search, round: int) -> None:
    """Start every island from the best of the candidates that no longer compete."""
    retired = search.archive.candidates
    best = [c for key in ("score", "loss") for c in sorted(retired, key=attrgetter(key))[:REVIVED]]
    for candidate in _weigh_again(search, best, round):
        for island in range(search.method.islands):
            search.population.add(candidate, island)


def _guide_solvers(search: Search, best: Candidate) -> None:
    judge, shop, progress = search.judge, search.workshop, search.progress
    with np.errstate(all="ignore"):
        misfit = judge.leaves_pattern(best.node, best.noise)
    old, rough = judge.guide, best.loss > ROUGH_LOSS and shop.effort.spent > ROUGH_WORK
    noisy = not misfit and best.loss > NOISY_LOSS
    # While misfit rules, the search may be closing in on an exact law, and is left alone.
    noise = Noise(best.noise.floor if noisy or rough else old.noise.floor, best.noise.outliers)
    if progress.noise_changes >= MOST_NOISE_CHANGES:
        noise = old.noise
    loose = noisy and not judge.could_pin(best.node, best.loss)
    wide = old.wide or (rough and len(judge.fitting) > len(judge.search))
    if (guide := replace(old, noise=noise, wide=wide, loose=loose)) == old:
        return
    judge.follow(guide)
    progress.judged.clear()
    if noise != old.noise:
        progress.noise_changes, shop.step = progress.noise_changes + 1, 0
        progress.improved_at = shop.effort.spent
        search.note(noise={"floor": noise.floor, "outliers": len(noise.outliers)})
    with contextlib.suppress(OutOfTime), np.errstate(all="ignore"):
        shop.refresh()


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
    length = best.node.cost
    if best.claim and not best.exact:
        length = best.claim.cost + CONSTANT_COST * t.count_constants(best.node)
    growth = 2 ** (min(length, 100) / 5)
    if best.exact:
        # Along a single curve, many forms agree to seven digits. Over a volume, few do.
        curve = len(best.node.columns) < 2 or verdict.tied_inputs(search.judge.data.rows)
        units = growth * (6 if curve else 0.5)
        return min(units, 40_000) if units > 250 else 0
    most = math.inf if search.clock.limit < math.inf else 25_000
    if search.judge.leaves_pattern(best.node, best.noise):
        return most
    return min(max(250 * growth, 1500 if best.loss < 0.05 else 6000), most)
