"""`cbir query`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cbir
from cbir.cli import options
from cbir.cli.terminal import complain, print_json, print_table, progress_bar, say, short_path

if TYPE_CHECKING:
    from cbir.search.results import Answer, Result

commands = typer.Typer()


@commands.command("query", epilog="Example: cbir query photo.jpg --box 100,80,420,300 --verified-only")
def query_command(
    images: Annotated[list[Path], typer.Argument(help="Pictures, or folders of them.", readable=False)],
    top: options.Top = 10,
    box: Annotated[
        str | None, typer.Option(metavar="X1,Y1,X2,Y2", help="Search for this part, in pixels of the upright picture.")
    ] = None,
    verified_only: Annotated[
        bool, typer.Option("--verified-only", help="List only geometrically verified matches.")
    ] = False,
    ranking: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="votes, or bof for plain tf-idf. [default: votes; bof for dense features]"),
    ] = None,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Find the indexed pictures that are like these."""
    index, failed = cbir.Index.open(folder), False
    with progress_bar() as progress:
        for answer in index.query_many(
            images, top=top, box=options.parse_box(box), verified_only=verified_only, ranking=ranking, progress=progress
        ):
            if answer.error:
                complain(answer.error)
                failed = True
            if as_json:
                print_json(answer.to_dict())
            elif not answer.error:
                _print_answer(answer)
    if failed:
        raise typer.Exit(1)


def _print_answer(answer: Answer) -> None:
    say(f"{short_path(answer.query or 'the picture')}{'' if answer else ': no match'}")
    if answer:
        rows = [_row(number, result) for number, result in enumerate(answer, start=1)]
        print_table(("#", "Score", "Verified", "Size", "Region", "Picture"), rows, right=(0, 1, 3))
        say()


def _row(number: int, result: Result) -> tuple[object, ...]:
    verified, region = "no", ""
    if result.region:
        verified = f"{result.inliers} inliers{', mirrored' * result.mirrored}"
        xs, ys = zip(*result.region, strict=True)
        edges = max(min(xs), 0), max(min(ys), 0), min(max(xs), result.width), min(max(ys), result.height)
        region = ",".join(f"{edge:.0f}" for edge in edges)
    return (number, f"{result.score:.3f}", verified, f"{result.width}x{result.height}", region, short_path(result.path))
