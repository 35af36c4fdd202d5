"""What a picture has outside the frame of another: nothing, padding, or more of the scene."""

from enum import IntEnum

import cv2
import numpy as np

from cbir.duplicates import transforms
from cbir.duplicates.alignment import footprint
from cbir.duplicates.frames import Frame

_SLIVER = 2.0  # pixels of the coarser picture, which is about what the alignment can tell
_RINGING = 4  # pixels of padding, next to the picture, that compression disturbs
_PLAIN_LEVELS = 2.0  # the most that the mean of a plain margin strays from its median
_PLAIN_PEAK = 24.0  # and any one spot of it
_SEAM_SAMPLES, _SEAM_LEVELS, _SEAM_RATIO, _SEAM_SHARE = 64, 6, 2.0, 0.5


class Margin(IntEnum):
    NONE, PLAIN, SCENE = range(3)


def margin(frame: Frame, into_frame: np.ndarray, other: Frame) -> Margin:
    """`into_frame` maps the other picture into this one."""
    size = frame.loaded_size
    zoom = max(1.0, transforms.zooms(into_frame, other.loaded_size, size).max())
    outside = 255 - footprint(into_frame, size)
    if not outside.any():
        return Margin.NONE
    distance = cv2.distanceTransform(outside, cv2.DIST_L2, 3)
    depth = distance.max()
    if depth <= _SLIVER * zoom:
        return Margin.NONE
    beyond = distance > min(_RINGING * zoom, depth / 2)
    for plane in frame.planes:
        values = cv2.blur(plane, (3, 3))[beyond]
        strays = np.abs(values - np.median(values[::7]))
        if strays.mean() > _PLAIN_LEVELS or strays.max() > _PLAIN_PEAK:
            return Margin.SCENE
    return Margin.PLAIN


def is_centred(frame: Frame, into_frame: np.ndarray) -> bool:
    offset = transforms.apply(into_frame, np.array([0.5, 0.5])) - 0.5
    return bool(np.abs(offset * frame.loaded_size).max() < 1)


def has_seam(frame: Frame, into_frame: np.ndarray, other: Frame) -> bool:
    """Whether this picture has an edge along the other's border, as it has if the other was pasted into it.

    The border of a crop runs through the scene, and the pixels on its two sides are alike.
    """
    size = np.array(frame.loaded_size)
    corners = transforms.apply(into_frame, transforms.CORNERS) * size - 0.5
    step = 1.5 * max(1.0, transforms.zooms(into_frame, other.loaded_size, frame.loaded_size).max() / 2)
    steps = []
    for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        normal = (end - start)[::-1] * (1, -1) / np.linalg.norm(end - start)
        # Four points across the border, at each place along it.
        points = np.linspace(start, end, _SEAM_SAMPLES)[:, None] + np.array([-3, -1, 1, 3])[:, None] * step * normal
        points = np.rint(points).astype(int)
        points = points[((points >= 0) & (points < size)).all(axis=(1, 2))]
        values = np.array([plane[points[..., 1], points[..., 0]] for plane in frame.planes], int)
        steps.append(np.abs(np.diff(values)).max(axis=0))
    before, across, after = np.concatenate(steps).T
    is_edge = across > _SEAM_LEVELS + _SEAM_RATIO * np.minimum(before, after)
    return bool(len(is_edge) >= _SEAM_SAMPLES / 2 and is_edge.mean() > _SEAM_SHARE)
