"""Numba's compiler, with a cache that may fail: the code is then compiled in each process."""

import contextlib
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without Numba's own first step, which imports the whole compiler."""
        rtsys.initialize(context)
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # such as a full disk
            super().save_overload(signature, data)


def _compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = njit(nogil=True, error_model="numpy", **options)(function)
        with contextlib.suppress(RuntimeError):  # no folder can be written to
            dispatcher._cache = _Cache(function)
        return dispatcher

    return decorate


compiled = _compiler(no_cfunc_wrapper=True)
reordered = _compiler(fastmath={"reassoc", "contract"})  # sums may be taken in any order
