"""The baselines that only sample and fit: direct prompting, LLM-SR and its statistical hint."""

from langgraph.graph import END, START

from eqsmith.graphs.method import Method
from eqsmith.graphs.nodes.dialogue import after_reply, call_tool, propose
from eqsmith.graphs.nodes.evolution import fit, register, select_parent, survey
from eqsmith.graphs.nodes.finishing import finish, next_round
from eqsmith.graphs.wiring import Graph


def build(graph: Graph) -> None:
    graph.add_nodes(survey, select_parent, propose, call_tool, fit, register, finish)
    graph.add_edge(START, "survey")
    graph.add_conditional_edges("survey", next_round)
    graph.add_edge("select_parent", "propose")
    graph.add_conditional_edges("propose", after_reply)  # only the user's own tools are offered
    graph.add_edge("call_tool", "propose")
    graph.add_edge("fit", "register")
    graph.add_conditional_edges("register", next_round)
    graph.add_edge("finish", END)


DIRECT = Method("direct", build, offspring=5, samples=1000, parents=0, one_prompt=True)
LLM_SR = Method("llm-sr", build, islands=10, offspring=4, samples=1000, parents=4, one_prompt=True)
STATISTICAL_HINT = Method(
    "statistical-hint",
    build,
    islands=10,
    offspring=2,
    samples=300,
    parents=4,
    one_prompt=True,
    shown="statistics",
    intercept=True,
)
