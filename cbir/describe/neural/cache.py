"""Each model is converted once for a machine, and kept in a folder that is named by its digest."""

import importlib.util
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from cbir.core.arguments import as_path
from cbir.core.cache import cache_folder
from cbir.core.errors import CbirError, missing_extra
from cbir.core.progress import Progress, silent
from cbir.core.scratch import scratch_folder
from cbir.core.types import PathName
from cbir.describe.neural import find_model, get_model, weights
from cbir.describe.neural.base import Model

_CONVERSION = 1  # raise it when the graphs or their inputs change
_PACKAGES = ("onnxruntime", "onnx", "safetensors", "sentencepiece", "huggingface_hub")

log = logging.getLogger("cbir")


def folder_of(model: Model) -> Path:
    return cache_folder() / "models" / f"{model.digest}-{_CONVERSION}"


def prepare(choice: PathName, progress: Progress = silent) -> Model:
    """Make a model ready to run, given its name or a folder of its weights."""
    named = as_path(choice)
    model, source = find_model(named.lower()), None
    if model is None and os.path.isdir(named):
        source = Path(named)
        model = weights.identify(source)
    model = model or get_model(named)
    _require_extra(model)
    if not folder_of(model).is_dir():
        if model.source and not source:
            log.info("Fetching %s (%d MB, %s) and converting it, once.", model.name, *model.source[2:])
        install(model, weights.converted(model, source or weights.download(model, progress)))
    return model


def install(model: Model, files: Iterable[tuple[str, bytes]]) -> None:
    """The folder appears whole or not at all, however many processes do this at once."""
    folder = folder_of(model)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder.parent) as scratch:
            (made := scratch / "model").mkdir()
            for name, content in files:
                with open(made / name, "wb") as stream:
                    stream.write(content)
                    stream.flush()
                    os.fsync(stream.fileno())
            made.rename(folder)
    except OSError as error:
        if not folder.is_dir():
            raise CbirError(
                f"cannot keep the model in {folder.parent} ({error.strerror}): "
                "make room there, or set XDG_CACHE_HOME to a folder that can be written"
            ) from error


def contents(model: Model) -> dict[str, bytes]:
    """The files of a prepared model, for another machine."""
    return {file.name: file.read_bytes() for file in folder_of(model).iterdir()}


def with_installed[T](name: str, files: Mapping[str, bytes], job: Callable[[str], T], path: str) -> T:
    """Run a job on a machine that may lack its model."""
    if not folder_of(model := get_model(name)).is_dir():
        install(model, files.items())
    return job(path)


def _require_extra(model: Model) -> None:
    if not all(map(importlib.util.find_spec, _PACKAGES)):
        raise CbirError(missing_extra("neural", f"the model {model.name}"))
