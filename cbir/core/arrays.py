"""Named arrays as bytes: the one format for everything learnt. It never uses pickle."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from cbir.core.errors import DamagedIndexError

Arrays = Mapping[str, np.ndarray]


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(data: bytes) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            return dict(archive)
    except Exception as error:  # the archive has checksums, but its readers raise anything on a damaged header
        raise DamagedIndexError(
            f"a model stored in the index is damaged ({error}): restore a backup, or make the model again"
        ) from error
