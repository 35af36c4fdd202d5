"""Options that several commands share."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import cbir
from cbir.core.errors import UsageError
from cbir.core.settings import Settings

_DEFAULT = Settings()


def _setting(field: str, text: str, metavar: str) -> Any:
    """Left out, it is None, which stands for the index's own value."""
    return typer.Option(help=f"{text} [default: {getattr(_DEFAULT, field)}]", metavar=metavar, show_default=False)


IndexFolder = Annotated[
    Path | None,
    typer.Option("--index", metavar="DIR", help="The index. [default: $CBIR_INDEX, else the nearest index/]"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Agree to every question.")]
Paths = Annotated[bool, typer.Option("--paths", help="Print only the paths, one a line.")]
Print0 = Annotated[bool, typer.Option("--print0", "-0", help="Like --paths, ended by NUL for xargs -0.")]
Top = Annotated[int, typer.Option(metavar="N", help="How many results.")]
WorkerCount = Annotated[
    int | None, typer.Option("--workers", metavar="N", help="Worker processes. [default: one a core]")
]

Features = Annotated[
    str | None, _setting("features", "sift, surf, color or dense-sift; color:16 has a 16x16 grid.", "NAME")
]
MEASURE_NAMES = "gbvs, contextual, contextual-location, harris, discriminative, uniform, or your own module:function."
Saliency = Annotated[str | None, _setting("saliency", MEASURE_NAMES, "NAME")]
OwnSaliency = Annotated[
    str | None, typer.Option("--saliency", metavar="MODULE:FUNCTION", help="The index's own measure, if it is yours.")
]
Threshold = Annotated[float | None, _setting("threshold", "Drop features less salient than this, 0 to 1.", "T")]
MaxFeatures = Annotated[int | None, _setting("max_features", "The most features a picture; 0 for no cap.", "N")]
MinFeatures = Annotated[int | None, _setting("min_features", "Keep this many whatever the threshold.", "N")]
Sampling = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="learnt, weighted, sorted or sequential. [default: learnt; weighted for grids]"),
]
WeightFloor = Annotated[float | None, _setting("weight_floor", "Sampling adds this to each saliency.", "W")]
Assignment = Annotated[str | None, _setting("assignment", "hard or soft, for the measures that use words.", "NAME")]
SoftWidth = Annotated[float | None, _setting("soft_width", "The sigma of soft assignment; 0 for the usual.", "S")]
Seed = Annotated[int | None, _setting("seed", "Seeds the sampling.", "N")]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave."""
    return {field: value for field, value in options.items() if value is not None}


def overridden(settings: Settings, **options: Any) -> Settings:
    return replace(settings, **given(**options))


def trusting(index: cbir.Index, saliency: str | None) -> cbir.Index:
    """The index, with the user's own measure allowed to run. That has to be the one that it was made with."""
    if saliency is None:
        return index
    return cbir.Index.create(index.folder, overridden(index.settings, saliency=saliency), exist_ok=True)


def path_ending(paths: bool, print0: bool, as_json: bool) -> str:
    """What follows each bare path, or "" if the output is not bare paths."""
    if as_json and (paths or print0):
        raise UsageError(f"--json and {'--print0' if print0 else '--paths'} are two forms of output: give only one")
    if print0:
        return "\0"
    return "\n" if paths else ""


def parse_numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in re.split(r"[,;\s]+", text.strip("()[] "))]
    except ValueError:
        raise UsageError(f"{option} is {text!r}: give numbers with commas between them") from None


def parse_box(text: str | None) -> tuple[float, float, float, float] | None:
    if text is None:
        return None
    edges = parse_numbers("--box", text)
    if len(edges) != 4:
        raise UsageError(f"--box is {text!r}: give four numbers, X1,Y1,X2,Y2")
    return edges[0], edges[1], edges[2], edges[3]
