"""A tuning's plan for people: in words, as a table, a plot or a page."""

from typing import TYPE_CHECKING

from cbir.core.budget import limits_text
from cbir.core.interface import flag
from cbir.core.units import format_size
from cbir.report.html import Note, Plot, Section, Table
from cbir.report.trials import GREY, accuracy_columns, draw_accuracy, notes_on, setting_columns, word_columns
from cbir.tuning.tune import Plan

if TYPE_CHECKING:
    pass


def table(plan: Plan) -> Table:
    trials = plan.frontier
    columns = {"": [">" if trial == plan.choice else "" for trial in trials]} | word_columns(trials)
    words = len(columns)
    columns |= setting_columns(trials)
    if len({trial.effort for trial in trials}) > 1:
        columns["Query px"] = [trial.effort.picture_size for trial in trials]
    columns |= {"Size": [format_size(trial.bytes) for trial in trials]} | accuracy_columns(trials)
    if plan.choice.memory:
        columns["Query ms"] = [f"{trial.query_ms:.1f}" for trial in trials]
        columns["Memory"] = [format_size(trial.memory or 0) for trial in trials]
    rows = list(zip(*columns.values(), strict=True))
    note = " ".join(["Sizes, times and memory are predictions.", *notes_on(trials, plan.notes)])
    return Table(list(columns), rows, note=note, right=range(words, len(columns)), marked=trials.index(plan.choice))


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
    if settings.has_model and settings.compact:
        flags.append(f"--model-bits {settings.model_bits}")
    drops_model = current.settings.has_model and not settings.has_model
    if drops_model:
        flags.append("--model none")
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
    if drops_model:
        lines.append(f"This drops {current.settings.model}, and with it the search by kind or by words.")
    if plan.reads_pictures:
        lines.append("The index does not hold all of those features, so applying this reads every picture again.")
    return lines


def plot(plan: Plan) -> bytes:
    from cbir.report.plots import panels, to_png

    with panels(size=(6, 3.4)) as (figure, (axes,)):
        for effort in dict.fromkeys(trial.effort for trial in plan.frontier):
            trials = [trial for trial in plan.frontier if trial.effort == effort]
            draw_accuracy(axes, trials, label=f"queries at {effort.picture_size} px")
        if plan.budget.max_storage and plan.budget.max_storage < 2 * plan.frontier[0].bytes:
            axes.axvline(plan.budget.max_storage / 1e6, color=GREY, linestyle="--", label="storage budget")
        assert plan.choice.accuracy
        ring = {"markersize": 13, "markerfacecolor": "none", "color": "black"}
        axes.plot(plan.choice.bytes / 1e6, plan.choice.accuracy.value, "o", label="choice", **ring)  # type: ignore[arg-type]
        axes.legend()
    return to_png(figure)


def sections(plan: Plan) -> list[Section]:
    drawn = [Plot(plot(plan))] if plan.choice.accuracy else []
    return [*map(Note, verdict(plan)), *drawn, table(plan)]
