"""The one way to compile a Numba kernel.

Numba's cache notices edits only to a kernel's own file, so a kernel calls only kernels beside it.
"""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

from cbir.describe.precompile import ANNOUNCEMENT

_OPTIONS = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and cache on disk. Parallelism is across pictures, never inside a kernel."""
    try:
        dispatcher = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        _announce_no_cache()
        return cast(Function, numba.njit(**_OPTIONS)(function))
    with contextlib.suppress(AttributeError):  # another Numba, whose public cache then stays as it is
        dispatcher._cache = _LeanCache(dispatcher._cache)
    return cast(Function, dispatcher)


class _LeanCache:
    """Wraps Numba's cache, which imports its whole compiler, and SciPy, to load a kernel: a third of a cold query.

    The short cut uses Numba's private names. If it fails for any reason, the cache loads the kernel its own way.
    """

    def __init__(self, cache: Any) -> None:
        self._cache, self._load, self._save = cache, cache.load_overload, cache.save_overload

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def load_overload(self, *arguments: Any, **options: Any) -> Any:
        try:
            from numba.core.runtime import rtsys

            signature, target_context = arguments
            rtsys.initialize(target_context)
            return self._cache._load_overload(signature, target_context)
        except Exception:
            return self._load(*arguments, **options)

    def save_overload(self, *arguments: Any, **options: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only the next start
            self._save(*arguments, **options)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call. It is cached inside them, and skips the costly Python wrapper."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger("cbir").info(ANNOUNCEMENT)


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
