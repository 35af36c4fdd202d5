"""A neural model's embedding, as a global descriptor.

It is stored rotated, which keeps every cosine but evens out the values: a few of a model's own are many times the
rest, and would take all of the precision.
"""

import functools
import hashlib
import math

import numpy as np

from cbir.core.settings import Settings
from cbir.describe.descriptors.base import GlobalDescriptor, Scene
from cbir.describe.neural import get_model
from cbir.describe.neural.base import Model

_SPREAD = 32  # the root mean square of the stored bytes
# Near the best steps for normally distributed values. Each set's thresholds are among the next one's, so a compact
# index can be pruned to fewer bits.
_LEVELS = {1: (-26, 26), 2: (-48, -16, 16, 48), 4: tuple(range(-60, 61, 8))}


def descriptor(settings: Settings) -> GlobalDescriptor:
    model = get_model(settings.model)
    return GlobalDescriptor(
        functools.partial(_describe, model, settings.patches),
        model.dimensions,
        lambda cosines: np.exp(model.architecture.sharpness * (cosines - 1)),
        version=lambda: model.digest,
        levels=_LEVELS[settings.model_bits],
        as_bytes=as_bytes,
    )


def _describe(model: Model, patches: float, scene: Scene) -> np.ndarray:
    from cbir.describe.neural.encoder import encoder_of

    return encoder_of(model).picture(scene.pixels, scene.saliency, patches)


def as_bytes(embedding: np.ndarray) -> np.ndarray:
    rotated = unit_length(_hartley(embedding * _signs(len(embedding))))
    return np.rint(rotated * _SPREAD * math.sqrt(len(rotated))).clip(-127, 127).astype(np.int8)


def as_embeddings(stored: np.ndarray) -> np.ndarray:
    """Rows of stored bytes → unit vectors in the model's own space."""
    return unit_length(_hartley(stored.astype(np.float32)) * _signs(stored.shape[-1]))


def unit_length(vectors: np.ndarray) -> np.ndarray:
    floats = vectors.astype(np.float32, copy=False)
    return floats / np.linalg.norm(floats, axis=-1, keepdims=True).clip(1e-12)


def _hartley(vectors: np.ndarray) -> np.ndarray:
    """An orthogonal transform that is its own inverse."""
    spectrum = np.fft.fft(vectors, norm="ortho")
    return spectrum.real - spectrum.imag


@functools.cache
def _signs(count: int) -> np.ndarray:
    """Random, and part of the stored format. A hash gives the same ones under every NumPy."""
    return np.where(np.frombuffer(hashlib.shake_128(b"cbir").digest(count), np.int8) < 0, -1, 1).astype(np.float32)
