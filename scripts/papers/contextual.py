"""Reproduce Parikh, Zitnick and Chen, "Determining Patch Saliency Using Low-Level Context", ECCV 2008.

    python -m scripts.papers.contextual [--quick] [--saliency module:function] [PART...]

literal   accuracy against density, by measure and by sampler, with the paper's recipe (figures 2 and 5)
best      the same with the default recipe of `cbir category train`
grids     grids of colour patches that are coarser than 64 × 64
detector  SIFT keypoints in place of the grid
reasons   other estimates of p(b|a), widths of soft assignment, and kernels
maps      saliency maps (figures 3 and 6)
"""

import functools
import json
import math
import sys
from dataclasses import dataclass, replace

import numpy as np

from cbir.classify.categories import Fitting
from cbir.classify.histograms import CategoryRecipe
from cbir.report.plots import panels
from scripts.common import print_markdown
from scripts.papers.maps import draw_measures, draw_sequence
from scripts.papers.reasons import READINGS
from scripts.papers.running import parser_for, run, save_figure, save_results
from scripts.papers.trials import ALL, Channel, Counted, Trial
from scripts.splits import class_split

SETS = ("scenes8", "pascal01")
LITERAL = {
    "scenes8": CategoryRecipe(("color",), weight_floor=0, assignment="soft", soft_width=30, bands=1, root=False),
    "pascal01": CategoryRecipe(("dense-sift",), weight_floor=0, bands=1, root=False),
}
MEASURES = ("uniform", "harris", "discriminative", "contextual", "contextual-location")
SAMPLERS = [Trial("sorted", sampling="sorted"), Trial("sequential", sampling="sequential")]

_PRODUCT_STATISTICS_PICTURES = 256


@dataclass(frozen=True)
class Study:
    options: object

    @property
    def seeds(self):
        return range(1 if self.options.quick else 3)

    @property
    def sizes(self):
        return (128,) if self.options.quick else (32, 128, 512, 1024, 2048)

    @property
    def measures(self):
        return [Trial(name, name) for name in dict.fromkeys(filter(None, (*MEASURES, self.options.saliency)))]

    def split(self, name, seed):
        train, test = class_split(name, seed, 8 if self.options.quick else None)
        return train, dict(list(test.items())[:: self.options.test_step])

    def count(self, name, seed, recipe, trials, sizes, statistics_pictures=None):
        train, test = self.split(name, seed)
        channels = [Channel(each, train, trials, statistics_pictures) for each in replace(recipe, seed=seed).channels]
        return Counted.of(channels, recipe.bands, train, test, trials, sizes)

    def exact(self, counted, scaling="plain"):
        """The kernel is chosen for the paper's own measure, at a middling density."""
        own = [column for column in counted.columns if column[0] == "contextual"] or counted.columns
        return counted.accuracies(scaling, counted.best_fitting(own[len(own) // 2], scaling))

    def kept(self, name, compute):
        """The result, which is also saved, so that --resume need not compute it again."""
        path = self.options.out / f"{name.replace(':', '-')}.json"
        setup = [self.options.quick, self.options.saliency, self.options.test_step]
        saved = json.loads(path.read_text("utf-8")) if self.options.resume and path.exists() else {}
        if saved.get("setup") != setup:
            print(f"Computing {name}", file=sys.stderr, flush=True)
            save_results(saved := {"setup": setup, "accuracy": compute()}, path)
        return saved["accuracy"]

    def over_splits(self, name, compute):
        """For each trial, splits × sizes, in per cent."""
        results = [self.kept(f"{name}-{seed}", functools.partial(compute, seed)) for seed in self.seeds]
        return {trial: 100 * np.array([result[trial] for result in results]) for trial in results[0]}


def spread(values):
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=len(values) > 1):.1f}"


def literal(study):
    def compute(name, seed):
        return study.exact(study.count(name, seed, LITERAL[name], study.measures + SAMPLERS, study.sizes))

    _report_curves(study, "literal", compute)


def best(study):
    def compute(name, seed):
        trials = study.measures + SAMPLERS
        counted = study.count(name, seed, CategoryRecipe(), trials, study.sizes, _PRODUCT_STATISTICS_PICTURES)
        return counted.accuracies("root", Fitting())

    _report_curves(study, "best", compute)


def _report_curves(study, recipe, compute):
    sizes = (*study.sizes, ALL)
    groups = {
        "measures": {trial.name: trial.name for trial in study.measures},
        "samplers": {"weighted": "contextual", "sorted": "sorted", "sequential": "sequential"},
    }
    with panels(2, 2, (4.5, 2.9)) as (figure, axes):
        for column, name in enumerate(SETS):
            curves = study.over_splits(f"{recipe}-{name}", functools.partial(compute, name))
            rows = [(trial, *map(spread, curve.T)) for trial, curve in curves.items() if trial != "all"]
            print_markdown((f"{name}, {recipe} recipe", *sizes), rows)
            for panel, (title, lines) in zip(axes[column::2], groups.items(), strict=True):
                for label, trial in lines.items():
                    error = curves[trial].std(axis=0, ddof=len(study.seeds) > 1)
                    panel.errorbar(sizes, curves[trial].mean(axis=0), error, marker="o", capsize=2, label=label)
                panel.set(title=f"{name}: {title}", xscale="log", xlabel="Patches sampled", ylabel="Accuracy, %")
                panel.set_xticks(sizes, map(str, sizes))
                panel.minorticks_off()
        for panel in axes[1::2]:
            panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        save_figure(figure, study.options.out / f"contextual-{recipe}.png")


def grids(study):
    def compute(side, sizes, seed):
        recipe = replace(LITERAL["scenes8"], features=(f"color:{side}",))
        return study.exact(study.count("scenes8", seed, recipe, [Trial("contextual")], sizes))

    rows = []
    for side in (16,) if study.options.quick else (8, 16, 32):
        sizes = [side**2 // part for part in (8, 4, 2)]
        curves = study.over_splits(f"grid-{side}", functools.partial(compute, side, sizes))
        rows.append((f"{side} × {side}", *map(spread, curves["contextual"].T)))
    print_markdown(("Grid, contextual", "1/8 of the patches", "1/4", "1/2", "All"), rows)


def detector(study):
    def compute(seed):
        return study.exact(study.count("pascal01", seed, replace(LITERAL["pascal01"], features=("sift",)), [], ()))

    accuracy = study.over_splits("detector", compute)["all"].ravel()
    print_markdown(("pascal01", "Accuracy"), [("Every SIFT keypoint", spread(accuracy))])


def reasons(study):
    sizes, scalings = (128, 1024), ("plain",) if study.options.quick else ("plain", "words", "root")

    def compute(name, width):
        recipe = replace(LITERAL[name], assignment="soft" if width else "hard", soft_width=width)
        counted = study.count(name, 0, recipe, READINGS, sizes)
        return {scaling: study.exact(counted, scaling) for scaling in scalings}

    # The paper calls its 30 both σ and a variance.
    cases = [("scenes8", 30), ("scenes8", math.sqrt(30)), ("scenes8", 0), ("pascal01", 0)]
    for name, width in cases[: 1 if study.options.quick else None]:
        found = study.kept(f"reasons-{name}-{width:.0f}", functools.partial(compute, name, width))
        rows = [
            (trial.name, *(" / ".join(f"{100 * a:.1f}" for a in found[scaling][trial.name]) for scaling in scalings))
            for trial in READINGS
        ]
        print_markdown((f"{name}, σ {width:.3g}: {sizes[0]} / {sizes[1]} / all patches", *scalings), rows)


def maps(study):
    for name in SETS:
        train, test = study.split(name, 0)
        channel = Channel(LITERAL[name].channels[0], train, study.measures)
        paths = list({label: path for path, label in test.items()}.values())[: 1 if study.options.quick else 4]
        measures = [trial.name for trial in study.measures if trial.name != "uniform"]
        save_figure(draw_measures(channel, paths, measures), study.options.out / f"maps-{name}.png")
        save_figure(draw_sequence(channel, paths), study.options.out / f"sequence-{name}.png")


PARTS = {part.__name__: part for part in (literal, best, grids, detector, reasons, maps)}


def main():
    parser = parser_for(__doc__, "paper-contextual")
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--test-step", type=int, default=2, metavar="N", help="test on every Nth picture (default: 2)")
    parser.add_argument("--resume", action="store_true", help="use the results that an earlier run left in --out")

    def experiment(options):
        if set(options.parts) - set(PARTS) or options.test_step < 1:
            parser.error(f"choose parts from {', '.join(PARTS)}, and a --test-step of 1 or more")
        for part in options.parts or PARTS:
            PARTS[part](Study(options))

    run(parser, experiment)


if __name__ == "__main__":
    main()
