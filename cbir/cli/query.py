"""`cbir query`."""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cbir
from cbir.cli import options
from cbir.cli.answer_files import AnswerFiles
from cbir.cli.previews import Html, NoThumbnails, print_thumbnails
from cbir.cli.terminal import (
    complain,
    picture_cell,
    print_json,
    print_paths_of,
    print_table,
    progress_bar,
    say,
    short_path,
    warn,
)
from cbir.core.errors import PictureError, UsageError
from cbir.core.filters import parse_where
from cbir.core.progress import Progress, silent

if TYPE_CHECKING:
    from cbir.search.results import Answer, Result

commands = typer.Typer()

_STDIN = "-"
_STDIN_MEGABYTES = 1000


@commands.command("query", epilog="Example: cbir query photo.jpg --box 100,80,420,300 --html found.html")
def query_command(
    images: Annotated[
        list[str] | None, typer.Argument(help="Pictures, or folders of them; - reads a picture from stdin.")
    ] = None,
    text: Annotated[
        str | None, typer.Option(metavar="WORDS", help="Search by words instead. It needs --model siglip-base.")
    ] = None,
    top: options.Top = 10,
    box: Annotated[
        str | None, typer.Option(metavar="X1,Y1,X2,Y2", help="Search for this part, in pixels of the upright picture.")
    ] = None,
    verified_only: Annotated[
        bool, typer.Option("--verified-only", help="List only geometrically verified matches.")
    ] = False,
    min_confidence: Annotated[
        float, typer.Option(metavar="P", help="List only results that are right with at least this chance, 0 to 1.")
    ] = 0.0,
    ranking: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="votes, or bof for plain tf-idf. [default: votes; bof for dense features]"),
    ] = None,
    object_name: Annotated[
        str | None, typer.Option("--object", metavar="NAME", help="Search with the features that this model picks.")
    ] = None,
    within: Annotated[
        list[str] | None, typer.Option("--in", metavar="DIR", help="Search only in this folder. Repeatable.")
    ] = None,
    after: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only pictures taken from then on, such as 2021 or 2021-06-30.")
    ] = None,
    before: Annotated[str | None, typer.Option(metavar="DATE", help="Only pictures taken before then.")] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only items with this metadata. Repeatable.")
    ] = None,
    exclude_self: Annotated[bool, typer.Option("--exclude-self", help="Do not list the query's own file.")] = False,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the results as CSV.", readable=False)
    ] = None,
    html: Html = None,
    paths: options.Paths = False,
    print0: options.Print0 = False,
    no_thumbnails: NoThumbnails = False,
    workers: options.WorkerCount = None,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Find the indexed pictures that are like these, or that some words describe."""
    if text is None and not images:
        raise UsageError("name a picture to search for, or give --text WORDS")
    if text is not None and (images or box or verified_only or min_confidence or ranking or object_name):
        raise UsageError(
            "--text searches by words alone: leave out pictures, --box, --verified-only, --min-confidence, "
            "--ranking and --object"
        )
    ending = options.path_ending(paths, print0, as_json)
    index, part, failed = cbir.Index.open(folder), options.parse_box(box), False
    files = AnswerFiles(index, html, csv)
    filters: dict[str, Any] = {
        "within": within or None,
        "after": after,
        "before": before,
        "where": parse_where(where or ()),
    }
    request: dict[str, Any] = {
        "top": top,
        "box": part,
        "verified_only": verified_only,
        "ranking": ranking,
        "object": object_name,
        "min_confidence": min_confidence,
        "exclude_self": exclude_self,
        **filters,
    }
    piped, hint = _read_stdin() if images and _STDIN in images else b"", None
    with progress_bar() as progress:
        # On a terminal the answers show the progress themselves.
        answers = _answers(index, images or [], piped, request, workers, silent if sys.stdout.isatty() else progress)
        for answer in answers if text is None else [index.query_text(text, top=top, **filters)]:
            if answer.error:
                complain(answer.error)
                failed = True
            if as_json:
                print_json(answer.to_dict())
            elif ending:
                failed |= not print_paths_of(answer, ending)
            elif not answer.error:
                _print_answer(answer, index, not no_thumbnails, by_words=text is not None)
            hint = hint or answer.hint
            files.add(
                answer, None if text is not None else piped if answer.query == _STDIN else str(answer.query), part
            )
    if hint and not as_json:
        warn(hint)
    files.write()
    if failed:
        raise typer.Exit(1)


def _read_stdin() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("- reads a picture from stdin: pipe one in, as in `cbir query - < photo.jpg`")
    content = sys.stdin.buffer.read(_STDIN_MEGABYTES * 10**6 + 1)
    if len(content) > _STDIN_MEGABYTES * 10**6:
        raise PictureError("standard input", f"it is over the limit of {_STDIN_MEGABYTES} MB; name the file instead")
    return content


def _answers(
    index: cbir.Index, images: list[str], piped: bytes, request: dict[str, Any], workers: int | None, progress: Progress
) -> Iterator[Answer]:
    for from_stdin, names in itertools.groupby(images, lambda name: name == _STDIN):
        if not from_stdin:
            yield from index.query_many(names, workers=workers, progress=progress, **request)
            continue
        try:
            answer = replace(index.query(piped, **request), query=_STDIN)
        except PictureError as error:
            answer = cbir.Answer(_STDIN, [], 0, f"cannot read standard input: {error.reason}")
        yield from (answer for _ in names)


def _print_answer(answer: Answer, index: cbir.Index, thumbnails: bool, by_words: bool) -> None:
    name = "standard input" if answer.query == _STDIN else short_path(str(answer.query))
    say(f"{answer.query if by_words else name}{'' if answer else ': no match'}")
    if answer:
        numbered = list(enumerate(answer, start=1))
        if thumbnails:
            print_thumbnails([f"{n} verified" if r.verified else str(n) for n, r in numbered], answer, index)
        if by_words:
            rows = [(n, f"{r.score:.3f}", f"{r.width}x{r.height}", picture_cell(r)) for n, r in numbered]
            print_table(("#", "Score", "Size", "Picture"), rows, right=(0, 1, 2))
        else:
            headers = "#", "Score", "Confidence", "Verified", "Size", "Region", "Picture"
            print_table(headers, itertools.starmap(_row, numbered), right=(0, 1, 2, 4))
        say()


def _row(number: int, result: Result) -> tuple[object, ...]:
    from cbir.search.results import match_text

    verified, region = "no", ""
    if result.region:
        verified = match_text(result)
        xs, ys = zip(*result.region, strict=True)
        edges = max(min(xs), 0), max(min(ys), 0), min(max(xs), result.width), min(max(ys), result.height)
        region = ",".join(f"{edge:.0f}" for edge in edges)
    scores, size = (f"{result.score:.3f}", f"{result.confidence:.3f}"), f"{result.width}x{result.height}"
    return (number, *scores, verified, size, region, picture_cell(result))
