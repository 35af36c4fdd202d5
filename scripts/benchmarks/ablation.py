"""What each part of the ranking is worth: the scores without it, on each half of each set.

The ranking's constants were chosen on the first half (even groups), and confirmed on the second.
"""

import contextlib
import functools
from functools import partial
from unittest import mock

import numpy as np

from cbir.core.settings import Effort, Settings
from cbir.describe.descriptors import colour, texture
from cbir.describe.query import query_passes
from cbir.describe.recipe import Recipe
from cbir.describe.vocabulary import shipped_vocabulary
from cbir.media.images import load_picture
from cbir.search import lookup, ranking
from cbir.tuning.metrics import average_precision, ns_score, precision_at
from cbir.tuning.pool import Pool
from cbir.workers.batch import BatchReader
from cbir.workers.threads import one_thread
from scripts.common import pictures, print_markdown
from tests.support.datasets import groups

RECIPE = Recipe(Settings(), shipped_vocabulary("sift"))
NO_COLOUR, NO_TEXTURE = (colour, "_POWER", 0.0), (texture, "_GAIN", 0.0)
# A name, the constants to change, and the query's effort.
VARIANTS = [
    ("everything", [], Effort()),
    ("no query expansion", [(ranking, "_EXPANSIONS", 0)], Effort()),
    ("no verification, so no expansion", [], Effort(shortlist=0)),
    ("no texture", [NO_TEXTURE], Effort()),
    ("no colour", [NO_COLOUR], Effort()),
    ("votes alone", [NO_COLOUR, NO_TEXTURE], Effort(shortlist=0)),
    (
        "no exhaustive matching",
        [(ranking, "_EXHAUSTIVE_FEATURES", 0), (ranking, "_EXHAUSTIVE_BESIDE_A_COPY", 0)],
        Effort(),
    ),
    ("300 query features at most, not 1,000", [], Effort(features=300)),
    ("one word a query feature, not five", [(lookup, "WORDS_A_FEATURE", 1)], Effort()),
]


def prepare(name):
    pool = Pool(pictures(name), [RECIPE], BatchReader())
    group_by_path, queries = groups(name)
    group = np.unique([group_by_path[path] for path in pool.paths], return_inverse=True)[1]
    slots = [
        slot for slot, path in enumerate(pool.paths) if path in set(queries[::4] if name == "scenes8" else queries)
    ]
    return pool, group, slots


def describe(effort, path):
    return list(query_passes(load_picture(path), RECIPE, effort))


@functools.cache
def queries_of(pool, slots, effort):
    return [
        passes for _, passes in BatchReader().results(partial(describe, effort), [pool.paths[s] for s in slots], "")
    ]


def halves(name, pool, group, slots, effort):
    ranker, scores = pool.ranker(RECIPE.settings), ([], [])
    for slot, passes in zip(slots, queries_of(pool, tuple(slots), effort), strict=True):
        order, _ = ranker.slots(passes, {"ukbench": 4, "scenes8": 11}.get(name, len(group)), effort.shortlist)
        others = group[order[order != slot]] == group[slot]
        if name == "scenes8":
            scores[slot // 4 % 2].append(precision_at(others, 10))
        elif name == "holidays":
            scores[group[slot] % 2].append(average_precision(others, others.sum()))
        else:
            scores[group[slot] % 2].append(ns_score(group[order] == group[slot]))
    return " / ".join(f"{np.mean(half):.3f}" for half in scores)


def main():
    sets, rows = {name: prepare(name) for name in ("ukbench", "holidays", "scenes8")}, []
    for title, changes, effort in VARIANTS:
        with contextlib.ExitStack() as stack, one_thread():
            for change in changes:
                stack.enter_context(mock.patch.object(*change))
            rows.append([title, *(halves(name, *prepared, effort) for name, prepared in sets.items())])
    print_markdown(("", "UKBench N-S", "Holidays mAP", "scenes8 precision at 10"), rows)


if __name__ == "__main__":
    main()
