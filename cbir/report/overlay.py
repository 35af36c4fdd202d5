"""A picture beside its saliency, and the features that selection keeps and drops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation, Transform

from cbir.report.plots import panels, to_png

_KEPT, _SPARED, _DROPPED = "#3ddc5c", "#56b4e9", "#ff7b39"
_OBJECT, _NOT_OBJECT, _UNUSED = _KEPT, "#c04dff", "#d0d0d0"
_HEAT = "inferno"
_PANEL_INCHES = 4.8
_MOST_COLUMNS = 5
_MAP_SIZE = 192


@dataclass(frozen=True, eq=False)
class Strip:
    """The panels of one measure."""

    title: str
    xy: np.ndarray
    """Every keypoint, in the picture's pixels."""
    saliency: np.ndarray
    """Each keypoint's stored byte."""
    scores: np.ndarray
    """From 0 to 1: a value for each keypoint, or a map."""
    kept: Sequence[tuple[float, np.ndarray]]
    """Each threshold, and the keypoints that are kept at it."""
    on_object: np.ndarray | None = None
    """Each keypoint's vote."""


def draw_overlay(pixels: np.ndarray, name: str, strips: Sequence[Strip], object_name: str | None = None) -> bytes:
    """A PNG with a strip of panels for each measure: the picture, its heat map, and one for each threshold."""
    count = 2 + len(strips[0].kept)
    lines = math.ceil(count / _MOST_COLUMNS)
    columns = math.ceil(count / lines)
    height, width = pixels.shape[:2]
    inches = _PANEL_INCHES * np.clip(np.array([width, height]) / math.sqrt(width * height * 4 / 3), 0.35, 1.6)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    with panels(lines * len(strips), columns, (max(inches[0], 3.6), inches[1] + 0.7)) as (figure, axes):
        for panel in axes:
            panel.set_axis_off()
        for number, strip in enumerate(strips):
            picture, heat, *selections = axes[number * lines * columns :][:count]
            picture.imshow(pixels, extent=(0, width, height, 0))
            picture.set_title(_shortened(name))
            _draw_heat(heat, grey, strip)
            for panel, (threshold, kept) in zip(selections, strip.kept, strict=True):
                _draw_features(panel, grey, strip, threshold, kept, object_name)
        return to_png(figure)


def heat_map(xy: np.ndarray, scores: np.ndarray, width: int, height: int) -> np.ndarray:
    """A map as it is; or keypoints' values spread to their surroundings, with NaN far from any."""
    if scores.ndim == 2:
        return scores
    zoom = _MAP_SIZE / max(width, height)
    sigma = max(1.0, 0.6 * zoom * math.sqrt(width * height / max(len(xy), 64)))
    totals, counts = np.zeros((2, math.ceil(height * zoom), math.ceil(width * zoom)))
    where = tuple((xy[:, ::-1] * zoom).astype(int).clip(0, np.subtract(totals.shape, 1)).T)
    np.add.at(totals, where, scores)
    np.add.at(counts, where, 1)
    totals, counts = (cv2.GaussianBlur(plane, None, sigma) for plane in (totals, counts))
    return totals / np.where(counts * sigma**2 > 1e-4, counts, np.nan)


def _draw_heat(panel: Axes, grey: np.ndarray, strip: Strip) -> None:
    height, width = grey.shape
    _draw_dimmed(panel, grey)
    heat = heat_map(strip.xy, strip.scores, width, height)
    panel.imshow(heat, _HEAT, vmin=0, vmax=1, alpha=0.8, extent=(0, width, height, 0), interpolation="bilinear")
    panel.set_title(_shortened(strip.title))
    bar = panel.inset_axes((-0.9, -0.18, 1.8, 0.09), transform=_inches_from_foot(panel))
    panel.figure.colorbar(ScalarMappable(cmap=_HEAT), cax=bar, orientation="horizontal", ticks=[0, 0.5, 1])


def _inches_from_foot(panel: Axes) -> Transform:
    return panel.figure.dpi_scale_trans + ScaledTranslation(0.5, 0, panel.transAxes)  # type: ignore[arg-type]


def _draw_features(
    panel: Axes, grey: np.ndarray, strip: Strip, threshold: float, kept: np.ndarray, object_name: str | None
) -> None:
    _draw_dimmed(panel, grey)
    panel.set_title(f"threshold {threshold:g}: {len(kept):,} of {len(strip.xy):,} features kept")
    dropped = np.delete(np.arange(len(strip.xy)), kept)
    if strip.on_object is None:
        spared = strip.saliency[kept] + 1e-6 < threshold * 255
        groups = [("kept", _KEPT, kept[~spared]), ("dropped", _DROPPED, dropped)]
        if spared.any():
            groups.insert(1, ("kept as the minimum", _SPARED, kept[spared]))
    else:
        votes = strip.on_object[kept]
        groups = [
            (f"{_shortened(str(object_name), 12)} ({votes.sum():,})", _OBJECT, kept[votes]),
            (f"other ({(~votes).sum():,})", _NOT_OBJECT, kept[~votes]),
            ("dropped", _UNUSED, dropped),
        ]
    area = 16 if len(kept) < 1500 else 6
    for _, colour, rows in reversed(groups):
        style = {"s": 3, "linewidths": 0} if rows is dropped else {"s": area, "linewidths": 0.4, "edgecolors": "black"}
        panel.scatter(*strip.xy[rows].T, color=colour, **style)
    markers = [Line2D([], [], ls="", marker="o", ms=6, color=colour) for _, colour, _ in groups]
    labels = [f" {label}" for label, _, _ in groups]  # a label that starts with _ would be left out
    panel.legend(
        markers, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, handletextpad=0, columnspacing=0.6
    )


def _draw_dimmed(panel: Axes, grey: np.ndarray) -> None:
    panel.imshow(grey, "gray", vmin=0, vmax=380, extent=(0, grey.shape[1], grey.shape[0], 0))


def _shortened(text: str, most: int = 48) -> str:
    text = "".join(character if character.isprintable() else "?" for character in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 + 1 :]}"
