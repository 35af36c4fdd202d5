"""The command line: a thin front over the API. A command imports what it needs only when it runs."""

import atexit
import gc
import importlib
import io
import logging
import os
import sys
import warnings

import typer

from cbir.cli.terminal import LogHandler, complain
from cbir.core.errors import CbirError, UsageError
from cbir.core.interface import running_as

# Each of these modules has a Typer named `commands`.
_COMMAND_MODULES = ("index", "query", "info", "duplicates", "show", "objects", "categories", "tune", "models", "serve")

app = typer.Typer(
    help="Find the same object, place or crop in a picture collection.",
    epilog="Example: cbir index ~/Pictures && cbir query photo.jpg",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _module in _COMMAND_MODULES:
    app.add_typer(importlib.import_module(f"cbir.cli.{_module}").commands)


def main() -> None:
    # Work is shared out picture by picture; BLAS threads would only spin, from the moment NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Loading the libraries makes many objects and no garbage; looking through them is a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    warnings.filterwarnings("ignore", module="PIL")  # odd metadata is no concern of a search
    logging.getLogger("tifffile").disabled = True
    if isinstance(sys.stdout, io.TextIOWrapper):  # as stderr already does, spell out what its encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("cbir")
    log.handlers = [LogHandler()]
    log.setLevel(logging.INFO)
    try:
        with running_as(command_line=True):
            app(prog_name="cbir")
    except CbirError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
