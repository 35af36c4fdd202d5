"""`cbir show`."""

import os
from pathlib import Path
from typing import Annotated

import typer

import cbir
from cbir.cli import options
from cbir.cli.terminal import print_json, print_table, progress_bar, say, short_path

commands = typer.Typer()


@commands.command("show", epilog="Example: cbir show photo.jpg --saliency gbvs,harris --threshold 0.3,0.6")
def show_command(
    image: Annotated[Path, typer.Argument(help="The picture.", readable=False)],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The PNG to write. [default: ./IMAGE-saliency.png]"),
    ] = None,
    saliency: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help=f"{options.MEASURE_NAMES} Several go side by side.")
    ] = None,
    threshold: Annotated[
        list[str] | None, typer.Option(metavar="T,...", help="From 0 to 1. Several go side by side.")
    ] = None,
    object_name: Annotated[
        str | None, typer.Option("--object", metavar="NAME", help="Colour each feature by this model's vote.")
    ] = None,
    features: options.Features = None,
    max_features: options.MaxFeatures = None,
    min_features: options.MinFeatures = None,
    sampling: options.Sampling = None,
    weight_floor: options.WeightFloor = None,
    assignment: options.Assignment = None,
    soft_width: options.SoftWidth = None,
    seed: options.Seed = None,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Draw a picture's saliency, and the features that are kept and dropped.

    Settings that are left out are the index's, if there is one.
    """
    settings = options.given(
        features=features,
        max_features=max_features,
        min_features=min_features,
        sampling=sampling,
        weight_floor=weight_floor,
        assignment=assignment,
        soft_width=soft_width,
        seed=seed,
    )
    try:
        index = cbir.Index.open(folder)
    except cbir.NoIndexError:
        if folder or object_name is not None:
            raise
        index = None
    with progress_bar() as progress:
        overlay = cbir.show(
            image,
            output or f"{image.stem[:60]}-saliency.png",
            saliency=[name.strip() for names in saliency or () for name in names.split(",")],
            threshold=[value for text in threshold or () for value in options.parse_numbers("--threshold", text)],
            index=index,
            object=object_name,
            progress=progress,
            **settings,
        )
    if as_json:
        return print_json({"image": os.path.abspath(image), **overlay.to_dict()})
    headers = ["Saliency", "Threshold", "Kept", "Dropped"]
    if object_name is not None:
        headers.append("On object")
    rows = [(p.saliency, f"{p.threshold:g}", p.kept, p.dropped, p.on_object)[: len(headers)] for p in overlay.panels]
    print_table(headers, rows, right=(1, 2, 3, 4))
    return say(f"Wrote {short_path(str(overlay.path))}")
