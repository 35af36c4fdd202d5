"""Compile the kernels ahead of time, for an index whose memory budget has no room for a compiler.

Compiling inside a process that has loaded the libraries and an index adds about 90 MB to its peak. So small processes
do it instead, one module each, before any of that is loaded. This module imports nothing heavy itself.
"""

import contextlib
import hashlib
import importlib.util
import json
import logging
import os
import platform
import subprocess
import sys
from pathlib import Path

from cbir.core.cache import cache_folder

ANNOUNCEMENT = "Compiling for this processor. This takes a few seconds, once."

# The types that each module's kernels are called with: `f4 2` is a contiguous array of float32 with two axes.
_KERNELS = {
    "describe.features.scale_space": {
        "_convolve": "i2 2, i2 2, i2 1, i2 1",
        "_scan": "i2 3, i2, i2 3, i2 1, u8 1, f4 2",
    },
    "describe.features.sift": {"_describe_octave": "i2 3, f4 2, i8 1, f4 1, f4 1, f4 1, f4 2, f4 1"},
    "describe.features.surf": {
        "_determinants": "i4 2, i8, i8, i4 2, f4 2",
        "_peaks": "f4 3, i8 1, i8, i8, i8, f4 2",
        "_describe_points": "i4 2, f4 2, i8 1, f4 2, f4 2, f4 2, f4 2, f4 1",
    },
    "describe.saliency.gbvs": {"_weight_sums": "f4 2, f4 2, f4 2"},
    "describe.saliency.sequential": {"_lazy_greedy": "f4 2, f4 1, f4 1, f4 1, i8 1, f4 1, i8 1"},
    "describe.descriptors.texture": {
        "_patches": "f4 2, f4 2, u1 3, f4 3, f4 2",
        "_sum_residuals": "f4 2, f4 2, f4 1, f4 2, f4 2",
        "_project": "f4 1, i1 2, f4 1",
    },
    "describe.vocabulary": {"_encode": "f4 2, f4 2, i1 3, i1 2, f4 2, i8 2, u8 2"},
    "search.votes": {
        "_group": "i8 1, i8 1, i8 1, u1 1, i8, f4 1, f4 1, i8 1, i4 1, u4 1, u1 1, f4 1, f4 2",
        "_tally": "i8 1, i4 1, u4 1, f4 1, f4 1, f4 2, u4 1, f4 1",
    },
    "search.fusion": {"_cosines": "i1 1, i1 1 readonly, i8, f4 1"},
    "search.exhaustive": {"_best_products": "f4 2, f4 2, f4 2, i8 2"},
    "search.affine": {"_fit_all": "f8 2, i8 1, f8 2, f8 1, b1 1, i8 2"},
}
_SCRIPT = "import sys; sys.path[:] = {!r}; from cbir.describe.precompile import compile_module; compile_module({!r})"


def precompile() -> None:
    """Do nothing if it has been done here. Whatever fails is compiled on first use, as it is without a budget."""
    receipt = _receipt()
    with contextlib.suppress(OSError, ValueError):
        if all(map(os.path.exists, json.loads(receipt.read_text()))):
            return
    logging.getLogger("cbir").info(ANNOUNCEMENT)
    cached = []
    for module in _KERNELS:
        done = subprocess.run(
            [sys.executable, "-c", _SCRIPT.format(sys.path, module)],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode:  # such as where no cache is writable
            return
        cached += json.loads(done.stdout)
    with contextlib.suppress(OSError):
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.write_text(json.dumps(cached))


def prepare_apart(name: str) -> None:
    """Converting a neural model takes more memory than running it, so another process does that too."""
    from cbir.describe.neural import cache, find_model

    if (model := find_model(name)) and not cache.folder_of(model).is_dir():
        logging.getLogger("cbir").info("Preparing %s. This is done once.", name)
        script = f"import sys; sys.path[:] = {sys.path!r}; import cbir; cbir.prepare_model({name!r})"
        subprocess.run([sys.executable, "-c", script], stdin=subprocess.DEVNULL, capture_output=True, check=False)


def compile_module(name: str) -> None:
    """The small process's side. It prints the files of Numba's cache that hold the module's kernels."""
    sys.modules["scipy.linalg"] = None  # type: ignore[assignment]  # Numba would load it, and no kernel needs it
    from numba import types

    def parsed(text: str) -> object:
        item, axes, *flags = [*text.split(), ""]
        return types.Array(getattr(types, item), int(axes), "C", "readonly" in flags) if axes else getattr(types, item)

    module = importlib.import_module(f"cbir.{name}")
    for kernel, signature in _KERNELS[name].items():
        dispatcher = getattr(module, kernel)
        dispatcher.compile(tuple(map(parsed, signature.split(","))))
    print(json.dumps(list(map(str, Path(dispatcher.stats.cache_path).glob(f"{name.rpartition('.')[2]}.*.nbi")))))


def _receipt() -> Path:
    """A file named after all that Numba's cache depends on, and that can be known without loading Numba."""
    package, numba = Path(__file__).parents[1], importlib.util.find_spec("numba")
    assert numba and numba.origin
    sources = [Path(numba.origin), *(package / f"{name.replace('.', '/')}.py" for name in _KERNELS)]
    facts = [(str(file), file.stat().st_mtime) for file in sources], sys.version, platform.node()
    name = hashlib.sha256(ascii((facts, os.environ.get("NUMBA_CACHE_DIR"))).encode()).hexdigest()[:16]
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return (Path(chosen, "cbir") if chosen else cache_folder()) / f"compiled-{name}.json"
