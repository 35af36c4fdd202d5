"""The one way to compile a Numba kernel.

Numba's cache notices edits only to a kernel's own file, so a kernel calls only kernels beside it.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Parallelism is across pictures, never inside a kernel."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no cache folder is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))


def helper(function: Function) -> Function:
    """A function that only kernels call. It is cached inside them, and skips the costly Python wrapper."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger("cbir").info("Compiling for this processor. This takes a few seconds, once.")


class _CompilationListener(event.Listener):
    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("cbir."):
            _announce_compilation()

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())
