"""Tiny models with random weights, saved as their publishers save the real ones."""

import io
import json

import numpy as np
import sentencepiece
from safetensors.numpy import save_file

WIDTH, HEADS, LAYERS, SIDE, PATCH = 32, 2, 2, 16, 4
TOKENS, VOCABULARY = 16, 40
SIZES = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": LAYERS, "layer_norm_eps": 1e-6}
PICTURE_SIZES = SIZES | {"image_size": SIDE, "patch_size": PATCH}


class Weights(dict):
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def add(self, name, *shape, mean=0.0, spread=0.1):
        self[name] = self.random.normal(mean, spread, shape).astype(np.float32)

    def linear(self, name, outputs=WIDTH, *inputs):
        inputs = inputs or (WIDTH,)
        self.add(f"{name}.weight", outputs, *inputs, spread=np.prod(inputs) ** -0.5)
        self.add(f"{name}.bias", outputs)

    def norm(self, name):
        self.add(f"{name}.weight", WIDTH, mean=1)
        self.add(f"{name}.bias", WIDTH)

    def mlp(self, name):
        self.linear(f"{name}.mlp.fc1", 2 * WIDTH)
        self.linear(f"{name}.mlp.fc2", WIDTH, 2 * WIDTH)

    def save(self, folder, config):
        folder.mkdir(parents=True)
        save_file(self, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(config))
        return folder


def tiny_dinov2(folder, seed=0):
    weights = Weights(seed)
    weights.add("embeddings.cls_token", 1, 1, WIDTH)
    weights.add("embeddings.position_embeddings", 1, 1 + (SIDE // PATCH) ** 2, WIDTH)
    weights.linear("embeddings.patch_embeddings.projection", WIDTH, 3, PATCH, PATCH)
    for name in (f"encoder.layer.{number}" for number in range(LAYERS)):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            weights.linear(f"{name}.attention.{part}")
        for number in (1, 2):
            weights.norm(f"{name}.norm{number}")
            weights.add(f"{name}.layer_scale{number}.lambda1", WIDTH, mean=1)
        weights.mlp(name)
    weights.norm("layernorm")
    return weights.save(folder, PICTURE_SIZES | {"model_type": "dinov2"})


def tiny_siglip(folder):
    weights = Weights(0)
    weights.linear("vision_model.embeddings.patch_embedding", WIDTH, 3, PATCH, PATCH)
    weights.add("vision_model.embeddings.position_embedding.weight", (SIDE // PATCH) ** 2, WIDTH)
    weights.add("text_model.embeddings.token_embedding.weight", VOCABULARY, WIDTH, spread=1)
    weights.add("text_model.embeddings.position_embedding.weight", TOKENS, WIDTH)
    for name in (f"{half}_model.encoder.layers.{n}" for half in ("vision", "text") for n in range(LAYERS)):
        for part in ("q", "k", "v", "out"):
            weights.linear(f"{name}.self_attn.{part}_proj")
        for number in (1, 2):
            weights.norm(f"{name}.layer_norm{number}")
        weights.mlp(name)
    for name in ("vision_model.post_layernorm", "vision_model.head.layernorm", "text_model.final_layer_norm"):
        weights.norm(name)
    weights.add("vision_model.head.probe", 1, 1, WIDTH, spread=1)
    weights.add("vision_model.head.attention.in_proj_weight", 3 * WIDTH, WIDTH, spread=WIDTH**-0.5)
    weights.add("vision_model.head.attention.in_proj_bias", 3 * WIDTH)
    weights.linear("vision_model.head.attention.out_proj")
    weights.mlp("vision_model.head")
    weights.linear("text_model.head")
    text = SIZES | {"max_position_embeddings": TOKENS}
    weights.save(folder, {"model_type": "siglip", "vision_config": PICTURE_SIZES, "text_config": text})
    sentences = [f"a {colour} {thing}" for colour in ("red", "blue", "grey") for thing in ("bicycle", "cat", "rocket")]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=(tokeniser := io.BytesIO()),
        model_type="bpe",
        vocab_size=VOCABULARY,
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(tokeniser.getvalue())
    return folder
