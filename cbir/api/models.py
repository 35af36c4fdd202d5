"""The neural models that an index can have, and getting one ready on this machine."""

from dataclasses import asdict, dataclass
from typing import Any

from cbir.core.progress import Progress, silent
from cbir.core.types import PathName
from cbir.describe.neural import MODELS, cache
from cbir.describe.neural.base import Model


@dataclass(frozen=True)
class ModelInfo:
    name: str
    dimensions: int
    takes_words: bool
    ready: bool
    """Whether it has been converted on this machine, so that it needs no network."""
    digest: str
    repository: str | None = None
    """On the Hugging Face hub. A model of your own has none, nor the fields below."""
    revision: str | None = None
    megabytes: int | None = None
    licence: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def list_models() -> list[ModelInfo]:
    """Those that cbir can download."""
    return list(map(_info, MODELS.values()))


def prepare_model(model: PathName, *, progress: Progress = silent) -> ModelInfo:
    """Download a model by its name, or read it from a folder, and convert it. It is done once for a machine."""
    return _info(cache.prepare(model, progress))


def _info(model: Model) -> ModelInfo:
    ready = cache.folder_of(model).is_dir()
    return ModelInfo(model.name, model.dimensions, model.takes_words, ready, model.digest, *model.source or ())
