"""Fit the shipped calibration of `confidence`.

    python -m scripts.training.confidence sift DATA/scenes8 DATA/pascal01 DATA/objects/horses DATA/objects/flowers

Indexes of several sizes and caps are asked with simulated second photos, of which half show an indexed picture. The
other queries are photos, as they are or shot again, of pictures that are not indexed. Some queries mislead: they share
a sticker with other pictures, as covers share a publisher's mark, or an indexed picture lies behind their subject.
"""

import argparse
import itertools
import zlib
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression

from cbir.core.arrays import pack_arrays
from cbir.core.compact import coarsened
from cbir.core.settings import Effort, Settings
from cbir.describe.descriptors import compact_levels
from cbir.describe.extraction import extract, read_file
from cbir.describe.features import EXTRACTORS
from cbir.describe.query import QueryFeatures, query_passes
from cbir.describe.recipe import Recipe
from cbir.describe.vocabulary import shipped_vocabulary
from cbir.media.images import load_picture
from cbir.search.confidence import model_file
from cbir.search.ranking import Ranker
from cbir.search.scores import best_slots
from cbir.search.verification import verify
from cbir.tuning.distortions import relit, second_shot
from cbir.workers.batch import BatchReader
from cbir.workers.threads import one_thread
from scripts.common import CHECKOUT, print_markdown

SIZES, CAPS = (4, 40, 400, 3000), (512, 128, 32)
QUERIES, RESULTS = 400, 4  # of each kind, and for each query
STICKERS, STICKERED_SHARE, STICKER_SIDE = 4, 0.15, (0.1, 0.25)
BEHIND_EVERY = 4  # of the queries that have no answer
MISLEADING_WEIGHT = 0.015  # they are made common in order to learn from them, and so count for less
PLACE_SHARE, MOST_RELIEF = 0.5, 0.25
SAME_SCENE = 0.8  # of the needed support, as stored features alone find fewer matches than a query


def seeded(path):
    return np.random.default_rng(zlib.crc32(Path(path).name.encode()) + Path(path).stat().st_size)


def has_sticker(path):
    return zlib.crc32(Path(path).name.encode()) % 100 < 100 * STICKERED_SHARE


def pixels_of(stickers, path):
    pixels, random = load_picture(path).pixels.copy(), seeded(path)
    if has_sticker(path):
        side = int(random.uniform(*STICKER_SIDE) * min(pixels.shape[:2]))
        top, left = (random.integers(length - side) for length in pixels.shape[:2])
        sticker = cv2.resize(stickers[random.integers(len(stickers))], (side, side), interpolation=cv2.INTER_AREA)
        pixels[top : top + side, left : left + side] = sticker
    return pixels


def record_of(recipe, stickers, path):
    return extract(load_picture(pixels_of(stickers, path)), recipe)


def another_view(pixels, random):
    """The same place from elsewhere. It fills the frame, and depth bends it, so that it often cannot be verified."""
    (height, width, _), reach = pixels.shape, np.sqrt(pixels[:, :, 0].size)
    linear = cv2.getRotationMatrix2D((0, 0), random.normal(0, 25), np.exp(random.normal(-0.2, 0.3)))[:, :2]
    linear = linear @ (np.eye(2) + random.normal(0, 0.2, (2, 2)))
    where = np.mgrid[:width, :height].T - (width / 2, height / 2)
    where = where @ linear.T + random.normal(0.5, 0.12, 2) * (width, height)
    relief = random.uniform(0, MOST_RELIEF)
    for cells in (4, 12, 36):
        shifts = random.normal(0, relief * reach / cells, (cells, cells, 2))
        where += cv2.resize(shifts, (width, height), interpolation=cv2.INTER_CUBIC)
    return relit(
        cv2.remap(pixels, where.astype(np.float32), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT), random
    )


def query_of(recipe, stickers, as_they_are, behind, path):
    """Its passes, and whether it misleads."""
    pixels, background = pixels_of(stickers, path), load_picture(behind[path]).pixels if path in behind else None
    random = seeded(path).spawn(1)[0]
    if path not in as_they_are:
        is_place = background is None and random.random() < PLACE_SHARE
        pixels = another_view(pixels, random) if is_place else second_shot(pixels, random, background).pixels
    return list(query_passes(load_picture(pixels), recipe, Effort())), has_sticker(path) or path in behind


def without_repeats(paths, recipe, reader):
    """Less the pictures of a scene that another shows too, whose matches would be counted as wrong."""
    records = [record for _, (record, _) in reader.results(partial(read_file, recipe), paths, "Extracting")]
    ranker, repeats = Ranker.of(records, recipe), set()
    for slot, record in enumerate(records):
        features = QueryFeatures.of(record.features)
        matches = ranker.matches(features)
        fits = verify(
            matches,
            best_slots(matches.votes, RESULTS, ranker.snapshot.live),
            features.geometry,
            record.size,
            ranker.snapshot,
        )
        if any(other != slot and fit.support > SAME_SCENE * fit.needed for other, fit in fits.items()):
            repeats.add(slot)
    print(f"{len(repeats)} of {len(paths)} pictures show a scene that another does")
    return [path for slot, path in enumerate(paths) if slot not in repeats]


def examples(records, present, absent, recipe):
    """Cues, whether they are a right result's, and a weight. `present` has the queries of the first records."""
    for size, cap in itertools.product(SIZES, CAPS):
        levels = compact_levels(recipe.descriptors)
        stored = records if cap == CAPS[0] else [coarsened(record.subset(slice(cap)), levels) for record in records]
        for first in range(0, QUERIES, size):
            ranker = Ranker.of(stored[first : first + size], recipe)
            asked = [*enumerate(present[first : first + size]), *((None, q) for q in absent[first : first + size])]
            for source, (passes, misleads) in asked:
                for item in ranker.rank(passes, RESULTS, Effort().shortlist):
                    yield item.evidence.cues, item.slot == source, MISLEADING_WEIGHT if misleads else 1


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("features", choices=EXTRACTORS)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()

    found = sorted(str(path) for folder in arguments.folders for path in folder.rglob("*.jpg"))
    recipe, reader = (
        Recipe(Settings(arguments.features), shipped_vocabulary(arguments.features)),
        BatchReader(arguments.workers),
    )
    # Patches on a grid line up too readily to tell scenes apart, so SIFT does that for every extractor.
    distinct = without_repeats(found, Recipe(Settings(), shipped_vocabulary("sift")), reader)
    paths = np.random.default_rng(0).permutation(distinct).tolist()
    stickers = [load_picture(paths.pop(), 128).pixels for _ in range(STICKERS)]
    # In order, so that a small index and its unanswerable queries are of one kind, as a user's often are.
    strangers, asked = sorted(paths[:QUERIES]), sorted(paths[QUERIES : 2 * QUERIES])
    indexed = [*asked, *paths[2 * QUERIES :]][: SIZES[-1]]
    behind = dict(zip(strangers[1::BEHIND_EVERY], indexed[1::BEHIND_EVERY], strict=False))
    ask = partial(query_of, recipe, stickers, set(strangers[::2]), behind)
    records, present, absent = (
        [result for _, result in reader.results(job, some, "Extracting")]
        for job, some in ((partial(record_of, recipe, stickers), indexed), (ask, asked), (ask, strangers))
    )
    with one_thread():
        cues, is_right, weights = map(np.array, zip(*examples(records, present, absent, recipe), strict=True))
    model = LogisticRegression(C=10, fit_intercept=False, solver="newton-cholesky").fit(cues, is_right, weights)
    (CHECKOUT / "cbir" / "data" / model_file(arguments.features)).write_bytes(pack_arrays({"weights": model.coef_[0]}))

    chances = model.predict_proba(cues)[:, 1]
    bins = np.digitize(chances, (0.01, 0.1, 0.5, 0.9, 0.99))
    rows = [
        (np.sum(bins == n), *(f"{np.average(of, weights=weights * (bins == n)):.3f}" for of in (chances, is_right)))
        for n in np.unique(bins)
    ]
    print_markdown(("Results", "Mean confidence", "Share right"), rows)


if __name__ == "__main__":
    main()
