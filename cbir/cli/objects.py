"""`cbir object`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cbir
from cbir.cli import options
from cbir.cli.previews import Html, NoThumbnails, print_thumbnails
from cbir.cli.terminal import picture_cell, print_json, print_paths_of, print_table, progress_bar, say, warn
from cbir.cli.training import ModelName, print_confusion, print_deleted, print_skipped, print_stored
from cbir.core.units import counted, format_size

if TYPE_CHECKING:
    from cbir.classify.finding import Sighting

commands = typer.Typer()
group = typer.Typer(
    help="Teach the index an object, and find the pictures that show it.",
    epilog="Example: cbir object train horse --positive horses/ && cbir object find horse",
    no_args_is_help=True,
)
commands.add_typer(group, name="object")


@group.command(
    "train", epilog="Example: cbir object train horse --positive horses/ --negative fields/ --boxes boxes.csv"
)
def train_command(
    name: ModelName,
    positive: Annotated[
        list[Path], typer.Option(metavar="DIR", help="Pictures of the object. Repeatable.", readable=False)
    ],
    negative: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Pictures without it. [default: drawn from the index]", readable=False),
    ] = None,
    boxes: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Crops the positives: path,x1,y1,x2,y2, in pixels.", readable=False),
    ] = None,
    workers: options.WorkerCount = None,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Learn an object from examples, and store the model in the index."""
    objects = cbir.Index.open(folder).objects
    with progress_bar() as progress:
        report = objects.train(name, positive, negative, boxes=boxes, workers=workers, progress=progress)
    print_skipped(report.skipped)
    if as_json:
        return print_json(report.to_dict())
    say(f"Trained on {counted(report.positives, 'positive')} and {counted(report.negatives, 'negative')}.")
    if not negative:
        say("The negatives are indexed pictures that do not resemble the object, so the figures below flatter it.")
    say()
    print_confusion("Features of held-out pictures", report.features)
    print_confusion(f"Held-out pictures at threshold {report.threshold:g}, AUC {report.auc:.3f}", report.pictures)
    return print_stored(name, report.bytes, report.replaced, "cbir object find")


@group.command("find", epilog="Example: cbir object find horse --top 20 --html horses.html")
def find_command(
    name: ModelName,
    top: options.Top = 10,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="T", help="Count the features this salient, 0 to 1. [default: as training picked]"),
    ] = None,
    html: Html = None,
    paths: options.Paths = False,
    print0: options.Print0 = False,
    no_thumbnails: NoThumbnails = False,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Rank the indexed pictures by the object. A score above 0 means that a picture likely shows it."""
    ending = options.path_ending(paths, print0, as_json)
    if html:
        from cbir.report.answers import shown
        from cbir.report.files import check_page
        from cbir.report.html import Card, Cards, write_page

        check_page(html)
    index = cbir.Index.open(folder)
    with progress_bar() as progress:
        found = index.objects.find(name, top=top, threshold=threshold, progress=progress)
    if html:
        cards = [
            Card(
                shown(s, index.store.catalogue),
                s.title,
                s.score,
                [s.region] if s.region else [],
                badge="Likely" if s.score > 0 else "",
            )
            for s in found
        ]
        note = "An outline shows where the votes for the object are strongest."
        write_page(html, f"Pictures of {name}", [Cards(cards, note=note)], f"Pictures searched: {len(index):,}")
        warn(f"Wrote {html}")
    if as_json:
        print_json({"object": name, "results": [asdict(sighting) for sighting in found]})
    elif not ending:
        _print_sightings(found, index, not no_thumbnails)
    elif not print_paths_of(found, ending):
        raise typer.Exit(1)


def _print_sightings(found: list[Sighting], index: cbir.Index, thumbnails: bool) -> None:
    if not found:
        return say("The index holds no pictures.")
    if thumbnails:
        print_thumbnails([str(number + 1) for number in range(len(found))], found, index)
    rows = [
        (number, f"{s.score:.3f}", "yes" if s.score > 0 else "no", _edges(s), picture_cell(s))
        for number, s in enumerate(found, start=1)
    ]
    return print_table(("#", "Score", "Likely", "Region", "Picture"), rows, right=(0, 1))


def _edges(sighting: Sighting) -> str:
    return ",".join(f"{edge:.0f}" for corner in (sighting.region or [])[::2] for edge in corner)


@group.command("list", epilog="Example: cbir object list")
def list_command(folder: options.IndexFolder = None, as_json: options.Json = False) -> None:
    """List the object models."""
    models = cbir.Index.open(folder).objects.list()
    if as_json:
        print_json({"models": [asdict(model) for model in models]})
    elif not models:
        say("No object models. Make one with `cbir object train`.")
    else:
        rows = [
            (
                *(m.name, m.positives, m.negatives, f"{m.threshold:g}", f"{m.auc:.3f}", format_size(m.bytes)),
                f"no: {m.misfit}" if m.misfit else "yes",
            )
            for m in models
        ]
        print_table(("Name", "Positives", "Negatives", "Threshold", "AUC", "Size", "Usable"), rows, right=range(1, 6))


@group.command("delete", epilog="Example: cbir object delete horse")
def delete_command(name: ModelName, folder: options.IndexFolder = None, as_json: options.Json = False) -> None:
    """Delete an object model."""
    cbir.Index.open(folder).objects.delete(name)
    print_deleted(name, as_json)
