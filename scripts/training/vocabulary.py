"""Train the vocabulary that ships for an extractor.

    python -m scripts.training.vocabulary sift DATA/scenes8 DATA/pascal01 DATA/objects

A released vocabulary is frozen: indexes name it by its digest, and refuse any other.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from cbir.core.settings import Settings
from cbir.describe.extraction import choose_features
from cbir.describe.features import EXTRACTORS
from cbir.describe.vocabulary import train_vocabulary
from cbir.media.images import load_picture
from cbir.workers.batch import BatchReader

PACKAGE_DATA = Path(__file__).parents[2] / "cbir" / "data"


def sample_descriptors(settings, path):
    return choose_features(load_picture(path).pixels, settings).describe()[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("features", choices=EXTRACTORS)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--per-picture", type=int, default=300)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()

    paths = sorted(str(path) for folder in arguments.folders for path in folder.rglob("*.jpg"))
    settings = Settings(
        features=arguments.features, saliency="uniform", sampling="weighted", max_features=arguments.per_picture
    )
    job = partial(sample_descriptors, settings)
    job(paths[0])
    descriptors = np.concatenate(
        [sample for _, sample in BatchReader(arguments.workers).results(job, paths, "Sampling")]
    )
    vocabulary = train_vocabulary(descriptors)
    target = PACKAGE_DATA / f"{arguments.features}.npz"
    target.write_bytes(vocabulary.to_bytes())
    print(f"{len(vocabulary)} words from {len(descriptors)} features of {len(paths)} pictures")
    print(f"{target.name}: {target.stat().st_size} bytes, digest {vocabulary.digest}")


if __name__ == "__main__":
    main()
