"""Deliberate Evolution: a bandit picks operators, tools diagnose, and a memory keeps lessons."""

from langgraph.graph import END, START

from eqsmith.graphs.method import Method
from eqsmith.graphs.nodes.dialogue import after_reply, call_tool, propose, reflect
from eqsmith.graphs.nodes.evolution import fit, pick_operator, register, select_parent, survey
from eqsmith.graphs.nodes.finishing import finish, next_round
from eqsmith.graphs.wiring import Graph
from eqsmith.tools.diagnostics import DIAGNOSTICS


def build(graph: Graph) -> None:
    graph.add_nodes(survey, select_parent, pick_operator, propose, call_tool, fit, register, finish)
    graph.add_edge(START, "survey")
    graph.add_conditional_edges("survey", next_round)
    graph.add_edge("select_parent", "pick_operator")
    graph.add_edge("pick_operator", "propose")
    graph.add_conditional_edges("propose", after_reply)
    graph.add_edge("call_tool", "propose")
    graph.add_edge("fit", "register")
    graph.add_conditional_edges("register", next_round)
    graph.add_edge("finish", END)
    if graph.settings.memory:
        graph.add_after("register", "reflect", reflect)


DELIBERATE = Method(
    "deliberate", build, islands=4, offspring=4, samples=400, shown="profile", tools=DIAGNOSTICS
)
