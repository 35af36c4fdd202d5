"""The public data sets, and scores on them. The benchmarks use these too."""

import csv
import functools
import json
from pathlib import Path

import cv2
import numpy as np

from cbir.describe.saliency.gbvs import gbvs_map
from cbir.media.images import load_picture
from cbir.tuning.metrics import average_precision, ns_score, precision_at
from tests.support import DATA


def pictures(folder):
    return sorted(str(path) for path in (DATA / folder).rglob("*.jpg"))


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


@functools.cache
def read_cached(path):
    """BGR pixels. Defined in a module, so that each worker keeps them from one call to the next."""
    return cv2.imread(path)
