"""How to search, and what is known of the answer."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from eqsmith.equations import tree as t
from eqsmith.equations.constraints import DEFAULT_MAX_SIZE, Constraints
from eqsmith.equations.equation import Equation
from eqsmith.equations.errors import EqsmithError, not_among
from eqsmith.equations.functions import BUILT_IN, FUNCTIONS, add_function
from eqsmith.equations.parsing import parse
from eqsmith.equations.problem import Problem
from eqsmith.equations.tree import Node

OPERATORS = ("refine", "mutate", "crossover", "regenerate")
_CHOICES = {
    "operators": ("adaptive", "uniform", *OPERATORS),
    "hint": ("statistics", "few-shot", "zero-shot"),
    "prompt_style": ("auto", "full", "compact"),
}


@dataclass(frozen=True)
class Settings:
    """How to search. None leaves a value to the method or the model."""

    islands: int | None = None
    offspring: int | None = None  # samples a generation, and so the requests side by side
    max_calls: int | None = None  # requests in the whole run, retries included
    max_tokens: int | None = None  # prompt and reply tokens in the whole run
    reply_tokens: int | None = None  # the cap on one reply
    temperature: float = 0.8
    request_timeout: float = 300.0  # seconds
    prompt_style: Literal["auto", "full", "compact"] = "auto"
    grammar: bool = True  # constrain compact replies, where the server can
    solvers: bool = True  # the solvers' own schedule, in the default method
    memory: bool = True
    tools: bool = True
    operators: str = "adaptive"  # or "uniform", or one operator's name
    stagnation_control: bool = True
    hint: Literal["statistics", "few-shot", "zero-shot"] = "statistics"  # for statistical-hint

    def __post_init__(self) -> None:
        for name in ("islands", "offspring", "max_calls", "max_tokens", "reply_tokens"):
            check_count(name, getattr(self, name))
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise EqsmithError(not_among(f"{name} setting", getattr(self, name), choices))
        for option in dataclasses.fields(self):
            if option.type is bool and not isinstance(getattr(self, option.name), bool):
                raise EqsmithError(f"{option.name} must be true or false.")
        check_seconds("request_timeout", self.request_timeout)
        if not isinstance(self.temperature, int | float) or not 0 <= self.temperature <= 2:
            raise EqsmithError("temperature must be a number from 0 to 2.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if value is not None and (not hasattr(value, "__index__") or value < least):
        raise EqsmithError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_seconds(name: str, value: Any) -> None:
    if value is not None and (not hasattr(value, "real") or not 0 < value < math.inf):
        raise EqsmithError(f"{name} must be a positive number of seconds, not {value!r}.")


@dataclass(frozen=True)
class Knowledge:
    """What is known of the answer. Solvers and model obey it alike."""

    context: str = ""  # free text for the model
    guesses: Sequence[str | Equation] = ()
    template: str | None = None  # such as "a*x + f(T)"
    functions: Sequence[str | Callable[..., Any]] | None = None  # the only ones allowed
    extra_functions: Sequence[Callable[..., Any]] = ()  # allowed as well
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    max_size: int = DEFAULT_MAX_SIZE
    required: Sequence[str] = ()
    predicate: Callable[[Equation], bool] | None = None

    def __post_init__(self) -> None:
        check_count("max_size", self.max_size)
        for name in ("guesses", "functions", "required"):
            value = getattr(self, name)
            if value is not None:
                object.__setattr__(
                    self, name, (value,) if isinstance(value, str | Equation) else tuple(value)
                )

    def constraints(self, problem: Problem) -> Constraints:
        listed = [*(BUILT_IN if self.functions is None else self.functions), *self.extra_functions]
        functions = tuple(map(_function_name, listed))
        for name in self.required:
            if name not in problem.inputs:
                raise EqsmithError(not_among("input", name, problem.inputs))
        template = read_formula(self.template, problem, holes=True) if self.template else None
        if template and not any(part.op == t.HOLE for _, part in t.walk(template)):
            raise EqsmithError(
                "The template has no hole such as f(x). To fit one form, use eqsmith.fit."
            )
        forms = [*self.starting_forms(problem), *([template] if template else [])]
        names = [leaf.name for form in forms for leaf in t.constants(form)]
        test = self.predicate
        return Constraints(
            BUILT_IN
            if functions == BUILT_IN
            else (*functions, *(t.functions_in(template) if template else ())),
            self.max_size,
            frozenset(self.required),
            read_bounds(self.bounds, names),
            template,
            (lambda node: bool(test(Equation.of(node, problem)))) if test else None,
        )

    def starting_forms(self, problem: Problem) -> list[Node]:
        forms = [
            g.node if isinstance(g, Equation) else read_formula(g, problem) for g in self.guesses
        ]
        for name in sorted({name for form in forms for name in form.columns} - set(problem.inputs)):
            raise EqsmithError(not_among("input", name, problem.inputs))
        return forms


def _function_name(function: str | Callable[..., Any]) -> str:
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    if callable(function) and name not in BUILT_IN:
        return add_function(function)
    if name not in FUNCTIONS:
        raise EqsmithError(not_among("function", name, FUNCTIONS))
    return name


def read_formula(text: str, problem: Problem, holes: bool = False) -> Node:
    """A user's own expression, with the mistakes that a fit would hide refused."""
    if not isinstance(text, str):
        raise EqsmithError(f"An expression must be text, not {type(text).__name__}.")
    node = parse(text, [*problem.inputs, problem.target], holes=holes)
    if problem.target in node.columns:
        raise EqsmithError(
            f"The expression uses the target {problem.target!r}. Give only the right-hand side."
        )
    check_case(node, problem.inputs)
    return node


def check_case(node: Node, columns: Sequence[str]) -> None:
    lowered = {name.lower(): name for name in columns}
    for leaf in t.constants(node):
        if leaf.name.lower() in lowered:
            raise EqsmithError(
                f"{leaf.name!r} differs from the column {lowered[leaf.name.lower()]!r} only "
                "in case. "
                "Correct it, or give the constant another name."
            )


def read_bounds(bounds: Mapping[str, Any], names: Sequence[str]) -> dict[str, tuple[float, float]]:
    result = {}
    for name, pair in bounds.items():
        if name not in names:
            raise EqsmithError(
                not_among("constant", name, names)
                if names
                else f"Nothing has a constant {name!r} to bound."
            )
        try:
            low, high = pair
            result[name] = (
                -math.inf if low is None else float(low),
                math.inf if high is None else float(high),
            )
        except (TypeError, ValueError):
            raise EqsmithError(f"The bounds of {name} must be a pair (low, high).") from None
        if not result[name][0] <= result[name][1]:
            raise EqsmithError(f"The lower bound of {name} is above its upper bound.")
    return result
