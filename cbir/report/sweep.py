"""A sweep for people: as a table, a plot, a CSV file or a page."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from cbir.core.settings import Settings
from cbir.core.units import counted, format_size
from cbir.report.html import Note, Plot, Section, Table
from cbir.report.trials import (
    GREY,
    NOW,
    SIZE_LABEL,
    accuracy_columns,
    draw_accuracy,
    draw_ring,
    draw_scores,
    setting_columns,
    terms_of,
    word_columns,
)
from cbir.tuning.study import Trial
from cbir.tuning.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes


COLUMNS = (
    *("saliency", "sampling", "threshold", "max_features", "features", "bytes"),
    *("accuracy", "accuracy_name", "standard_error", "false_positives", "false_positives_error"),
    *("query_ms", "index_ms"),
    *("uniform_max_features", "uniform_bytes", "uniform_accuracy", "uniform_standard_error", "uniform_false_positives"),
    *("compact", "verified", "verified_error", "uniform_verified"),
)


_VARIED = {"threshold": "threshold", "max_features": "cap", "saliency": "saliency measure", "sampling": "sampling"}


def summary(sweep: Sweep) -> str:
    """What was varied, and where the index itself stands."""
    tried = {
        name: list(dict.fromkeys(_value(row.trial.settings, field) for row in sweep.rows))
        for field, name in _VARIED.items()
    }
    varied = [f"the {name} ({', '.join(values)})" for name, values in tried.items() if len(values) > 1]
    done = f"varied {' and '.join(varied)}" if varied else "measured one setting"
    present = ", ".join(f"{name} {_value(sweep.present, field)}" for field, name in _VARIED.items())
    is_a_row = any(row.trial.settings == sweep.present for row in sweep.rows)
    where = f"is the row marked “{NOW}”" if is_a_row else "is not among the rows"
    return (
        f"This sweep {done}, for {counted(sweep.images, 'picture')}. The index was not changed. "
        f"Its present setting ({present}) {where}."
    )


def _value(settings: Settings, field: str) -> str:
    value = getattr(settings, field)
    return f"{value:g}" if field == "threshold" else str(value or "none")


def table(sweep: Sweep) -> Table:
    trials = [row.trial for row in sweep.rows]
    present = next((number for number, trial in enumerate(trials) if trial.settings == sweep.present), None)
    marks = {} if present is None else {"": [NOW if number == present else "" for number in range(len(trials))]}
    columns = marks | word_columns(trials)
    words = len(columns)

    def marked(field: str, name: str) -> str:
        return f"~{name}" if field in sweep.estimated else name

    columns |= setting_columns(trials)
    columns[marked("features", "Features")] = [f"{trial.features / sweep.images:,.0f}" for trial in trials]
    columns[marked("bytes", "Size")] = [format_size(trial.bytes) for trial in trials]
    columns |= {marked("accuracy", name): cells for name, cells in accuracy_columns(trials).items()}
    columns[marked("accuracy", "Uniform")] = [str(row.uniform.accuracy) for row in sweep.rows]
    columns[marked("index_ms", "Index ms")] = [f"{trial.index_ms:.1f}" for trial in trials]
    columns[marked("query_ms", "Query ms")] = [f"{trial.query_ms:.1f}" for trial in trials]
    rows, right = list(zip(*columns.values(), strict=True)), range(words, len(columns))
    return Table(list(columns), rows, note=" ".join(sweep.notes), right=right, marked=present, terms=terms_of(columns))


def plot(sweep: Sweep) -> bytes:
    from cbir.report.plots import side_by_side

    return side_by_side(partial(_draw, sweep), _panel_count(sweep))


def sections(sweep: Sweep) -> list[Section]:
    from cbir.report.plots import one_by_one

    note = (
        "A dotted line varies the threshold. A solid or dashed one varies the cap, for one way of picking features: "
        "learnt, weighted by saliency, or uniformly at random. Higher and further left is better."
    )
    plots = Plot(one_by_one(partial(_draw, sweep), _panel_count(sweep)), "Accuracy, size and time", note)
    return [Note(summary(sweep)), plots, replace(table(sweep), title="Every setting")]


def _panel_count(sweep: Sweep) -> int:
    return 3 if sweep.rows[0].trial.verified is None else 4


def _series(trial: Trial) -> str:
    return f"{trial.settings.saliency}, {trial.settings.sampling}, cap {trial.settings.max_features or 'none'}"


def _draw(sweep: Sweep, panels: list[Axes]) -> None:
    """Accuracy and the verified share against bytes, then bytes and time against the threshold."""
    accuracy, *verified, size, speed = panels

    def draw(trials: Sequence[Trial], **style: Any) -> Any:
        colour = draw_accuracy(accuracy, trials, **style)
        for axes in verified:
            draw_scores(axes, trials, [trial.verified for trial in trials], **style | {"color": colour})
            axes.set(xlabel=SIZE_LABEL, ylabel="Share of queries right and verified")
        return colour

    for name, trials in sweep.curves.items():
        if name != "uniform":
            draw(trials, label=f"{name}, by cap")
    uniform = {*sweep.curves.get("uniform", ()), *(row.uniform for row in sweep.rows)}
    draw(sorted(uniform, key=lambda trial: trial.bytes), label="uniform, by cap", color=GREY, linestyle="--")
    for label, group in itertools.groupby((row.trial for row in sweep.rows), _series):
        trials = list(group)
        thresholds = [trial.settings.threshold for trial in trials]
        colour = draw(trials, label=f"{label}, by threshold", linestyle=":")
        size.plot(thresholds, [trial.bytes / 1e6 for trial in trials], "o-", color=colour)
        speed.plot(thresholds, [trial.query_ms or 0 for trial in trials], "o-", color=colour)
        speed.plot(thresholds, [trial.index_ms or 0 for trial in trials], "s--", color=colour)
    for row in sweep.rows:
        if row.trial.settings == sweep.present:
            draw_ring(accuracy, row.trial, "s", "present setting")
    accuracy.legend()
    size.set(xlabel="Saliency threshold", ylabel=SIZE_LABEL, ylim=(0, None))
    speed.set(xlabel="Saliency threshold", ylabel="CPU time, ms", ylim=(0, 1.1 * speed.get_ylim()[1]))
    speed.legend(speed.lines[:2], ["a warm query", "indexing a picture"])
