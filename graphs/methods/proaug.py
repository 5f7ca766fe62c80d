"""ProAug: before each generation, the model writes code that examines the data."""

from langgraph.graph import END, START

from eqsmith.graphs.method import Method
from eqsmith.graphs.nodes.dialogue import after_reply, analyse, call_tool, propose
from eqsmith.graphs.nodes.evolution import fit, register, select_parent, survey
from eqsmith.graphs.nodes.finishing import finish, next_round
from eqsmith.graphs.wiring import Graph


def build(graph: Graph) -> None:
    graph.add_nodes(survey, select_parent, analyse, propose, call_tool, fit, register, finish)
    graph.add_edge(START, "survey")
    graph.add_conditional_edges("survey", next_round)
    graph.add_edge("select_parent", "analyse")
    graph.add_edge("analyse", "propose")
    graph.add_conditional_edges("propose", after_reply)
    graph.add_edge("call_tool", "propose")
    graph.add_edge("fit", "register")
    graph.add_conditional_edges("register", next_round)
    graph.add_edge("finish", END)


PROAUG = Method(
    "proaug",
    build,
    islands=10,
    offspring=2,
    samples=300,
    parents=4,
    one_prompt=True,
    intercept=True,
)
