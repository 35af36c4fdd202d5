"""Correct matches on the affine pairs: the evaluator for an extractor."""

import cv2
import numpy as np

from cbir.core.settings import PICTURE_SIZE
from cbir.describe.features import get_extractor
from cbir.media.images import load_picture
from tests.support import DATA

PAIRS = [(sequence, second) for sequence in ("graf", "boat", "leuven") for second in (2, 3)]
_FEATURES, _RATIO, _PIXELS = 1000, 0.8, 3


def opencv_features(path):
    keypoints, descriptors = cv2.SIFT_create(_FEATURES).detectAndCompute(cv2.imread(path, cv2.IMREAD_GRAYSCALE), None)
    return np.array([k.pt for k in keypoints]), np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True))


def our_features(name):
    def extract(path):
        found = get_extractor(name).detect(load_picture(path, size=2000).pixels, PICTURE_SIZE)
        rows = np.argsort(-found.strength)[:_FEATURES]
        return found.xy[rows] - 0.5, found.describe(rows)[0]

    return extract


def correct_matches(extract, sequence, second):
    """Matches that pass Lowe's ratio test, and land where the published homography says."""
    folder = DATA / "affine" / sequence
    (here, ours), (there, theirs) = (extract(str(folder / f"img{number}.jpg")) for number in (1, second))
    neighbours = cv2.BFMatcher().knnMatch(ours, theirs, k=2)
    pairs = np.array([(a.queryIdx, a.trainIdx) for a, b in neighbours if a.distance < _RATIO * b.distance])
    expected = cv2.perspectiveTransform(here[None].astype(float), np.loadtxt(folder / f"H1to{second}p.txt"))[0]
    return int((np.linalg.norm(expected[pairs[:, 0]] - there[pairs[:, 1]], axis=1) < _PIXELS).sum())


def share_of_opencv(name, sequence, second):
    return correct_matches(our_features(name), sequence, second) / correct_matches(opencv_features, sequence, second)
