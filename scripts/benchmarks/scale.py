"""Time and memory at 1,000, 10,000 and 100,000 pictures, and accuracy among distractors.

A large collection is the UKBench subset plus stand-ins: records made of real features (see
cbir/evaluation/padding.py), each with an empty file on disk so that a rescan has something to walk.
It needs about 3 GB of temporary space.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cbir
from cbir.media.files import Stat
from cbir.store.edits import Edits
from cbir.store.rows import NewPicture
from cbir.tuning.stand_ins import stand_ins
from scripts.common import DATA, cpu_time, least, pictures, print_markdown, run_cbir, unit_b
from tests.support.datasets import retrieval_scores, searcher

QUERIES = pictures("ukbench")[::13]
_PRIVATE_MEMORY = """
import sys, cbir
index = cbir.Index.open(sys.argv[1])
for path in sys.argv[2:]:
    index.query(path)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("RssAnon")))
"""


def grow(index, records, root, count):
    """Commit stand-ins as indexing commits pictures. Their segments are left for the next `cbir index`."""
    first = len(index)
    numbered = enumerate(stand_ins(records, count - first, seed=count), start=first)
    while part := list(itertools.islice(numbered, 1000)):
        folder = root / f"{part[0][0]:07}"
        folder.mkdir()
        new = []
        for number, record in part:
            (file := folder / f"IMG_{number:07}.jpg").touch()
            new.append(NewPicture(str(file), record, os.urandom(16), Stat.of(file.stat())))
        index.store.catalogue.commit(Edits(added=new))


def bare_walk(folder):
    for entry in os.scandir(folder):
        bare_walk(entry.path) if entry.is_dir() else entry.stat()


def measure(index, root, additions):
    b, where = unit_b(), ("--index", index.folder)
    built = run_cbir("index", *where)
    warm = cpu_time(index.query, QUERIES)
    cold = least(lambda: run_cbir("query", QUERIES[0], *where).cpu)
    private = subprocess.check_output([sys.executable, "-c", _PRIVATE_MEMORY, index.folder, *QUERIES])
    walk = sum(least(lambda folder=folder: cpu_time(bare_walk, [folder])) for folder in index.info().roots)
    rescan = least(lambda: run_cbir("index", *where).cpu)
    column = {
        "warm query": f"{warm / b:.2f} B",
        "cold query": f"{cold / b:.1f} B",
        "private memory while querying": f"{int(private) * 1024 / 1e6:.0f} MB",
        "a run with nothing changed": f"{rescan / b:.1f} B",
        "a bare walk and stat": f"{walk / b:.1f} B",
        "index size": f"{index.info().bytes / 1e6:,.0f} MB",
        "building its segments": f"{built.cpu / b:.0f} B, {built.memory / 1e6:.0f} MB",
    }
    new = root / f"added to {len(index)}"
    new.mkdir()
    for path in itertools.islice(additions, 10):
        shutil.copy(path, new)
    added = run_cbir("index", *where)
    return column | {"adding 10 pictures, with the rescan": f"{added.cpu / b:.1f} B, {added.memory / 1e6:.0f} MB"}


def among_distractors(scratch, size):
    index = cbir.Index.create(scratch / "everything")
    index.add(*(DATA / name for name in ("ukbench", "holidays", "scenes8", "pascal01", "objects", "affine")))

    def report(others):
        scores = [retrieval_scores(name, searcher(index)).mean() for name in ("ukbench", "holidays")]
        print(f"Among {len(index):,} {others}: N-S {scores[0]:.3f}, Holidays mAP {scores[1]:.3f}")

    report("real photos")
    unrelated = [entry.id for entry in index.pictures() if "ukbench" not in entry.path and "holidays" not in entry.path]
    records = list(index.store.catalogue.records_by_id(unrelated).values())
    (root := scratch / "distractors").mkdir()
    grow(index, records, root, max(size, len(index)))
    index.add(root)
    report("with stand-ins made from the unrelated photos")


def workers_speedup(scratch):
    def seconds(workers):
        index, started = cbir.Index.create(tempfile.mkdtemp(dir=scratch)), time.perf_counter()
        index.add(DATA / "ukbench", DATA / "pascal01", workers=workers)
        return time.perf_counter() - started

    one, two = (least(lambda workers=workers: seconds(workers), 2) for workers in (1, 2))
    print(f"2,373 pictures by the clock: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f} times as fast")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1000, 10_000, 100_000])
    sizes = parser.parse_args().sizes
    print(f"B = {1000 * unit_b():.1f} ms\n")
    with tempfile.TemporaryDirectory() as folder:
        scratch, additions, columns = Path(folder).resolve(), iter(pictures("holidays")), []
        (root := scratch / "stand-ins").mkdir()
        index = cbir.Index.create(scratch / "index")
        index.add(DATA / "ukbench/images", root)
        records = [record for _, record in index.store.catalogue.records()]
        for size in sizes:
            grow(index, records, root, size)
            columns.append(measure(index, root, additions))
        print_markdown(("", *(f"{n:,}" for n in sizes)), [(key, *(c[key] for c in columns)) for key in columns[0]])
        shutil.rmtree(index.folder)
        among_distractors(scratch, sizes[-1])
        workers_speedup(scratch)


if __name__ == "__main__":
    main()
