"""LaSR: an evolutionary search in which a few variations come from the model, led by concepts."""

import numpy as np
from langgraph.graph import END, START

from eqsmith.agent import grammar
from eqsmith.agent.archive import Candidate
from eqsmith.agent.replies import read_insights
from eqsmith.equations.numerics.fitting import Fit
from eqsmith.graphs import prompting
from eqsmith.graphs.method import Method
from eqsmith.graphs.nodes.dialogue import after_reply, ask, call_tool, propose
from eqsmith.graphs.nodes.evolution import fit, register, select_parent, survey
from eqsmith.graphs.nodes.finishing import finish, next_round, stop_reason
from eqsmith.graphs.search import Proposal, Search
from eqsmith.graphs.state import State
from eqsmith.graphs.wiring import Graph
from eqsmith.prompts import render
from eqsmith.tools.solvers.effort import Effort
from eqsmith.tools.solvers.parts.breeding import Breeder

OPERATORS = ("mutate", "crossover", "regenerate")
MODEL_SHARE = 0.005 * len(OPERATORS)  # of all variations
MEMBERS = 33  # of an island, that breed
KEPT = 8  # of them, that are judged after a generation
PARSIMONY = 0.05  # of the squared error, that a node must save
FUNCTIONS = ("exp", "log", "sqrt", "sin", "cos", "tan", "cosh")
EXAMPLES = 5  # good equations that concepts are drawn from, and as many bad ones


def build(graph: Graph) -> None:
    graph.add_nodes(survey, select_parent, pick_operator, propose, call_tool, fit, evolve)
    graph.add_nodes(register, abstract_concepts, evolve_concepts, finish)
    graph.add_edge(START, "survey")
    graph.add_conditional_edges("survey", next_round)
    graph.add_edge("select_parent", "pick_operator")
    graph.add_edge("pick_operator", "propose")
    graph.add_conditional_edges("propose", after_reply)
    graph.add_edge("call_tool", "propose")
    graph.add_edge("fit", "evolve")
    graph.add_edge("evolve", "register")
    graph.add_edge("register", "abstract_concepts")
    graph.add_edge("abstract_concepts", "evolve_concepts")
    graph.add_conditional_edges("evolve_concepts", next_round)
    graph.add_edge("finish", END)


def pick_operator(state: State, search: Search) -> State:
    """The three are equally likely. Only a crossover has two parents."""
    drawn = search.rng("operator", state["round"]).choice(OPERATORS, len(state["parents"])).tolist()
    counts = {"mutate": 1, "crossover": 2, "regenerate": 0}
    parents = [ids[: counts[name]] for ids, name in zip(state["parents"], drawn, strict=True)]
    return {"operators": drawn, "parents": parents}


def evolve(state: State, search: Search) -> State:
    """The generation's other variations, which are random: a like share on each island."""
    judge, round, islands = search.judge, state["round"], search.population.islands
    functions = [name for name in FUNCTIONS if name in judge.constraints.functions]
    count, bred = int(len(state["islands"]) / MODEL_SHARE / len(islands)), []
    for island, members in enumerate(islands):
        breeder = Breeder(
            judge.search,
            [*map(search.problem.column, search.problem.inputs)],
            functions,
            lambda found: np.log(found.loss + 1e-30) + PARSIMONY * found.node.size,
            judge.constraints.may_grow,
            Effort(search.clock.expired),
            search.rng("evolve", round, island),
        )
        ids = [
            id for id, at in zip(state["children"], state["islands"], strict=True) if at == island
        ]
        nodes = [search.archive[id].node for id in (*(m.id for m in members), *filter(None, ids))]
        founders = [Fit(node, judge.search.loss(node)) for node in nodes]
        known = {node.key for node in nodes}
        for node, _ in breeder.bred(founders, MEMBERS, count)[:KEPT]:
            child = node.key in known or search.admit(Proposal(node, "solver", "evolve"), round, 0)
            if isinstance(child, Candidate) and search.population.add(child, island):
                bred.append(child.id)
    search.note(variations=count * len(islands), bred=bred)
    return {}


def abstract_concepts(state: State, search: Search) -> State:
    """What the equations on the front have, and the worst ones lack."""
    good = search.archive.front()[-EXAMPLES:]
    bad = [c for c in search.archive.ranked() if c not in good][-EXAMPLES:]
    examples = {"good": good, "bad": bad}
    shown = {kind: [prompting.shown(search, c) for c in found] for kind, found in examples.items()}
    return _new_concepts(state, search, 0, concepts=[], **shown)


def evolve_concepts(state: State, search: Search) -> State:
    """Further concepts, from those in the library."""
    known = search.memory.insights
    return _new_concepts(state, search, 1, concepts=known, good=[], bad=[]) if known else {}


def _new_concepts(state: State, search: Search, turn: int, **material: list[str]) -> State:
    if stop_reason(state, search):  # no prompt would show them
        return {}
    messages = render("concepts", **prompting.problem_values(search), **material)
    place = (state["round"], 0, turn)
    (call,) = ask(search, [prompting.request(search, "reflect", messages, place, grammar.INSIGHTS)])
    search.memory.absorb(read_insights(call.reply))
    return {"lessons": search.memory.insights}


LASR = Method("lasr", build, islands=10, offspring=40, samples=1000, parents=2)
