"""What the reports of a sweep and of a plan share: the columns and the curves of their trials."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cbir.core.settings import Settings
from cbir.core.units import counted
from cbir.tuning.metrics import Accuracy
from cbir.tuning.study import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_VERIFIED_NOTE = "Verified is the share of queries whose first result is right and verified."
SIZE_LABEL = "Index size, MB"
GREY = "#888888"


def notes_on(trials: Sequence[Trial], notes: Sequence[str]) -> list[str]:
    return [*notes, _VERIFIED_NOTE] if trials[0].verified else list(notes)


def word_columns(trials: Sequence[Trial]) -> dict[str, list[Any]]:
    """Those in which the trials differ."""
    columns = {
        "Saliency": [trial.settings.saliency for trial in trials],
        "Sampling": [trial.settings.sampling for trial in trials],
        "Form": ["compact" if trial.settings.compact else "standard" for trial in trials],
        "Model": [_embedding_text(trial.settings) for trial in trials],
    }
    return {name: cells for name, cells in columns.items() if len(set(cells)) > 1}


def _embedding_text(settings: Settings) -> str:
    if not settings.has_model:
        return "none"
    return counted(settings.model_bits if settings.compact else 8, "bit")


def setting_columns(trials: Sequence[Trial]) -> dict[str, list[Any]]:
    return {
        "Threshold": [f"{trial.settings.threshold:g}" for trial in trials],
        "Cap": [trial.settings.max_features or "none" for trial in trials],
    }


def accuracy_columns(trials: Sequence[Trial]) -> dict[str, list[Any]]:
    series = ([trial.accuracy for trial in trials], [trial.false_positives for trial in trials])
    columns = {scores[0].name: list(map(str, scores)) for scores in series if scores[0]}
    verified = [f"{trial.verified.value:.0%}" for trial in trials if trial.verified]
    return columns | ({"Verified": verified} if verified else {})


def draw_accuracy(axes: "Axes", trials: Sequence[Trial], **style: Any) -> Any:
    """Returns the colour that it took."""
    names = []
    for marker, scores in (("o", [t.accuracy for t in trials]), ("x", [t.false_positives for t in trials])):
        if scores[0]:
            style |= {"color": draw_scores(axes, trials, scores, marker, **style), "label": None}
            names.append(scores[0].name)
    axes.set(xlabel=SIZE_LABEL, ylabel=f"{names[0]} (●), {names[1]} (×)" if len(names) > 1 else "".join(names))
    return style["color"]


def draw_scores(
    axes: "Axes", trials: Sequence[Trial], scores: Sequence[Accuracy | None], marker: str = "o", **style: Any
) -> Any:
    values, errors = zip(*((score.value, score.standard_error) for score in scores if score), strict=True)
    sizes = [trial.bytes / 1e6 for trial in trials]
    return axes.errorbar(sizes, values, errors, marker=marker, elinewidth=0.8, **style).lines[0].get_color()
