"""The solvers' part in the graph: the first pass, their weights, and when to stop."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from eqsmith.agent.archive import Candidate
from eqsmith.agent.knowledge import read_form
from eqsmith.equations import tree as t
from eqsmith.equations.equation import Equation
from eqsmith.equations.evidence.judge import Guide
from eqsmith.equations.evidence.noise import Noise
from eqsmith.equations.printing import infix, skeleton
from eqsmith.graphs import patience
from eqsmith.graphs.search import Proposal, Search
from eqsmith.graphs.state import State
from eqsmith.graphs.trace import ToolUse
from eqsmith.tools.catalogue.fitting import try_laws
from eqsmith.tools.solvers.effort import OutOfTime
from eqsmith.tools.solvers.mining import mine
from eqsmith.tools.solvers.parts.simplify import deletions
from eqsmith.tools.solvers.pool import Entry

# Units of work. They double each round, from the first to the most. A model's round is long anyway.
FIRST_PASS = 1.0  # so only the first batch: the cheapest solvers, which find most simple laws
ALONE, WITH_MODEL = (200.0, 2000.0), (4000.0, 10_000.0)
MODEL_TURN = 300.0  # for each second that is left: a short limit must leave the model its turn
MOST_SHOWN = 12  # of the first pass's candidates, and of the model's forms that were tried
ROBUST_VALUES = 4000  # rows times forms, in a search for outliers
SEEDING_LAWS = 6  # the likeliest named laws, from which the solvers go on
REVIVED = 32
MOST_REMEMBERED = 1000
MOST_NOISE_CHANGES = 6
NOISY_LOSS = 1e-6  # a closer fit without a pattern is more likely near an exact law than at noise
ROUGH_LOSS, ROUGH_WORK = 1e-5, 5000  # a fit no closer after this much work is not about to be exact
# A table of several inputs with no closer fit is best served by approximations, unless it may still
# have an exact law: its target has many digits, and its residuals have a pattern.
LAWLESS_LOSS, LAWLESS_INPUTS = 1e-3, 3
FEW_DIGITS = 1e-5  # a rounding error over this share of the target's spread


def _proposal(entry: Entry) -> Proposal:
    return Proposal(
        entry.node, "solver", entry.origin, () if entry.source is None else (entry.source,)
    )


def solve(state: State, search: Search) -> State:
    """Run the user's proposers, and the solvers' schedule for this round's share of work."""
    round = state["round"]
    found = _ask_proposers(search, round)
    if search.scheduled and not patience.converged(search):
        first, most = WITH_MODEL if search.chat else ALONE
        units = first * 2 ** min(round - 1, math.log2(most / first))
        if search.chat and round == 1:
            units = min(units, MODEL_TURN * search.clock.remaining)
        proposals = _work(search, units)
        if not search.chat:  # its answers would change what the solvers do next
            search.solvers.work_ahead()
        found += admit_all(search, proposals, round)
    return {"found": [candidate.id for candidate in found]}


def _work(search: Search, units: float) -> list[Proposal]:
    started = time.perf_counter()
    done, entries = search.solvers.work(units)
    result = infix(entries[0].node, search.problem.inputs) if entries else "nothing"
    search.record.tools.append(
        ToolUse("solvers", {"tasks": done}, result, True, time.perf_counter() - started, "schedule")
    )
    return [*map(_proposal, entries)]


def _ask_proposers(search: Search, round: int) -> list[Candidate]:
    """Their forms are fitted as written, and then completed as a model's are."""
    found, problem, known = [], search.problem, search.archive.by_form
    for proposer in search.brief.proposers if not search.clock.expired() or not round else ():
        started, name = time.perf_counter(), proposer.name
        forms = proposer.run(functools.partial(_supply, search, name, round))
        nodes = [t.anonymous(read_form(form, problem)) for form in forms]
        fresh = [node for node in nodes if node.key not in search.progress.judged | known]
        search.progress.judged |= {node.key: 0.0 for node in fresh}
        outcomes = [search.admit(Proposal(node, f"proposer:{name}", name), round) for node in fresh]
        found += [outcome for outcome in outcomes if isinstance(outcome, Candidate)]
        said = "; ".join(o if isinstance(o, str) else infix(o.node) for o in outcomes)
        use = ToolUse(name, {}, said, True, time.perf_counter() - started, "schedule")
        search.record.tools.append(use)
    return found + mine_all(search, sorted(found, key=search.archive.merit)[:MOST_SHOWN], round)


def _supply(search: Search, proposer: str, round: int, name: str) -> Any:
    import pandas as pd

    visible, best = search.visible, search.archive.best
    node = best.node if best else t.ZERO
    supplies: dict[str, Callable[[], Any]] = {
        "data": lambda: pd.DataFrame(visible.columns),
        "best": lambda: Equation.of(node, visible),
        "front": lambda: [Equation.of(c.node, visible) for c in search.archive.front()],
        "residuals": lambda: visible.y - visible.rows().values(node),
        "rng": lambda: search.rng(proposer, round),
        "round": lambda: round,
    }
    return supplies[name]()


def first_pass(search: Search) -> list[Candidate]:
    """Complete the rough forms that were given. Then the cheapest solvers and, unless those are
    exact, the catalogue. Returns the best that they found."""
    archive, found = search.archive, list[Candidate]()
    if not (archive.best and archive.best.exact):
        given = search.brief.constraints.template is not None
        rough = [c for c in archive.candidates if given or c.step in ("guess", "earlier")]
        found += mine_all(search, rough, 0)
    found += _ask_proposers(search, 0)
    if search.scheduled and np.ptp(search.problem.y) and search.problem.inputs:
        with search.workshop.effort.overtime():
            found += admit_all(search, _work(search, FIRST_PASS), 0)
        found += [] if search.workshop.exact else _try_catalogue(search, 0)
        search.population.spread(found)
        review(search, 0)
    return sorted(found, key=archive.merit)[:MOST_SHOWN]


def mine_answers(search: Search, children: Sequence[int | None], round: int) -> list[Candidate]:
    answers = [search.archive[id] for id in children if id is not None]
    tried = search.progress.tried
    fresh = [c for c in answers if c.proposer == "model" and skeleton(c.node) not in tried]
    forms = dict.fromkeys([*tried, *(skeleton(c.node) for c in fresh)])
    search.progress.tried = list(forms)[-MOST_SHOWN:]
    return mine_all(search, fresh, round)


def _try_catalogue(search: Search, round: int) -> list[Candidate]:
    if not search.brief.laws or search.judge.constraints.template:
        return []
    with np.errstate(all="ignore"), search.workshop.effort.overtime():
        laws = try_laws(
            search.brief.laws, search.judge, search.brief.knowledge.context, search.clock.expired
        )
        proposals = [Proposal(node, "catalogue", "law", claim=claim) for node, claim in laws]
        outcomes = [search.admit(proposal, round, effort=0) for proposal in proposals]
        found = [outcome for outcome in outcomes if isinstance(outcome, Candidate)]
        by_form = {c.node.key: c for c in sorted(found, key=search.archive.merit)}
        for law in list(by_form.values())[:SEEDING_LAWS]:
            search.workshop.offer(t.anonymous(law.node), "catalogue", law.id)
    return found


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
    front, most = archive.front(), max(ROBUST_VALUES // len(judge.data), 2)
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
        search.population.spread([found, *_weigh_again(search, [*archive.leaders, *front], round)])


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
    noisy, lawless = not misfit and best.loss > NOISY_LOSS, _is_lawless(search, best, misfit)
    # While misfit rules, the search may be closing in on an exact law, and is left alone.
    noise = Noise(
        best.noise.floor if noisy or rough or lawless else old.noise.floor, best.noise.outliers
    )
    if progress.noise_changes >= MOST_NOISE_CHANGES:
        noise = old.noise
    loose = noisy and not judge.could_pin(best.node, best.loss)
    wide = old.wide or ((rough or lawless) and len(judge.fitting) > len(judge.search))
    if (guide := Guide(noise, wide, lawless, loose)) == old:
        return
    judge.follow(guide)
    progress.judged.clear()
    if noise != old.noise:
        progress.noise_changes += 1
        if not lawless:
            search.solvers.start_over()
        progress.improved_at = shop.effort.spent
        search.note(noise={"floor": noise.floor, "outliers": len(noise.outliers)})
    with contextlib.suppress(OutOfTime), np.errstate(all="ignore"):
        shop.refresh()


def _is_lawless(search: Search, best: Candidate, misfit: bool) -> bool:
    data, already = search.judge.data, search.judge.guide.lawless
    if search.solvers.schedule.is_opening or len(data.rows.names) < LAWLESS_INPUTS:
        return already
    rounded = np.median(data.precision.y_rounding) > FEW_DIGITS * np.std(data.rows.y)
    return (
        best.loss > ROUGH_LOSS if already else best.loss > LAWLESS_LOSS and (rounded or not misfit)
    )
