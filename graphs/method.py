"""What a method is: a function that builds its graph, and the sizes that it works with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from eqsmith.agent.settings import check_count
from eqsmith.tools.definition import Tool

Shown = Literal["zero-shot", "few-shot", "statistics", "profile"]


@dataclass(frozen=True)
class Method:
    """Pass one of your own to `discover` as `method`."""

    name: str
    build: Callable[[Any], None]  # adds the nodes and edges to an empty Graph
    islands: int = 1
    offspring: int = 4  # samples a generation
    samples: int = 100  # the budget, unless the user sets one
    parents: int = 1  # in a prompt
    one_prompt: bool = False  # a generation's samples all come from the same one
    shown: Shown = "zero-shot"  # what prompts say of the data
    tools: Sequence[Tool] = ()
    intercept: bool = False  # in the linear seed equation
    # Forms are weighed by their evidence. If not, by held-out error as written, as in the papers.
    by_evidence: bool = False

    def __post_init__(self) -> None:
        for name in ("islands", "offspring", "samples"):
            check_count(name, getattr(self, name))
