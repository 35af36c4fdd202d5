"""The headline figures, beside a hand-written baseline: accuracy, bytes and time at default settings."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import cbir
from cbir.tuning.metrics import Accuracy
from cbir.workers.threads import one_thread
from scripts.benchmarks.baseline import Baseline
from scripts.common import DATA, cpu_seconds, cpu_time, pictures, print_markdown, run_cbir, sift_seconds, unit_b
from tests.support.copies import COPIES, has_texture, random_crop
from tests.support.datasets import gbvs_correlations, groups, retrieval_scores, searcher
from tests.support.matching import PAIRS, share_of_opencv

SETS = ("ukbench", "holidays")


def crops(name, count=400):
    random, paths = np.random.default_rng(2027), pictures(name)
    return [(path, random_crop(path, random)) for path in random.choice(paths, count, replace=False).tolist()]


def found_first(name, search, queries, same_picture=False):
    group = groups(name)[0]
    firsts = [(search(data, 1)[0], path) for path, data in queries]
    return f"{np.mean([a == b if same_picture else group[a] == group[b] for a, b in firsts]):.1%}"


def measure(searches, indexed_searches, sizes, index_b):
    """One system's column. Each argument but the last is by set."""
    column = {}
    for name, metric in zip(SETS, ("N-S", "mAP"), strict=True):
        column[f"{name}, {metric}"] = Accuracy.mean_of(metric, retrieval_scores(name, indexed_searches[name]))
    for name in SETS:
        textured = [crop for crop in crops(name) if has_texture(crop[1])]
        column[f"{name}, {len(textured)} textured crops first"] = found_first(name, searches[name], textured)
        column[f"{name}, all 400 crops first"] = found_first(name, searches[name], crops(name))
    for kind, alter in COPIES.items():
        copies = [(path, alter(Image.open(path))) for path in pictures("ukbench")[5::10]]
        column[f"{kind} copy, its very source first"] = found_first("ukbench", searches["ukbench"], copies, True)
    for name in SETS:
        column[f"{name}, bytes a picture"] = f"{sizes[name] / len(pictures(name)):,.0f}"
    warm = cpu_time(lambda path: searches["ukbench"](path, 10), pictures("ukbench")[::7])
    return column | {"indexing a picture": f"{index_b:.3f} B", "a warm query": f"{warm / unit_b():.2f} B"}


def our_column(indexes, scratch):
    indexes["holidays"].add(DATA / "holidays/images")
    started = cpu_seconds()
    indexes["ukbench"].add(DATA / "ukbench/images")
    index_b = (cpu_seconds() - started) / 1000 / unit_b()
    searches = {name: searcher(indexes[name]) for name in SETS}
    column = measure(searches, searches, {name: indexes[name].info().bytes for name in SETS}, index_b)
    absent = cpu_time(indexes["ukbench"].query, pictures("holidays")[::5])
    column["a warm query that finds nothing"] = f"{absent / unit_b():.2f} B"
    whole = run_cbir("index", DATA / "ukbench/images", "--index", scratch / "command").cpu
    column["indexing a picture, as a command with its start-up"] = f"{whole / 1000 / unit_b():.3f} B"

    indexes["scenes8"].add(DATA / "scenes8")
    # The texture model was trained on the odd pictures.
    alike = retrieval_scores("scenes8", searcher(indexes["scenes8"]), step=2)
    column["scenes8, precision at 10"] = Accuracy.mean_of("", alike)
    for name, metric in zip(SETS, ("N-S", "mAP"), strict=True):
        column[f"{name}, {metric} with --ranking bof"] = (
            f"{retrieval_scores(name, searcher(indexes[name], ranking='bof')).mean():.3f}"
        )
    strangers = [path for name in ("pascal01", "objects", "scenes8") for path in pictures(name)[::8]]
    for name, other in zip(SETS, reversed(SETS), strict=True):
        unrelated = strangers + pictures(other)[::3] + [data for _, data in crops(other, 200)]
        verified = sum(bool(indexes[name].query(source, verified_only=True)) for source in unrelated)
        column[f"{name}, unrelated queries verified"] = f"{verified} of {len(unrelated):,}"
    return column


def baseline_column():
    with one_thread():
        started = cpu_seconds()
        systems = {"ukbench": Baseline(pictures("ukbench"))}
        index_b = (cpu_seconds() - started) / 1000 / unit_b()
        systems["holidays"] = Baseline(pictures("holidays"))
        parts = (
            {name: getattr(systems[name], part) for name in SETS} for part in ("search", "search_indexed", "bytes")
        )
        return measure(*parts, index_b)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-baseline", action="store_true", help="the baseline takes most of the time")
    arguments = parser.parse_args()
    print(f"With this process's heap as it is, OpenCV's SIFT takes {sift_seconds() / unit_b():.2f} B\n")
    with tempfile.TemporaryDirectory() as scratch:
        indexes = {name: cbir.Index.create(Path(scratch, name)) for name in (*SETS, "scenes8")}
        ours = our_column(indexes, Path(scratch))
    theirs = {} if arguments.no_baseline else baseline_column()
    print_markdown(("", "cbir", "baseline"), [(name, value, theirs.get(name, "")) for name, value in ours.items()])
    correlations = gbvs_correlations()
    print(f"GBVS against the authors' maps: mean {np.mean(correlations):.4f}, least {min(correlations):.4f}")
    shares = ", ".join(f"{sequence} 1-{n} {share_of_opencv('sift', sequence, n):.0%}" for sequence, n in PAIRS)
    print(f"SIFT's correct matches as a share of OpenCV's: {shares}")


if __name__ == "__main__":
    main()
