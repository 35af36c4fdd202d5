"""A picture as a whole: its colours."""

import cv2
import numpy as np


def describe_appearance(pixels: np.ndarray, attention: np.ndarray) -> np.ndarray:
    small = cv2.resize(pixels, (128, 96))
    h, s, v = cv2.split(cv2.cvtColor(small, cv2.COLOR_RGB2HSV_FULL))
    bins = (h >> 4).astype(np.int64) * 24 + (s.astype(np.int64) * 6 >> 8) * 4 + (v >> 6)
    counts = np.bincount(bins.ravel(), cv2.resize(attention, (128, 96)).ravel() + 0.01, 384) ** 0.4
    return np.rint(counts * 255 / np.linalg.norm(counts)).astype(np.uint8)


def likeness(query: np.ndarray, stored: np.ndarray) -> np.ndarray:
    return ((stored @ query.astype(np.float32)) / 255**2) ** 4
