"""The one way to compile a Numba kernel.

Numba's cache notices edits only to a kernel's own file, so a kernel calls only kernels beside it.
"""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _LeanCache(FunctionCache):
    """Numba's own cache imports its whole compiler, and SciPy, to load a kernel: a third of a cold query."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only the next start
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Parallelism is across pictures, never inside a kernel."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    try:
        dispatcher._cache = _LeanCache(function)
    except RuntimeError:
        _announce_no_cache()
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A function that only kernels call. It is cached inside them, and skips the costly Python wrapper."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger("cbir").info("Compiling for this processor. This takes a few seconds, once.")


@functools.cache
def _announce_no_cache() -> None:
    logging.getLogger("cbir").warning("No cache folder is writable, so each run compiles: set NUMBA_CACHE_DIR.")


class _CompilationListener(event.Listener):
    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("cbir."):
            _announce_compilation()

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())
