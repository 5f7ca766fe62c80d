"""The nodes that keep the population: survey, select_parent, pick_operator, fit and register."""

import math

import numpy as np

from eqsmith.agent import policy
from eqsmith.agent.archive import Candidate
from eqsmith.agent.population import temperature_at
from eqsmith.agent.replies import read_equation
from eqsmith.equations import tree as t
from eqsmith.equations.errors import ExpressionError
from eqsmith.equations.evidence.prior import PRIOR, Claim
from eqsmith.equations.evidence.scales import freed
from eqsmith.equations.printing import infix, skeleton
from eqsmith.equations.tree import Node
from eqsmith.graphs import solving
from eqsmith.graphs.search import Draft, Proposal, Search, State

ELITE = 5  # crossover's second parent is one of these
MOST_TRIED = 12


def described(search: Search, outcome: Candidate | str) -> dict[str, object]:
    if isinstance(outcome, str):
        return {"failure": outcome}
    text = infix(outcome.node, search.problem.inputs)
    return {"id": outcome.id, "equation": text, "nmse": outcome.nmse, "proposer": outcome.proposer}


def _guess(search: Search, form: Node) -> Proposal:
    constraints = search.judge.constraints
    names = {*t.values_of(form), *constraints.kept_names}
    bounds = {name: pair for name, pair in constraints.bounds.items() if name in names}
    cost = PRIOR.guess + math.log(len(search.knowledge.guesses))
    return Proposal(form, "user", "guess", claim=Claim(cost, bounds=bounds))


def survey(state: State, search: Search) -> State:
    """Start every island from the linear seed equation, a constant and the user's guesses.

    The default method then makes its first pass, however little time it has.
    """
    linear = [
        t.multiply(t.constant(), x) for x in map(search.problem.column, search.problem.inputs)
    ]
    seeds = [Proposal(t.add(*linear), "seed", "linear")] * bool(linear)
    seeds.append(Proposal(t.constant(), "seed", "constant"))
    seeds += [Proposal(form, "seed", "earlier") for form in search.earlier]
    guesses = [_guess(search, form) for form in search.knowledge.starting_forms(search.problem)]
    outcomes = [search.admit(proposal, 0, 12) for proposal in (*seeds, *guesses)]
    for guess, outcome in zip(guesses, outcomes[len(seeds) :], strict=True):
        if isinstance(outcome, str):
            search.warn(f"The guess {skeleton(guess.node)} was turned away: {outcome}.")
    admitted = [outcome for outcome in outcomes if isinstance(outcome, Candidate)]
    for candidate in admitted:
        for island in range(
            search.method.islands if candidate.step != "constant" or len(admitted) == 1 else 0
        ):
            search.population.add(candidate, island)
    if search.method.solvers and not (search.archive.best and search.archive.best.exact):
        rough = [c for c in admitted if c.step in ("guess", "earlier") or search.knowledge.template]
        admitted += solving.mine_all(search, rough, 0)
    if search.method.schedule and np.ptp(search.problem.y) and search.problem.inputs:
        found = solving.first_pass(search)
        solving.settle_on_islands(search, found)
        solving.review(search, 0)
        admitted += sorted(found, key=search.archive.merit)[:MOST_TRIED]
    if best := search.archive.best:
        search.progress.best_losses = [best.loss]
    search.note(
        rows=len(search.problem),
        held_out=search.judge.data.held_out,
        candidates=[described(search, c) for c in admitted],
    )
    return {"round": 0, "samples": 0}


def select_parent(state: State, search: Search) -> State:
    """Draw an island for each sample, and its parents by annealed Boltzmann selection."""
    search.new_generation()
    round, method = state["round"] + 1, search.method
    rng = search.rng("select", round)
    count = int(min(method.offspring, search.max_samples - state["samples"]))
    temperature = temperature_at(round - 1, search.progress.stagnant)
    # The baselines draw several samples from one prompt.
    islands = rng.integers(method.islands, size=count if method.operators else 1).tolist()
    parents = [
        search.population.select(island, method.parents, temperature, rng)
        if search.population.islands[island]
        else []
        for island in islands
    ]
    repeats = count // len(islands)
    search.note(temperature=temperature)
    return {
        "round": round,
        "turn": 0,
        "islands": islands * repeats,
        "parents": parents * repeats,
        "operators": [""] * count,
    }


def _bandit_state(search: Search, island: int, parents: list[int]) -> tuple[int, int]:
    return policy.search_state(*search.population.standing(island, parents[0] if parents else -1))


def pick_operator(state: State, search: Search) -> State:
    """Sample refine, mutate, crossover or regenerate from the policy for the parent's state."""
    rng = search.rng("operator", state["round"])
    operators, families, states, chances = [], [], [], []
    for island, parents in zip(state["islands"], state["parents"], strict=True):
        states.append(list(_bandit_state(search, island, parents)))
        chances.append(search.policy.probabilities(states[-1], search.progress.stagnant))
        if search.method.solvers and state["round"] == 1 and search.policy.mode == "adaptive":
            chances[-1] = {"regenerate": 1.0}  # first hear what the model knows, unswayed by a seed
        operators.append(str(rng.choice(list(chances[-1]), p=list(chances[-1].values()))))
        mates = [c.id for c in search.archive.leaders[: ELITE + 1] if c.id not in parents][:ELITE]
        families.append(
            [*parents, int(rng.choice(mates))]
            if operators[-1] == "crossover" and mates
            else parents
        )
    search.note(states=states, probabilities=chances)
    return {"operators": operators, "parents": families}


def _answer(
    search: Search, draft: Draft, step: str, parents: list[int], round: int
) -> Candidate | str:
    problem = search.problem
    if not draft.reply:
        return "no-reply"
    try:
        node = read_equation(
            draft.reply, problem.inputs, problem.target, strict=not search.method.solvers
        )
    except ExpressionError as error:
        return error.kind
    lineage = () if step == "regenerate" else tuple(parents)
    proposal = Proposal(node, "model", step or "propose", lineage)
    if not (draft.blind and search.method.solvers and node.columns):
        return search.admit(proposal, round)
    proposal = proposal._replace(node=t.anonymous(node), claim=Claim(PRIOR.recalled))
    written = search.admit(proposal, round)
    if isinstance(written, str) or written.exact:
        return written
    # A law from memory often lacks its scales, and giving it those is no search.
    if (scaled := freed(written.node)).free == written.node.free:
        return written
    found = search.admit(Proposal(scaled, "solver", "scales", (written.id,), written.claim), round)
    return written if isinstance(found, str) else min(written, found, key=search.archive.merit)


def fit(state: State, search: Search) -> State:
    """Fit and score the generation's candidates, in a fixed order."""
    round = state["round"]
    outcomes: list[Candidate | str] = []
    for draft, operator, parents in zip(
        search.drafts, state["operators"], state["parents"], strict=False
    ):
        if not draft.sent or (not draft.reply and search.clock.expired()):
            outcomes.append("not-sent")
            continue
        search.usage.samples += 1
        outcome = _answer(search, draft, operator, parents, round)
        if isinstance(outcome, str) and draft.found:  # its tool call did the work
            outcome = min(draft.found, key=search.archive.merit)
        outcomes.append(outcome)
        if isinstance(outcome, str):
            search.usage.failures[outcome] += 1
        else:
            search.usage.valid += 1
    children = [outcome if isinstance(outcome, Candidate) else None for outcome in outcomes]
    found = [candidate for draft in search.drafts for candidate in draft.found]
    found += solving.admit_all(search, search.findings, round)
    if search.method.solvers:
        fresh = [
            c
            for c in children
            if c and c.proposer == "model" and skeleton(c.node) not in search.progress.tried
        ]
        search.progress.tried = list(
            dict.fromkeys([*search.progress.tried, *(skeleton(c.node) for c in fresh)])
        )[-MOST_TRIED:]
        found += solving.mine_all(search, fresh, round)
    search.note(
        answers=[described(search, o) for o in outcomes],
        others=[described(search, c) for c in found],
    )
    samples = search.usage.samples if search.chat else state["samples"] + len(state["islands"])
    return {
        "samples": samples,
        "children": [child.id if child else None for child in children],
        "found": [c.id for c in found],
    }


def register(state: State, search: Search) -> State:
    """Put the candidates on their islands, reward the operators, and watch for stagnation."""
    archive, population, progress, round = (
        search.archive,
        search.population,
        search.progress,
        state["round"],
    )
    samples = list(
        zip(
            state["children"],
            state["islands"],
            state["parents"],
            state["operators"],
            search.drafts,
            strict=False,
        )
    )
    states = [_bandit_state(search, island, parents) for _, island, parents, _, _ in samples]
    rewards = []
    for (id, island, parents, operator, draft), bandit_state in zip(samples, states, strict=True):
        child = None if id is None else archive[id]
        if child:
            population.add(child, island)
        if parents and child:
            population.credit(island, parents[0], child.loss)
        if parents and operator and draft.sent:
            parent = archive[parents[0]]
            rewards.append(policy.reward(parent.loss, child.loss if child else None))
            search.policy.update(bandit_state, operator, rewards[-1])
            if child:
                search.memory.note(
                    f"{operator}: {skeleton(parent.node)} -> {skeleton(child.node)}", rewards[-1]
                )
    solving.settle_on_islands(search, [archive[id] for id in state["found"]])
    event = population.tend(round, search.rng("islands", round))
    if search.method.solvers:
        solving.review(search, round)
    if best := archive.best:
        progress.best_losses = [*progress.best_losses, best.loss][-policy.WINDOW - 2 :]
        search.note(best=described(search, best))
    watching = search.method.operators and search.settings.stagnation_control
    progress.stagnant = watching and policy.is_stagnant(progress.best_losses)
    search.note(rewards=rewards, stagnant=progress.stagnant, event=event)
    return {}
