"""The methods: which nodes each wires in, and the papers' settings for them."""

from dataclasses import dataclass, replace

from eqsmith.agent.settings import Settings
from eqsmith.equations.errors import EqsmithError, not_among


@dataclass(frozen=True)
class Method:
    name: str
    islands: int
    offspring: int
    samples: int  # the budget, unless the user sets one
    parents: int  # in a prompt
    operators: bool = False
    memory: bool = False
    tools: bool = False
    solvers: bool = False  # as tools, with mining, the noise model and description length
    schedule: bool = False  # the solvers also run unasked
    analysis: bool = False
    hint: str = "zero-shot"


METHODS = {
    method.name: method
    for method in (
        Method(
            "default",
            4,
            4,
            100,
            1,
            operators=True,
            memory=True,
            tools=True,
            solvers=True,
            schedule=True,
        ),
        Method("deliberate", 4, 4, 400, 1, operators=True, memory=True, tools=True),
        Method("proaug", 10, 2, 300, 4, analysis=True),
        Method("llm-sr", 10, 4, 1000, 4),
        Method("statistical-hint", 10, 2, 300, 4, hint="statistics"),
        Method("direct", 1, 5, 1000, 0),
    )
}


def method_for(name: str | None, settings: Settings, has_model: bool) -> Method:
    """The method with the user's settings applied."""
    if (name or "default") not in METHODS:
        raise EqsmithError(not_among("method", name, METHODS))
    method = METHODS[name or "default"]
    if not has_model and not (method.schedule and settings.solvers):
        raise EqsmithError(
            "Without a model, only the default method's solvers can propose. Name a model."
        )
    return replace(
        method,
        islands=settings.islands or method.islands,
        offspring=settings.offspring or method.offspring,
        memory=method.memory and settings.memory,
        tools=method.tools and settings.tools,
        schedule=method.schedule and settings.solvers,
        hint=settings.hint if method.hint == "statistics" else method.hint,
    )
