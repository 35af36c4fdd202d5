"""`cbir index` and `cbir remove`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cbir
from cbir.cli import options
from cbir.cli.terminal import confirmer, print_json, progress_bar, say, short_path, warn
from cbir.core.units import counted

if TYPE_CHECKING:
    from cbir.indexing.update import Report

commands = typer.Typer()


@commands.command("index", epilog="Example: cbir index ~/Pictures --exclude 'screenshots/'")
def index_command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Files and folders. With none, every root is scanned again.", readable=False),
    ] = None,
    features: options.Features = None,
    saliency: options.Saliency = None,
    threshold: options.Threshold = None,
    max_features: options.MaxFeatures = None,
    min_features: options.MinFeatures = None,
    sampling: options.Sampling = None,
    weight_floor: options.WeightFloor = None,
    assignment: options.Assignment = None,
    soft_width: options.SoftWidth = None,
    seed: options.Seed = None,
    vocabulary: Annotated[
        str | None, typer.Option(metavar="NAME", help="shipped, or own to train one on these pictures.")
    ] = None,
    compact: Annotated[
        bool | None,
        typer.Option("--compact/--no-compact", help="Less than half the size, but slower to open.", show_default=False),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|DIR", help="Add a neural model: dinov2-small, siglip-base or a folder; none drops it."
        ),
    ] = None,
    patches: Annotated[
        float | None, typer.Option(metavar="SHARE", help="The share of patches that DINOv2 computes. [default: 0.5]")
    ] = None,
    model_bits: Annotated[
        int | None, typer.Option(metavar="N", help="Bits for each value of an embedding when compact. [default: 4]")
    ] = None,
    detail: Annotated[
        int | None, typer.Option(metavar="N", help="Also describe large pictures as tiles, 0 to 3 levels. [default: 0]")
    ] = None,
    pdfs: Annotated[
        bool | None, typer.Option("--pdfs/--no-pdfs", help="Index each page of PDF files.", show_default=False)
    ] = None,
    videos: Annotated[
        bool | None, typer.Option("--videos/--no-videos", help="Sample videos and animations.", show_default=False)
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="A gitignore pattern. Repeatable, and remembered.")
    ] = None,
    clear_excludes: Annotated[bool, typer.Option("--clear-excludes", help="Drop the remembered patterns.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Read skipped files again.")] = False,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Index everything again, to change settings.")] = False,
    workers: options.WorkerCount = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Extract on this Dask cluster instead.")
    ] = None,
    yes: options.Yes = False,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Create an index, or bring it up to date."""
    from cbir.indexing.settings import adopt_settings, require_settings
    from cbir.store.folder import Store, locate

    place = locate(folder)
    is_new = bool(paths) and not Store.exists(place)
    settings = options.overridden(
        cbir.Settings() if is_new else cbir.Index.open(place).settings,
        features=features,
        saliency=saliency,
        threshold=threshold,
        max_features=max_features,
        min_features=min_features,
        sampling=sampling,
        weight_floor=weight_floor,
        assignment=assignment,
        soft_width=soft_width,
        seed=seed,
        vocabulary=vocabulary,
        compact=compact,
        model_bits=model_bits,
    )
    rebuild = rebuild and not is_new
    index = cbir.Index.create(place, settings, exist_ok=True) if is_new else cbir.Index.open(place)
    if sampling is None and not is_new:
        settings = settings.for_rebuild(index.settings)
    if saliency or rebuild:
        from cbir.describe.recipe import check_settings, check_stored_settings

        # A user's own measure is imported only when it is named here, never because the index names it.
        (check_settings if saliency else check_stored_settings)(settings)
    if not rebuild:
        adopt_settings(index.store, settings)
        require_settings(index.settings, settings)
    try:
        with progress_bar() as progress:
            report = index.add(
                *paths or (),
                exclude=exclude or (),
                clear_excludes=clear_excludes,
                retry=retry,
                rebuild=settings if rebuild else None,
                model=model,
                patches=patches,
                detail=detail,
                pdfs=pdfs,
                videos=videos,
                workers=workers,
                scheduler=scheduler,
                confirm=confirmer(yes),
                progress=progress,
            )
    except cbir.CbirError:
        if is_new:
            index.store.delete_if_empty()
        raise
    if is_new:
        warn(f"Created the index in {place}")
    _print_report(report, as_json)


def _print_report(report: Report, as_json: bool) -> None:
    for skipped in report.skipped:
        warn(f"skipped {short_path(skipped.path)}: {skipped.reason}")
    for offline in report.offline:
        warn(f"{offline.path} is offline ({offline.reason}). Kept {counted(offline.pictures, 'picture')}.")
    if as_json:
        return print_json(report.to_dict())
    counts = {name: getattr(report, name) for name in ("added", "updated", "moved", "removed", "unchanged", "embedded")}
    parts = [f"{count:,} {name}" for name, count in (counts | {"skipped": len(report.skipped)}).items() if count]
    others = (
        f" Passed over {counted(report.other_files, 'other file')}; `cbir info --other-files` lists them."
        if report.other_files
        else ""
    )
    return say(f"Pictures: {', '.join(parts) or 'no change'}.{others}")


@commands.command("remove", epilog="Example: cbir remove ~/Pictures/private")
def remove_command(
    paths: Annotated[list[Path], typer.Argument(help="Indexed files and folders.", readable=False)],
    yes: options.Yes = False,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Forget files or folders; the pictures are not touched.

    They stay out until they are named to `cbir index` again.
    """
    removed = cbir.Index.open(folder).remove(*paths, confirm=confirmer(yes))
    if as_json:
        print_json({"removed": removed})
    else:
        say(f"Forgot {counted(removed, 'picture')}.")
