"""Printing: results to stdout, everything else to stderr. Users' text is never taken for markup."""

import contextlib
import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from cbir.core.places import Located
from cbir.core.progress import Progress, silent
from cbir.core.units import counted

_SECONDS_A_REDRAW = 0.1


def printable(text: str) -> str:
    """Spell out whatever could steer a terminal, or could not be encoded: a file name may hold any byte."""
    return "".join(c if c.isprintable() or c in "\u200d\xa0\u202f\u3000" else ascii(c)[1:-1] for c in text)


def short_path(path: str) -> str:
    """Relative where it lies under the current folder."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def path_link(path: str) -> Any:
    """A cell for `print_table`: the short path, which a terminal opens on a click."""
    from rich.style import Style
    from rich.text import Text

    return Text.assemble((printable(short_path(path)), Style(link=Path(path).absolute().as_uri())))


def picture_cell(found: Located) -> Any:
    """A cell for `print_table`: a linked path or an item's key, with its page or its time."""
    return path_link(found.path).append(found.place_text) if found.path else f"item {found.key}{found.place_text}"


def print_paths_of(found: Sequence[Located], end: str) -> bool:
    """Each file once. An item's key is left out, as the reader would take it for a path."""
    if items := sum(each.path is None for each in found):
        warn(f"left out {counted(items, 'item')}, which are no files: --json and --csv give their keys")
    return print_paths(list(dict.fromkeys(each.path for each in found if each.path)), end)


def say(text: str = "") -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def complain(text: str) -> None:
    warn(f"error: {text}")


def print_json(value: Any) -> None:
    print(json.dumps(value), flush=True)


def print_paths(paths: Sequence[str], end: str) -> bool:
    """For another program, so a pipe gets each name's own bytes. Returns whether all could be printed."""
    for path in paths:
        if end in path:  # the reader would take it for two other files
            complain(f"left out {path}, whose name holds a line break: use --print0, with `xargs -0`")
        else:
            sys.stdout.buffer.write(os.fsencode((printable(path) if sys.stdout.isatty() else path) + end))
    sys.stdout.buffer.flush()
    return not any(end in path for path in paths)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], right: Sequence[int] = ()) -> None:
    """Cells are text, or anything Rich can draw. The columns in `right` are aligned right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=any(headers), header_style="bold")
    for number, header in enumerate(headers):
        table.add_column(Text(printable(header)), justify="right" if number in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(c))) if isinstance(c, str | int | float) else c for c in row))
    if sys.stdout.isatty():
        Console().print(table)
    else:  # a pipe has no width, so nothing is wrapped or padded
        for line in Console(width=100_000).render_lines(table, pad=False):
            print("".join(segment.text for segment in line).rstrip())


def confirmer(yes: bool) -> Callable[[str], bool]:
    """Asks on a terminal. With nobody to ask, the answer is no."""
    return lambda question: yes or (sys.stdin.isatty() and typer.confirm(printable(question), err=True))


class LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """Draws on stderr if that is a terminal. It has no thread of its own, as workers are forked under it."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress as bars
    from rich.console import Console

    display = bars.Progress(
        "{task.description}",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=sys.stdout.isatty(),
    )
    task, drawn_at = display.add_task(""), 0.0

    def report(stage: str, done: int, total: int) -> None:
        nonlocal drawn_at
        if done >= total:  # leave the screen free for questions and results
            display.stop()
        elif done == 0 or time.monotonic() > drawn_at + _SECONDS_A_REDRAW:
            if done == 0:
                display.reset(task)
            display.update(task, description=stage, completed=done, total=total)
            display.start()
            display.refresh()
            drawn_at = time.monotonic()

    try:
        yield report
    finally:
        display.stop()
