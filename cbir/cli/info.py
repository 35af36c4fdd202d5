"""`cbir info`."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

import cbir
from cbir.cli import options
from cbir.cli.terminal import print_json, print_table, short_path
from cbir.core.budget import limits_text
from cbir.core.interface import option
from cbir.core.units import counted, format_size

commands = typer.Typer()


@commands.command("info", epilog="Example: cbir info --check")
def info_command(
    check: Annotated[
        bool, typer.Option("--check", help="Verify the catalogue and the segments; rebuild damaged segments.")
    ] = False,
    other_files: Annotated[bool, typer.Option("--other-files", help="List the files that are no pictures.")] = False,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Show an index's counts, size, settings and skipped files."""
    index = cbir.Index.open(folder)
    rebuilt = index.check() if check else None
    info = index.info()
    others = index.other_files() if other_files else []
    if as_json:
        content = info.to_dict()
        if check:
            content["rebuilt_segments"] = rebuilt
        if other_files:
            content["other_paths"] = others
        return print_json(content)
    pictures, effort = max(info.images, 1), info.effort
    effort_text = f"{effort.picture_size} px, {effort.features} features, a shortlist of {effort.shortlist}"
    sections: dict[str, list[Any]] = {
        "Index": [info.index],
        "Pictures": [f"{info.images:,}"],
        "Items": [f"{info.items:,}"] if info.items else [],
        "Features": [f"{info.features:,} ({info.features / pictures:,.0f} a picture)"],
        "Size": [f"{format_size(info.bytes)} ({format_size(info.bytes / pictures)} a picture)"],
        "Settings": [" ".join(option(key, value) for key, value in _in_use(info.settings).items())],
        "Unfinished": [f"adding {info.unfinished_model}; `cbir index` goes on with it"]
        if info.unfinished_model
        else [],
        "Queries": [effort_text] if effort != cbir.Effort() else [],
        "Budget": [limits_text(cbir.Budget(**info.budget).limits)] if info.budget else [],
        "Roots": info.roots,
        "Excluded": info.excludes,
        "Removed": info.removed,
        "Not pictures": [counted(info.other_files, "file"), *map(short_path, others)] if info.other_files else [],
        "Skipped": [f"{short_path(skipped.path)}: {skipped.reason}" for skipped in info.skipped],
        "Check": [] if rebuilt is None else [f"rebuilt {counted(rebuilt, 'segment')}" if rebuilt else "sound"],
    }
    rows = [("" if i else title, line) for title, lines in sections.items() for i, line in enumerate(lines)]
    return print_table(("", ""), rows)


def _in_use(settings: cbir.Settings) -> dict[str, Any]:
    """Less the settings of a model that the index does not have."""
    unused = {"model_bits"} if not settings.compact else set()
    if not settings.has_model:
        unused = {"model", "patches", "model_bits"}
    return {field: value for field, value in asdict(settings).items() if field not in unused}
