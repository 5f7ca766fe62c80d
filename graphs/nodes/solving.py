"""The solvers' part in the graph: the first pass, and each round's work."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eqsmith.agent.archive import Candidate
from eqsmith.agent.knowledge import read_form
from eqsmith.equations import tree as t
from eqsmith.equations.equation import Equation
from eqsmith.equations.text.printing import infix, skeleton
from eqsmith.graphs import patience
from eqsmith.graphs.admitting import admit_all, mine_all, proposal_of, try_catalogue
from eqsmith.graphs.reviewing import review
from eqsmith.graphs.search import Proposal, Search
from eqsmith.graphs.state import State
from eqsmith.graphs.trace import ToolUse

# Units of work. They double each round, from the first to the most. A model's round is long anyway.
FIRST_PASS = 1.0  # so only the first batch: the cheapest solvers, which find most simple laws
ALONE, WITH_MODEL = (200.0, 2000.0), (4000.0, 10_000.0)
MODEL_TURN = 300.0  # for each second that is left: a short limit must leave the model its turn
MOST_SHOWN = 12  # of the first pass's candidates, and of the model's forms that were tried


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
    return [*map(proposal_of, entries)]


def _ask_proposers(search: Search, round: int) -> list[Candidate]:
    """Their forms are fitted as written, and then completed as a model's are."""
    found, problem = [], search.problem
    for proposer in search.brief.proposers if not search.clock.expired() or not round else ():
        started, name = time.perf_counter(), proposer.name
        forms = proposer.run(functools.partial(_supply, search, name, round))
        nodes = [t.anonymous(read_form(form, problem)) for form in forms]
        fresh = [node for node in nodes if f"{name} {node.key}" not in search.progress.judged]
        search.progress.judged |= {f"{name} {node.key}": 0.0 for node in fresh}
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
        found += [] if search.workshop.exact else try_catalogue(search, 0)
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
