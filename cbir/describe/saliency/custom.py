"""A user's own measure, named as `module:function`."""

import functools
import importlib
import os
import sys
import traceback
from collections.abc import Callable

import numpy as np

from cbir.core.errors import CbirError, UsageError
from cbir.core.interface import option
from cbir.core.trust import is_custom, trusted_names
from cbir.describe.saliency.base import Candidates, Measure


def require_trusted(name: str) -> None:
    if is_custom(name) and name not in trusted_names():
        raise UsageError(
            f"the saliency measure {name} is code from outside cbir, which is never run on an index's word alone: "
            f"if you trust it, name it with {option('saliency', name)}"
        )


def custom_measure(name: str) -> Measure:
    require_trusted(name)
    return Measure(functools.partial(_checked_score, name, _import(name)))


def _import(name: str) -> Callable[[Candidates], np.ndarray]:
    module_name, _, function_name = name.partition(":")
    if module_name.endswith(".py") or not all(map(str.isidentifier, (*module_name.split("."), function_name))):
        raise UsageError(
            f"{option('saliency')} is {name!r}: give module:function, as in mine:score for `score` in ./mine.py"
        )
    module = sys.modules.get(module_name)
    if module is None:
        sys.path.insert(0, folder := os.getcwd())
        importlib.invalidate_caches()
        try:
            module = importlib.import_module(module_name)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
                raise UsageError(
                    f"{option('saliency')} is {name!r}, but there is no module {module_name}: "
                    "put it in the current folder, or on PYTHONPATH"
                ) from None
            raise CbirError(f"importing {module_name} raised {_told(error)}: fix the module") from error
        finally:
            sys.path.remove(folder)
    function = getattr(module, function_name, None)
    if not callable(function):
        raise UsageError(
            f"{option('saliency')} is {name!r}, but {module_name} has no function {function_name}: check the name"
        )
    return function


def _checked_score(name: str, function: Callable[[Candidates], np.ndarray], candidates: Candidates) -> np.ndarray:
    try:
        result = function(candidates)
    except (Exception, SystemExit) as error:
        height, width, _ = candidates.pixels.shape
        raise CbirError(
            f"the saliency measure {name} raised {_told(error)}, on a picture of {width} × {height}: fix the function"
        ) from error
    count = len(candidates)
    advice = f"return a number for each keypoint ({count} here), or a 2-D map of the picture"
    try:
        values = np.asarray(result)
    except ValueError, TypeError, RuntimeError:
        values = np.asarray(None)
    if values.dtype.kind not in "buif":
        raise CbirError(f"the saliency measure {name} returned {type(result).__name__}, not real numbers: {advice}")
    if values.shape in ((count,), (count, 1), (1, count)):
        values = values.ravel()
    elif values.ndim != 2 or not values.size or values.shape == candidates.keypoints.xy.shape:
        raise CbirError(f"the saliency measure {name} returned shape {values.shape}: {advice}")
    if not np.isfinite(values).all():
        raise CbirError(f"the saliency measure {name} returned NaN or infinity: return finite numbers")
    return values.astype(np.result_type(values, np.float32))


def _told(error: BaseException) -> str:
    """One line that says what was raised, and where."""
    steps = traceback.extract_tb(error.__traceback__)[1:]
    own = [step for step in steps if os.path.isfile(step.filename) and "importlib" not in step.filename]
    where = f" at line {own[0].lineno} of {own[0].filename}" if own else ""
    return f"{type(error).__name__} ({' '.join(str(error).split())}){where}"
