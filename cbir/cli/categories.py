"""`cbir category`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import cbir
from cbir.cli import options
from cbir.cli.terminal import complain, print_json, print_table, progress_bar, say, short_path, warn
from cbir.cli.training import ModelName, print_confusion, print_deleted, print_skipped, print_stored
from cbir.core.units import counted, format_size

commands = typer.Typer()
group = typer.Typer(
    help="Learn classes from labelled folders, and label pictures.",
    epilog="Example: cbir category train scenes sorted/ && cbir category predict scenes photo.jpg",
    no_args_is_help=True,
)
commands.add_typer(group, name="category")


def _option(metavar: str, text: str, default: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{text} [default: {default}]", show_default=False)


@group.command("train", epilog="Example: cbir category train scenes ~/Pictures/sorted")
def train_command(
    name: ModelName,
    pictures: Annotated[Path, typer.Argument(metavar="DIR", help="Has a subfolder for each class.", readable=False)],
    features: Annotated[
        str | None,
        _option("NAMES", "Kinds of feature, with commas between.", "dense-sift,dense-sift:32,dense-sift:16,color:32"),
    ] = None,
    max_features: Annotated[int | None, _option("N", "Sample this many patches of each kind.", "0, for all")] = None,
    saliency: Annotated[
        str | None, _option("NAME", "The measure to sample by, as for `cbir index`.", "uniform")
    ] = None,
    sampling: options.Sampling = None,
    weight_floor: options.WeightFloor = None,
    assignment: Annotated[str | None, _option("NAME", "hard, or soft to share a patch among words.", "hard")] = None,
    soft_width: options.SoftWidth = None,
    bands: Annotated[int | None, _option("N", "Horizontal bands to count apart.", "2")] = None,
    root: Annotated[bool, typer.Option(help="Compare the square roots of the counts.")] = True,
    seed: options.Seed = None,
    model: Annotated[
        str | None, _option("NAME|DIR", "Learn from this neural model's embeddings, or from none.", "the index's")
    ] = None,
    workers: options.WorkerCount = None,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Learn a class from each subfolder, and store the model in the index, which is created if need be."""
    from cbir.classify.histograms import CategoryRecipe
    from cbir.store.folder import Store, locate

    given: dict[str, Any] = {
        "features": None if features is None else features.replace(",", " ").split(),
        "max_features": max_features,
        "saliency": saliency,
        "sampling": sampling,
        "weight_floor": weight_floor,
        "assignment": assignment,
        "soft_width": soft_width,
        "bands": bands,
        "seed": seed,
    }
    given = options.given(**given, root=None if root else False, model=model)
    recipe = CategoryRecipe(**given) if given else None
    place = locate(folder)
    is_new = not Store.exists(place)
    index = cbir.Index.create(place) if is_new else cbir.Index.open(place)
    try:
        with progress_bar() as progress:
            report = index.categories.train(name, pictures, recipe, workers=workers, progress=progress)
    except BaseException:
        if is_new:
            index.store.delete_if_empty()
        raise
    if is_new:
        warn(f"Created the index in {place}")
    print_skipped(report.skipped)
    if as_json:
        return print_json(report.to_dict())
    say(f"Trained on {counted(report.pictures, 'picture')} in {len(report.labels)} classes.")
    say()
    print_confusion("Held-out pictures", report.confusion)
    return print_stored(name, report.bytes, report.replaced, "cbir category predict")


@group.command("predict", epilog="Example: cbir category predict scenes holiday/")
def predict_command(
    name: ModelName,
    images: Annotated[
        list[Path] | None,
        typer.Argument(help="Pictures, or folders of them. With none, every indexed picture.", readable=False),
    ] = None,
    saliency: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Lets a model run the measure it was trained with.")
    ] = None,
    workers: options.WorkerCount = None,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Label pictures. A score below 0 means that no class clearly fits."""
    categories, rows, failed = cbir.Index.open(folder).categories, [], False
    with progress_bar() as progress:
        for found in categories.predict_many(
            name, images or None, saliency=saliency, workers=workers, progress=progress
        ):
            if found.error:
                complain(found.error)
                failed = True
            if as_json:
                print_json(found.to_dict())
            elif not found.error:
                rows.append((found.label, f"{found.score:.2f}", short_path(str(found.path))))
    if rows:
        print_table(("Label", "Score", "Picture"), rows, right=(1,))
    if failed:
        raise typer.Exit(1)


@group.command("list", epilog="Example: cbir category list")
def list_command(folder: options.IndexFolder = None, as_json: options.Json = False) -> None:
    """List the category models."""
    models = cbir.Index.open(folder).categories.list()
    if as_json:
        print_json({"models": [asdict(model) for model in models]})
    elif not models:
        say("No category models. Make one with `cbir category train`.")
    else:
        rows = [(m.name, m.pictures, f"{m.accuracy:.1%}", format_size(m.bytes), ", ".join(m.labels)) for m in models]
        print_table(("Name", "Pictures", "Accuracy", "Size", "Labels"), rows, right=(1, 2, 3))


@group.command("delete", epilog="Example: cbir category delete scenes")
def delete_command(name: ModelName, folder: options.IndexFolder = None, as_json: options.Json = False) -> None:
    """Delete a category model."""
    cbir.Index.open(folder).categories.delete(name)
    print_deleted(name, as_json)
