"""SGA: the model sees the best few fits, and its offspring exploit or explore by temperature."""

from eqsmith.graphs.method import Method
from eqsmith.graphs.methods.sampling import build as sample_and_fit
from eqsmith.graphs.nodes import evolution
from eqsmith.graphs.search import Search
from eqsmith.graphs.state import State
from eqsmith.graphs.wiring import Graph

EXPLOITING, EXPLORING = 0.5, 1.0  # temperatures
ONE_IN = 4  # offspring exploits


def build(graph: Graph) -> None:
    sample_and_fit(graph)
    graph.replace("select_parent", select_parent)


def select_parent(state: State, search: Search) -> State:
    """The best few, for every sample."""
    fresh = evolution.new_generation(state, search)
    count, best = len(fresh["operators"]), search.archive.leaders[: search.method.parents]
    return fresh | {
        "parents": [[candidate.id for candidate in best]] * count,
        "temperatures": [EXPLORING if sample % ONE_IN else EXPLOITING for sample in range(count)],
    }


SGA = Method("sga", build, offspring=16, samples=1000, parents=5)
