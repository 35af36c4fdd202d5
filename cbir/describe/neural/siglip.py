"""SigLIP: Zhai et al., ICCV 2023. Pictures and words share one space. It needs all of a picture's patches."""

import functools
import string
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cbir.core.errors import UsageError
from cbir.describe.neural import base
from cbir.describe.neural.base import Architecture, Block, Config, Inputs, Linear, TextEncoder, patches_of, resized

if TYPE_CHECKING:
    from cbir.describe.neural.graph import Graph

_TOKENISER = "spiece.model"
_ACTIVATION = "FastGelu"
_MIDDLE = (0.5, 0.5, 0.5)
# A published config.json leaves out whatever has its usual value.
_USUAL = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
    "image_size": 224,
    "patch_size": 16,
    "max_position_embeddings": 64,
}


def _half(config: Config, name: str) -> Config:
    return _USUAL | config[f"{name}_config"]


def _build_vision(graph: Graph, config: Config) -> str:
    vision = _half(config, "vision")
    tokens = graph.patch_tokens("vision_model.embeddings.patch_embedding", _MIDDLE, _MIDDLE)
    tokens = graph.op("Add", tokens, graph.tensor("vision_model.embeddings.position_embedding.weight"))
    tokens = _encoded(graph, tokens, "vision_model", vision)
    return _pooled(graph, graph.norm(tokens, "vision_model.post_layernorm", vision["layer_norm_eps"]), vision)


def _pooled(graph: Graph, tokens: str, vision: Config) -> str:
    """A learnt probe attends to the tokens, and its answer is the embedding."""
    name = "vision_model.head"
    weights, biases = (np.split(graph.tensor(f"{name}.attention.in_proj_{part}"), 3) for part in ("weight", "bias"))
    query, key, value = map(Linear, weights, biases, strict=True)
    probe = graph.tensor(f"{name}.probe") @ query.weight.T + query.bias
    keys, values = graph.linear(tokens, key), graph.linear(tokens, value)
    answer = graph.op("MultiHeadAttention", probe, keys, values, num_heads=vision["num_attention_heads"])
    answer = graph.linear(answer, graph.layer(f"{name}.attention.out_proj"))
    hidden = graph.norm(answer, f"{name}.layernorm", vision["layer_norm_eps"])
    hidden = graph.op(_ACTIVATION, graph.linear(hidden, graph.layer(f"{name}.mlp.fc1")))
    return graph.op("Add", answer, graph.linear(hidden, graph.layer(f"{name}.mlp.fc2")))


def _build_text(graph: Graph, config: Config) -> str:
    text = _half(config, "text")
    table = graph.tensor("text_model.embeddings.token_embedding.weight")
    tokens = graph.looked_up(table, graph.input("tokens", np.int64, 1, text["max_position_embeddings"]))
    tokens = graph.op("Add", tokens, graph.tensor("text_model.embeddings.position_embedding.weight"))
    last = _encoded(graph, tokens, "text_model", text, only=-1)
    last = graph.norm(last, "text_model.final_layer_norm", text["layer_norm_eps"])
    return graph.linear(last, graph.layer("text_model.head"), exact=True)


def _encoded(graph: Graph, tokens: str, model: str, half: Config, only: int | None = None) -> str:
    layers, heads, epsilon = half["num_hidden_layers"], half["num_attention_heads"], half["layer_norm_eps"]
    for number in range(layers):
        name = f"{model}.encoder.layers.{number}"
        block = Block(
            f"{name}.layer_norm1",
            [graph.layer(f"{name}.self_attn.{part}_proj") for part in "qkv"],
            graph.layer(f"{name}.self_attn.out_proj"),
            f"{name}.layer_norm2",
            graph.layer(f"{name}.mlp.fc1"),
            graph.layer(f"{name}.mlp.fc2"),
        )
        tokens = graph.encode(tokens, block, heads, _ACTIVATION, epsilon, only if number == layers - 1 else None)
    return tokens


def _picture_inputs(pixels: np.ndarray, saliency: np.ndarray, share: float, config: Config) -> Inputs:
    vision = _half(config, "vision")
    side = vision["image_size"] // vision["patch_size"] * vision["patch_size"]
    return {"patches": patches_of(resized(pixels, side, side), vision["patch_size"])[None]}


def _text_inputs(words: str, folder: Path, config: Config) -> Inputs:
    """The model was trained on lower case without punctuation, padded to a fixed length."""
    tokeniser, length = _tokeniser(folder), _half(config, "text")["max_position_embeddings"]
    plain = " ".join(words.lower().translate(dict.fromkeys(map(ord, string.punctuation))).split())
    tokens = tokeniser.encode(plain.encode(errors="replace"))
    if not any(tokeniser.id_to_piece(token).strip("▁") for token in tokens if token != tokeniser.unk_id()):
        raise UsageError("the text has no word that the model knows: describe the picture in English")
    if len(tokens) >= length:
        raise UsageError(f"the text has {len(tokens)} tokens, and the model's limit is {length - 1}: use fewer words")
    return {"tokens": np.array([tokens + [tokeniser.eos_id()] * (length - len(tokens))], np.int64)}


@functools.cache
def _tokeniser(folder: Path) -> Any:
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(model_proto=(folder / _TOKENISER).read_bytes())


def _dimensions(config: Config) -> int:
    return _half(config, "vision")["hidden_size"]


ARCHITECTURE = Architecture(
    "siglip",
    _dimensions,
    _build_vision,
    _picture_inputs,
    sharpness=50,
    text=TextEncoder(_build_text, _text_inputs),
    files=(base.CONFIG, base.WEIGHTS, _TOKENISER),
)
