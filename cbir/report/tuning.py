"""A sweep or a plan for people: as a table, a plot, a CSV file or a page."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cbir.core.budget import limits_text
from cbir.core.interface import flag
from cbir.core.units import format_size
from cbir.report.html import Note, Plot, Section, Table
from cbir.tuning.metrics import Accuracy
from cbir.tuning.study import Trial
from cbir.tuning.sweep import Sweep
from cbir.tuning.tune import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes


SWEEP_COLUMNS = (
    *("saliency", "sampling", "threshold", "max_features", "features", "bytes"),
    *("accuracy", "accuracy_name", "standard_error", "false_positives", "false_positives_error"),
    *("query_ms", "index_ms"),
    *("uniform_max_features", "uniform_bytes", "uniform_accuracy", "uniform_standard_error", "uniform_false_positives"),
    *("compact", "verified", "verified_error", "uniform_verified"),
)
_VERIFIED_NOTE = "Verified is the share of queries whose first result is right and verified."
_SIZE_LABEL = "Index size, MB"
_GREY = "#888888"


def sweep_table(sweep: Sweep) -> Table:
    trials = [row.trial for row in sweep.rows]
    columns = _word_columns(trials)
    words = len(columns)

    def marked(field: str, name: str) -> str:
        return f"~{name}" if field in sweep.estimated else name

    columns |= _setting_columns(trials)
    columns[marked("features", "Features")] = [f"{trial.features / sweep.images:,.0f}" for trial in trials]
    columns[marked("bytes", "Size")] = [format_size(trial.bytes) for trial in trials]
    columns |= {marked("accuracy", name): cells for name, cells in _accuracy_columns(trials).items()}
    columns[marked("accuracy", "Uniform")] = [str(row.uniform.accuracy) for row in sweep.rows]
    columns[marked("index_ms", "Index ms")] = [f"{trial.index_ms:.1f}" for trial in trials]
    columns[marked("query_ms", "Query ms")] = [f"{trial.query_ms:.1f}" for trial in trials]
    note = " ".join(
        ["Features are a picture's mean. Uniform is random selection at equal bytes.", *_notes(trials, sweep.notes)]
    )
    return Table(list(columns), list(zip(*columns.values(), strict=True)), note=note, right=range(words, len(columns)))


def plan_table(plan: Plan) -> Table:
    trials = plan.frontier
    columns = {"": [">" if trial == plan.choice else "" for trial in trials]} | _word_columns(trials)
    words = len(columns)
    columns |= _setting_columns(trials)
    if len({trial.effort for trial in trials}) > 1:
        columns["Query px"] = [trial.effort.picture_size for trial in trials]
    columns |= {"Size": [format_size(trial.bytes) for trial in trials]} | _accuracy_columns(trials)
    if plan.choice.memory:
        columns["Query ms"] = [f"{trial.query_ms:.1f}" for trial in trials]
        columns["Memory"] = [format_size(trial.memory or 0) for trial in trials]
    rows = list(zip(*columns.values(), strict=True))
    note = " ".join(["Sizes, times and memory are predictions.", *_notes(trials, plan.notes)])
    return Table(list(columns), rows, note=note, right=range(words, len(columns)), marked=trials.index(plan.choice))


def _notes(trials: Sequence[Trial], notes: Sequence[str]) -> list[str]:
    return [*notes, _VERIFIED_NOTE] if trials[0].verified else list(notes)


def _word_columns(trials: Sequence[Trial]) -> dict[str, list[Any]]:
    """Those in which the trials differ."""
    columns = {
        "Saliency": [trial.settings.saliency for trial in trials],
        "Sampling": [trial.settings.sampling for trial in trials],
        "Form": ["compact" if trial.settings.compact else "standard" for trial in trials],
    }
    return {name: cells for name, cells in columns.items() if len(set(cells)) > 1}


def _setting_columns(trials: Sequence[Trial]) -> dict[str, list[Any]]:
    return {
        "Threshold": [f"{trial.settings.threshold:g}" for trial in trials],
        "Cap": [trial.settings.max_features or "none" for trial in trials],
    }


def _accuracy_columns(trials: Sequence[Trial]) -> dict[str, list[Any]]:
    series = ([trial.accuracy for trial in trials], [trial.false_positives for trial in trials])
    columns = {scores[0].name: list(map(str, scores)) for scores in series if scores[0]}
    verified = [f"{trial.verified.value:.0%}" for trial in trials if trial.verified]
    return columns | ({"Verified": verified} if verified else {})


def assumptions(plan: Plan) -> str:
    budget = plan.budget
    limits = limits_text(budget.limits)
    processor = (
        f"a processor {budget.slowdown:g} times slower than this one" if budget.slowdown != 1 else "this processor"
    )
    planning = f"Planning for {budget.images:,} pictures on {processor}"
    return f"{planning}: {limits}." if limits else f"{planning}."


def verdict(plan: Plan) -> list[str]:
    """The choice, and what it gives up."""
    choice, current = plan.choice, plan.current
    settings, effort = choice.settings, choice.effort
    flags = [f"--threshold {settings.threshold:g} --max-features {settings.max_features}"]
    if settings.sampling != current.settings.sampling:
        flags.append(f"--sampling {settings.sampling}")
    if settings.compact or current.settings.compact:
        flags.append(flag("compact" if settings.compact else "no_compact"))
    lines = [f"Choice: {' '.join(flags)}."]
    if effort != current.effort:
        lines[0] += (
            f" Queries use {effort.picture_size} px, {effort.features} features, a shortlist of {effort.shortlist}."
        )
    changes = [f"size {format_size(current.bytes)} to {format_size(choice.bytes)}"]
    if choice.accuracy and current.accuracy:
        change = choice.accuracy.value - current.accuracy.value
        changes.append(
            f"{choice.accuracy.name} {current.accuracy.value:.3f} to {choice.accuracy.value:.3f} ({change:+.3f})"
        )
        if choice.verified and current.verified:
            changes.append(f"verified answers {current.verified.value:.0%} to {choice.verified.value:.0%}")
        changes.append(f"warm query {current.query_ms:.1f} to {choice.query_ms:.1f} ms")
    same = (settings, effort) == (current.settings, current.effort)
    lines.append("Those are the present settings." if same else f"Against the present settings: {'; '.join(changes)}.")
    startup = f"start-up, {plan.startup_ms / 1000:.1f} s for each process, and " if plan.startup_ms else ""
    lines.append(f"Outside the budget: {startup}the installed program, {format_size(plan.program_bytes)}.")
    if plan.reads_pictures:
        lines.append("The index does not hold all of those features, so applying this reads every picture again.")
    return lines


def sweep_plot(sweep: Sweep) -> bytes:
    """A PNG: accuracy and the verified share against bytes, then bytes and time against the threshold."""
    from cbir.report.plots import panels, to_png

    def series(trial: Trial) -> str:
        return f"{trial.settings.saliency}, {trial.settings.sampling}, cap {trial.settings.max_features or 'none'}"

    has_verified = sweep.rows[0].trial.verified is not None
    with panels(*((2, 2) if has_verified else (1, 3)), size=(5.2, 3.4)) as (figure, (*by_bytes, size, speed)):

        def draw(trials: Sequence[Trial], **style: Any) -> Any:
            colour = _draw_accuracy(by_bytes[0], trials, **style)
            if has_verified:
                _draw_scores(by_bytes[1], trials, [trial.verified for trial in trials], **style | {"color": colour})
                by_bytes[1].set(xlabel=_SIZE_LABEL, ylabel="Share of queries right and verified")
            return colour

        for name, trials in sweep.curves.items():
            if name != "uniform":
                draw(trials, label=f"{name}, by cap")
        uniform = {*sweep.curves.get("uniform", ()), *(row.uniform for row in sweep.rows)}
        draw(sorted(uniform, key=lambda trial: trial.bytes), label="uniform, by cap", color=_GREY, linestyle="--")
        for label, group in itertools.groupby((row.trial for row in sweep.rows), series):
            trials = list(group)
            thresholds = [trial.settings.threshold for trial in trials]
            colour = draw(trials, label=f"{label}, by threshold", linestyle=":")
            size.plot(thresholds, [trial.bytes / 1e6 for trial in trials], "o-", color=colour)
            speed.plot(thresholds, [trial.query_ms or 0 for trial in trials], "o-", color=colour)
            speed.plot(thresholds, [trial.index_ms or 0 for trial in trials], "s--", color=colour)
        by_bytes[0].legend()
        size.set(xlabel="Saliency threshold", ylabel=_SIZE_LABEL, ylim=(0, None))
        speed.set(xlabel="Saliency threshold", ylabel="CPU time, ms", ylim=(0, 1.1 * speed.get_ylim()[1]))
        speed.legend(speed.lines[:2], ["a warm query", "indexing a picture"])
    return to_png(figure)


def plan_plot(plan: Plan) -> bytes:
    from cbir.report.plots import panels, to_png

    with panels(size=(6, 3.4)) as (figure, (axes,)):
        for effort in dict.fromkeys(trial.effort for trial in plan.frontier):
            trials = [trial for trial in plan.frontier if trial.effort == effort]
            _draw_accuracy(axes, trials, label=f"queries at {effort.picture_size} px")
        if plan.budget.max_storage and plan.budget.max_storage < 2 * plan.frontier[0].bytes:
            axes.axvline(plan.budget.max_storage / 1e6, color=_GREY, linestyle="--", label="storage budget")
        assert plan.choice.accuracy
        ring = {"markersize": 13, "markerfacecolor": "none", "color": "black"}
        axes.plot(plan.choice.bytes / 1e6, plan.choice.accuracy.value, "o", label="choice", **ring)  # type: ignore[arg-type]
        axes.legend()
    return to_png(figure)


def _draw_accuracy(axes: "Axes", trials: Sequence[Trial], **style: Any) -> Any:
    """Returns the colour that it took."""
    names = []
    for marker, scores in (("o", [t.accuracy for t in trials]), ("x", [t.false_positives for t in trials])):
        if scores[0]:
            style |= {"color": _draw_scores(axes, trials, scores, marker, **style), "label": None}
            names.append(scores[0].name)
    axes.set(xlabel=_SIZE_LABEL, ylabel=f"{names[0]} (●), {names[1]} (×)" if len(names) > 1 else "".join(names))
    return style["color"]


def _draw_scores(
    axes: "Axes", trials: Sequence[Trial], scores: Sequence[Accuracy | None], marker: str = "o", **style: Any
) -> Any:
    values, errors = zip(*((score.value, score.standard_error) for score in scores if score), strict=True)
    sizes = [trial.bytes / 1e6 for trial in trials]
    return axes.errorbar(sizes, values, errors, marker=marker, elinewidth=0.8, **style).lines[0].get_color()


def sweep_sections(sweep: Sweep) -> list[Section]:
    return [Plot(sweep_plot(sweep)), sweep_table(sweep)]


def plan_sections(plan: Plan) -> list[Section]:
    plot = [Plot(plan_plot(plan))] if plan.choice.accuracy else []
    return [*map(Note, verdict(plan)), *plot, plan_table(plan)]
