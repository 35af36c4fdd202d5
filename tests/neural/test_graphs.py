import json

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file
from scipy.special import softmax

import cbir
from cbir.core.compact import coarsened
from cbir.core.progress import silent
from cbir.core.records import EMBEDDING, FEATURE, Record
from cbir.describe.descriptors import compact_levels, embedding
from cbir.describe.descriptors.embedding import unit_length
from cbir.describe.neural import MODELS, weights
from cbir.describe.neural.encoder import Encoder
from tests.support import needs_shared_data, painting
from tests.support.datasets import pictures
from tests.support.models import HEADS, LAYERS, PATCH, SIDE, TOKENS

FLAT = np.ones((4, 4), np.float32)
# The first values that transformers gives for every second pixel of the top left of scikit-image's astronaut.
ASTRONAUT = [-2.301, 0.060, 4.231, -1.587, 2.629, -0.979, -0.543, -1.134, -0.605, 0.867, 2.748, -0.364, -3.463, 2.953]


def encoder(source, folder, quantised):
    folder.mkdir()
    for name, content in weights.converted(model := weights.identify(source), source, quantised):
        (folder / name).write_bytes(content)
    return Encoder(model, folder)


def cosine(one, other):
    return unit_length(one) @ unit_length(other)


class PlainSiglip:
    """The paper's network, written out in NumPy."""

    def __init__(self, folder):
        self.weights = load_file(folder / "model.safetensors")

    def linear(self, x, name):
        return x @ self.weights[f"{name}.weight"].reshape(-1, x.shape[-1]).T + self.weights[f"{name}.bias"]

    def norm(self, x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def mlp(self, x, name, norm):
        h = self.linear(self.norm(x, f"{name}.{norm}"), f"{name}.mlp.fc1")
        return x + self.linear(h * (1 + np.tanh(0.7978846 * (h + 0.044715 * h**3))) / 2, f"{name}.mlp.fc2")

    @staticmethod
    def attend(*parts):
        heads = zip(*(np.split(part, HEADS, axis=1) for part in parts), strict=True)
        return np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]), axis=1) @ v for q, k, v in heads])

    def encode(self, x, half):
        x = x + self.weights[f"{half}.embeddings.position_embedding.weight"]
        for name in (f"{half}.encoder.layers.{number}" for number in range(LAYERS)):
            h = self.norm(x, f"{name}.layer_norm1")
            h = self.attend(*(self.linear(h, f"{name}.self_attn.{part}_proj") for part in "qkv"))
            x = self.mlp(x + self.linear(h, f"{name}.self_attn.out_proj"), name, "layer_norm2")
        return x

    def picture(self, pixels):
        corners = [(y, x) for y in range(0, SIDE, PATCH) for x in range(0, SIDE, PATCH)]
        x = np.array([pixels[y : y + PATCH, x : x + PATCH].transpose(2, 0, 1).ravel() for y, x in corners]) / 127.5 - 1
        x = self.encode(self.linear(x, "vision_model.embeddings.patch_embedding"), "vision_model")
        x, name = self.norm(x, "vision_model.post_layernorm"), "vision_model.head"
        layers = (np.split(self.weights[f"{name}.attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
        parts = (h @ w.T + b for h, w, b in zip((self.weights[f"{name}.probe"][0], x, x), *layers, strict=True))
        return self.mlp(self.linear(self.attend(*parts), f"{name}.attention.out_proj"), name, "layernorm")[0]

    def text(self, tokens):
        x = self.encode(self.weights["text_model.embeddings.token_embedding.weight"][tokens], "text_model")
        return self.linear(self.norm(x, "text_model.final_layer_norm")[-1], "text_model.head")


@pytest.mark.parametrize(("quantised", "least"), [(False, 0.99999), (True, 0.995)])
def test_both_halves_of_siglip_compute_the_papers_network(siglip, tmp_path, quantised, least):
    ours, plain = encoder(siglip, tmp_path / "graphs", quantised), PlainSiglip(siglip)
    pixels = np.asarray(painting(0, (SIDE, SIDE)))
    assert cosine(ours.picture(pixels, FLAT, 0.5), plain.picture(pixels)) > least
    tokens = ours.model.architecture.text.inputs("a red cat", siglip, ours.config)["tokens"][0]
    assert len(tokens) == TOKENS
    assert cosine(ours.text("A  red, CAT!"), plain.text(tokens)) > least
    assert cosine(ours.text("a blue rocket"), plain.text(tokens)) < least


def test_only_the_salient_patches_count(dinov2, tmp_path):
    ours, left_half = encoder(dinov2, tmp_path / "graphs", True), np.array([[1, 0]], np.float32)
    pixels = np.array(painting(0, (64, 64)))
    whole, salient = (ours.picture(pixels, left_half, share) for share in (1, 0.5))
    pixels[:, 32:] = 0
    assert ours.picture(pixels, left_half, 0.5).tolist() == salient.tolist()
    assert cosine(ours.picture(pixels, left_half, 1), whole) < 0.99


@pytest.mark.parametrize("size", [(1, 1), (1920, 1), (1, 1920), (640, 213)])
def test_any_shape_of_picture_gives_a_bounded_number_of_patches(dinov2, size):
    architecture, config = weights.identify(dinov2).architecture, json.loads((dinov2 / "config.json").read_text())
    pixels = np.zeros((*size, 3), np.uint8)
    assert 120 <= len(architecture.inputs(pixels, FLAT, 0.5, config)["kept"]) <= 136
    assert 120 <= len(architecture.smaller(pixels, FLAT, 0.5, config)["kept"]) <= 136


def test_an_embedding_with_outliers_survives_storage_and_pruning_to_fewer_bits():
    vector = np.random.default_rng(0).normal(size=384).astype(np.float32)
    vector[:3] *= 15
    record = Record((1, 1), np.empty(0, FEATURE), np.empty(0, int), {EMBEDDING: embedding.as_bytes(vector)})
    assert cosine(embedding.as_embeddings(record.descriptors[EMBEDDING]), vector) > 0.9995
    pruned = record
    for bits, least in ((4, 0.98), (2, 0.92), (1, 0.77)):
        levels = compact_levels({EMBEDDING: embedding.descriptor(cbir.Settings(model="dinov2-small", model_bits=bits))})
        pruned, direct = coarsened(pruned, levels), coarsened(record, levels).descriptors[EMBEDDING]
        assert pruned.descriptors[EMBEDDING].tolist() == direct.tolist()
        assert cosine(embedding.as_embeddings(direct), vector) > least


def test_the_stored_rotation_is_frozen():
    assert embedding.as_bytes(np.arange(8, dtype=np.float32)).tolist() == [16, 34, -16, -48, -16, -12, 59, -17]


@pytest.fixture(scope="module")
def real_dinov2():
    try:
        return weights.download(MODELS["dinov2-small"], silent)
    except cbir.CbirError as error:
        pytest.skip(str(error))


def test_the_real_dinov2_agrees_with_transformers(real_dinov2, photos, tmp_path):
    pixels = np.array(Image.open(photos / "astronaut.png").convert("RGB"))[:448:2, :448:2].copy()
    exact, quick = (encoder(real_dinov2, tmp_path / str(q), q).picture(pixels, FLAT, 1) for q in (False, True))
    assert exact[: len(ASTRONAUT)] == pytest.approx(ASTRONAUT, abs=0.005)
    assert cosine(exact, quick) > 0.97
    assert cbir.prepare_model(real_dinov2).name == "dinov2-small"


def test_the_real_dinov2_finds_what_has_no_feature_in_common(real_dinov2, photos, tmp_path):
    with cbir.Index.create(tmp_path, cbir.Settings(model="dinov2-small")) as index:
        index.add(photos)
        negative = 255 - np.asarray(Image.open(photos / "motorcycle_left.png").convert("L"))[::2, ::2]
        best = index.query(negative, effort=cbir.Effort(features=1))[0]
    assert (best.relative_path, best.verified) == ("motorcycle_left.png", False)


@needs_shared_data
def test_the_real_dinov2_finds_the_same_kind(real_dinov2, tmp_path):
    paths = [path for path in pictures("kinds") if path[-8:-4] <= "0004"][:48]
    with cbir.Index.create(tmp_path) as index:
        index.add(paths, model="dinov2-small")
        answers = list(index.query_many(paths[::4], top=4))
    assert np.mean([r.path[:-14] == answer.query[:-14] for answer in answers for r in answer[1:]]) > 0.85
