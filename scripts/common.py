"""What the benchmarks share: where the data is, the unit of time, and how to measure."""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import psutil

from cbir.workers.threads import one_thread

CHECKOUT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("CBIR_DATA", CHECKOUT.parent / "shared" / "data")).resolve()


def pictures(folder):
    return sorted(str(path) for path in (DATA / folder).rglob("*.jpg"))


_seconds_spent_asking = 0.0  # listing the children takes milliseconds, which would swamp a short job


def cpu_seconds():
    """Of this process and its children, finished or not: the API's workers outlast their job."""
    global _seconds_spent_asking
    own = time.process_time()
    finished, running = resource.getrusage(resource.RUSAGE_CHILDREN), 0.0
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            running += sum(child.cpu_times()[:2])
    total = own - _seconds_spent_asking + finished.ru_utime + finished.ru_stime + running
    _seconds_spent_asking += time.process_time() - own
    return total


def cpu_time(job, items):
    """The mean CPU seconds of the job for an item, on one thread, after a first call to warm up."""
    with one_thread():
        job(items[0])
        started = cpu_seconds()
        for item in items:
            job(item)
        return (cpu_seconds() - started) / len(items)


def least(measure, times=3):
    """Other programs only ever add to a time."""
    return min(measure() for _ in range(times))


class Run(NamedTuple):
    cpu: float
    memory: int
    """The largest sum, over the process and its workers, of their shares of resident memory."""


def run(*command, env=None):
    """The times are this command's own: the API's idle workers may end meanwhile, and count as children too."""
    memory = 0
    with tempfile.TemporaryFile() as errors:
        process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors, env=env)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with contextlib.suppress(psutil.Error):
                memory = max(memory, sum(p.memory_full_info().pss for p in [process, *process.children()]))
            time.sleep(0.05)
        _, status, usage = ended
        if status:
            errors.seek(0)
            raise RuntimeError(errors.read().decode())
    return Run(usage.ru_utime + usage.ru_stime, memory)


def run_cbir(*arguments, env=None):
    return run(sys.executable, "-m", "cbir", *arguments, env=env)


def build_wheel(folder):
    subprocess.check_call([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=CHECKOUT)
    return next(Path(folder).glob("*.whl"))


def sift_seconds():
    greys = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in pictures("ukbench")[::17]]
    return cpu_time(lambda grey: cv2.SIFT_create().detectAndCompute(grey, None), greys)


_B_LASTS = 60  # seconds
_b, _b_expires = 0.0, 0.0


def unit_b():
    """B: the mean CPU seconds of OpenCV's SIFT on a grey UKBench picture, on one thread.

    A shared host's speed drifts within a long run, so B is taken again once it is a minute old.
    """
    global _b, _b_expires, _seconds_spent_asking
    if time.monotonic() > _b_expires:
        started = cpu_seconds()
        _b, _b_expires = _measure_b(), time.monotonic() + _B_LASTS
        spent = cpu_seconds() - started
        _seconds_spent_asking += spent  # or it would count towards a measurement that is under way
        print(f"B = {1000 * _b:.1f} ms", file=sys.stderr, flush=True)
    return _b


def _measure_b():
    # By the luck of the heap, glibc may fault the pyramid in anew for each picture, which adds over half. B is
    # taken without that, so it is steady, and ratios to it are on the strict side.
    keep_memory = dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(2**30))
    script = "from scripts.common import sift_seconds; print(sift_seconds())"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=CHECKOUT, env=os.environ | keep_memory)
    return float(output)


def print_markdown(headers, rows):
    for row in (headers, ["---"] * len(headers), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
