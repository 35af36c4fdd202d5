"""What a user would write by hand: OpenCV's SIFT, FAISS k-means, and tf-idf."""

import cv2
import faiss
import numpy as np
from scipy import sparse

_WORDS, _TRAINING_FEATURES = 4096, 200_000


def describe(source):
    data = np.frombuffer(source, np.uint8) if isinstance(source, bytes) else np.fromfile(source, np.uint8)
    descriptors = cv2.SIFT_create(1000).detectAndCompute(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE), None)[1]
    return np.zeros((0, 128), np.float32) if descriptors is None else descriptors


class Baseline:
    def __init__(self, paths):
        self.paths, described = paths, [describe(path) for path in paths]
        everything = np.concatenate(described)
        self._kmeans = faiss.Kmeans(128, _WORDS, niter=10, seed=0)
        self._kmeans.train(everything[:: len(everything) // _TRAINING_FEATURES + 1])
        counts = np.array([self._histogram(descriptors) for descriptors in described])
        self._idf = np.log(len(paths) / np.count_nonzero(counts, axis=0).clip(1), dtype=np.float32)
        self._vectors = sparse.csr_matrix(np.array([self._vector(row) for row in counts]))
        self._known = dict(zip(paths, counts, strict=True))

    @property
    def bytes(self):
        return self._vectors.data.nbytes + self._vectors.indices.nbytes + self._kmeans.centroids.nbytes

    def search(self, source, top):
        return self._rank(self._histogram(describe(source)), top)

    def search_indexed(self, path, top):
        """The same answer as `search`, without describing the picture again."""
        return self._rank(self._known[path], top)

    def _rank(self, counts, top):
        return [self.paths[row] for row in np.argsort(-(self._vectors @ self._vector(counts)))[:top]]

    def _histogram(self, descriptors):
        return np.bincount(self._kmeans.index.search(descriptors, 1)[1].ravel(), minlength=_WORDS).astype(np.float32)

    def _vector(self, counts):
        weighted = counts * self._idf
        return weighted / (np.linalg.norm(weighted) + 1e-9)
