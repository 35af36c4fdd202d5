"""A record in the compact form: 13 bytes a feature, and a bit or two for each value of a global descriptor.

Packing rounds the geometry, the saliency and the descriptors, and packing again loses nothing more. Signatures
stay whole: shorter ones cost as much accuracy as the further features that they make room for bring.
"""

import functools
from collections.abc import Mapping

import numpy as np

from cbir.core.geometry import COARSE_BITS, coarse_geometry, fine_geometry
from cbir.core.records import FEATURE, Record, pack_ranks, unpack_ranks

Levels = Mapping[str, tuple[int, tuple[int, ...]]]
"""For each global descriptor: its dimensions, and the 2, 4 or 16 values that each of them is rounded to."""

# The 40 bits of `low` and `high` hold, from the bottom up: the coarse geometry, the saliency and the word.
_PACKED = np.dtype([("signature", "<u8"), ("low", "<u4"), ("high", "u1")])
_SALIENCY_BITS = 4
_WORD_SHIFT = COARSE_BITS + _SALIENCY_BITS

# Saliency is rounded down to tenths, so that the usual thresholds keep the same features in either form.
_TENTHS = (np.arange(256) * 10 // 255).astype(np.uint8)
_SALIENCY_OF_TENTHS = np.ceil(np.arange(1 << _SALIENCY_BITS) * 25.5).clip(max=255).astype(np.uint8)


def coarse_saliency(saliency: np.ndarray) -> np.ndarray:
    """The saliency bytes that the compact form gives back for these."""
    return _SALIENCY_OF_TENTHS[_TENTHS[saliency]]


def pack_record(record: Record, levels: Levels) -> bytes:
    """The descriptors, the features and their ranks, end to end. The picture's size is not included."""
    features = record.features
    bits = features["word"].astype(np.int64) << _SALIENCY_BITS | _TENTHS[features["saliency"]]
    bits = bits << COARSE_BITS | coarse_geometry(features["geometry"])
    packed = np.empty(len(features), _PACKED)
    packed["signature"], packed["low"], packed["high"] = features["signature"], bits, bits >> 32
    descriptors = (_pack_vector(record.descriptors[name], values) for name, (_, values) in levels.items())
    return b"".join([*descriptors, packed.tobytes(), pack_ranks(record.ranks)])


def unpack_record(data: bytes, size: tuple[int, int], feature_count: int, levels: Levels) -> Record:
    """Raises ValueError if the data does not hold so many features."""
    descriptors, start = {}, 0
    for name, (dimensions, values) in levels.items():
        table = _values_by_byte(values)
        length = dimensions // table.shape[1]
        descriptors[name] = table.take(np.frombuffer(data, np.uint8, length, start), axis=0).ravel()
        start += length
    packed = np.frombuffer(data, _PACKED, feature_count, start)
    low, features = packed["low"], np.empty(feature_count, FEATURE)
    features["signature"], features["geometry"] = packed["signature"], fine_geometry(low)
    features["saliency"] = _SALIENCY_OF_TENTHS.take(low >> COARSE_BITS & (1 << _SALIENCY_BITS) - 1)
    features["word"] = packed["high"].astype(np.uint16) << 32 - _WORD_SHIFT | low >> _WORD_SHIFT
    return Record(size, features, unpack_ranks(data[start + packed.nbytes :], feature_count), descriptors)


def coarsened(record: Record, levels: Levels) -> Record:
    """The record as a compact index would give it back."""
    return unpack_record(pack_record(record, levels), record.size, len(record.features), levels)


def _shifts(values: tuple[int, ...]) -> np.ndarray:
    """Where each of a byte's codes starts."""
    return np.arange(0, 8, len(values).bit_length() - 1)


def _pack_vector(vector: np.ndarray, values: tuple[int, ...]) -> bytes:
    codes, shifts = np.searchsorted(np.add(values[:-1], values[1:]) / 2, vector), _shifts(values)
    return (codes.reshape(-1, len(shifts)) @ (1 << shifts)).astype(np.uint8).tobytes()


@functools.cache
def _values_by_byte(values: tuple[int, ...]) -> np.ndarray:
    return np.array(values, np.int8)[np.arange(256)[:, None] >> _shifts(values) & len(values) - 1]
