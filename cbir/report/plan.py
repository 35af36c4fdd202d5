"""A tuning's plan for people: in words, as a table, a plot or a page."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from cbir.core.budget import limits_text
from cbir.core.units import counted, format_size
from cbir.report.html import Note, Plot, Section, Table
from cbir.report.trials import (
    GREY,
    NOW,
    accuracy_columns,
    draw_accuracy,
    draw_ring,
    setting_columns,
    terms_of,
    word_columns,
)
from cbir.tuning.study import Trial
from cbir.tuning.tune import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def table(plan: Plan) -> Table:
    trials = sorted(
        [plan.current, *(trial for trial in plan.frontier if not _is_same(trial, plan.current))],
        key=lambda trial: -trial.bytes,
    )
    marked = {"choice": plan.choice, NOW: plan.current}
    marks = [", ".join(mark for mark, other in marked.items() if _is_same(trial, other)) for trial in trials]
    columns = {"": marks} | word_columns(trials)
    words = len(columns)
    columns |= setting_columns(trials)
    if len({trial.effort for trial in trials}) > 1:
        columns["Query px"] = [trial.effort.picture_size for trial in trials]
    columns |= {"Size": [format_size(trial.bytes) for trial in trials]} | accuracy_columns(trials)
    if plan.choice.memory:
        columns["Query ms"] = [f"{trial.query_ms:.1f}" for trial in trials]
        columns["Memory"] = [format_size(trial.memory or 0) for trial in trials]
    return Table(
        list(columns),
        list(zip(*columns.values(), strict=True)),
        note=" ".join(["Sizes, times and memory are predictions.", *plan.notes]),
        right=range(words, len(columns)),
        marked=next(number for number, trial in enumerate(trials) if _is_same(trial, plan.choice)),
        terms=terms_of(columns),
    )


def assumptions(plan: Plan) -> str:
    budget = plan.budget
    limits = limits_text(budget.limits)
    processor = (
        f"a processor {budget.slowdown:g} times slower than this one" if budget.slowdown != 1 else "this processor"
    )
    planning = f"Planning for {budget.images:,} pictures on {processor}"
    return f"{planning}: {limits}." if limits else f"{planning}."


def headline(plan: Plan) -> str:
    """The choice's size and accuracy, beside the present ones."""
    choice, current = plan.choice, plan.current
    if _is_same(choice, current):
        accuracy = f", with {choice.accuracy.name} {choice.accuracy.value:.3f}" if choice.accuracy else ""
        return f"The present settings are already the best fit: {format_size(choice.bytes)}{accuracy}."
    sentence = f"The best fit takes {format_size(choice.bytes)} (now {format_size(current.bytes)})"
    if choice.accuracy and current.accuracy:
        sentence += f", with {choice.accuracy.name} {choice.accuracy.value:.3f} (now {current.accuracy.value:.3f})"
    if choice.verified and current.verified:
        sentence += f" and {choice.verified.value:.0%} of answers verified (now {current.verified.value:.0%})"
    return sentence + "."


def details(plan: Plan) -> list[str]:
    """What the choice keeps, what it gives up, and what a device needs besides."""
    choice, current = plan.choice, plan.current
    settings, effort = choice.settings, choice.effort
    kept = f"at most {counted(settings.max_features, 'feature')}" if settings.max_features else "every feature"
    parts = [f"It keeps {kept} of a picture"]
    if settings.threshold:
        parts.append(f"less those under a saliency of {settings.threshold:g}")
    if settings.sampling != current.settings.sampling:
        parts.append(f"by {settings.sampling} sampling")
    if settings.compact or current.settings.compact:
        parts.append(f"in the {'compact' if settings.compact else 'standard'} form")
    if settings.has_model and settings.compact:
        parts.append(f"with {counted(settings.model_bits, 'bit')} for each value of the embedding")
    lines = [", ".join(parts) + "."]
    if effort != current.effort:
        lines.append(
            f"Queries use {effort.picture_size} px, {effort.features} features, a shortlist of {effort.shortlist}."
        )
    if choice.query_ms and current.query_ms and choice.query_ms != current.query_ms:
        lines.append(f"A warm query takes {choice.query_ms:.1f} ms (now {current.query_ms:.1f}).")
    if current.settings.has_model and not settings.has_model:
        lines.append(f"This drops {current.settings.model}, and with it the search by kind or by words.")
    if plan.reads_pictures:
        lines.append("The index does not hold all of those features, so applying this reads every picture again.")
    startup = f", and takes {plan.startup_ms / 1000:.1f} s to start it" if plan.startup_ms else ""
    lines.append(
        f"Besides the index, a device needs {format_size(plan.program_bytes)} for the program itself{startup}."
    )
    return lines


def changes_settings(plan: Plan) -> bool:
    return not _is_same(plan.choice, plan.current)


def sections(plan: Plan, outcome: str, command: str) -> list[Section]:
    """`outcome` says whether the index was changed, and `command` is what would do that."""
    from cbir.report.plots import one_by_one

    drawn = [Plot(one_by_one(partial(_draw, plan), 1))] if plan.choice.accuracy else []
    return [
        Note(outcome, headline(plan), command),
        Note(" ".join(details(plan))),
        *drawn,
        replace(table(plan), title="The best settings at each size"),
    ]


def _is_same(one: Trial, other: Trial) -> bool:
    return (one.settings, one.effort) == (other.settings, other.effort)


def _draw(plan: Plan, panels: list[Axes]) -> None:
    from matplotlib.ticker import LogLocator

    (axes,) = panels
    for effort in dict.fromkeys(trial.effort for trial in plan.frontier):
        trials = [trial for trial in plan.frontier if trial.effort == effort]
        draw_accuracy(axes, trials, label=f"queries at {effort.picture_size} px")
    if plan.budget.max_storage and plan.budget.max_storage < 2 * plan.frontier[0].bytes:
        axes.axvline(plan.budget.max_storage / 1e6, color=GREY, linestyle="--", label="storage budget")
    draw_ring(axes, plan.choice, "o", "choice")
    draw_ring(axes, plan.current, "s", "present setting")
    if plan.current.bytes > 8 * plan.choice.bytes:
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
    axes.legend(labelspacing=0.9)
