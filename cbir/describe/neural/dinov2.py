"""DINOv2: Oquab et al., TMLR 2024. Only the most salient patches are computed.

Each patch carries its own position, so any subset of them can go in. The picture keeps its shape, and is not cropped.
"""

import functools
import math
from typing import TYPE_CHECKING

import cv2
import numpy as np

from cbir.describe.neural.base import Architecture, Block, Config, Inputs, patches_of, resized

if TYPE_CHECKING:
    from cbir.describe.neural.graph import Graph

_PATCHES = 256  # a picture is cut into about so many, as the authors' 224 px square is
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _build(graph: Graph, config: Config) -> str:
    width, side, epsilon = config["hidden_size"], _positions_a_side(config), config["layer_norm_eps"]
    positions = graph.tensor("embeddings.position_embeddings")
    # The learnt positions are a square grid, which two products stretch to the picture's own.
    table = graph.op("MatMul", graph.input("down", np.float32, None, side), positions[0, 1:].reshape(side, -1))
    across = graph.input("across", np.float32, None, side)
    table = graph.op("Reshape", graph.op("MatMul", across, graph.op("Reshape", table, [-1, side, width])), [-1, width])
    tokens = graph.patch_tokens("embeddings.patch_embeddings.projection", _MEAN, _DEVIATION)
    tokens = graph.op("Add", tokens, graph.op("Gather", table, graph.input("kept", np.int64, None)))
    tokens = graph.op("Concat", graph.tensor("embeddings.cls_token") + positions[:, :1], tokens, axis=1)
    layers = config["num_hidden_layers"]
    for number in range(layers):
        only = 0 if number == layers - 1 else None
        tokens = graph.encode(tokens, _block(graph, number), config["num_attention_heads"], "Gelu", epsilon, only)
    return graph.norm(tokens, "layernorm", epsilon)


def _block(graph: Graph, number: int) -> Block:
    name = f"encoder.layer.{number}"
    return Block(
        f"{name}.norm1",
        [graph.layer(f"{name}.attention.attention.{part}") for part in ("query", "key", "value")],
        graph.layer(f"{name}.attention.output.dense").scaled(graph.tensor(f"{name}.layer_scale1.lambda1")),
        f"{name}.norm2",
        graph.layer(f"{name}.mlp.fc1"),
        graph.layer(f"{name}.mlp.fc2").scaled(graph.tensor(f"{name}.layer_scale2.lambda1")),
    )


def _salient_patches(
    pixels: np.ndarray, saliency: np.ndarray, share: float, config: Config, patches: int = _PATCHES
) -> Inputs:
    height, width, _ = pixels.shape
    rows = min(max(round(math.sqrt(patches * height / width)), 1), patches)
    columns, side = min(max(round(patches / rows), 1), patches), config["patch_size"]
    by_saliency = np.argsort(-cv2.resize(saliency, (columns, rows), interpolation=cv2.INTER_AREA), None, "stable")
    kept = np.sort(by_saliency[: math.ceil(share * rows * columns)])
    return {
        "patches": patches_of(resized(pixels, columns * side, rows * side), side)[None, kept],
        "kept": kept,
        "down": _stretching(_positions_a_side(config), rows),
        "across": _stretching(_positions_a_side(config), columns),
    }


def _smaller_picture(pixels: np.ndarray, saliency: np.ndarray, share: float, config: Config) -> Inputs:
    return _salient_patches(pixels, saliency, 1, config, math.ceil(share * _PATCHES))


def _positions_a_side(config: Config) -> int:
    return config["image_size"] // config["patch_size"]


@functools.cache
def _stretching(old: int, new: int) -> np.ndarray:
    """New × old: the weights of bicubic interpolation along one axis."""
    return cv2.resize(np.eye(old, dtype=np.float32), (old, new), interpolation=cv2.INTER_CUBIC)


def _dimensions(config: Config) -> int:
    return config["hidden_size"]


ARCHITECTURE = Architecture("dinov2", _dimensions, _build, _salient_patches, sharpness=30, smaller=_smaller_picture)
