"""Visual words with Hamming embedding: Jégou, Douze and Schmid, ECCV 2008.

A descriptor is projected to 64 values and assigned to a leaf of a two-level k-means tree: its word.
Its signature is the 64 signs of what remains once the word's centre is taken away.
"""

import functools
import hashlib
from dataclasses import dataclass, fields
from importlib import resources

import numpy as np

from cbir.core.arrays import pack_arrays, unpack_arrays
from cbir.core.errors import CbirError
from cbir.core.progress import Progress, silent, tracked
from cbir.describe.clustering import kmeans, nearest_centre, principal_axes
from cbir.describe.kernels import helper, kernel

BITS = 64
_BRANCHES = 128
_BRANCHES_SEARCHED = 3
_POSITION_BITS = 9  # enough to number the leaves of the searched branches
_POSITION_MASK = (1 << _POSITION_BITS) - 1
_SAMPLES_A_WORD = 16
_WHITENING = 0.25  # the power of each axis's variance that is divided out

f32 = np.float32


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Centres are int8, so that the whole tree stays in the processor's cache."""

    mean: np.ndarray
    projection: np.ndarray
    """Descriptor dimensions × 64."""
    tree: np.ndarray
    """(1 + branches) × 64 × branches: the root's centres, then each branch's, a column a centre."""
    idf: np.ndarray
    """For each word, how rare it was in training."""
    spread: np.ndarray
    """The mean size of a residual along each axis."""

    def __len__(self) -> int:
        return len(self.idf)

    def encode(self, descriptors: np.ndarray, nearest: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The `nearest` words of each descriptor, best first, and its signature in each; both n × nearest.

        A row's result does not depend on the others in the batch, as it would with a BLAS product.
        """
        shape = len(descriptors), min(nearest, self.tree.shape[2])
        words, signatures = np.empty(shape, np.int64), np.empty(shape, np.uint64)
        centred = np.ascontiguousarray(descriptors - self.mean, f32)
        _encode(centred, self.projection, self.tree, self._leaves, self._half_norms, words, signatures)
        return words, signatures

    def project(self, descriptors: np.ndarray) -> np.ndarray:
        """n × 64, in the space of `decode`."""
        return (descriptors - self.mean) @ self.projection

    def decode(self, words: np.ndarray, signatures: np.ndarray) -> np.ndarray:
        """Approximate descriptors, n × 64, in the projected space."""
        signs = np.unpackbits(np.ascontiguousarray(signatures, "<u8").view(np.uint8), bitorder="little")
        return self.centres[words] + (signs.reshape(-1, BITS) * f32(2) - f32(1)) * self.spread

    def reconstruct(self, words: np.ndarray, signatures: np.ndarray) -> np.ndarray:
        """Approximate descriptors, as the extractor gives them."""
        return self.decode(words, signatures) @ self._unprojection + self.mean

    @functools.cached_property
    def _unprojection(self) -> np.ndarray:
        return np.linalg.pinv(self.projection)

    @functools.cached_property
    def centres(self) -> np.ndarray:
        """Words × 64."""
        return self._leaves.astype(f32)

    @functools.cached_property
    def _leaves(self) -> np.ndarray:
        return np.ascontiguousarray(self.tree[1:].transpose(0, 2, 1)).reshape(-1, BITS)

    @functools.cached_property
    def _half_norms(self) -> np.ndarray:
        return np.einsum("tdc,tdc->tc", self.tree, self.tree, dtype=f32) / 2

    @functools.cached_property
    def digest(self) -> str:
        """Names this vocabulary: stored words mean nothing under another one."""
        return hashlib.sha256(b"".join(getattr(self, f.name).tobytes() for f in fields(self))).hexdigest()[:16]

    def to_bytes(self) -> bytes:
        return pack_arrays({f.name: getattr(self, f.name) for f in fields(self)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Vocabulary:
        return cls(**unpack_arrays(data))


@functools.cache
def shipped_vocabulary(features: str) -> Vocabulary:
    family = features.partition(":")[0]  # grids of every size share one
    return Vocabulary.from_bytes((resources.files("cbir") / "data" / f"{family}.npz").read_bytes())


def train_vocabulary(descriptors: np.ndarray, seed: int = 0, progress: Progress = silent) -> Vocabulary:
    """Learn up to 16,384 words; fewer from a small sample."""
    branches = min(_BRANCHES, int(np.sqrt(len(descriptors) / _SAMPLES_A_WORD)))
    if branches < 8:
        raise CbirError(
            f"{len(descriptors)} features are too few to train a vocabulary on: it needs "
            f"{64 * _SAMPLES_A_WORD}; add pictures, or use the shipped vocabulary"
        )
    mean = descriptors.mean(axis=0, dtype=np.float64).astype(f32)
    variances, axes = principal_axes(descriptors - mean, BITS)
    # The rotation spreads the variance evenly, so that every bit of a signature says as much.
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(BITS, BITS)))[0][: axes.shape[1]]
    projection = ((axes * (variances + 1e-3 * variances[0] + 1e-12) ** -_WHITENING) @ rotation).astype(f32)
    points = (descriptors - mean) @ projection
    to_int8 = f32(127 / max(np.quantile(np.abs(points[:: len(points) // 20_000 + 1]), 0.9999), 1e-6))
    projection *= to_int8
    points *= to_int8

    root = kmeans(points, branches, seed)
    branch = nearest_centre(points, root)
    nodes = [root]
    for number in tracked(range(branches), branches, "Training the vocabulary", progress):
        members = points[branch == number]
        nodes.append(kmeans(members if len(members) else root[[number]], branches, seed))
    tree = np.ascontiguousarray(np.rint(nodes).clip(-127, 127).astype(np.int8).transpose(0, 2, 1))

    draft = Vocabulary(mean, projection, tree, idf=np.empty(0), spread=np.empty(0))
    words = draft.encode(descriptors)[0][:, 0]
    uses = np.bincount(words, minlength=branches**2) + 1
    # The inverse document frequency, for pictures of 512 features.
    idf = np.log1p(uses.sum() / (512 * uses)).astype(np.float16)
    return Vocabulary(mean, projection, tree, idf, np.abs(points - draft.centres[words]).mean(axis=0))


@kernel
def _encode(
    centred: np.ndarray,
    projection: np.ndarray,
    tree: np.ndarray,
    leaves: np.ndarray,
    half_norms: np.ndarray,
    words: np.ndarray,
    signatures: np.ndarray,
) -> None:
    branches = tree.shape[2]
    point, closeness = np.empty(BITS, f32), np.empty(branches, f32)
    keys, nearest_branches = np.empty(_BRANCHES_SEARCHED * branches, np.int32), np.empty(_BRANCHES_SEARCHED, np.int64)
    for row in range(len(centred)):
        for d in range(BITS):
            point[d] = 0
        _add_product(centred[row], projection, point)
        for visit in range(1 + _BRANCHES_SEARCHED):  # the root, then its closest branches
            node, first = (1 + nearest_branches[visit - 1], (visit - 1) * branches) if visit else (0, 0)
            for i in range(branches):
                closeness[i] = -half_norms[node, i]  # x·c − |c|²/2 is largest for the nearest centre
            _add_product(point, tree[node], closeness)
            own = keys[first:]
            for i in range(branches):
                own[i] = np.int32(closeness[i]) << _POSITION_BITS | (first + i)  # int8 centres keep it under 2²²
            if not visit:
                _best_positions(keys[:branches], nearest_branches)
        _best_positions(keys, words[row])
        for i in range(words.shape[1]):
            branch, leaf = nearest_branches[words[row, i] // branches], words[row, i] % branches
            words[row, i] = branch * branches + leaf
            centre, signature = leaves[words[row, i]], np.uint64(0)
            for d in range(BITS):
                signature |= np.uint64(point[d] > centre[d]) << np.uint64(d)
            signatures[row, i] = signature


@helper
def _add_product(vector: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Four rows at a time, so that `out` is rewritten less often."""
    for d in range(len(vector) % 4):
        for i in range(len(out)):
            out[i] += vector[d] * f32(matrix[d, i])
    for d in range(len(vector) % 4, len(vector), 4):
        a, b, c, e = vector[d], vector[d + 1], vector[d + 2], vector[d + 3]
        for i in range(len(out)):
            out[i] += (
                a * f32(matrix[d, i]) + b * f32(matrix[d + 1, i])
                + c * f32(matrix[d + 2, i]) + e * f32(matrix[d + 3, i])
            )  # fmt: skip


@helper
def _best_positions(keys: np.ndarray, out: np.ndarray) -> None:
    """A key is a score above its own position, so a plain maximum, which vectorises, finds both."""
    for place in range(len(out)):
        best = keys[0]
        for i in range(len(keys)):
            best = keys[i] if keys[i] > best else best
        out[place] = best & _POSITION_MASK
        keys[best & _POSITION_MASK] = -(2**31)
