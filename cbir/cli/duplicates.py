"""`cbir duplicates`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

import cbir
from cbir.cli import options
from cbir.cli.previews import Html
from cbir.cli.terminal import counted, path_link, print_json, print_table, progress_bar, say, short_path, warn
from cbir.core.units import format_size

if TYPE_CHECKING:
    from cbir.duplicates.groups import DuplicateGroup

commands = typer.Typer()


@commands.command("duplicates", epilog="Example: cbir duplicates --html duplicates.html")
def duplicates_command(html: Html = None, folder: options.IndexFolder = None, as_json: options.Json = False) -> None:
    """Group copies and near-copies, and name the best of each group. Nothing is deleted."""
    from cbir.report.duplicates import group_section
    from cbir.report.files import check_page
    from cbir.report.html import write_page

    if html:
        check_page(html)
    index = cbir.Index.open(folder)
    with progress_bar() as progress:
        groups = index.duplicates(progress=progress)
    summary = _summary(groups, len(index))
    if as_json:
        print_json({"groups": [group.to_dict() for group in groups]})
    else:
        if groups:
            print_table(("Group", "Copy", "Size", "Bytes", "Picture"), _rows(groups), right=(0, 2, 3))
            say()
        say(summary)
    if missing := [group.best.path for group in groups if not os.path.exists(group.best.path)]:
        warn(
            f"The best copy is offline or gone in {counted(len(missing), 'group')}, such as {short_path(missing[0])}. "
            "Connect its drive or run `cbir index` before you delete anything."
        )
    if html:
        write_page(html, "Duplicates", [group_section(*numbered) for numbered in enumerate(groups, start=1)], summary)
        warn(f"Wrote {html}")


def _summary(groups: list[DuplicateGroup], pictures: int) -> str:
    if not groups:
        return f"No duplicates among {counted(pictures, 'picture')}."
    others = [copy for group in groups for copy in group.pictures[1:]]
    return (
        f"{counted(len(groups), 'group')} among {counted(pictures, 'picture')}. Beside the best copies: "
        f"{counted(len(others), 'picture')}, {format_size(sum(copy.bytes for copy in others))}. "
        "Nothing was deleted. Look before you do: forms and charts that differ little can pass for copies."
    )


def _rows(groups: list[DuplicateGroup]) -> Iterator[tuple[object, ...]]:
    for number, group in enumerate(groups, start=1):
        for copy in group.pictures:
            size = f"{copy.width}x{copy.height}"
            yield (
                number if copy is group.best else "",
                copy.relation,
                size,
                format_size(copy.bytes),
                path_link(copy.path),
            )
            if copy.raw:
                yield "", "its RAW", "", "", path_link(copy.raw)
