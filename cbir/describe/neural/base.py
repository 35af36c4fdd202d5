"""What a model is, and what its architecture has to provide."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

if TYPE_CHECKING:
    from cbir.describe.neural.graph import Graph

CONFIG, WEIGHTS = "config.json", "model.safetensors"

Config = Mapping[str, Any]
"""The content of config.json."""
Inputs = dict[str, np.ndarray]


class Linear(NamedTuple):
    weight: np.ndarray
    """Outputs × inputs."""
    bias: np.ndarray

    def scaled(self, gains: np.ndarray) -> Linear:
        return Linear(self.weight * gains[:, None], self.bias * gains)


class Block(NamedTuple):
    """One layer of a transformer's encoder. The norms are given by the names of their weights."""

    attention_norm: str
    query_key_value: list[Linear]
    attention_output: Linear
    mlp_norm: str
    expand: Linear
    contract: Linear


class TextEncoder(NamedTuple):
    build: Callable[[Graph, Config], str]
    inputs: Callable[[str, Path, Config], Inputs]
    """Words, and a folder that holds the architecture's files → the graph's inputs."""


@dataclass(frozen=True)
class Architecture:
    name: str
    """The `model_type` in config.json."""
    dimensions: Callable[[Config], int]
    build: Callable[[Graph, Config], str]
    """Adds the picture's encoder to a graph, and returns the name of its embedding."""
    inputs: Callable[[np.ndarray, np.ndarray, float, Config], Inputs]
    """RGB pixels, their saliency map, and the share of the patches to compute → the graph's inputs."""
    sharpness: float
    """A picture's score is multiplied by exp(sharpness × cosine)."""
    smaller: Callable[[np.ndarray, np.ndarray, float, Config], Inputs] | None = None
    """As `inputs`, but with every patch of a smaller picture. None if the model always needs all of its patches."""
    text: TextEncoder | None = None
    files: tuple[str, ...] = (CONFIG, WEIGHTS)
    """All that is read of a repository. None of them holds code."""

    @property
    def drops_patches(self) -> bool:
        return self.smaller is not None


class Source(NamedTuple):
    """Where its publisher keeps a model on the Hugging Face hub."""

    repository: str
    revision: str
    megabytes: int
    licence: str


@dataclass(frozen=True)
class Model:
    name: str
    architecture: Architecture
    dimensions: int
    digest: str
    """Of the architecture's files."""
    source: Source | None = None

    @property
    def takes_words(self) -> bool:
        return self.architecture.text is not None


def resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    is_reduced = width <= pixels.shape[1] and height <= pixels.shape[0]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if is_reduced else cv2.INTER_CUBIC)


def patches_of(pixels: np.ndarray, side: int) -> np.ndarray:
    """A row of bytes for each square patch, in reading order."""
    rows, columns = pixels.shape[0] // side, pixels.shape[1] // side
    return pixels.reshape(rows, side, columns, side * 3).swapaxes(1, 2).reshape(rows * columns, -1)
