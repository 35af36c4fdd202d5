"""What the reports of a sweep and of a plan share: the columns and the curves of their trials."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from cbir.core.settings import Settings
from cbir.core.units import counted
from cbir.tuning.metrics import Accuracy
from cbir.tuning.study import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIZE_LABEL = "Index size, MB"
GREY = "#888888"
NOW = "now"
"""Marks the row of the index's present settings."""

_TERMS = {
    "Saliency": "The measure of how much a feature stands out.",
    "Sampling": "The order in which features are kept.",
    "Form": "The compact form stores each feature in fewer bytes, and takes longer to open.",
    "Model": "How finely each value of the neural model's embedding is stored.",
    "Threshold": "Features less salient than this, from 0 to 1, are dropped.",
    "Cap": "The most features that are kept of one picture.",
    "Features": "How many a picture keeps, on average.",
    "Query px": "The longer side that a query picture is reduced to.",
    "N-S": "How many of the first four results are right, from 0 to 4.",
    "mAP": "Mean average precision: 1 if all the right pictures come first, and lower the later they come.",
    "proxy recall": "The share of simulated photos, distorted from indexed pictures, that find their original first.",
    "proxy score": "The mean of the proxy recall and of how well pictures keep their nearest neighbours by the model.",
    "p_p": "The share of features that vote for the object, in pictures that show it.",
    "1 - p_n": "The same share in pictures that do not show it. Lower is better.",
    "Verified": "The share of queries whose first result is right and verified.",
    "Uniform": "The accuracy at the same size, if features are picked at random and not by saliency.",
    "Index ms": "The time to index one picture.",
    "Query ms": "The time of one query, once the program has started.",
    "Memory": "The peak memory of a process that queries.",
}


def terms_of(headers: Iterable[str]) -> dict[str, str]:
    return {name: _TERMS[name] for header in headers if (name := header.removeprefix("~")) in _TERMS}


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


def draw_accuracy(axes: Axes, trials: Sequence[Trial], **style: Any) -> Any:
    """Returns the colour that it took."""
    names = []
    for marker, scores in (("o", [t.accuracy for t in trials]), ("x", [t.false_positives for t in trials])):
        if scores[0]:
            style |= {"color": draw_scores(axes, trials, scores, marker, **style), "label": None}
            names.append(scores[0].name)
    axes.set(xlabel=SIZE_LABEL, ylabel=f"{names[0]} (●), {names[1]} (×)" if len(names) > 1 else "".join(names))
    return style["color"]


def draw_scores(
    axes: Axes, trials: Sequence[Trial], scores: Sequence[Accuracy | None], marker: str = "o", **style: Any
) -> Any:
    values, errors = zip(*((score.value, score.standard_error) for score in scores if score), strict=True)
    sizes = [trial.bytes / 1e6 for trial in trials]
    return axes.errorbar(sizes, values, errors, marker=marker, elinewidth=0.8, **style).lines[0].get_color()


def draw_ring(axes: Axes, trial: Trial, marker: str, label: str) -> None:
    assert trial.accuracy
    axes.plot(trial.bytes / 1e6, trial.accuracy.value, f"k{marker}", markersize=12, markerfacecolor="none", label=label)
