"""Many ways to sample patches, tried on one pass over the pictures. `contextual.py` sets the experiments."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cbir.classify.categories import Fitting, cross_validate, fit_classes
from cbir.classify.histograms import count_words, to_histogram
from cbir.classify.validation import held_out_folds
from cbir.describe.extraction import choose_features
from cbir.describe.saliency import get_measure, salience
from cbir.describe.selection import select
from cbir.indexing.learning import learn_statistics
from cbir.media.images import load_picture
from cbir.workers.batch import BatchReader

ALL = 4096
"""Every patch of the finest grid."""

_EXACT_FITTINGS = [Fitting(sharpness, cost, 10**6) for sharpness in (0.1, 0.4, 1.6) for cost in (10, 100)]


@dataclass(frozen=True)
class Trial:
    name: str
    saliency: str = "contextual"
    sampling: str = "weighted"
    weights: Callable | None = None
    """Candidates and their Channel → saliency bytes, in place of the measure's own."""


class Channel:
    """One kind of feature: its codebook, and what each measure learnt over it, from the training pictures alone."""

    def __init__(self, settings, labels, trials, statistics_pictures=None):
        self.settings = replace(settings, saliency="uniform", max_features=0)
        self.words = learn_statistics(self.settings, list(labels), BatchReader(1))
        learnings = {t.saliency: learning for t in trials if (learning := get_measure(t.saliency).learning)}
        sample = np.random.default_rng(settings.seed).permutation(list(labels))[:statistics_pictures].tolist()
        size = len(self.words["codebook"])
        seen = {name: np.zeros((len(sample), size * each.events_a_word), bool) for name, each in learnings.items()}
        self.counts = np.zeros((len(sample), size), np.float32)
        """How much of each word each of those pictures holds."""
        for row, path in enumerate(sample if learnings else ()):
            candidates = self.candidates(load_picture(path).pixels)
            self.counts[row] = candidates.assignment.histogram(np.arange(len(candidates)))
            for name, learning in learnings.items():
                seen[name][row, learning.events(candidates)] = True
        classes = [labels[path] for path in sample]
        self.learnt = {name: learning.summarise(seen[name], classes) for name, learning in learnings.items()}

    def candidates(self, pixels):
        return choose_features(pixels, self.settings, dict(self.words)).candidates

    def measure(self, candidates, name):
        """The measure, with its statistics swapped into the candidates, which keep the words that they computed."""
        candidates.statistics.update(self.learnt.get(name, {}))
        return get_measure(name)

    def samples(self, candidates, trials, sizes):
        """The rows that each trial takes at each size. A smaller sample is the start of a larger one."""
        saliency = {}
        for trial in trials:
            measure = self.measure(candidates, trial.saliency)
            if trial.saliency not in saliency:
                saliency[trial.saliency] = salience(candidates, measure)
            weights = trial.weights(candidates, self) if trial.weights else saliency[trial.saliency]
            settings = replace(self.settings, saliency=trial.saliency, sampling=trial.sampling, max_features=max(sizes))
            rows = select(candidates, weights, settings)[0]
            yield from (rows[:size] for size in sizes)


@dataclass(frozen=True)
class Counted:
    """Every picture's word counts under every trial and sample size. The training pictures come first."""

    columns: list[tuple[str, int]]
    counts: list[np.ndarray]
    """For each channel, columns × pictures × bands × words."""
    classes: np.ndarray
    train: int

    @classmethod
    def of(cls, channels, bands, train, test, trials, sizes):
        labels, columns = train | test, [(trial.name, size) for trial in trials for size in sizes] + [("all", ALL)]
        shapes = [(len(columns), len(labels), bands, len(channel.words["codebook"])) for channel in channels]
        counts = [np.empty(shape, np.float16) for shape in shapes]
        for row, path in enumerate(labels):
            pixels = load_picture(path).pixels
            for channel, table in zip(channels, counts, strict=True):
                candidates = channel.candidates(pixels)
                samples = [*channel.samples(candidates, trials, sizes), np.arange(len(candidates))]
                table[:, row] = count_words(candidates, samples, bands)
        return cls(columns, counts, np.unique(list(labels.values()), return_inverse=True)[1], len(train))

    def histograms(self, column, scaling):
        """`scaling` is plain, root, or words: each word stretched to its training range, as libsvm's guide advises."""
        counts = [table[self.columns.index(column)].astype(np.float32) for table in self.counts]
        histograms = to_histogram(counts, root=scaling == "root")
        if scaling == "words":
            histograms *= 255 / histograms[: self.train].max(axis=0).clip(1)
        return histograms

    def best_fitting(self, column, scaling):
        """The exact kernel's width and cost, by cross-validation on the training pictures."""
        histograms, classes = self.histograms(column, scaling)[: self.train], self.classes[: self.train]
        folds, labels = held_out_folds(classes), np.unique(classes)
        return max(_EXACT_FITTINGS, key=lambda f: cross_validate(histograms, classes, labels, folds, f).accuracy)

    def accuracies(self, scaling, fitting):
        """On the test pictures: for each trial, a list over the sizes that ends with all the patches."""
        curves = {}
        for column in self.columns:
            histograms = self.histograms(column, scaling)
            svm = fit_classes(histograms[: self.train], self.classes[: self.train], fitting)
            predicted = svm.margins(histograms[self.train :]).argmax(axis=1)
            curves.setdefault(column[0], []).append(float((predicted == self.classes[self.train :]).mean()))
        return {name: curve + curves["all"] * (name != "all") for name, curve in curves.items()}
