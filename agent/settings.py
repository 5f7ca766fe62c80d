"""How to search."""

import dataclasses
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from eqsmith.equations.errors import EqsmithError, not_among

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
    catalogue: bool | str = True  # try the named laws; a file's path adds its laws to them
    workers: int | None = None  # processes for the solvers; by default, the cores that are free
    memory: bool = True
    tools: bool = True
    operators: str = "adaptive"  # or "uniform", or one operator's name
    stagnation_control: bool = True
    hint: Literal["statistics", "few-shot", "zero-shot"] = "statistics"  # for statistical-hint

    def __post_init__(self) -> None:
        for name in ("islands", "offspring", "max_calls", "max_tokens", "reply_tokens", "workers"):
            check_count(name, getattr(self, name))
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise EqsmithError(not_among(f"{name} setting", getattr(self, name), choices))
        for option in dataclasses.fields(self):
            if option.type is bool and not isinstance(getattr(self, option.name), bool):
                raise EqsmithError(f"{option.name} must be true or false.")
        if isinstance(self.catalogue, str | os.PathLike):  # a run may be resumed from elsewhere
            object.__setattr__(self, "catalogue", str(Path(self.catalogue).expanduser().resolve()))
        if not isinstance(self.catalogue, bool | str):
            raise EqsmithError("catalogue must be true, false or the path of a file of laws.")
        check_positive("request_timeout", self.request_timeout)
        if not isinstance(self.temperature, int | float) or not 0 <= self.temperature <= 2:
            raise EqsmithError("temperature must be a number from 0 to 2.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if value is not None and (not hasattr(value, "__index__") or value < least):
        raise EqsmithError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_positive(name: str, value: Any) -> None:
    if value is not None and (not hasattr(value, "real") or not 0 < value < math.inf):
        raise EqsmithError(f"{name} must be a positive number, not {value!r}.")
