"""Accuracy and speed of object search and of categories, through the API, at default settings.

python -m scripts.benchmarks.classify [objects] [svc] [categories]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.svm import SVC

import cbir
from cbir.classify.objects import train_voter
from cbir.classify.validation import area_under_curve
from cbir.core.units import format_size
from cbir.describe.extraction import extract
from cbir.describe.recipe import Recipe
from cbir.describe.vocabulary import shipped_vocabulary
from cbir.media.images import load_picture
from cbir.workers.threads import one_thread
from scripts.common import DATA, cpu_seconds, cpu_time, print_markdown, unit_b
from scripts.splits import OBJECTS, class_split, object_split


def timed(job, *arguments, **options):
    """The job's result, and its CPU time in B."""
    unit, started = unit_b(), cpu_seconds()
    return job(*arguments, **options), (cpu_seconds() - started) / unit


def overlap(region, box):
    """Intersection over union."""
    found, box = np.ravel(region[::2]) if region else np.zeros(4), np.array(box)
    shared = (np.minimum(found[2:], box[2:]) - np.maximum(found[:2], box[:2])).clip(0).prod()
    return shared / ((found[2:] - found[:2]).prod() + (box[2:] - box[:2]).prod() - shared)


def search_auc(found, positives):
    scores, is_positive = np.array([s.score for s in found]), np.isin([s.path for s in found], positives)
    return area_under_curve(scores[is_positive], scores[~is_positive])


def save_crops(split, folder):
    folder.mkdir()
    crops = (load_picture(path, box=box).pixels for path in split.positives for box in split.boxes[path])
    for number, pixels in enumerate(crops):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return folder


def objects(scratch):
    accuracies, costs, boxes = [], [], DATA / "objects" / "boxes.csv"
    for name in OBJECTS:
        split = object_split(name)
        with cbir.Index.create(scratch / name) as index:
            index.add(*split.test_positives, *split.test_negatives, workers=1)
            train = partial(index.objects.train, workers=1)
            report, training = timed(train, "boxed", split.positives, split.negatives, boxes=boxes)
            finding = cpu_time(index.objects.find, ["boxed"] * 5) / len(index) / unit_b()
            train("whole", split.positives, split.negatives)
            train("cropped", save_crops(split, scratch / f"{name} crops"), split.negatives)
            train("drawn", split.positives, boxes=boxes)
            found = [index.objects.find(model, top=len(index)) for model in ("boxed", "whole", "cropped", "drawn")]
            index.add(DATA / "objects", workers=1)
            among_all = cpu_time(index.objects.find, ["boxed"] * 3) / len(index) / unit_b()
        overlaps = [
            max(overlap(s.region, box) for box in split.boxes[s.path]) for s in found[0] if s.path in split.boxes
        ]
        aucs = [f"{search_auc(each, split.test_positives):.3f}" for each in found]
        accuracies.append((name, *aucs, f"{np.mean(overlaps):.2f}"))
        costs.append(
            (
                name,
                report.threshold,
                f"{training:.0f} B",
                f"{finding:.4f} B",
                f"{among_all:.4f} B",
                format_size(report.bytes),
            )
        )
    print_markdown(("AUC", "With `--boxes`", "No boxes", "Cropped files", "No `--negative`", "Region IoU"), accuracies)
    print_markdown(("Object", "Threshold picked", "Training", "Finding, a picture of 80", "Of 633", "Model"), costs)


def stored_descriptors(split, positives, negatives, count):
    """So many decoded features of each class, from the positives' boxes and from the negatives."""
    recipe = Recipe(cbir.Settings(), shipped_vocabulary("sift"))
    sides = []
    for paths in (positives, negatives):
        records = [extract(load_picture(path, box=split.boxes.get(path, [None])[0]), recipe) for path in paths]
        features = np.random.default_rng(0).permutation(np.concatenate([r.features for r in records]))[:count]
        sides.append(recipe.vocabulary.decode(features["word"], features["signature"]))
    return sides


def svc(scratch):
    rows = []
    for name in OBJECTS:
        split = object_split(name)
        on, off = stored_descriptors(split, split.positives, split.negatives, 20_000)
        tests = stored_descriptors(split, split.test_positives, split.test_negatives, 5000)
        points, labels = np.vstack([on, off]), np.repeat([True, False], [len(on), len(off)])
        with one_thread():
            ours, theirs = train_voter(points, labels), SVC(cache_size=1000).fit(points, labels)
            margins, slow = timed(list, map(theirs.decision_function, tests))
        fast = len(tests) * cpu_time(ours.margins, tests * 10) / unit_b()
        aucs = area_under_curve(*(ours.margins(side)[:, 1] for side in tests)), area_under_curve(*margins)
        rows.append((name, f"{len(points):,}", *(f"{auc:.3f}" for auc in aucs), f"{slow / fast:.0f}×"))
    print_markdown(("Object", "Training features", "AUC of a feature", "With `SVC`", "Speed over `SVC`"), rows)


def categories(scratch):
    rows = []
    for name in ("scenes8", "pascal01"):
        train, test = class_split(name)
        for path, label in train.items():
            (scratch / name / label).mkdir(parents=True, exist_ok=True)
            (scratch / name / label / Path(path).name).symlink_to(path)
        with cbir.Index.create(scratch / "categories", exist_ok=True) as index:
            report, training = timed(index.categories.train, name, scratch / name, workers=1)
            predictions, labelling = timed(list, index.categories.predict_many(name, test, workers=1))
        accuracy = np.mean([test[found.path] == found.label for found in predictions])
        rows.append(
            (
                *(name, report.pictures, len(test), f"{accuracy:.1%}", f"{report.accuracy:.1%}"),
                *(f"{training:.0f} B", f"{labelling / len(test):.2f} B", format_size(report.bytes)),
            )
        )
    headers = "Set", "Trained on", "Tested on", "Accuracy", "As training reports", "Training", "Labelling one", "Model"
    print_markdown(headers, rows)


def main():
    parts = {part.__name__: part for part in (objects, svc, categories)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part named {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        for part in chosen:
            parts[part](Path(scratch))


if __name__ == "__main__":
    main()
