"""The one table of functions that expressions may call."""

import contextlib
import ctypes
import keyword
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.numerics import kernel


@dataclass(frozen=True)
class Function:
    opcode: int
    numpy: str  # its spelling in exported code
    arity: int = 1
    inverse: str | None = None
    user: Callable[..., Any] | None = None
    callback: Any = None  # what the kernel calls for `user`; held here to keep it alive
    tag: str = ""  # tells the definitions of a user's function apart


FUNCTIONS = {
    "sqrt": Function(kernel.SQRT, "np.sqrt"),
    "exp": Function(kernel.EXP, "np.exp", inverse="log"),
    "log": Function(kernel.LOG, "np.log", inverse="exp"),
    "log10": Function(kernel.LOG10, "np.log10"),
    "sin": Function(kernel.SIN, "np.sin", inverse="asin"),
    "cos": Function(kernel.COS, "np.cos", inverse="acos"),
    "tan": Function(kernel.TAN, "np.tan", inverse="atan"),
    "sinh": Function(kernel.SINH, "np.sinh", inverse="asinh"),
    "cosh": Function(kernel.COSH, "np.cosh", inverse="acosh"),
    "tanh": Function(kernel.TANH, "np.tanh", inverse="atanh"),
    "asin": Function(kernel.ASIN, "np.arcsin", inverse="sin"),
    "acos": Function(kernel.ACOS, "np.arccos", inverse="cos"),
    "atan": Function(kernel.ATAN, "np.arctan", inverse="tan"),
    "asinh": Function(kernel.ASINH, "np.arcsinh", inverse="sinh"),
    "acosh": Function(kernel.ACOSH, "np.arccosh", inverse="cosh"),
    "atanh": Function(kernel.ATANH, "np.arctanh", inverse="tanh"),
    "erf": Function(kernel.ERF, "scipy.special.erf"),
    "abs": Function(kernel.ABS, "np.abs"),
    "heaviside": Function(kernel.STEP, "np.heaviside"),
    "min": Function(kernel.MIN, "np.minimum", arity=2),
    "max": Function(kernel.MAX, "np.maximum", arity=2),
}
BUILT_IN = tuple(FUNCTIONS)

_Callback = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)
_PROBES = np.outer([1, -1], [0.0013, 0.07, 0.31, 0.83, 1.7, 4.9, 23, 170, 5300]).ravel()
_definitions: dict[str, list[Function]] = {}  # every one that was added, the latest last


def _fingerprint(function: Callable[..., Any]) -> str:
    """Of its values, so that the same function has the same one in any process."""
    values = []
    for probe in _PROBES:
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            values.append(f"{probe}:{np.ravel(function(np.full(3, probe)))[0]:.5g}")
    return f"{zlib.crc32(repr(values).encode()):010}"


def definition(name: str, tag: str) -> Function:
    """The function that an equation was fitted with, or else the latest that gives its values."""
    if name not in FUNCTIONS:
        raise EqsmithError(f"This equation calls {name}. Pass it to eqsmith.add_function.")
    if not tag:
        return FUNCTIONS[name]
    fingerprint = tag.partition(".")[0]
    alike = [known for known in _definitions[name] if known.tag.startswith(fingerprint)]
    if not alike:
        raise EqsmithError(
            f"This equation was fitted with another {name}. Pass that one to eqsmith.add_function."
        )
    return next((known for known in alike if known.tag == tag), alike[-1])


def add_function(function: Callable[..., Any], name: str | None = None) -> str:
    """Let expressions call `function`, which maps one NumPy array to another. Returns its name.

    A new definition under an old name holds from now on. Fitted equations keep theirs.
    """
    name = name or getattr(function, "__name__", "")
    if not name or not name.isidentifier() or keyword.iskeyword(name) or name in BUILT_IN:
        raise EqsmithError(f"{name!r} cannot name a new function. Give it a plain, unused name.")
    try:
        with np.errstate(all="ignore"):
            np.empty(3)[:] = function(np.array([0.25, 0.5, 2.0]))
    except Exception as error:
        raise EqsmithError(f"{name} must map one array to another, but: {error}") from error
    fingerprint, earlier = _fingerprint(function), _definitions.setdefault(name, [])
    alike = [known for known in earlier if known.tag.startswith(fingerprint)]
    if same := next((known for known in alike if known.user is function), None):
        FUNCTIONS[name] = same
        return name

    def call(source: int, target: int, count: int, slope: int) -> None:
        block = ctypes.c_double * count
        x, out = (np.ctypeslib.as_array(block.from_address(at)) for at in (source, target))
        try:
            with np.errstate(all="ignore"):
                h = 1e-6 * np.abs(x) + 1e-9 * (x == 0)
                out[:] = (function(x + h) - function(x - h)) / (2 * h) if slope else function(+x)
        except Exception:  # like any domain error, it makes the candidate lose
            out[:] = np.nan

    tag = f"{fingerprint}.{len(alike)}"
    earlier.append(Function(kernel.CALLBACK, name, 1, None, function, _Callback(call), tag))
    FUNCTIONS[name] = earlier[-1]
    return name
