"""Time, memory and accuracy at 1,599, 100,000 and a million pictures.

A large collection is the mixed set among stand-ins, which are made of the features of the other sets' photos. Each has
an empty file, so that a rescan has something to walk. A million take about 7 GB of temporary space, and a quarter of
an hour.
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

import httpx
import numpy as np

import cbir
from cbir.media.files import Stat
from cbir.store.edits import Edits
from cbir.store.rows import NewPicture
from cbir.tuning.stand_ins import stand_ins
from scripts.benchmarks.per_byte import FOLDERS, GROUP
from scripts.common import DATA, cpu_seconds, cpu_time, least, pictures, print_markdown, run_cbir, unit_b
from tests.support.datasets import groups, retrieval_scores, searcher
from tests.support.serving import served

QUERIES = {"UKBench": pictures("ukbench")[::13], "phone": groups("phone")[1], "with no answer": pictures("affine")}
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
    numbered = enumerate(stand_ins(records, max(0, count - first), seed=count), start=first)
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


def in_b(seconds, digits=2):
    return f"{seconds / unit_b():.{digits}f} B"


def accuracy(index):
    """It also brings the segments into memory, before anything is timed."""
    firsts = {query: index.query(query)[0] for query in QUERIES["phone"]}
    right = [result for query, result in firsts.items() if GROUP.get(result.path) == GROUP[query]]
    yield "Phone first", f"{len(right) / len(firsts):.3f}"
    yield "Phone verified", f"{sum(result.verified for result in right) / len(firsts):.3f}"
    yield "N-S, every fifth query", f"{retrieval_scores('ukbench', searcher(index), 5).mean():.3f}"
    precisions = retrieval_scores("holidays", lambda path, _: searcher(index)(path, 50))
    yield "Holidays mAP, of the first 50", f"{precisions.mean():.3f}"


def queries(index):
    for name, paths in QUERIES.items():
        yield f"A warm query, {name}", in_b(least(lambda paths=paths: cpu_time(index.query, paths), 2))
    yield (
        "A cold query",
        in_b(least(lambda: run_cbir("query", QUERIES["UKBench"][0], "--index", index.folder).cpu, 5), 1),
    )
    asked = [*QUERIES["UKBench"], *QUERIES["with no answer"]]
    private = subprocess.check_output([sys.executable, "-c", _PRIVATE_MEMORY, index.folder, *asked])
    yield "Private memory while querying", f"{int(private) * 1024 / 1e6:.0f} MB"


def upkeep(index, root):
    """Each job as a command, and through the API of a program that is running."""
    where, additions, seconds = ("--index", index.folder), iter(pictures("kinds")), {}

    def called(job):
        started = cpu_seconds()
        job()
        return cpu_seconds() - started

    for turn in range(3):
        folders = [root / f"added to {len(index)}, {turn}, {way}" for way in ("command", "API")]
        for folder in folders:
            folder.mkdir()
            for path in itertools.islice(additions, 10):
                shutil.copy(path, folder / f"{len(os.listdir(folder))}.jpg")
        for name, arguments, call in (
            ("`info`", ["info"], index.info),
            ("Adding a folder of ten", ["index", folders[0]], lambda folder=folders[1]: index.add(folder)),
            ("`remove` of those", ["remove", folders[0]], lambda folder=folders[1]: index.remove(folder)),
        ):
            seconds.setdefault(name, []).append((run_cbir(*arguments, *where).cpu, called(call)))
    for name, turns in seconds.items():
        command, call = np.min(turns, axis=0)
        yield f"{name}: command / API", f"{in_b(command, 1)} / {in_b(call)}"
    rescan = run_cbir("index", *where)
    yield "A rescan of everything", f"{in_b(rescan.cpu, 1)}, {rescan.memory / 1e6:,.0f} MB"
    yield "A bare walk and stat", in_b(sum(cpu_time(bare_walk, [folder]) for folder in index.info().roots), 1)


def page(index):
    """By the clock, with the server running."""
    with (
        served(index.folder, "--no-token") as (url, _),
        httpx.Client(base_url=url, timeout=120, trust_env=False) as http,
    ):

        def first_screen():
            started = time.perf_counter()
            http.get("api/status")
            for picture in http.get("api/collection").json()["pictures"][:24]:
                http.get(f"api/pictures/{picture['id']}/image").raise_for_status()
            return time.perf_counter() - started

        http.get("api/pictures/1/query").raise_for_status()
        yield "The page's first screen, with 24 thumbnails", in_b(least(first_screen))
        for name, part in (
            ("Finding by name", "name=img_00012"),
            ("Sorting by name", "order=name"),
            ("Sorting by date", "order=newest"),
        ):
            yield name, in_b(least(lambda part=part: http.get(f"api/collection?{part}").elapsed.total_seconds(), 2))


def measure(index, root):
    run_cbir("index", "--index", index.folder)
    column = {"Index size": f"{index.info().bytes / 1e6:,.0f} MB"}
    return column | dict([*accuracy(index), *queries(index), *page(index), *upkeep(index, root)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1599, 100_000, 1_000_000])
    parser.add_argument("--max-features", type=int, default=128)
    arguments = parser.parse_args()
    settings = cbir.Settings(max_features=arguments.max_features)
    with tempfile.TemporaryDirectory() as folder:
        scratch, columns = Path(folder).resolve(), []
        (root := scratch / "stand-ins").mkdir()
        others, index = (cbir.Index.create(scratch / name, settings) for name in ("others", "index"))
        others.add(*(DATA / name for name in ("scenes8", "pascal01", "objects")))
        records = [record for _, record in others.store.catalogue.records()]
        index.add(*FOLDERS, root)
        for size in arguments.sizes:
            grow(index, records, root, size)
            columns.append(measure(index, root))
    rows = [(key, *(column[key] for column in columns)) for key in columns[0]]
    print_markdown(("Pictures", *(f"{size:,}" for size in arguments.sizes)), rows)


if __name__ == "__main__":
    main()
