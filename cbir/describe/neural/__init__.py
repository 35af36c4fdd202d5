"""Neural models, whose embeddings tell what kind of thing a picture shows.

A model of a new architecture is one file beside `dinov2.py`, and one row of MODELS. Importing this package loads
nothing from the `neural` extra.
"""

import re

from cbir.core.errors import UsageError
from cbir.core.interface import option
from cbir.core.settings import NO_MODEL
from cbir.describe.neural import dinov2, siglip
from cbir.describe.neural.base import Model, Source

MODELS = {
    model.name: model
    for model in (
        Model(
            "dinov2-small",
            dinov2.ARCHITECTURE,
            dimensions=384,
            digest="841979360ebc5a2880fca1c78ec69e7b",
            source=Source("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", 88, "Apache-2.0"),
        ),
        Model(
            "siglip-base",
            siglip.ARCHITECTURE,
            dimensions=768,
            digest="bcc4574f3ded50940c2ad59375879560",
            source=Source(
                "google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", 813, "Apache-2.0"
            ),
        ),
    )
}
ARCHITECTURES = {model.architecture.name: model.architecture for model in MODELS.values()}


def find_model(name: str) -> Model | None:
    """One of the table's, or one that came from a folder, whose name says all that is known of it."""
    match = re.fullmatch(r"(\w+)-([1-9]\d{0,4})-([0-9a-f]{32})", name)
    if match and match[1] in ARCHITECTURES:
        return Model(name, ARCHITECTURES[match[1]], int(match[2]), match[3])
    return MODELS.get(name)


def get_model(name: str) -> Model:
    if model := find_model(name):
        return model
    raise UsageError(
        f"{option('model')} is {name!r}: choose from {', '.join([*MODELS, NO_MODEL])}, or name a folder of weights"
    )


def model_with(architecture: str, dimensions: int, digest: str) -> Model:
    """The model that has these weights."""
    published = (model for model in MODELS.values() if model.digest == digest)
    return next(published, None) or get_model(f"{architecture}-{dimensions}-{digest}")
