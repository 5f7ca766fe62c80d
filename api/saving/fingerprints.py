"""Telling whether a function that cannot be saved is still the one that a run was given."""

import dis
import functools
import types
from typing import Any


def fingerprint(value: Any) -> str:
    """Of a function's code and of the values that it reads, wherever it is defined."""
    import joblib

    def essence(part: Any, within: tuple[Any, ...]) -> Any:
        def each(*parts: Any) -> list[Any]:
            return [essence(inner, (*within, part)) for inner in parts]

        if any(part is outer for outer in within):
            return "itself"
        if isinstance(part, list | tuple):
            return each(*part)
        if isinstance(part, dict):
            return each(*part.items())
        if isinstance(part, types.ModuleType):
            return part.__name__
        if isinstance(part, types.CodeType):
            return each(part.co_code, part.co_consts, part.co_names)
        if isinstance(part, functools.partial):
            return each(part.func, part.args, part.keywords)
        if isinstance(part, types.MethodType):
            return each(part.__func__, part.__self__)
        if isinstance(part, types.FunctionType):
            return each(part.__code__, part.__defaults__, part.__kwdefaults__, _read_by(part))
        try:
            return joblib.hash(part)
        except Exception:  # it cannot be pickled, as a lock or an open file cannot
            return type(part).__qualname__

    return joblib.hash(repr(essence(value, ())))


def _read_by(function: types.FunctionType) -> list[Any]:
    """Its closure and its globals. Another module's functions count by their names."""
    found = [cell.cell_contents for cell in function.__closure__ or ()]
    found += [function.__globals__.get(name) for name in _names(function.__code__)]
    return [
        value.__qualname__
        if isinstance(value, types.FunctionType) and value.__module__ != function.__module__
        else value
        for value in found
    ]


def _names(code: types.CodeType) -> list[str]:
    """The globals that it loads, in its inner functions too."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return [*own, *(name for part in inner for name in _names(part))]
