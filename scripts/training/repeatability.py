"""Train the shipped model of which keypoints match again.

    python -m scripts.training.repeatability sift DATA/objects DATA/pascal01 DATA/scenes8

Each picture is shot again, in simulation, several times. A keypoint's label is the mean weight with which a shot's
features match it at the right place, through the shipped vocabulary, less the share that rival keypoints take.
An index does not name this model: a new one changes only which features later pictures keep.
"""

import argparse
import warnings
import zlib
from dataclasses import asdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from cbir.core.arrays import pack_arrays
from cbir.core.records import FEATURE, Record
from cbir.core.settings import LEARNT_FEATURES, PICTURE_SIZE
from cbir.describe.features import get_extractor
from cbir.describe.repeatability import RepeatabilityModel, keypoint_cues, model_file
from cbir.describe.vocabulary import shipped_vocabulary
from cbir.media.images import load_picture
from cbir.store.snapshot import Snapshot
from cbir.tuning.distortions import second_shot
from cbir.workers.batch import BatchReader
from scripts.common import CHECKOUT

PICTURES_A_FOLDER, SHOTS, KEYPOINTS_A_PICTURE = 400, 5, 300
QUERY_FEATURES, WORDS_A_FEATURE, RADIUS, DISTANCE_SIGMA = 1000, 5, 23, 16
SLACK = 3  # pixels, beyond the keypoint's own scale
HIDDEN_UNITS = 16


def labelled(features, path):
    """The cues and labels of all the picture's keypoints."""
    pixels, extractor, vocabulary = load_picture(path).pixels, get_extractor(features), shipped_vocabulary(features)
    random, keypoints = np.random.default_rng(zlib.crc32(pixels.tobytes())), extractor.detect(pixels, PICTURE_SIZE)
    if len(keypoints) < KEYPOINTS_A_PICTURE:
        return None
    rows, stored = np.arange(len(keypoints)), np.zeros(len(keypoints), FEATURE)
    stored["word"], stored["signature"] = (part[:, 0] for part in vocabulary.encode(keypoints.describe(rows)[0]))
    snapshot, labels = Snapshot.of([Record((1, 1), stored, rows, {})], len(vocabulary)), np.zeros((SHOTS, len(rows)))
    for won in labels:
        shot = second_shot(pixels, random)
        seen = extractor.detect(shot.pixels, PICTURE_SIZE)
        asked = np.argsort(-seen.strength * np.sqrt(seen.scale))[:QUERY_FEATURES]
        hits = snapshot.search(*vocabulary.encode(seen.describe(asked)[0], WORDS_A_FEATURE), RADIUS)
        asker, weight = asked[hits.lookup // WORDS_A_FEATURE], np.exp(-((hits.distance / DISTANCE_SIGMA) ** 2))
        expected = cv2.perspectiveTransform(keypoints.xy[None], shot.homography)[0][hits.number]
        is_right = np.linalg.norm(expected - seen.xy[asker], axis=1) < SLACK + seen.scale[asker]
        np.maximum.at(won, hits.number, is_right * weight**2 / np.bincount(asker, weight)[asker])
    return keypoint_cues(keypoints, pixels.shape[1], pixels.shape[0]), labels.mean(axis=0)


def fit(pictures):
    random = np.random.default_rng(0)
    samples = [random.permutation(len(labels))[:KEYPOINTS_A_PICTURE] for _, labels in pictures]
    cues = np.hstack([cues[:, rows] for (cues, _), rows in zip(pictures, samples, strict=True)]).T
    labels = np.hstack([labels[rows] for (_, labels), rows in zip(pictures, samples, strict=True)])
    mean, spread = cues.mean(axis=0), cues.std(axis=0)
    network = MLPRegressor(
        hidden_layer_sizes=HIDDEN_UNITS,
        loss="poisson",
        batch_size=1024,
        learning_rate_init=0.003,
        max_iter=30,
        tol=0,
        random_state=0,
    )
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        network.fit((cues - mean) / spread, labels)
    hidden = network.coefs_[0].T / spread  # so that the model takes the cues as they are
    parts = hidden, network.intercepts_[0] - hidden @ mean, network.coefs_[1][:, 0]
    return RepeatabilityModel(*(np.ascontiguousarray(part, np.float32) for part in parts))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("features", choices=LEARNT_FEATURES)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()

    each = [sorted(map(str, folder.rglob("*.jpg"))) for folder in arguments.folders]
    paths = [path for found in each for path in found[:: max(1, len(found) // PICTURES_A_FOLDER)]]
    results = BatchReader(arguments.workers).results(partial(labelled, arguments.features), paths, "Matching")
    pictures = [result for _, result in results if result]
    held_out, model = pictures[::8], fit([picture for number, picture in enumerate(pictures) if number % 8])
    orders = {"the model": model.predict, "response alone": lambda cues: cues[0]}
    print(f"Mean label of the best 128 keypoints, in {len(held_out)} held-out pictures of {len(pictures)}:")
    for name, merit in orders.items():
        print(f"  by {name}: {np.mean([labels[np.argsort(-merit(cues))[:128]] for cues, labels in held_out]):.3f}")
    print(f"  at random: {np.mean([labels.mean() for _, labels in held_out]):.3f}")
    (CHECKOUT / "cbir" / "data" / model_file(arguments.features)).write_bytes(pack_arrays(asdict(model)))


if __name__ == "__main__":
    main()
