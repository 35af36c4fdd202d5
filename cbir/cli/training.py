"""What `cbir object` and `cbir category` print alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from cbir.cli.terminal import print_json, print_table, say, short_path, warn
from cbir.core.units import format_size

if TYPE_CHECKING:
    from cbir.classify.validation import Confusion
    from cbir.core.types import Skipped

ModelName = Annotated[str, typer.Argument(metavar="NAME", help="The model's name.")]


def print_skipped(skipped: Sequence[Skipped]) -> None:
    for file in skipped:
        warn(f"skipped {short_path(file.path)}: {file.reason}")


def print_confusion(title: str, confusion: Confusion) -> None:
    """A row for what each thing is, and a column for what it was taken for."""
    rows = [
        (label, *(f"{count:,}" for count in counts), f"{counts[number] / sum(counts):.1%}")
        for number, (label, counts) in enumerate(zip(confusion.labels, confusion.counts, strict=True))
    ]
    say(f"{title}: {confusion.accuracy:.1%} right")
    print_table(("Is \\ taken for", *confusion.labels, "Right"), rows, right=range(1, len(rows) + 2))
    say()


def print_stored(name: str, size: int, replaced: bool, next_step: str) -> None:
    say(f"{'Replaced' if replaced else 'Stored'} the model {name} ({format_size(size)}). Use it with `{next_step}`.")


def print_deleted(name: str, as_json: bool) -> None:
    if as_json:
        print_json({"deleted": name})
    else:
        say(f"Deleted the model {name}.")
