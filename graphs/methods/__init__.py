"""The methods, one a file. Each builds its graph from the nodes."""

from dataclasses import replace

from eqsmith.agent.settings import Settings
from eqsmith.equations.errors import EqsmithError, not_among
from eqsmith.graphs.method import Method
from eqsmith.graphs.methods.default import DEFAULT
from eqsmith.graphs.methods.deliberate import DELIBERATE
from eqsmith.graphs.methods.lasr import LASR
from eqsmith.graphs.methods.proaug import PROAUG
from eqsmith.graphs.methods.sampling import DIRECT, LLM_SR, STATISTICAL_HINT
from eqsmith.graphs.methods.sga import SGA

METHODS = {
    method.name: method
    for method in (DEFAULT, DELIBERATE, PROAUG, LLM_SR, STATISTICAL_HINT, DIRECT, LASR, SGA)
}


def method_for(given: str | Method | None, settings: Settings, has_model: bool) -> Method:
    """The method with the user's settings applied."""
    if isinstance(given, Method):
        method = given
    elif (method := METHODS.get(given or "default")) is None:  # type: ignore[assignment]
        raise EqsmithError(not_among("method", given, METHODS))
    elif not has_model and not (method is DEFAULT and settings.solvers):
        raise EqsmithError(
            "Without a model, only the default method's solvers can propose. Name a model."
        )
    shown = settings.hint if method.shown == "statistics" else method.shown
    return replace(
        method,
        islands=settings.islands or method.islands,
        offspring=settings.offspring or method.offspring,
        tools=method.tools if settings.tools else (),
        shown="zero-shot" if shown == "profile" and not settings.tools else shown,
    )
