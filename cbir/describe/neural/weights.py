"""A model's published files: fetching them, telling which model they are, and converting them to graphs."""

import contextlib
import hashlib
import io
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cbir.core.errors import CbirError
from cbir.core.interface import command
from cbir.core.progress import Progress
from cbir.describe.neural import ARCHITECTURES, model_with
from cbir.describe.neural.base import CONFIG, WEIGHTS, Model

PICTURE_GRAPH, TEXT_GRAPH = "picture.onnx", "text.onnx"

_MEGABYTE = 10**6


def download(model: Model, progress: Progress) -> Path:
    """The folder in the hub's cache that holds the model's files, at its pinned revision."""
    from huggingface_hub import hf_hub_download

    source, files = model.source, model.architecture.files
    if source is None:
        raise CbirError(
            f"the model {model.name} came from a folder, and is not on this machine: "
            f"give that folder to {command('cbir models FOLDER')}"
        )
    bar = _progress_bar(progress, f"Downloading {model.name}, MB")
    try:
        with _silenced("huggingface_hub"):  # it logs each retry, and the message below says all that matters
            paths = [hf_hub_download(source.repository, f, revision=source.revision, tqdm_class=bar) for f in files]
    except Exception as error:  # which kinds depends on the hub's HTTP library
        cause = (
            error.strerror if isinstance(error, OSError) and error.strerror else "the hub cannot be reached, or refused"
        )
        raise CbirError(
            f"cannot download {model.name} ({cause}): fetch {', '.join(files)} from "
            f"https://huggingface.co/{source.repository}/tree/{source.revision} into a folder, "
            f"and give that to {command('cbir models FOLDER')}"
        ) from error
    folder = Path(paths[0]).parent
    if identify(folder).digest != model.digest:
        raise CbirError(
            f"the files in {folder} are not those of {model.name}: delete {folder.parents[1]}, and try again"
        )
    return folder


def identify(folder: Path) -> Model:
    """Which model a folder holds, by the digest of its files."""
    with _explained(folder):
        config = json.loads((folder / CONFIG).read_bytes())
        architecture = ARCHITECTURES.get(config["model_type"])
        if architecture is None:
            raise CbirError(
                f"{folder} holds a model of the type {config['model_type']!r}: "
                f"cbir runs only {' and '.join(ARCHITECTURES)}"
            )
        digest = hashlib.sha256()
        for name in architecture.files:
            with open(folder / name, "rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        dimensions = architecture.dimensions(config)
        if dimensions % 8:  # their signs have to fill whole bytes
            raise ValueError(f"its {dimensions} dimensions are no multiple of 8")
    return model_with(architecture.name, dimensions, digest.hexdigest()[:32])


def converted(model: Model, folder: Path, quantised: bool = True) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file that running the model takes."""
    from safetensors import safe_open

    from cbir.describe.neural.graph import Graph

    architecture = model.architecture
    builders = {PICTURE_GRAPH: architecture.build} | (
        {TEXT_GRAPH: architecture.text.build} if architecture.text else {}
    )
    with _explained(folder):
        yield from ((name, (folder / name).read_bytes()) for name in architecture.files if name != WEIGHTS)
        config = json.loads((folder / CONFIG).read_bytes())
        for name, build in builders.items():
            with safe_open(folder / WEIGHTS, "numpy") as weights:
                graph = Graph(weights.get_tensor, quantised)
                output = build(graph, config)
            yield name, graph.to_bytes(output)


@contextlib.contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise CbirError(f"{error.filename} is missing: fetch it from the model's repository") from None
    except CbirError:
        raise
    except Exception as error:
        cause = f"{CONFIG} lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise CbirError(f"cannot read the model in {folder} ({cause}): fetch its files again") from error


@contextlib.contextmanager
def _silenced(library: str) -> Iterator[None]:
    log = logging.getLogger(library)
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        log.setLevel(level)


def _progress_bar(progress: Progress, stage: str) -> Any:
    """The hub reports through a tqdm class. This one draws nothing, and tells `progress`."""
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # no thread, as the command line forks its workers

        def __init__(self, total: int | None = None, initial: int = 0, **style: Any) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO())

        def display(self, *arguments: Any, **options: Any) -> None:
            if self.total and self.total >= _MEGABYTE:
                progress(stage, self.n // _MEGABYTE, self.total // _MEGABYTE)

    return Bar
