"""Draw what a picture's saliency keeps and drops."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cbir.api.index import Index
from cbir.core.arguments import as_path, require_type
from cbir.core.arrays import Arrays
from cbir.core.errors import CbirError, UsageError
from cbir.core.interface import command, option
from cbir.core.progress import Progress, silent
from cbir.core.settings import Settings
from cbir.core.trust import is_custom, trust
from cbir.core.types import PathName
from cbir.describe.extraction import choose_before_threshold
from cbir.describe.recipe import SEQUENTIAL_MEASURES, check_stored_settings
from cbir.describe.saliency import get_measure
from cbir.indexing.learning import learn_statistics
from cbir.media.images import load_picture
from cbir.media.sources import Source, source_name
from cbir.report.files import check_png, write_png
from cbir.report.overlay import Strip, draw_overlay
from cbir.store.recipes import load_recipe
from cbir.workers.batch import BatchReader

_MOST_PANELS = 60


@dataclass(frozen=True)
class Panel:
    """What one measure and threshold keep."""

    saliency: str
    threshold: float
    kept: int
    dropped: int
    on_object: int | None
    """How many of the kept features vote for the object, if one was named."""


@dataclass(frozen=True)
class Overlay:
    """A notebook shows it as a picture."""

    png: bytes
    panels: list[Panel]
    path: str | None
    """Where it was written."""

    def to_dict(self) -> dict[str, Any]:
        return {"path": self.path, "panels": [asdict(panel) for panel in self.panels]}

    def __repr__(self) -> str:
        return f"Overlay(path={self.path!r}, panels={self.panels})"

    def _repr_png_(self) -> bytes:
        return self.png


def show(
    image: Source,
    output: PathName | None = None,
    *,
    saliency: str | Sequence[str] = (),
    threshold: float | Sequence[float] = (),
    index: Index | None = None,
    object: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Overlay:
    """Draw a picture, its saliency, and the kept and dropped features; with `output`, write that as a PNG.

    Several measures or thresholds go side by side. Any other field of Settings may be given too, and the rest
    are the index's, or the defaults. A measure that learns from a collection needs `index`, and so does `object`,
    which names the model whose votes colour the features; the threshold is then by default the model's.
    """
    require_type("index", index, Index | None, "a cbir.Index")
    for name in settings.keys() - Settings.__dataclass_fields__.keys():
        raise UsageError(f"there is no setting {name}: choose from {', '.join(Settings.__dataclass_fields__)}")
    own = index.settings if index else Settings()
    base = replace(own, **settings)
    if "sampling" not in settings:
        base = base.for_rebuild(own)
    if object is not None:
        if index is None or index.settings.features != base.features:
            raise UsageError(
                f"an object model judges the features of its index: give that, and no other {option('features')}"
            )
        base = replace(base, threshold=max(base.threshold, index.objects.load(object).threshold))
    named = [saliency] if isinstance(saliency, str) else list(saliency)
    thresholds = [float(value) for value in np.atleast_1d(threshold)] or [base.threshold]
    if (count := max(1, len(named)) * len(thresholds)) > _MOST_PANELS:
        raise UsageError(f"that is {count} panels, and {_MOST_PANELS} fit in a picture: give fewer thresholds")
    for name in named:
        trust(name)
    choices = [_fitted(base, name, named) for name in named or [base.saliency]]
    for choice in choices:
        check_stored_settings(choice)
    path = None if output is None else _destination(output, image)

    pixels, strips, panels = load_picture(image).pixels, [], []
    for choice in choices:
        cuts = [replace(choice, threshold=value) for value in thresholds]
        chosen = choose_before_threshold(pixels, choice, _statistics(choice, index, progress))
        candidates, scores = chosen.candidates, chosen.scores(choice.saliency)
        kept = [(cut.threshold, chosen.kept_at(cut)) for cut in cuts]
        votes = index.objects.votes(object, candidates.descriptors) > 0 if index and object is not None else None
        title = f"{choice.saliency}, {choice.sampling} sampling"
        strips.append(Strip(title, candidates.keypoints.xy, chosen.saliency, scores, kept, votes))
        for value, rows in kept:
            on_object = None if votes is None else int(votes[rows].sum())
            panels.append(Panel(choice.saliency, value, len(rows), len(candidates) - len(rows), on_object))
    png = draw_overlay(pixels, os.path.basename(source_name(image)), strips, object)
    if path:
        write_png(path, png)
    return Overlay(png, panels, str(path) if path else None)


def _fitted(base: Settings, name: str, named: Sequence[str]) -> Settings:
    """The settings for one measure, less the choices that are meant for the others."""
    choice, others = replace(base, saliency=name), {base.saliency, *named} - {name}
    if base.sampling == "sequential" and name not in SEQUENTIAL_MEASURES and others & {*SEQUENTIAL_MEASURES}:
        choice = replace(choice, sampling="weighted")
    if not _learns(name) and any(map(_learns, others)):
        choice = replace(choice, assignment="hard", soft_width=0.0)
    return choice


def _learns(name: str) -> bool:
    return not is_custom(name) and get_measure(name).learning is not None


def _statistics(settings: Settings, index: Index | None, progress: Progress) -> Arrays:
    """The index's own, or where it has none for these settings, new ones from its pictures."""
    if not _learns(settings.saliency):
        return {}
    if index is None:
        raise CbirError(
            f"{settings.saliency} saliency learns from a collection, and there is no index: make one with "
            f"{command('cbir index FOLDER')}, or name one with {option('index')}"
        )
    recipe = load_recipe(index.store)
    if recipe and not {"features", "saliency", "assignment", "soft_width"} & {*recipe.settings.differences(settings)}:
        return recipe.statistics
    return learn_statistics(
        settings, [entry.path for entry in index.store.catalogue.files()], BatchReader(progress=progress)
    )


def _destination(output: PathName, image: Source) -> Path:
    path = Path(os.path.abspath(as_path(output)))
    if isinstance(image, str | os.PathLike) and os.path.realpath(image) == os.path.realpath(path):
        raise UsageError(
            f"{path} is the picture to show, which is never replaced: give {option('output')} another name"
        )
    check_png(path)
    return path
