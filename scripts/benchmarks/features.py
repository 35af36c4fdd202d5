"""Measure the extractors, measures and samplers, and print the tables of docs/benchmarks-tools.md.

python -m scripts.benchmarks.features targets    # about two minutes
python -m scripts.benchmarks.features table      # about 25 minutes
"""

import argparse
import functools
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import cbir
from cbir.core.arrays import pack_arrays
from cbir.core.settings import PICTURE_SIZE
from cbir.describe.extraction import choose_features, pruned, warm_up
from cbir.describe.features import EXTRACTORS, get_extractor
from cbir.describe.recipe import check_settings
from cbir.describe.saliency import MEASURES
from cbir.describe.selection import select
from cbir.indexing.learning import learn_recipe, learn_statistics
from cbir.indexing.writer import Writer
from cbir.media.images import load_picture
from cbir.store.recipes import save_recipe
from cbir.store.rows import NewPicture
from cbir.tuning.metrics import average_precision, ns_score, precision_at
from cbir.workers.batch import BatchReader
from cbir.workers.threads import one_thread
from scripts.common import DATA, cpu_seconds, cpu_time, pictures, print_markdown, unit_b
from tests.support.datasets import groups, retrieval_scores, searcher
from tests.support.matching import PAIRS, correct_matches, opencv_features, our_features

ONE_WORKER = BatchReader(1)
CAPS = 512, 128


def affine_matches(extract):
    """The correct matches from picture 1 to pictures 2, 3 and 4 of each affine scene."""
    scenes = dict.fromkeys(scene for scene, _ in PAIRS)
    return np.array([correct_matches(extract, scene, second) for scene in scenes for second in (2, 3, 4)])


def detect_and_describe(pixels):
    found = get_extractor("surf").detect(pixels, PICTURE_SIZE)
    return found.describe(np.argsort(-found.strength)[:512])


def surf_targets(photos):
    ours, theirs = affine_matches(our_features("surf")), affine_matches(opencv_features)
    share = f"{ours.sum() / theirs.sum():.0%} ({ours.sum()} of {theirs.sum()}; worst pair {min(ours / theirs):.0%})"
    cost = cpu_time(detect_and_describe, photos) / unit_b()
    with tempfile.TemporaryDirectory() as folder, cbir.Index.create(folder, cbir.Settings("surf")) as index:
        index.add(DATA / "ukbench", workers=1)
        score = retrieval_scores("ukbench", searcher(index)).mean()
    rows = [
        ("Correct matches, as a share of OpenCV's RootSIFT", "80%", share),
        ("Detection and 512 descriptors", "0.15 B", f"{cost:.3f} B"),
        ("UKBench N-S", "3.85", f"{score:.3f}"),
    ]
    print_markdown(("SURF", "Target", "Measured"), rows)


def contextual_costs(settings, photos):
    started = cpu_seconds()
    statistics = learn_statistics(settings, pictures("ukbench"), ONE_WORKER)
    learning = (cpu_seconds() - started) / unit_b()
    soft = {**statistics, "soft_width": np.array(get_extractor(settings.features).soft_width)}
    times = [
        cpu_time(functools.partial(choose_features, settings=settings, statistics=learnt), photos)
        for learnt in (statistics, soft)
    ]
    chosen = [choose_features(pixels, settings, statistics) for pixels in photos]
    sequential = replace(settings, sampling="sequential", max_features=500)
    times.append(cpu_time(lambda one: select(one.candidates, one.saliency, sequential), chosen))
    costs = [f"{seconds / unit_b():.2f} B" for seconds in times]
    return *costs, f"{learning:.0f} B", f"{len(pack_arrays(statistics)) / 1000:.0f} kB"


def targets():
    photos = [load_picture(path).pixels for path in pictures("ukbench")[::41]]
    surf_targets(photos)
    rows = [
        (features, measure, *contextual_costs(cbir.Settings(features, measure), photos))
        for features in ("color", "dense-sift")
        for measure in ("contextual", "contextual-location")
    ]
    print_markdown(("Features", "Measure", "Hard", "Soft", "Picking 500 sequentially", "Learning", "Stored"), rows)


@functools.cache
def subset(name):
    """Each indexed picture's group by path, and the queries."""
    group, queries = groups(name)
    if name == "ukbench":
        paths = sorted(group)[:600]
        return {path: group[path] for path in paths}, paths[::3]
    if name == "scenes8":
        classes = [[path for path in group if group[path] == label] for label in sorted(set(group.values()))]
        paths = [str(path) for members in classes for path in np.random.default_rng(0).permutation(members)[:40]]
        return {path: group[path] for path in paths}, paths[::3]
    return group, queries


@functools.cache
def recipe_for(settings, name):
    """Only scenes8 has class labels, so the discriminative measure always learns there, on other pictures."""
    if settings.saliency != "discriminative":
        return learn_recipe(settings, list(subset(name)[0]), ONE_WORKER)
    if name != "scenes8":
        return recipe_for(settings, "scenes8")
    return learn_recipe(settings, [path for path in pictures(name) if path not in subset(name)[0]], ONE_WORKER)


def empty_index(folder, recipe):
    index = cbir.Index.create(folder, recipe.settings)
    save_recipe(index.store, recipe)
    return index


def pruned_copy(index, folder, recipe):
    """What indexing with these stricter settings would give, without reading the pictures again."""
    copy = empty_index(folder, recipe)
    with copy.store.locked(), Writer(copy.store) as writer:
        for entry, (_, record) in zip(index.pictures(), index.store.catalogue.records(), strict=True):
            writer.put(NewPicture(entry.path, pruned(record, recipe.settings), entry.digest, entry.stat))
    return copy


def query_score(index, name, query, ranking):
    group = subset(name)[0]
    ranked = searcher(index, ranking=ranking)(query, {"ukbench": 4, "scenes8": 11}.get(name, len(group)))
    relevant = [group[path] == group[query] for path in ranked if path != query or name == "ukbench"]
    if name == "holidays":
        return average_precision(relevant, list(group.values()).count(group[query]) - 1)
    return ns_score(relevant) if name == "ukbench" else precision_at(relevant, 10)


def evaluate(settings, name, ranking):
    """The CPU seconds to index a picture; and for each cap, the queries' scores, their seconds, and the bytes."""
    (group, queries), recipe = subset(name), recipe_for(settings, name)
    warm_up(recipe)
    with tempfile.TemporaryDirectory() as folder, empty_index(Path(folder, "full"), recipe) as index:
        started = cpu_seconds()
        index.add(*group, workers=1)
        indexing = (cpu_seconds() - started) / len(group)
        strict = replace(recipe, settings=replace(settings, max_features=CAPS[1]))
        results = []
        for each in (index, pruned_copy(index, Path(folder, "pruned"), strict)):
            each.query(queries[0])
            started = cpu_seconds()
            scores = np.array([query_score(each, name, query, ranking) for query in queries])
            results.append((scores, (cpu_seconds() - started) / len(queries), each.info().bytes / len(group)))
            each.close()
    return indexing, results


def table_row(settings, ranking, errors):
    measured = {name: evaluate(settings, name, ranking) for name in ("ukbench", "holidays", "scenes8")}
    cells = []
    for name, (_, results) in measured.items():
        cells.append(" / ".join(f"{scores.mean():.{2 if name == 'ukbench' else 3}f}" for scores, _, _ in results))
        errors.setdefault(name, []).extend(scores.std(ddof=1) / np.sqrt(len(scores)) for scores, _, _ in results)
    indexing, results = measured["ukbench"]
    sizes = " / ".join(f"{size / 1000:.1f}" for _, _, size in results)
    queries = " / ".join(f"{seconds / unit_b():.2f}" for _, seconds, _ in results)
    return settings.features, settings.saliency, *cells, sizes, f"{indexing / unit_b():.2f}", queries


def table(features, measures, ranking):
    errors = {}
    headers = "Features", "Measure", "N-S", "Holidays mAP", "scenes8 P@10", "kB a picture", "Index, B", "Query, B"
    choices = [
        cbir.Settings(name, measure, max_features=CAPS[0], sampling="weighted")
        for name in features
        for measure in measures
    ]
    print_markdown(headers, [table_row(settings, ranking, errors) for settings in choices])
    print("Standard errors:", ", ".join(f"{name} {min(e):.3f} to {max(e):.3f}" for name, e in errors.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("targets", "table"))
    parser.add_argument("--features", nargs="+", default=list(EXTRACTORS))
    parser.add_argument("--saliency", nargs="+", default=list(MEASURES), help="may include module:function")
    parser.add_argument("--ranking", help="instead of each feature's default")
    arguments = parser.parse_args()
    for measure in arguments.saliency:
        check_settings(cbir.Settings(saliency=measure))
    with one_thread():
        targets() if arguments.part == "targets" else table(arguments.features, arguments.saliency, arguments.ranking)


if __name__ == "__main__":
    main()
