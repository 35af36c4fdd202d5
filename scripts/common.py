"""What the benchmarks share: where the data is, the unit of time, and how to measure."""

import contextlib
import csv
import functools
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import psutil

from cbir.evaluation.metrics import average_precision, ns_score, precision_at
from cbir.images import load_picture
from cbir.indexing.workers import one_thread
from cbir.saliency.gbvs import gbvs_map

CHECKOUT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("CBIR_DATA", CHECKOUT.parent / "shared" / "data")).resolve()


def pictures(folder):
    return sorted(str(path) for path in (DATA / folder).rglob("*.jpg"))


def cpu_seconds():
    """Of this process and its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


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
    started, memory = resource.getrusage(resource.RUSAGE_CHILDREN), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=env) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                memory = max(memory, sum(p.memory_full_info().pss for p in [process, *process.children()]))
            time.sleep(0.05)
        if process.returncode:
            raise RuntimeError(process.stderr.read().decode())
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Run(ended.ru_utime + ended.ru_stime - started.ru_utime - started.ru_stime, memory)


def run_cbir(*arguments, env=None):
    return run(sys.executable, "-m", "cbir", *arguments, env=env)


def sift_seconds():
    greys = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in pictures("ukbench")[::17]]
    return cpu_time(lambda grey: cv2.SIFT_create().detectAndCompute(grey, None), greys)


@functools.cache
def unit_b():
    """B: the mean CPU seconds of OpenCV's SIFT on a grey UKBench picture, on one thread.

    By the luck of the heap, glibc may fault the pyramid in anew for each picture, which adds over half. B is
    taken without that, so it is steady, and ratios to it are on the strict side.
    """
    keep_memory = dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(2**30))
    script = "import common; print(common.sift_seconds())"
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=CHECKOUT / "scripts", env=os.environ | keep_memory
    )
    return float(output)


def groups(name):
    """Each picture's group by path, and the paths of the queries."""
    if name == "scenes8":
        group = {path: Path(path).parent.name for path in pictures(name)}
        return group, list(group)
    with (DATA / name / "groups.csv").open() as stream:
        rows = {str(DATA / name / row["path"]): row for row in csv.DictReader(stream)}
    return {p: row["group"] for p, row in rows.items()}, [p for p, row in rows.items() if row.get("is_query") != "0"]


def retrieval_scores(name, search, step=1):
    """Each query's score on ukbench (N-S), holidays (AP) or scenes8 (precision at 10).

    `search(path, top)` gives ranked paths. `step` takes every so-manyth query.
    """
    group, queries = groups(name)
    scores = []
    for query in queries[::step]:
        ranked = search(query, {"ukbench": 4, "scenes8": 11}.get(name, len(group)))
        relevant = [group.get(path) == group[query] for path in ranked if path != query or name == "ukbench"]
        if name == "holidays":
            scores.append(average_precision(relevant, list(group.values()).count(group[query]) - 1))
        else:
            scores.append(ns_score(relevant) if name == "ukbench" else precision_at(relevant, 10))
    return np.array(scores)


def gbvs_correlations():
    """With each map of the GBVS authors' program."""
    references = json.loads((DATA / "gbvs_reference_maps.json").read_text())
    maps = {name: gbvs_map(load_picture(DATA / name).pixels) for name in references}
    return [np.corrcoef(np.ravel(references[name]), heat.ravel())[0, 1] for name, heat in maps.items()]


def searcher(index, **options):
    return lambda path, top: [result.path for result in index.query(path, top=top, **options)]


def print_markdown(headers, rows):
    for row in (headers, ["---"] * len(headers), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
