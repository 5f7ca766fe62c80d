"""SGA: the model sees the best few fits, and its offspring exploit or explore by temperature."""

from langgraph.graph import END, START

from eqsmith.graphs.method import Method
from eqsmith.graphs.nodes import evolution
from eqsmith.graphs.nodes.dialogue import after_reply, call_tool, propose
from eqsmith.graphs.nodes.evolution import fit, register, survey
from eqsmith.graphs.nodes.finishing import finish, next_round
from eqsmith.graphs.search import Search
from eqsmith.graphs.state import State
from eqsmith.graphs.wiring import Graph

EXPLOITING, EXPLORING = 0.5, 1.0  # temperatures
ONE_IN = 4  # offspring exploits


def build(graph: Graph) -> None:
    graph.add_nodes(survey, select_parent, propose, call_tool, fit, register, finish)
    graph.add_edge(START, "survey")
    graph.add_conditional_edges("survey", next_round)
    graph.add_edge("select_parent", "propose")
    graph.add_conditional_edges("propose", after_reply)
    graph.add_edge("call_tool", "propose")
    graph.add_edge("fit", "register")
    graph.add_conditional_edges("register", next_round)
    graph.add_edge("finish", END)


def select_parent(state: State, search: Search) -> State:
    """The best few, for every sample."""
    fresh = evolution.new_generation(state, search)
    count, best = len(fresh["operators"]), search.archive.leaders[: search.method.parents]
    return fresh | {
        "parents": [[candidate.id for candidate in best]] * count,
        "temperatures": [EXPLORING if sample % ONE_IN else EXPLOITING for sample in range(count)],
    }


SGA = Method("sga", build, offspring=16, samples=1000, parents=5)
