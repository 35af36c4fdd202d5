"""The contextual paper's figures 3 and 6. They show the data sets' photos."""

import math

import numpy as np

from cbir.describe.saliency import salience
from cbir.describe.saliency.contextual import presence_of
from cbir.media.images import load_picture
from cbir.report.plots import panels
from scripts.papers.running import show_photo
from scripts.papers.trials import Trial

_PICKS = (0, 1, 2, 4, 16)
_PANEL = (2, 1.9)


def draw_measures(channel, paths, measures):
    with panels(len(paths), 1 + len(measures), _PANEL) as (figure, axes):
        places = iter(axes)
        for path in paths:
            candidates = channel.candidates(load_picture(path).pixels)
            show_photo(next(places), candidates.pixels)
            for name in measures:
                _show_map(next(places), candidates, salience(candidates, channel.measure(candidates, name)), name)
    return figure


def draw_sequence(channel, paths):
    """Equation 8's saliency after the sequential sampler's first few picks, which are marked."""
    with panels(len(paths), 1 + len(_PICKS), _PANEL) as (figure, axes):
        places = iter(axes)
        for path in paths:
            candidates = channel.candidates(load_picture(path).pixels)
            show_photo(next(places), candidates.pixels)
            (picks,) = channel.samples(candidates, [Trial("sequential", sampling="sequential")], [max(_PICKS)])
            words, word_of, patches = np.unique(candidates.assignment.words, return_inverse=True, return_counts=True)
            presence = presence_of(words, candidates.statistics)
            chance = presence @ presence.T / presence.sum(axis=1, keepdims=True).clip(1)
            for count in _PICKS:
                explained = chance[word_of[picks[:count]]].max(axis=0, initial=0)
                panel = next(places)
                _show_map(panel, candidates, (np.maximum(chance, explained) @ patches)[word_of], f"{count} picked")
                panel.scatter(*candidates.keypoints.xy[picks[:count]].T, s=14, c="red", edgecolors="white")
    return figure


def _show_map(panel, candidates, values, title):
    side, (height, width, _) = math.isqrt(len(values)), candidates.pixels.shape
    panel.imshow(values.reshape(side, side), cmap="gray", extent=(0, width, height, 0))
    panel.set_title(title)
    panel.set_axis_off()
