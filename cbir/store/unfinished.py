"""The embeddings made so far for a model that is being added. They are kept by content, so a file may move."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cbir.core.arrays import pack_arrays, unpack_arrays
from cbir.core.settings import Settings
from cbir.store.catalogue import UNFINISHED_ASSETS, Asset
from cbir.store.folder import Store

_WANTED = "wanted"


def wanted_settings(store: Store) -> Settings | None:
    """The index's settings with the model that is being added, if one is."""
    with store.database.reading():
        asset = store.catalogue.asset(UNFINISHED_ASSETS, _WANTED)
        return replace(store.catalogue.settings(), **asset.details) if asset else None


def begin(store: Store, settings: Settings) -> dict[bytes, np.ndarray]:
    """Note which model is wanted. Returns the embeddings that an earlier run made for it."""
    if (wanted := wanted_settings(store)) and wanted.embeds_as(settings):
        batches = (unpack_arrays(a.data) for a in store.catalogue.assets(UNFINISHED_ASSETS) if a.name != _WANTED)
        return {d.tobytes(): e for batch in batches for d, e in zip(batch["digests"], batch["embeddings"], strict=True)}
    details = {"model": settings.model, "patches": settings.patches}
    with store.database.writing():
        abandon(store)
        store.catalogue.put_assets([Asset(UNFINISHED_ASSETS, _WANTED, b"", details)])
    return {}


def save(store: Store, embeddings: Mapping[bytes, np.ndarray]) -> None:
    if embeddings:
        digests = np.array([np.frombuffer(digest, np.uint8) for digest in embeddings])
        data = pack_arrays({"digests": digests, "embeddings": np.array(list(embeddings.values()))})
        store.catalogue.put_assets([Asset(UNFINISHED_ASSETS, next(iter(embeddings)).hex(), data, {})])


def abandon(store: Store) -> None:
    store.catalogue.delete_assets(UNFINISHED_ASSETS)
