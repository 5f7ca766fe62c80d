"""What a search is asked to do, checked, and as it is saved."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eqsmith.agent.knowledge import Knowledge
from eqsmith.agent.models import Borrowed, resolve
from eqsmith.agent.settings import Settings, check_count, check_positive
from eqsmith.equations import tree as t
from eqsmith.equations.errors import EqsmithError, not_among
from eqsmith.saving.fingerprints import fingerprint
from eqsmith.tools.catalogue.reading import Law
from eqsmith.tools.definition import as_tool
from eqsmith.tools.proposing import proposer

_OBJECT = "<Python object>"


@dataclass
class Options:
    model: Any
    method: Any
    tools: list[Any]
    knowledge: Any
    settings: Any
    time_limit: float | None
    max_samples: int | None
    seed: int
    earlier: Sequence[Any] = ()  # the trees, as JSON, that the run being extended had chosen
    proposers: Sequence[Any] = ()

    def __post_init__(self) -> None:
        self.model, self.method = resolve(self.model), self.method or "default"
        self.knowledge, self.settings = self.knowledge or Knowledge(), self.settings or Settings()
        if not isinstance(self.knowledge, Knowledge) or not isinstance(self.settings, Settings):
            raise EqsmithError(
                "Pass `knowledge` as an eqsmith.Knowledge, and `settings` as an eqsmith.Settings."
            )
        self.tools = [*map(as_tool, self.tools)]
        self.proposers = [*map(proposer, self.proposers)]
        check_positive("time_limit", self.time_limit)
        check_count("max_samples", self.max_samples)
        check_count("seed", -1 if self.seed is None else self.seed, least=0)
        self.seed, self.max_samples = int(self.seed), self.max_samples and int(self.max_samples)

    def to_json(self) -> dict[str, Any]:
        """Functions and other objects are only marked: they are never saved."""

        def plain(value: Any) -> Any:
            if dataclasses.is_dataclass(value) and isinstance(value, Knowledge | Settings):
                return plain(vars(value))
            if isinstance(value, Mapping):
                return {key: plain(entry) for key, entry in value.items()}
            if isinstance(value, list | tuple):
                return [*map(plain, value)]
            if isinstance(value, Borrowed):
                return value.spec
            if hasattr(value, "item"):
                return value.item()
            return value if isinstance(value, str | int | float | None) else _OBJECT

        return plain(vars(self))

    def marks(self, own_laws: Sequence[Law]) -> dict[str, Any]:
        """What tells this run's unsaved parts from others of the same kind."""
        knowledge = self.knowledge
        functions = [*filter(callable, [*(knowledge.functions or ()), *knowledge.extra_functions])]
        unsaved = {
            "predicate": knowledge.predicate,
            "functions": functions,
            "guesses": [t.to_json(g.node) for g in knowledge.guesses if not isinstance(g, str)],
            "catalogue": repr(own_laws) if own_laws else None,
        }
        return {
            "fingerprints": {name: fingerprint(v) if v else None for name, v in unsaved.items()},
            "tool_names": [each.name for each in (*self.tools, *self.proposers)],
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], changes: Mapping[str, Any]) -> "Options":
        values = {field.name: saved[field.name] for field in dataclasses.fields(cls)}
        for name in changes:
            if name not in values:
                raise EqsmithError(not_among("option", name, values))
        for name, value in values.items():
            if name not in changes and _OBJECT in repr(value):
                raise EqsmithError(
                    f"This run's {name} cannot be saved. Pass {name}= again, from Python."
                )
        values |= {
            "knowledge": Knowledge(**values["knowledge"]),
            "settings": Settings(**values["settings"]),
        }
        return cls(**values | dict(changes))
