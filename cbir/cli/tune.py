"""`cbir sweep` and `cbir tune`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cbir
from cbir.cli import options
from cbir.cli.previews import Html
from cbir.cli.terminal import confirmer, print_json, print_table, progress_bar, say, warn
from cbir.core.budget import Budget, format_limit, user_presets_file
from cbir.core.errors import UsageError
from cbir.core.interface import flag
from cbir.core.units import format_size

if TYPE_CHECKING:
    from cbir.report.html import Table
    from cbir.tuning.checking import BudgetCheck

commands = typer.Typer()


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


Groups = Annotated[Path | None, _option("CSV", "Score by groups: columns path, group and perhaps is_query.")]
Classes = Annotated[bool, typer.Option("--classes", help="Score by subfolders, taken as classes.")]
Object = Annotated[str | None, _option("NAME", "Score by this object model's votes.", "--object")]
Positive = Annotated[Path | None, _option("DIR", "Pictures with the object, which training has not seen.")]
Negative = Annotated[Path | None, _option("DIR", "Pictures without it.")]
Sample = Annotated[int, _option("N", "Measure accuracy among at most this many pictures.")]
Queries = Annotated[int | None, _option("N", "With at most this many queries. [default: 200 to 400]")]


def _names(texts: list[str] | None) -> list[str]:
    return [name for text in texts or () for name in re.split(r"[,;\s]+", text) if name]


def _numbers(option: str, texts: list[str] | None) -> list[Any]:
    numbers = [number for text in texts or () for number in options.parse_numbers(option, text)]
    return [int(number) if option == "--max-features" and number.is_integer() else number for number in numbers]


def _print_table(table: Table) -> None:
    print_table(table.headers, table.rows, table.right)
    say()
    for term, meaning in table.terms.items():
        _say_wrapped(f"{term}: {meaning}")
    _say_wrapped(table.note)


def _say_wrapped(text: str) -> None:
    for line in textwrap.wrap(
        text, min(100, shutil.get_terminal_size((100, 24)).columns), break_on_hyphens=False, break_long_words=False
    ):
        say(line)


@commands.command("sweep", epilog="Example: cbir sweep --groups groups.csv --max-features 128,512 --plot sweep.png")
def sweep_command(
    threshold: Annotated[
        list[str] | None, _option("T,...", "[default: 0,0.1 ... 0.9]", "--threshold", "--thresholds")
    ] = None,
    max_features: Annotated[list[str] | None, _option("N,...", "Caps. [default: the index's]")] = None,
    saliency: Annotated[list[str] | None, _option("NAME,...", "Measures. [default: the index's]")] = None,
    sampling: Annotated[list[str] | None, _option("NAME,...", "Samplers. [default: the index's]")] = None,
    patches: Annotated[
        list[str] | None, _option("SHARE,...", "Instead, vary the share of patches that DINOv2 computes.")
    ] = None,
    groups: Groups = None,
    classes: Classes = False,
    object_name: Object = None,
    positive: Positive = None,
    negative: Negative = None,
    sample: Sample = 2000,
    queries: Queries = None,
    csv: Annotated[Path | None, _option("FILE", "Also write the rows as CSV.")] = None,
    plot: Annotated[Path | None, _option("FILE", "Also draw them, as a PNG.")] = None,
    html: Html = None,
    workers: options.WorkerCount = None,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Measure accuracy, storage and time at each threshold. The index is not changed."""
    index = cbir.Index.open(folder)
    from cbir.report import patches as patch_report
    from cbir.report import sweep as sweep_report
    from cbir.report.files import check_page, check_png, check_table, write_png, write_table
    from cbir.report.html import write_page

    if patches and (threshold or max_features or saliency or sampling):
        raise UsageError("--patches varies the model alone: sweep the features' settings in another run")
    report: Any = patch_report if patches else sweep_report
    if csv:
        check_table(csv, report.COLUMNS)
    if plot:
        check_png(plot)
    if html:
        check_page(html)
    model = None if object_name is None else index.objects.load(object_name)
    evidence = cbir.Evidence(groups, classes, model, positive, negative, sample, queries)
    sweep: cbir.Sweep | cbir.PatchSweep
    with progress_bar() as progress:
        if patches:
            shares = _numbers("--patches", patches)
            sweep = index.tuner.sweep_patches(shares, evidence=evidence, workers=workers, progress=progress)
        else:
            sweep = index.tuner.sweep(
                _numbers("--threshold", threshold),
                max_features=_numbers("--max-features", max_features),
                saliency=_names(saliency),
                sampling=_names(sampling),
                curves=bool(plot or html),
                evidence=evidence,
                workers=workers,
                progress=progress,
            )
    if as_json:
        print_json(sweep.to_dict())
    else:
        _say_wrapped(report.summary(sweep))
        say()
        _print_table(report.table(sweep))
    if csv:
        write_table(csv, report.COLUMNS, [row.to_dict() for row in sweep.rows])
        warn(f"Wrote {csv}")
    if plot:
        write_png(plot, report.plot(sweep))
        warn(f"Wrote {plot}")
    if html:
        write_page(html, "Sweep", report.sections(sweep))
        warn(f"Wrote {html}")


@commands.command("tune", epilog="Example: cbir tune --max-storage 50MB --max-query-ms 80 --apply")
def tune_command(
    max_storage: Annotated[str | None, _option("SIZE", "The index folder, such as 50MB or 1.5GiB.")] = None,
    max_memory: Annotated[str | None, _option("SIZE", "The peak memory of a process that queries.")] = None,
    max_query_ms: Annotated[float | None, _option("MS", "The time of a warm query.")] = None,
    min_accuracy: Annotated[
        str | None, _option("SCORE", "Find the smallest index that keeps this score, or a share such as 98%.")
    ] = None,
    images: Annotated[int | None, _option("N", "Plan for this many pictures.")] = None,
    slowdown: Annotated[float | None, _option("X", "Plan for a processor this many times slower.")] = None,
    device: Annotated[
        str | None, _option("NAME", "phone, tablet, raspberry-pi, or your own from ~/.config/cbir/devices.toml.")
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Give the index the chosen settings.")] = False,
    output: Annotated[Path | None, _option("DIR", "With --apply: write a tuned copy here instead.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Measure the index against its budget, here.")] = False,
    picture: Annotated[list[Path] | None, _option("PATH", "With --check: query with these pictures.")] = None,
    groups: Groups = None,
    classes: Classes = False,
    object_name: Object = None,
    positive: Positive = None,
    negative: Negative = None,
    sample: Sample = 2000,
    queries: Queries = None,
    saliency: options.OwnSaliency = None,
    html: Html = None,
    workers: options.WorkerCount = None,
    yes: options.Yes = False,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Find the most accurate settings that fit a device's budget."""
    budget = Budget.of(
        device,
        max_storage=max_storage,
        max_memory=max_memory,
        max_query_ms=max_query_ms,
        images=images,
        slowdown=slowdown,
    )
    if (output and not apply) or (picture and not check) or (check and apply):
        raise UsageError("--output goes with --apply, and --picture with --check; --apply and --check are two runs")
    index = cbir.Index.open(folder)
    if check:
        return _print_check(index.tuner.check(*picture or (), budget=budget if budget.limits else None), as_json)
    from cbir.indexing.retune import check_output
    from cbir.report import plan as plan_report
    from cbir.report.files import check_page
    from cbir.report.html import write_page

    index = options.trusting(index, saliency)
    if output:
        check_output(output)
    if html:
        check_page(html)
    model = None if object_name is None else index.objects.load(object_name)
    evidence = cbir.Evidence(groups, classes, model, positive, negative, sample, queries)
    with progress_bar() as progress:
        plan = index.tuner.plan(
            budget,
            min_accuracy=min_accuracy,
            evidence=evidence,
            as_copy=bool(output),
            workers=workers,
            progress=progress,
        )
        tell = warn if as_json else _say_wrapped
        if device:
            tell(f"These are the assumptions for a {device}. Change them in {user_presets_file()}.")
        tell(plan_report.assumptions(plan))
        applied, outcome, command = None, "The index was not changed.", ""
        if plan_report.changes_settings(plan):
            outcome, command = f"{outcome} To apply this, run:", _command_to_apply()
        tell(plan_report.headline(plan))
        if not apply:
            tell(outcome)
            if command:
                (warn if as_json else say)(f"  {command}")
        if not as_json:
            say()
            _print_table(plan_report.table(plan))
            say()
        tell(" ".join(plan_report.details(plan)))
        try:
            if apply:
                confirm = confirmer(yes)
                applied = index.tuner.apply(plan, output=output, confirm=confirm, workers=workers, progress=progress)
                done = "A tuned copy was written, and the index was not changed" if output else "The index was changed"
                outcome, command = f"{done}: {applied.index} now takes {format_size(applied.bytes)}.", ""
                tell(outcome)
        finally:  # a refusal should not cost the user the report
            if html:
                write_page(html, "Tuning", plan_report.sections(plan, outcome, command), plan_report.assumptions(plan))
                warn(f"Wrote {html}")
    return print_json(plan.to_dict() | {"applied": applied and applied.to_dict()}) if as_json else None


def _command_to_apply() -> str:
    """The one that was typed, so that it makes the same choice."""
    words = ["cbir", *(word for word in sys.argv[1:] if word not in ("--json", "--apply")), "--apply"]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _print_check(check: BudgetCheck, as_json: bool) -> None:
    if as_json:
        print_json(check.to_dict())
    else:
        limits = {field: format_limit(field, limit) for field, limit in check.budget.limits.items()}
        rows = [
            (flag(field), format_limit(field, value), limits.get(field, ""), "over" if field in check.exceeded else "")
            for field, value in check.measured.items()
        ]
        print_table(("Limit", "Measured", "Budget", ""), rows, right=(1, 2))
        verdict = "Over" if check.exceeded else "Within"
        say(f"{verdict} budget, by {check.queries}. Start-up: {check.startup_ms:,.0f} ms.")
    if check.exceeded:
        raise typer.Exit(1)
