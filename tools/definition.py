"""The `@tool` decorator."""

import functools
import inspect
import json
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from eqsmith.equations.errors import EqsmithError

SUPPLIED = ("data", "parent", "residuals", "problem", "workshop", "sandbox")
MOST_CHARACTERS = 2000
MOST_EQUATIONS = 20


class Result(NamedTuple):
    text: str
    equations: Sequence[Any] = ()  # strings, Equations or trees


class Tool:
    """A function that the model may call. It stays callable as it was."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function, self.name = function, getattr(function, "__name__", "")
        self.description = " ".join((inspect.getdoc(function) or "").split())
        if not self.name.isidentifier() or not self.description:
            raise EqsmithError(
                f"The tool {self.name} needs a name and a docstring, for the model to read."
            )
        parameters = inspect.signature(function).parameters
        self.needs = [name for name in parameters if name in SUPPLIED]
        self.schema = _schema(function, [p for n, p in parameters.items() if n not in SUPPLIED])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tool, (self.function,)

    @property
    def arguments(self) -> dict[str, dict[str, Any]]:
        """The JSON schema of each argument that the model gives."""
        return self.schema.model_json_schema().get("properties", {})

    @functools.cached_property
    def signature(self) -> str:
        def spelt(schema: dict[str, Any]) -> str:
            schema = schema.get("anyOf", [schema])[0]
            kind = (
                "|".join(map(json.dumps, schema["enum"]))
                if "enum" in schema
                else schema.get("type", "any")
            )
            return f"[{spelt(schema.get('items', {}))}, ...]" if kind == "array" else kind

        parts = [
            f"{name}: {spelt(s)}" + (f" = {json.dumps(s['default'])}" if "default" in s else "")
            for name, s in self.arguments.items()
        ]
        return f"{self.name}({', '.join(parts)})"

    def run(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], supplies: Callable[[str], Any]
    ) -> Result:
        """Check the model's arguments, add what the function asks for by name, and call it."""
        from pydantic import ValidationError

        names = list(self.arguments)
        given = dict(zip(names, args, strict=False)) | dict(kwargs)
        if len(args) > len(names) or not set(given) <= set(names):
            raise EqsmithError(f"Wrong arguments. Call it as {self.signature}.")
        try:
            checked = self.schema.model_validate(given)
        except ValidationError as error:
            causes = "; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors() if e["loc"])
            raise EqsmithError(f"{causes}. Call it as {self.signature}.") from None
        fields = {f.alias or n: getattr(checked, n) for n, f in self.schema.model_fields.items()}
        return _as_result(self.function(**fields, **{name: supplies(name) for name in self.needs}))


def tool(function: Callable[..., Any]) -> Tool:
    """Make a function a tool. Its name, docstring and type hints tell the model how to call it.

    Parameters called `data` (a DataFrame of the fitting rows), `parent` (the Equation being
    improved) or `residuals` are supplied by the run. Return text, a dict, or a list of equations;
    a dict may carry equations under the key "equations".
    """
    return function if isinstance(function, Tool) else Tool(function)


def as_tool(given: Any) -> Tool:
    if not hasattr(given, "get_input_schema"):
        if not callable(given):
            raise EqsmithError(f"{given!r} is not a tool. Decorate a function with @eqsmith.tool.")
        return tool(given)

    def call(**arguments: Any) -> Any:  # a LangChain tool
        return given.invoke(arguments)

    fields = given.get_input_schema().model_fields
    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty
            if f.is_required()
            else f.get_default(call_default_factory=True),
            annotation=f.annotation,
        )
        for name, f in fields.items()
    ]
    call.__name__, call.__doc__ = given.name.replace("-", "_"), given.description
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return Tool(call)


def _schema(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> Any:
    from pydantic import ConfigDict, Field, create_model

    fields: dict[str, Any] = {}
    for index, parameter in enumerate(parameters):
        where = f"The parameter {parameter.name} of the tool {function.__name__}"
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise EqsmithError(f"{where} must be one that can be passed by name.")
        if parameter.annotation is parameter.empty:
            raise EqsmithError(f"{where} needs a type hint, such as str or float.")
        default = ... if parameter.default is parameter.empty else parameter.default
        try:
            holder = type("Hint", (), {"__annotations__": {"hint": parameter.annotation}})
            hint = typing.get_type_hints(holder, getattr(function, "__globals__", {}))["hint"]
            fields[f"argument{index}"] = (hint, Field(default, alias=parameter.name))
            create_model("Check", hint=hint).model_json_schema()
        except Exception:
            raise EqsmithError(f"{where} has a type that a model cannot write as JSON.") from None
    return create_model(
        function.__name__, __config__=ConfigDict(coerce_numbers_to_str=True), **fields
    )


def _as_result(value: Any) -> Result:
    equations: Any = []
    if isinstance(value, Mapping):
        equations = value.get("equations", [])
        rest = [f"{key}: {entry}" for key, entry in value.items() if key != "equations"]
        value = "\n".join(rest)
    elif (
        _is_equation(value)
        and not isinstance(value, str)
        or isinstance(value, list | tuple)
        and value
        and all(map(_is_equation, value))
    ):
        value, equations = "", value
    equations = [equations] if _is_equation(equations) else list(equations)
    return Result(shortened(str(value)), equations[:MOST_EQUATIONS])


def _is_equation(value: Any) -> bool:
    return isinstance(value, str) or hasattr(value, "node") or hasattr(value, "free_symbols")


def shortened(text: str, most: int = MOST_CHARACTERS) -> str:
    return text if len(text) <= most else text[: most - 6] + " [cut]"
