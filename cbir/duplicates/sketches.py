"""Propose pairs that fill the same frame, from 32 × 32 sketches.

Local features miss icons, skies and thumbnails, and cannot tell which of many like forms a copy was made from.
"""

import collections
import contextlib
import math
from collections.abc import Iterator, Sequence

import cv2
import faiss
import numpy as np
from PIL import Image

from cbir.duplicates import transforms
from cbir.duplicates.frames import load_frames
from cbir.media.suffixes import suffix
from cbir.store.rows import Entry
from cbir.store.view import View
from cbir.workers.batch import BatchReader

_SIDE = 32
_DECODED_SIZE = 8 * _SIDE  # any less, and resizing blurs the difference between two forms
_FREQUENCIES = np.hypot.outer(np.arange(_SIDE), np.arange(_SIDE)).astype(np.float32)
_WEIGHTS = np.minimum(_FREQUENCIES, 12) / 12  # or a bright top and a dark bottom would make all landscapes alike
_NOISE_LENGTH = 64.0  # so that a plain picture's sketch stays near 0, and its colour decides
_COLOUR_UNIT = 128

# What each of the frame maps does to a DCT: a quarter turn transposes it, and a flip negates its odd frequencies.
_SIGNS = 1 - 2 * (np.arange(_SIDE, dtype=np.float32) % 2)
_IS_TRANSPOSED = [int(turn[0, 0] == 0) for turn in transforms.FRAME_MAPS]
_TURN_SIGNS = np.array(
    [np.outer(_SIGNS ** turn[1, 2], _SIGNS ** turn[0, 2]) for turn in transforms.FRAME_MAPS], np.float32
)

_NEIGHBOURS, _LAID = 48, 6  # found by their invariants, and then laid on the sketch in every turn
_FORMS = 2
_NEAR = 0.3  # a squared distance
_TWIN_SHARE = 0.5  # two that are this much nearer each other than to a third cannot be told apart by it

_SMALL_FILE = 200_000  # bytes: cheaper to decode than to search for
_FEW_FEATURES, _TINY_SIDE = 64, 128
_COLOUR_NEIGHBOURS, _SAME_COLOURS = 40, 0.99

_LISTS_SEARCHED = 6
_EXACT_BELOW = 4000
_ROWS_A_STEP = 4096


def sketch(path: str) -> np.ndarray:
    """The DCT of its brightness at unit length, so that other tones leave it as it is, and then its mean colour."""
    with contextlib.closing(load_frames(path, _DECODED_SIZE**2)) as frames:
        frame = next(frames)
    small = Image.fromarray(frame.luma.astype(np.float32)).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    spectrum = cv2.dct(np.asarray(small)) * _WEIGHTS
    colour = np.array([cv2.mean(plane)[0] for plane in frame.planes[:3]])
    spectrum /= math.hypot(np.linalg.norm(spectrum), _NOISE_LENGTH)
    return np.concatenate([spectrum.ravel(), colour / _COLOUR_UNIT]).astype(np.float16)


def worth_sketching(entries: Sequence[Entry], view: View) -> list[Entry]:
    """Every small file, and the large ones for which local features may not do.

    Those are the plain ones, the ones with the colours of a plain or tiny picture, and the ones with just the same
    colours as another, as screenshots and forms have.
    """
    chosen = np.array([entry.stat.bytes <= _SMALL_FILE for entry in entries])
    if not chosen.all():
        slots = np.searchsorted(view.snapshot.ids, [entry.id for entry in entries])
        is_weak = (view.snapshot.feature_counts[slots] < _FEW_FEATURES) | (
            view.snapshot.sizes[slots].max(axis=1) < _TINY_SIDE
        )
        colours = np.concatenate(view.snapshot.descriptors("colour"))[slots].astype(np.float32)
        colours /= np.linalg.norm(colours, axis=1, keepdims=True).clip(1)
        distances, neighbours = _nearest(colours, colours, _COLOUR_NEIGHBOURS)
        of_the_weak = neighbours[is_weak]
        chosen[of_the_weak[of_the_weak >= 0]] = True
        chosen |= is_weak | (distances[:, 1] < 2 * (1 - _SAME_COLOURS)) | view.recipe.extractor.dense
    return [entry for entry, is_chosen in zip(entries, chosen, strict=True) if is_chosen]


class Sketches:
    def __init__(self, entries: Sequence[Entry], reader: BatchReader) -> None:
        ids = {entry.path: entry.id for entry in entries}
        self._sketches = {ids[path]: found for path, found in reader.results(sketch, list(ids), "Sketching")}
        self._forms = {entry.id: (math.prod(entry.size), suffix(entry.path)) for entry in entries}

    def near(self, asking: Sequence[int], among: Sequence[int]) -> Iterator[tuple[int, int, np.ndarray]]:
        """For each id that asks: itself, a near one, and the transform from the one into the other."""
        asking, among = ([id_ for id_ in ids if id_ in self._sketches] for ids in (asking, among))
        if not (asking and among):
            return
        candidates = self._invariants(among)
        distances, rows = _nearest(candidates if asking == among else self._invariants(asking), candidates, _NEIGHBOURS)
        for id_, own_distances, own_rows in zip(asking, distances, rows, strict=True):
            others = [among[row] for row in own_rows[own_distances < _NEAR] if among[row] != id_]
            # Copies that were made in one way bear its marks, and can be nearer each other than their originals.
            # So the largest other sizes and formats each give their nearest too.
            by_form = collections.defaultdict(list)
            for other in others:
                by_form[self._forms[other]].append(other)
            found = self._nearest_of(id_, others[:_LAID])
            for form in sorted(by_form.keys() - {self._forms[id_]})[-_FORMS:]:
                found |= self._nearest_of(id_, by_form[form][:_LAID])
            for other, turn in found.items():
                yield id_, other, transforms.FRAME_MAPS[turn]

    def _invariants(self, ids: Sequence[int]) -> np.ndarray:
        return np.array([_invariant(self._sketches[id_]) for id_ in ids])

    def _nearest_of(self, id_: int, others: Sequence[int]) -> dict[int, int]:
        """The nearest, and any that this sketch cannot tell from it, each with its best turn."""
        sketches = self._sketches
        laid = sorted((*_best_turn(sketches[id_], sketches[other]), other) for other in others)
        if not laid or laid[0][0] >= _NEAR:
            return {}
        (least, turn, nearest), *rest = laid
        twins = {
            other: own_turn
            for _, own_turn, other in rest
            if _best_turn(sketches[nearest], sketches[other])[0] < _TWIN_SHARE * least
        }
        return {nearest: turn} | twins


def _spectrum(sketch: np.ndarray) -> np.ndarray:
    return sketch[: _SIDE**2].reshape(_SIDE, _SIDE).astype(np.float32)


def _invariant(sketch: np.ndarray) -> np.ndarray:
    """The same for all eight turns, and never further from another than the sketches are."""
    sizes = np.abs(_spectrum(sketch))
    folded = np.where(np.tri(_SIDE, dtype=bool), np.maximum(sizes, sizes.T), np.minimum(sizes, sizes.T))
    return np.concatenate([folded.ravel(), sketch[_SIDE**2 :]], dtype=np.float16)


def _best_turn(first: np.ndarray, second: np.ndarray) -> tuple[float, int]:
    """The least squared distance, and which of FRAME_MAPS gives it."""
    spectrum, target = _spectrum(first), _spectrum(second)
    colour = np.square(first[_SIDE**2 :].astype(np.float32) - second[_SIDE**2 :]).sum()
    turned = np.array([spectrum, spectrum.T])[_IS_TRANSPOSED] * _TURN_SIGNS
    distances = np.square(turned - target).sum(axis=(1, 2)) + colour
    return float(distances.min()), int(distances.argmin())


def _nearest(queries: np.ndarray, candidates: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances and rows. Among many it searches a few clusters, so that the time stays about linear."""
    if len(candidates) < _EXACT_BELOW:
        return faiss.knn(queries.astype(np.float32), candidates.astype(np.float32), count)
    lists = math.isqrt(len(candidates))
    index = faiss.index_factory(candidates.shape[1], f"IVF{lists},SQfp16")
    clusters = faiss.extract_index_ivf(index)
    clusters.nprobe, clusters.cp.niter, clusters.cp.min_points_per_centroid = _LISTS_SEARCHED, 4, 1
    index.train(candidates[:: max(1, lists // 32)].astype(np.float32))
    for start in range(0, len(candidates), _ROWS_A_STEP):
        index.add(candidates[start : start + _ROWS_A_STEP].astype(np.float32))
    steps = range(0, len(queries), _ROWS_A_STEP)
    distances, rows = zip(
        *(index.search(queries[i : i + _ROWS_A_STEP].astype(np.float32), count) for i in steps), strict=True
    )
    return np.concatenate(distances), np.concatenate(rows)
