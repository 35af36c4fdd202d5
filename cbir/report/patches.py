"""A sweep of a model's patches for people: as a table, a plot or a page."""

from functools import partial
from typing import TYPE_CHECKING

from cbir.report.html import Note, Plot, Section, Table
from cbir.tuning.patches import SELECTIONS, PatchSweep, PatchTrial

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = ("patches", "selection", "accuracy", "accuracy_name", "standard_error", "model_ms")

_TITLES = {"salient": "Salient patches", "random": "Random patches", "smaller": "A smaller picture"}


def _series(sweep: PatchSweep) -> dict[str, list[PatchTrial]]:
    return {_TITLES[name]: [row for row in sweep.rows if row.selection == name] for name in SELECTIONS}


def table(sweep: PatchSweep) -> Table:
    series = _series(sweep)
    rows = [
        (f"{trials[0].patches:g}", f"{trials[0].model_ms:.1f}", *(str(trial.accuracy) for trial in trials))
        for trials in zip(*series.values(), strict=True)
    ]
    note = " ".join([*sweep.notes, "Model ms is its CPU time for a picture, on one core of this machine."])
    return Table(["Share kept", "Model ms", *series], rows, note=note, right=range(2 + len(series)))


def summary(sweep: PatchSweep) -> str:
    return (
        "This sweep varied the share of a picture's patches that the neural model computes, and how they are picked. "
        "Fewer patches are quicker. The index was not changed."
    )


def plot(sweep: PatchSweep) -> bytes:
    from cbir.report.plots import side_by_side

    return side_by_side(partial(_draw, sweep), 2)


def sections(sweep: PatchSweep) -> list[Section]:
    from cbir.report.plots import one_by_one

    return [Note(summary(sweep)), Plot(one_by_one(partial(_draw, sweep), 2)), table(sweep)]


def _draw(sweep: PatchSweep, panels: list[Axes]) -> None:
    accuracy, speed = panels
    for title, trials in _series(sweep).items():
        shares = [trial.patches for trial in trials]
        values, errors = zip(*((t.accuracy.value, t.accuracy.standard_error) for t in trials), strict=True)
        accuracy.errorbar(shares, values, errors, marker="o", elinewidth=0.8, label=title)
        speed.plot(shares, [trial.model_ms for trial in trials], "o-")
    accuracy.set(xlabel="Share of patches kept", ylabel=sweep.rows[0].accuracy.name)
    speed.set(xlabel="Share of patches kept", ylabel="The model's CPU time, ms", ylim=(0, None))
    accuracy.legend()
