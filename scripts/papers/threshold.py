"""Reproduce Zdziarski and Dahyot, "Feature Selection Using Visual Saliency for Content-Based Image Retrieval", 2012.

    python -m scripts.papers.threshold [--quick] [--saliency module:function]

SURF and GBVS, with no cap and no floor. A per-feature SVM learns from the features of 100 cropped positives and
100 negatives, and votes on those of 40 and 40 other pictures whose saliency reaches each threshold.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from cbir.classify.objects import train_voter
from cbir.core.records import FEATURE
from cbir.core.settings import Settings
from cbir.describe.extraction import choose_features
from cbir.describe.saliency import get_measure
from cbir.describe.selection import survives
from cbir.indexing.learning import learn_statistics
from cbir.media.images import load_picture
from cbir.report.plots import COLOURS, panels
from cbir.workers.batch import BatchReader
from scripts.common import cpu_time, print_markdown
from scripts.papers.running import parser_for, run, save_figure, save_results, show_photo
from scripts.splits import OBJECTS, object_split

SETTINGS = Settings("surf", "gbvs", max_features=0, min_features=0, sampling="weighted")
THRESHOLDS = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

_FEATURES_A_CLASS = 40_000  # a seeded sample, as liblinear holds 16 bytes for each feature and landmark
_SHOWN_THRESHOLDS = (0.3, 0.6)


@dataclass(frozen=True)
class Features:
    descriptors: np.ndarray
    saliency: np.ndarray
    xy: np.ndarray

    @classmethod
    def of(cls, pictures, settings, statistics=None):
        """Those of all these pictures, in one pool."""
        parts = []
        for picture in pictures:
            chosen = choose_features(picture.pixels, settings, statistics)
            parts.append(
                (chosen.describe()[0], chosen.saliency[chosen.rows], chosen.candidates.keypoints.xy[chosen.rows])
            )
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def above(self, threshold):
        return self._subset(survives(np.arange(len(self.xy)), self.saliency, replace(SETTINGS, threshold=threshold)))

    def sample(self, count):
        return self._subset(np.random.default_rng(0).permutation(len(self.xy))[:count])

    def _subset(self, kept):
        return Features(self.descriptors[kept], self.saliency[kept], self.xy[kept])


def votes(svm, features):
    return svm.margins(features.descriptors)[:, 1] > 0


def proportion(voted):
    """The share voted "object", and its standard error by the paper's equation 2."""
    share = float(voted.mean()) if len(voted) else math.nan
    return share, math.sqrt(share * (1 - share) / max(1, len(voted)))


def study(name, settings, quick):
    """The figures for one object, and one test picture with its features and the SVM."""
    split = object_split(name, train=4, test=3) if quick else object_split(name)
    statistics = None
    if get_measure(settings.saliency).learning:
        labels = dict.fromkeys(split.positives, name) | dict.fromkeys(split.negatives, "other")
        statistics = learn_statistics(settings, list(labels), BatchReader(1), labels=labels)
    everything = replace(settings, saliency="uniform")
    on = Features.of((load_picture(path, box=box) for path in split.positives for box in split.boxes[path]), everything)
    off = Features.of(map(load_picture, split.negatives), everything)
    on, off = on.sample(_FEATURES_A_CLASS), off.sample(_FEATURES_A_CLASS)
    labels = np.repeat([True, False], [len(on.xy), len(off.xy)])
    svm = train_voter(np.vstack([on.descriptors, off.descriptors]), labels)

    tests = [
        Features.of(map(load_picture, p), settings, statistics) for p in (split.test_positives, split.test_negatives)
    ]
    rows = []
    for threshold in THRESHOLDS:
        positive, negative = (features.above(threshold) for features in tests)
        rows.append(
            {
                "p_p": proportion(votes(svm, positive)),
                "1-p_n": proportion(votes(svm, negative)),
                "n_p": len(positive.xy),
                "n_n": len(negative.xy),
                "bytes": len(positive.xy) * FEATURE.itemsize,
                "ms": 1000 * cpu_time(svm.margins, [positive.descriptors] * (1 if quick else 5)),
            }
        )
    training = {"features": [len(on.xy), len(off.xy)], "right": [votes(svm, on).mean(), 1 - votes(svm, off).mean()]}
    picture = load_picture(split.test_positives[0])
    shown = picture.pixels, Features.of([picture], settings, statistics), svm
    return {"training": training, "cover": split.cover, "rows": rows}, shown


def print_tables(results):
    print_markdown(
        ("Table 1", "Object features", "Right", "Other features", "Right", "Test cover"),
        [
            (
                name,
                *(
                    cell
                    for n, right in zip(*result["training"].values(), strict=True)
                    for cell in (f"{n:,}", f"{right:.1%}")
                ),
                f"{result['cover']:.0%}",
            )
            for name, result in results.items()
        ],
    )
    for name, result in results.items():
        first = result["rows"][0]
        rows = [
            (
                *(threshold, *("{:.3f} ± {:.3f}".format(*row[key]) for key in ("p_p", "1-p_n"))),
                *(f"{row['n_p']:,}", f"{row['n_n']:,}", *(f"{row[key] / first[key]:.0%}" for key in ("bytes", "ms"))),
            )
            for threshold, row in zip(THRESHOLDS, result["rows"], strict=True)
        ]
        print_markdown((f"T, {name}", "p_p", "1 − p_n", "n_p", "n_n", "Storage", "Time"), rows)


def draw_curves(results):
    """Figures 2 and 4."""
    with panels(2, 3, (3.2, 2.7)) as (figure, axes):
        costs = dict(zip(("n_p", "bytes", "ms"), axes[3:], strict=True))
        for panel, (name, result) in zip(axes, results.items(), strict=False):
            for key, label, style in (("p_p", "p_p: with the object", "-o"), ("1-p_n", "1 − p_n: without it", "-.o")):
                panel.errorbar(THRESHOLDS, *np.transpose([row[key] for row in result["rows"]]), fmt=style, label=label)
            panel.set(title=name, ylim=(0, 1), ylabel="Features voted object")
            for key, cost in costs.items():
                cost.plot(
                    THRESHOLDS, [row[key] / (1 if key == "ms" else 1000) for row in result["rows"]], "-o", label=name
                )
        costs["n_p"].plot(THRESHOLDS, [row["n_n"] / 1000 for row in result["rows"]], "--o", label="negatives")
        for cost, label in zip(axes[3:], ("Features, thousands", "Storage, kB", "Classification, CPU ms"), strict=True):
            cost.set(ylabel=label, ylim=(0, None))
        for panel in axes:
            panel.set_xlabel("Saliency threshold T")
        axes[0].legend(loc="lower right")
        axes[3].legend()
    return figure


def draw_votes(shown):
    """Figure 3: green on the object, purple off it."""
    with panels(len(shown), len(_SHOWN_THRESHOLDS)) as (figure, axes):
        places = iter(axes)
        for name, (pixels, features, svm) in shown.items():
            for threshold in _SHOWN_THRESHOLDS:
                panel, kept = next(places), features.above(threshold)
                show_photo(panel, pixels, f"{name}, T = {threshold}")
                colours = np.where(votes(svm, kept), COLOURS[2], "purple")
                panel.scatter(*kept.xy.T, s=14, c=colours, edgecolors="white", linewidths=0.4)
    return figure


def experiment(options):
    settings, results, shown = replace(SETTINGS, saliency=options.saliency or SETTINGS.saliency), {}, {}
    for name in OBJECTS:
        results[name], shown[name] = study(name, settings, options.quick)
    print_tables(results)
    save_results(results, options.out / "threshold.json")
    save_figure(draw_curves(results), options.out / "threshold-paper.png")
    save_figure(draw_votes(shown), options.out / "votes.png")


if __name__ == "__main__":
    run(parser_for(__doc__, "paper-threshold"), experiment)
