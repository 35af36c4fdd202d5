"""A sweep or a plan for people: as a table, a plot, a CSV file or a page."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cbir.core.budget import limits_text
from cbir.core.units import format_size
from cbir.report.html import Note, Plot, Section, Table
from cbir.tuning.study import Trial
from cbir.tuning.sweep import Sweep
from cbir.tuning.tune import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes


SWEEP_COLUMNS = (
    *("saliency", "sampling", "threshold", "max_features", "features", "bytes"),
    *(
        "accuracy",
        "accuracy_name",
        "standard_error",
        "false_positives",
        "false_positives_error",
        "query_ms",
        "index_ms",
    ),
    *("uniform_max_features", "uniform_bytes", "uniform_accuracy", "uniform_standard_error", "uniform_false_positives"),
)


def sweep_table(sweep: Sweep) -> Table:
    trials = [row.trial for row in sweep.rows]
    columns: dict[str, list[Any]] = {
        "Saliency": [trial.settings.saliency for trial in trials],
        "Sampling": [trial.settings.sampling for trial in trials],
    }
    columns = {name: cells for name, cells in columns.items() if len(set(cells)) > 1}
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
    note = " ".join(["Features are a picture's mean. Uniform is random selection at equal bytes.", *sweep.notes])
    return Table(list(columns), list(zip(*columns.values(), strict=True)), note=note, right=range(words, len(columns)))


def plan_table(plan: Plan) -> Table:
    trials = plan.frontier
    columns = {"": [">" if trial == plan.choice else "" for trial in trials]} | _setting_columns(trials)
    if len({trial.effort for trial in trials}) > 1:
        columns["Query px"] = [trial.effort.picture_size for trial in trials]
    columns |= {"Size": [format_size(trial.bytes) for trial in trials]} | _accuracy_columns(trials)
    if plan.choice.memory:
        columns["Query ms"] = [f"{trial.query_ms:.1f}" for trial in trials]
        columns["Memory"] = [format_size(trial.memory or 0) for trial in trials]
    rows = list(zip(*columns.values(), strict=True))
    note = " ".join(["Sizes, times and memory are predictions.", *plan.notes])
    return Table(list(columns), rows, note=note, right=range(1, len(columns)), marked=trials.index(plan.choice))


def _setting_columns(trials: Sequence[Trial]) -> dict[str, list[Any]]:
    return {
        "Threshold": [f"{trial.settings.threshold:g}" for trial in trials],
        "Cap": [trial.settings.max_features or "none" for trial in trials],
    }


def _accuracy_columns(trials: Sequence[Trial]) -> dict[str, list[Any]]:
    series = ([trial.accuracy for trial in trials], [trial.false_positives for trial in trials])
    return {scores[0].name: list(map(str, scores)) for scores in series if scores[0]}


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
    lines = [f"Choice: --threshold {settings.threshold:g} --max-features {settings.max_features}."]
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
        changes.append(f"warm query {current.query_ms:.1f} to {choice.query_ms:.1f} ms")
    same = (settings, effort) == (current.settings, current.effort)
    lines.append("Those are the present settings." if same else f"Against the present settings: {'; '.join(changes)}.")
    startup = f"start-up, {plan.startup_ms / 1000:.1f} s for each process, and " if plan.startup_ms else ""
    lines.append(f"Outside the budget: {startup}the installed program, {format_size(plan.program_bytes)}.")
    if plan.reads_pictures:
        lines.append("The index does not hold all of those features, so applying this reads every picture again.")
    return lines


def sweep_plot(sweep: Sweep) -> bytes:
    """A PNG: accuracy against bytes, then bytes and time against the threshold."""
    from cbir.report.plots import panels, to_png

    def series(trial: Trial) -> str:
        return f"{trial.settings.saliency}, {trial.settings.sampling}, cap {trial.settings.max_features or 'none'}"

    with panels(1, 3) as (figure, (accuracy, size, speed)):
        for label, group in itertools.groupby((row.trial for row in sweep.rows), series):
            trials = list(group)
            thresholds = [trial.settings.threshold for trial in trials]
            colour = _draw_accuracy(accuracy, trials, label=label)
            size.plot(thresholds, [trial.bytes / 1e6 for trial in trials], "o-", color=colour)
            speed.plot(thresholds, [trial.query_ms or 0 for trial in trials], "o-", color=colour)
            speed.plot(thresholds, [trial.index_ms or 0 for trial in trials], "s--", color=colour)
        uniform = sorted({row.uniform for row in sweep.rows}, key=lambda trial: trial.bytes)
        _draw_accuracy(accuracy, uniform, label="uniform, equal bytes", color="#888888", linestyle="--", zorder=1)
        accuracy.legend()
        size.set(xlabel="Saliency threshold", ylabel="Index size, MB", ylim=(0, None))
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
            axes.axvline(plan.budget.max_storage / 1e6, color="#888888", linestyle="--", label="storage budget")
        assert plan.choice.accuracy
        ring = {"markersize": 13, "markerfacecolor": "none", "color": "black"}
        axes.plot(plan.choice.bytes / 1e6, plan.choice.accuracy.value, "o", label="choice", **ring)  # type: ignore[arg-type]
        axes.legend()
    return to_png(figure)


def _draw_accuracy(axes: "Axes", trials: Sequence[Trial], **style: Any) -> Any:
    """Returns the colour that it took."""
    sizes, names = [trial.bytes / 1e6 for trial in trials], []
    for marker, scores in (("o", [t.accuracy for t in trials]), ("x", [t.false_positives for t in trials])):
        if found := [score for score in scores if score]:
            values, errors = zip(*((score.value, score.standard_error) for score in found), strict=True)
            line = axes.errorbar(sizes, values, errors, marker=marker, elinewidth=0.8, **style).lines[0]
            style |= {"color": line.get_color(), "label": None}
            names.append(found[0].name)
    axes.set(xlabel="Index size, MB", ylabel=f"{names[0]} (●), {names[1]} (×)" if len(names) > 1 else "".join(names))
    return style["color"]


def sweep_sections(sweep: Sweep) -> list[Section]:
    return [Plot(sweep_plot(sweep)), sweep_table(sweep)]


def plan_sections(plan: Plan) -> list[Section]:
    plot = [Plot(plan_plot(plan))] if plan.choice.accuracy else []
    return [*map(Note, verdict(plan)), *plot, plan_table(plan)]
