"""Measure an index in a fresh process, where nothing else inflates the memory or hides the start-up."""

import csv
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from cbir.core.errors import CbirError

if TYPE_CHECKING:
    from cbir.core.settings import Effort
    from cbir.search.searcher import Searcher

_PASSES = 2
_SCRIPT = "import sys; sys.path[:] = {!r}; from cbir.tuning.usage import report; report()"


@dataclass(frozen=True)
class Usage:
    startup_ms: float
    """CPU time from the start of Python to its first answer."""
    query_ms: float
    memory: int


def measure_usage(folder: Path, pictures: Sequence[str]) -> Usage:
    """The kernels must have been compiled, or that counts as start-up."""
    done = subprocess.run(
        [sys.executable, "-c", _SCRIPT.format(sys.path)],
        input=json.dumps([str(folder), list(pictures)]),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise CbirError(f"the trial queries failed: {(done.stderr.splitlines() or ['out of memory?'])[-1]}")
    return Usage(*json.loads(done.stdout))


def warm_query_ms(searcher: Searcher, pictures: Sequence[str], effort: Effort | None = None) -> float:
    """The mean CPU time on one thread, taking each picture's quicker pass, as other programs only ever slow one."""
    from cbir.search.searcher import Request
    from cbir.workers.threads import one_thread

    def timed(picture: str) -> float:
        started = time.process_time()
        searcher.query(picture, Request(effort=effort))
        return time.process_time() - started

    with one_thread():
        passes = [[timed(picture) for picture in pictures] for _ in range(_PASSES)]
    return 1000 * sum(map(min, zip(*passes, strict=True))) / len(pictures)


def report() -> None:
    """The measured process's side."""
    from cbir.search.searcher import Request, Searcher
    from cbir.store.folder import Store

    folder, pictures = json.load(sys.stdin)
    searcher = Searcher(Store(Path(folder)))
    searcher.query(pictures[0], Request())
    print(json.dumps([1000 * time.process_time(), warm_query_ms(searcher, pictures), peak_memory()]))


def peak_memory() -> int:
    if sys.platform == "linux":  # getrusage would count the parent's memory, from before exec
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def program_bytes() -> int:
    """The installed size of cbir and the packages it requires, without Python and the extras."""
    sizes: dict[str, int] = {}
    pending = ["cbir"]
    while pending:
        for package in metadata.distributions(name=pending.pop()):
            if package.name not in sizes:
                record = csv.reader((package.read_text("RECORD") or "").splitlines())  # `files` would stat each one
                sizes[package.name] = sum(int(size or 0) for _, _, size in filter(None, record))
                pending += [re.split(r"[^\w.-]", line)[0] for line in package.requires or () if "extra" not in line]
    return sum(sizes.values())
