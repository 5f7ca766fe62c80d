"""The nodes that keep the population: survey, select_parent, pick_operator, fit and register."""

import math

from eqsmith.agent import policy
from eqsmith.agent.archive import Candidate
from eqsmith.agent.population import temperature_at
from eqsmith.agent.replies import read_equation
from eqsmith.equations import tree as t
from eqsmith.equations.errors import ExpressionError
from eqsmith.equations.evidence.prior import PRIOR, Claim
from eqsmith.equations.evidence.scales import freed
from eqsmith.equations.text.printing import skeleton
from eqsmith.equations.tree import Node
from eqsmith.graphs.search import Draft, Proposal, Search
from eqsmith.graphs.state import State

ELITE = 5  # crossover's second parent is one of these
SEED_EFFORT = 12  # batches of starts


def _guess(search: Search, form: Node) -> Proposal:
    constraints = search.judge.constraints
    names = {*t.values_of(form), *constraints.kept_names}
    bounds = {name: pair for name, pair in constraints.bounds.items() if name in names}
    cost = PRIOR.guess + math.log(len(search.brief.knowledge.guesses))
    return Proposal(form, "user", "guess", claim=Claim(cost, bounds=bounds))


def survey(state: State, search: Search) -> State:
    """Start every island from the linear seed equation, a constant and the user's guesses."""
    problem = search.problem
    linear = [t.multiply(t.constant(), problem.column(name)) for name in problem.inputs]
    intercept = [t.constant()] if search.method.intercept else []
    seeds = [Proposal(t.add(*linear, *intercept), "seed", "linear")] if linear else []
    seeds.append(Proposal(t.constant(), "seed", "constant"))
    seeds += [Proposal(form, "seed", "earlier") for form in search.brief.earlier]
    guesses = [_guess(search, form) for form in search.brief.knowledge.starting_forms(problem)]
    outcomes = [search.admit(proposal, 0, SEED_EFFORT) for proposal in (*seeds, *guesses)]
    for guess, outcome in zip(guesses, outcomes[len(seeds) :], strict=True):
        if isinstance(outcome, str):
            search.warn(f"The guess {skeleton(guess.node)} was turned away: {outcome}.")
    admitted = [outcome for outcome in outcomes if isinstance(outcome, Candidate)]
    for candidate in [c for c in admitted if c.step != "constant"] or admitted:
        for island in range(search.method.islands):
            search.population.add(candidate, island)
    search.note(
        rows=len(problem),
        held_out=search.judge.data.held_out,
        candidates=[*map(search.described, admitted)],
    )
    return {"round": 0, "samples": 0, "stagnant": False} | standing(search)


def standing(search: Search) -> State:
    """Before the first round."""
    best = search.archive.best
    search.progress.best_losses = [best.loss] if best else []
    return {"leader": best.id if best else None}


def new_generation(state: State, search: Search) -> State:
    """The next round's samples, on the first island and as yet without parents."""
    search.drafts = []
    count = int(min(search.method.offspring, search.max_samples - state["samples"]))
    return {
        "round": state["round"] + 1,
        "turn": 0,
        "islands": [0] * count,
        "parents": [[]] * count,
        "operators": [""] * count,
        "temperatures": [],
        "replies": [],
        "calling": [],
        "analysis": "",
        "found": None,
    }


def select_parent(state: State, search: Search) -> State:
    """Draw an island for each sample, and its parents by annealed Boltzmann selection."""
    fresh, method, population = new_generation(state, search), search.method, search.population
    rng, count = search.rng("select", fresh["round"]), len(fresh["islands"])
    temperature = temperature_at(state["round"], state.get("stagnant", False))
    islands = rng.integers(method.islands, size=1 if method.one_prompt else count).tolist()
    parents = [
        population.select(island, method.parents, temperature, rng)
        if population.islands[island]
        else []
        for island in islands
    ]
    repeats = count // len(islands)
    search.note(temperature=temperature)
    return fresh | {"islands": islands * repeats, "parents": parents * repeats}


def _bandit_state(search: Search, island: int, parents: list[int]) -> tuple[int, int]:
    return policy.search_state(*search.population.standing(island, parents[0] if parents else -1))


def pick_operator(state: State, search: Search) -> State:
    """Sample refine, mutate, crossover or regenerate from the policy for the parent's state."""
    rng = search.rng("operator", state["round"])
    operators, families, states, chances = [], [], [], []
    for island, parents in zip(state["islands"], state["parents"], strict=True):
        states.append(list(_bandit_state(search, island, parents)))
        chances.append(search.policy.probabilities(states[-1], state.get("stagnant", False)))
        if search.method.by_evidence and state["round"] == 1 and search.policy.mode == "adaptive":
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
    search: Search, reply: str, blind: bool, step: str, parents: list[int], round: int
) -> Candidate | str:
    problem = search.problem
    if not reply:
        return "no-reply"
    try:
        node = read_equation(
            reply, problem.inputs, problem.target, strict=not search.method.by_evidence
        )
    except ExpressionError as error:
        return error.kind
    lineage = () if step == "regenerate" else tuple(parents)
    proposal = Proposal(node, "model", step or "propose", lineage)
    if not (blind and search.method.by_evidence and node.columns):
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
    """Fit and score the samples' answers, in a fixed order."""
    outcomes: list[Candidate | str] = []
    drafts = search.drafts or [Draft([]) for _ in state["replies"]]  # a user's node may reply
    for reply, draft, operator, parents in zip(
        state["replies"], drafts, state["operators"], state["parents"], strict=False
    ):
        if reply is None or (not reply and search.clock.expired()):
            outcomes.append("not-sent")
            continue
        search.usage.samples += 1
        outcome = _answer(search, reply, draft.blind, operator, parents, state["round"])
        if isinstance(outcome, str) and draft.found:  # its tool call did the work
            outcome = min(draft.found, key=search.archive.merit)
        outcomes.append(outcome)
        if isinstance(outcome, str):
            search.usage.failures[outcome] += 1
        else:
            search.usage.valid += 1
    others = [search.archive[id] for id in state["found"] or ()]
    search.note(answers=[*map(search.described, outcomes)], others=[*map(search.described, others)])
    # Without a model, a round still uses up its samples.
    samples = search.usage.samples if search.chat else state["samples"] + len(state["islands"])
    children = [outcome.id if isinstance(outcome, Candidate) else None for outcome in outcomes]
    return {"samples": samples, "children": children}


def register(state: State, search: Search) -> State:
    """Put the candidates on their islands, reward the operators, and watch for stagnation."""
    settle(state, search)
    return take_stock(state, search)


def settle(state: State, search: Search) -> None:
    archive, population, rewards = search.archive, search.population, []
    keys = ("children", "islands", "parents", "operators", "replies")
    samples = list(zip(*(state[key] for key in keys), strict=False))  # type: ignore[literal-required]
    states = [_bandit_state(search, island, parents) for _, island, parents, _, _ in samples]
    for (id, island, parents, operator, reply), bandit_state in zip(samples, states, strict=True):
        child = None if id is None else archive[id]
        if child:
            population.add(child, island)
        if parents and child:
            population.credit(island, parents[0], child.loss)
        if parents and operator and reply is not None:
            parent = archive[parents[0]]
            rewards.append(policy.reward(parent.loss, child.loss if child else None))
            search.policy.update(bandit_state, operator, rewards[-1])
            if child:
                edit = f"{operator}: {skeleton(parent.node)} -> {skeleton(child.node)}"
                search.memory.note(edit, rewards[-1])
    population.spread(archive[id] for id in state["found"] or ())
    event = population.tend(state["round"], search.rng("islands", state["round"]))
    search.note(rewards=rewards, event=event)


def take_stock(state: State, search: Search) -> State:
    best, progress = search.archive.best, search.progress
    if best:
        progress.best_losses = [*progress.best_losses, best.loss][-policy.WINDOW - 2 :]
        search.note(best=search.described(best))
    watching = any(state["operators"]) and search.settings.stagnation_control
    stagnant = watching and policy.is_stagnant(progress.best_losses)
    return {"leader": best.id if best else None, "stagnant": stagnant}
