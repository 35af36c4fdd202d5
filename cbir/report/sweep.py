"""A sweep for people: as a table, a plot, a CSV file or a page."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cbir.core.units import format_size
from cbir.report.html import Plot, Section, Table
from cbir.report.trials import (
    GREY,
    SIZE_LABEL,
    accuracy_columns,
    draw_accuracy,
    draw_scores,
    notes_on,
    setting_columns,
    word_columns,
)
from cbir.tuning.study import Trial
from cbir.tuning.sweep import Sweep

if TYPE_CHECKING:
    pass


COLUMNS = (
    *("saliency", "sampling", "threshold", "max_features", "features", "bytes"),
    *("accuracy", "accuracy_name", "standard_error", "false_positives", "false_positives_error"),
    *("query_ms", "index_ms"),
    *("uniform_max_features", "uniform_bytes", "uniform_accuracy", "uniform_standard_error", "uniform_false_positives"),
    *("compact", "verified", "verified_error", "uniform_verified"),
)


def table(sweep: Sweep) -> Table:
    trials = [row.trial for row in sweep.rows]
    columns = word_columns(trials)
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
    note = " ".join(
        ["Features are a picture's mean. Uniform is random selection at equal bytes.", *notes_on(trials, sweep.notes)]
    )
    return Table(list(columns), list(zip(*columns.values(), strict=True)), note=note, right=range(words, len(columns)))


def plot(sweep: Sweep) -> bytes:
    """A PNG: accuracy and the verified share against bytes, then bytes and time against the threshold."""
    from cbir.report.plots import panels, to_png

    def series(trial: Trial) -> str:
        return f"{trial.settings.saliency}, {trial.settings.sampling}, cap {trial.settings.max_features or 'none'}"

    has_verified = sweep.rows[0].trial.verified is not None
    with panels(*((2, 2) if has_verified else (1, 3)), size=(5.2, 3.4)) as (figure, (*by_bytes, size, speed)):

        def draw(trials: Sequence[Trial], **style: Any) -> Any:
            colour = draw_accuracy(by_bytes[0], trials, **style)
            if has_verified:
                draw_scores(by_bytes[1], trials, [trial.verified for trial in trials], **style | {"color": colour})
                by_bytes[1].set(xlabel=SIZE_LABEL, ylabel="Share of queries right and verified")
            return colour

        for name, trials in sweep.curves.items():
            if name != "uniform":
                draw(trials, label=f"{name}, by cap")
        uniform = {*sweep.curves.get("uniform", ()), *(row.uniform for row in sweep.rows)}
        draw(sorted(uniform, key=lambda trial: trial.bytes), label="uniform, by cap", color=GREY, linestyle="--")
        for label, group in itertools.groupby((row.trial for row in sweep.rows), series):
            trials = list(group)
            thresholds = [trial.settings.threshold for trial in trials]
            colour = draw(trials, label=f"{label}, by threshold", linestyle=":")
            size.plot(thresholds, [trial.bytes / 1e6 for trial in trials], "o-", color=colour)
            speed.plot(thresholds, [trial.query_ms or 0 for trial in trials], "o-", color=colour)
            speed.plot(thresholds, [trial.index_ms or 0 for trial in trials], "s--", color=colour)
        by_bytes[0].legend()
        size.set(xlabel="Saliency threshold", ylabel=SIZE_LABEL, ylim=(0, None))
        speed.set(xlabel="Saliency threshold", ylabel="CPU time, ms", ylim=(0, 1.1 * speed.get_ylim()[1]))
        speed.legend(speed.lines[:2], ["a warm query", "indexing a picture"])
    return to_png(figure)


def sections(sweep: Sweep) -> list[Section]:
    return [Plot(plot(sweep)), table(sweep)]
