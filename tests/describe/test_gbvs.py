import numpy as np
import pytest

from cbir.describe.saliency.gbvs import equilibrium, gbvs_map
from tests.support import needs_shared_data
from tests.support.datasets import gbvs_correlations


@pytest.mark.parametrize("shape", [(6, 8), (9, 4), (1, 7)])
def test_the_closed_form_equals_power_iteration_on_the_markov_matrix(shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    nodes = list(np.ndindex(shape))
    sigma = 0.15 * np.mean(shape)
    edges = np.array(
        [
            [abs(values[a] - values[b]) * np.exp(-(np.subtract(a, b) ** 2).sum() / (2 * sigma**2)) for b in nodes]
            for a in nodes
        ]
    )
    markov = edges / edges.sum(axis=1, keepdims=True)
    walk = np.full(len(nodes), 1 / len(nodes))
    for _ in range(50_000):
        walk = walk @ markov
    assert equilibrium(values[None]).ravel() == pytest.approx(walk, rel=1e-4)


def test_an_odd_spot_is_the_most_salient():
    pixels = np.full((240, 320, 3), 120, np.uint8)
    pixels[70:90, 210:230] = 255, 0, 0
    heat = gbvs_map(pixels)
    assert heat.shape == (24, 32)
    assert (heat.min(), heat.max()) == (0, 1)
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx((7.5, 21.5), abs=1)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (240, 320)])
def test_a_flat_picture_is_salient_everywhere(shape):
    assert (gbvs_map(np.full((*shape, 3), (30, 90, 200), np.uint8)) == 1).all()


@needs_shared_data
def test_it_agrees_with_the_authors_program():
    correlations = gbvs_correlations()
    assert np.mean(correlations) >= 0.99
    assert min(correlations) >= 0.97
