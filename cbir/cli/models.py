"""`cbir models`."""

from typing import Annotated

import typer

import cbir
from cbir.cli import options
from cbir.cli.terminal import print_json, print_table, progress_bar, say

commands = typer.Typer()


@commands.command("models", epilog="Example: cbir models dinov2-small")
def models_command(
    model: Annotated[
        str | None, typer.Argument(metavar="[NAME|DIR]", help="Get this model ready, from the hub or from a folder.")
    ] = None,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """List the neural models, or get one ready for use without a network."""
    from cbir.store.folder import Store, locate

    with progress_bar() as progress:
        models = cbir.list_models() if model is None else [cbir.prepare_model(model, progress=progress)]
    in_use = cbir.Index.open(folder).settings.model if folder or Store.exists(locate(folder)) else None
    if as_json:
        return print_json({"models": [each.to_dict() | {"in_use": each.name == in_use} for each in models]})
    rows = [
        (
            each.name,
            "pictures and words" if each.takes_words else "pictures",
            each.repository or "a folder",
            f"{each.megabytes} MB" if each.megabytes else "",
            each.licence or "",
            ("ready" if each.ready else "not fetched") + (", used by this index" if each.name == in_use else ""),
        )
        for each in models
    ]
    print_table(("Model", "Searches by", "Source", "Download", "Licence", "Here"), rows, right=(3,))
    return say("Add one to an index with `cbir index --model NAME`.")
