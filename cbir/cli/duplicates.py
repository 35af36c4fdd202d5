"""`cbir duplicates`."""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cbir
from cbir.cli import options
from cbir.cli.previews import Html
from cbir.cli.terminal import path_link, print_json, print_paths, print_table, progress_bar, say, warn
from cbir.core.units import counted, format_size

if TYPE_CHECKING:
    from cbir.duplicates.results import DuplicateGroup

commands = typer.Typer()


@commands.command("duplicates", epilog="Example: cbir duplicates --keep ~/Pictures/archive --html duplicates.html")
def duplicates_command(
    similar: Annotated[
        bool, typer.Option("--similar", help="Also list pictures that differ visibly, or are offline.")
    ] = False,
    between: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="DIR DIR", help="Only pairs across these two.", readable=False)
    ] = None,
    keep: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Never list this folder's files for deletion. Repeatable.", readable=False),
    ] = None,
    paths: Annotated[bool, typer.Option("--paths", help="Print only the files that are safe to delete.")] = False,
    print0: options.Print0 = False,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write every group as CSV.", readable=False)
    ] = None,
    html: Html = None,
    workers: options.WorkerCount = None,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Group the copies of each picture, and name the best. Deleting the others loses nothing; cbir deletes none."""
    from cbir.duplicates.results import SIMILAR, safe_to_delete, without_similar
    from cbir.report.duplicates import DUPLICATE_COLUMNS, duplicate_rows, duplicate_sections, summary
    from cbir.report.files import check_page, check_table, write_table
    from cbir.report.html import write_page
    from cbir.workers.batch import BatchReader

    ending = options.path_ending(paths, print0, as_json)
    if html:
        check_page(html)
    if csv:
        check_table(csv, DUPLICATE_COLUMNS)
    index = cbir.Index.open(folder)
    with progress_bar() as progress:
        found = index.duplicates(similar=True, between=between, keep=keep or (), workers=workers, progress=progress)
        groups = found if similar else without_similar(found)
        alike = {copy.path for group in found for copy in group.pictures if copy.relation in SIMILAR}
        safe, headline = safe_to_delete(groups), summary(groups, len(index))
        notes = [_next_step(between, keep or [], folder)] if safe else []
        if alike and not similar:
            notes.append(
                f"Not shown: {counted(len(alike), 'similar picture')}, edited or offline. --similar lists them."
            )
        if html:
            write_page(html, "Duplicates", duplicate_sections(groups, notes), headline, BatchReader(workers, progress))
            warn(f"Wrote {html}")
    if csv:
        write_table(csv, DUPLICATE_COLUMNS, duplicate_rows(groups))
        warn(f"Wrote {csv}")
    if as_json:
        print_json({"groups": [group.to_dict() for group in groups], "similar": len(alike)})
    elif ending:
        if not print_paths([copy.path for copy in safe], ending):
            raise typer.Exit(1)
    else:
        if groups:
            print_table(("Group", "Copy", "Size", "Bytes", "Picture", ""), _rows(groups), right=(0, 2, 3))
            say()
        for line in (headline, *notes):
            say(line)


def _next_step(between: tuple[Path, Path] | None, keep: list[Path], folder: Path | None) -> str:
    """The command has to carry this run's options, or it would list other files."""
    words: list[str | Path] = ["--between", *(path.absolute() for path in between)] if between else []
    for path in keep:
        words += ["--keep", path.absolute()]
    if folder:
        words += ["--index", folder.absolute()]
    command = shlex.join(["cbir", "duplicates", *map(str, words), "--print0"])
    trash = "trash" if sys.platform == "darwin" else "gio trash"
    return f"Nothing was deleted. To move the safe copies to the trash: {command} | xargs -0 -r {trash}"


def _rows(groups: list[DuplicateGroup]) -> Iterator[tuple[object, ...]]:
    from cbir.duplicates.results import CONFIRMED

    for number, group in enumerate(groups, start=1):
        for copy in group.pictures:
            is_best = copy is group.best
            remark = "kept" if copy.relation in CONFIRMED and not copy.safe else ""
            facts = copy.relation, f"{copy.width}x{copy.height}", format_size(copy.bytes), path_link(copy.path)
            yield number if is_best else "", *facts, group.reason if is_best else remark
            if copy.raw:
                yield "", "its RAW", "", "", path_link(copy.raw), ""
