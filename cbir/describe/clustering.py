"""k-means and principal components, for whatever learns from a sample of descriptors."""

import numpy as np

_KMEANS_ROUNDS = 12

f32 = np.float32


def kmeans(points: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """`count` centres for the points. With too few points, some centres repeat."""
    import faiss

    if len(points) <= count:
        return np.resize(points, (count, points.shape[1])).astype(f32)
    clustering = faiss.Kmeans(points.shape[1], count, niter=_KMEANS_ROUNDS, seed=seed, min_points_per_centroid=1)
    clustering.train(np.ascontiguousarray(points, f32))
    return clustering.centroids


def nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)


def principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The variances of the `count` widest axes, and those axes as columns."""
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(centred))
    return variances[::-1][:count].clip(0), axes[:, ::-1][:, :count]
