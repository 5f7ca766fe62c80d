"""Every method is a wiring of the same nodes."""

import inspect
import itertools
import time
from collections.abc import Callable
from typing import Any, Literal

from langgraph.graph import END, START, StateGraph

from eqsmith.graphs.dialogue import analyse, call_tool, propose, reflect
from eqsmith.graphs.evolution import fit, pick_operator, register, select_parent, survey
from eqsmith.graphs.finishing import finish, stop_reason
from eqsmith.graphs.search import Search, State, visiting
from eqsmith.graphs.solving import solve
from eqsmith.graphs.trace import Record

NodeFunction = Callable[..., Any]  # of the state, and of the Search if it takes two arguments


def traced(name: str, function: NodeFunction, search: Search) -> Callable[[State], State]:
    wants_search = len(inspect.signature(function).parameters) > 1

    def visit(state: State) -> State:
        record, started = Record(name, state.get("round", 0), dict(state)), time.perf_counter()
        token = visiting.set(record)
        try:
            update = (function(state, search) if wants_search else function(state)) or {}
        finally:
            visiting.reset(token)
        record.round, record.outputs = update.get("round", record.round), update | record.outputs
        record.seconds = time.perf_counter() - started
        search.trace.records.append(record)
        search.announce(record)
        return update  # type: ignore[return-value]

    return visit


def build_graph(search: Search, checkpoint: NodeFunction | None = None) -> StateGraph:
    method = search.method
    # The solvers work while a remote model thinks, but would only slow one on the same cores.
    alongside = method.schedule and search.chat is not None and not search.chat.model.embedded
    before = [select_parent, *[pick_operator] * method.operators, *[analyse] * method.analysis]
    before += [solve] * (method.schedule and not alongside)
    after = [fit, register, *[reflect] * method.memory, *([checkpoint] if checkpoint else [])]

    def after_propose(state: State) -> Literal["call_tool", "fit"]:
        return "call_tool" if any(draft.calls for draft in search.drafts) else "fit"

    def after_round(state: State) -> Literal["select_parent", "finish"]:
        return "finish" if stop_reason(state, search) else "select_parent"

    graph = StateGraph(State)
    optional = [*[solve] * alongside, *[call_tool] * bool(search.tools)]
    for node in (survey, *before, propose, *optional, *after, finish):
        graph.add_node(node.__name__, traced(node.__name__, node, search))  # type: ignore[call-overload]
    for first, second in (*itertools.pairwise([*before, propose]), *itertools.pairwise(after)):
        graph.add_edge(first.__name__, second.__name__)
    if alongside:
        graph.add_edge(before[-1].__name__, "solve")
    if search.tools:
        graph.add_conditional_edges("propose", after_propose)
        graph.add_edge("call_tool", "propose")
    else:
        graph.add_edge("propose", "fit")
    graph.add_edge(START, "survey")
    graph.add_conditional_edges("survey", after_round)
    graph.add_conditional_edges(after[-1].__name__, after_round)
    graph.add_edge("finish", END)
    return graph


def drawn(graph: StateGraph) -> list[tuple[str, str, bool]]:
    """The graph's edges: (from, to, whether it is conditional)."""
    routes = [
        (source, branch)
        for source, branches in graph.branches.items()
        for branch in branches.values()
    ]
    conditional = [
        (source, end, True) for source, branch in routes for end in (branch.ends or {}).values()
    ]
    return sorted([*((a, b, False) for a, b in graph.edges), *conditional])
