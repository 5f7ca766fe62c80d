"""The `@proposer` decorator."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from eqsmith.equations.errors import EqsmithError, not_among

SUPPLIED = ("data", "best", "front", "residuals", "rng", "round")
MOST_PROPOSALS = 200  # a round


class Proposer:
    """A function that offers forms in every round. It stays callable as it was."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise EqsmithError(f"{function!r} is no proposer. Decorate a function with @proposer.")
        functools.update_wrapper(self, function)
        self.function, self.name = function, getattr(function, "__name__", "proposer")
        parameters = inspect.signature(function).parameters
        self.needs = [name for name in parameters if name in SUPPLIED]
        for name, parameter in parameters.items():
            if name not in SUPPLIED and parameter.default is parameter.empty:
                raise EqsmithError(not_among(f"parameter for {self.name} called", name, SUPPLIED))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Proposer, (self.function,)

    def run(self, supplies: Callable[[str], Any]) -> list[Any]:
        found = self.function(**{name: supplies(name) for name in self.needs})
        several = hasattr(found, "__iter__") and not isinstance(found, str)
        forms = [] if found is None else found if several else [found]
        return [form for form, _ in zip(forms, range(MOST_PROPOSALS), strict=False)]


def proposer(function: Callable[..., Any]) -> Proposer:
    """Make a function a proposer. It returns or yields expressions, as text or as Equations.

    It is given what its parameters name: `data` (a DataFrame of the fitting rows), `best` (the best
    Equation so far), `front` (the best of each size), `residuals` (of the best, on those rows),
    `rng` (a NumPy generator that the run's seed fixes) and `round`.
    """
    return function if isinstance(function, Proposer) else Proposer(function)
