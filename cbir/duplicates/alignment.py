"""Lay two frames on one grid of pixels, to within a small fraction of a pixel."""

import functools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from cbir.duplicates import transforms
from cbir.duplicates.frames import Frame

_TRACKED_CORNERS, _FEWEST_TRACKED = 160, 8
_WINDOW = 15
_TRACKING_ERROR = 0.5  # pixels; an edit leaves the other corners within this, and another viewpoint does not
_CONTRAST_FLOOR = 4.0  # levels, so that the noise of plain areas is not taken for structure
_EDGE_PIXELS = 3  # a copy's border is blended with its padding, or rings with it


@dataclass(frozen=True, eq=False)
class Overlay:
    """The grid covers the first frame, and along each axis is as fine as the coarser of the two."""

    first: Frame
    second: Frame
    transform: np.ndarray
    most_pixels: int

    @functools.cached_property
    def size(self) -> tuple[int, int]:
        zooms = transforms.zooms(self.transform, self.first.loaded_size, self.second.loaded_size)
        size = np.minimum(zooms, 1) * self.first.loaded_size
        size *= min(1, math.sqrt(self.most_pixels / size.prod()))
        return max(1, round(size[0])), max(1, round(size[1]))

    @functools.cached_property
    def lumas(self) -> tuple[np.ndarray, np.ndarray]:
        return self._on_grid(self.first.luma, self.second.luma)

    def plane(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """One plane of each frame. A frame with no plane of opacity is opaque."""
        first, second = (
            frame.planes[number] if number < len(frame.planes) else np.full_like(frame.luma, 255)
            for frame in (self.first, self.second)
        )
        return self._on_grid(first, second) if number else self.lumas

    @functools.cached_property
    def shared(self) -> np.ndarray:
        return shared_area(self.transform, self.size)

    def _on_grid(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return resized(first, self.size), warped(second, self.transform, self.size)


def resized(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return plane if plane.shape[::-1] == size else cv2.resize(plane, size, interpolation=cv2.INTER_AREA)


def warped(
    plane: np.ndarray, transform: np.ndarray, size: tuple[int, int], interpolation: int = cv2.INTER_CUBIC
) -> np.ndarray:
    """The plane on a grid of this size, which the transform maps into it."""
    own_size = size_to_warp_at(plane, transform, size)
    plane, pixel_map = resized(plane, own_size), transforms.in_pixels(transform, size, own_size)[:2]
    if plane.shape[::-1] == size and np.allclose(pixel_map, np.eye(2, 3)):
        return plane
    is_exact = np.abs(pixel_map - np.rint(pixel_map)).max() < 1e-6
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if is_exact else interpolation)
    return cv2.warpAffine(plane, pixel_map, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def size_to_warp_at(plane: np.ndarray, transform: np.ndarray, size: tuple[int, int]) -> tuple[int, int]:
    """Its own size, or a smaller one where the grid is coarser: a warp alone would alias."""
    height, width = plane.shape
    shrinkage = transforms.zooms(np.linalg.inv(transform), (width, height), size)
    if shrinkage.min() < 0.99:
        width, height = np.rint(np.minimum(shrinkage, 1) * (width, height)).clip(1).astype(int).tolist()
    return width, height


def footprint(transform: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """255 where the transform puts a frame within a picture of this size, and 0 elsewhere."""
    mask = np.zeros(size[::-1], np.uint8)
    corners = transforms.apply(transform, transforms.CORNERS) * size - 0.5
    return cv2.fillConvexPoly(mask, np.rint(corners * 16).astype(np.int32), 255, shift=4)


def shared_area(transform: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """On a grid of this size over the first frame: 255 where the second lies too, and 0 elsewhere."""
    if transforms.nearest_frame_map(transform, 1e-9) is not None:
        return np.full(size[::-1], 255, np.uint8)
    kernel = np.ones((2 * _EDGE_PIXELS + 1,) * 2, np.uint8)
    return cv2.erode(footprint(np.linalg.inv(transform), size), kernel, borderType=cv2.BORDER_CONSTANT, borderValue=0)


def refine(overlay: Overlay) -> np.ndarray | None:
    """A better transform, from corners that are tracked between the frames. None if too few are."""
    first, second = map(structure, overlay.lumas)
    small = resized(first, (max(1, first.shape[1] // 2), max(1, first.shape[0] // 2)))
    spacing = max(2, math.sqrt(small.size / _TRACKED_CORNERS) / 2)
    corners = cv2.goodFeaturesToTrack(
        small, _TRACKED_CORNERS, 0.02, spacing, mask=resized(overlay.shared, small.shape[::-1]) // 255
    )
    if corners is None or len(corners) < _FEWEST_TRACKED:
        return None
    corners = 2 * corners
    moved, is_found, _ = cv2.calcOpticalFlowPyrLK(first, second, corners, None, winSize=(_WINDOW, _WINDOW), maxLevel=2)
    found = is_found.ravel() > 0
    if found.sum() < _FEWEST_TRACKED:
        return None
    correction, agrees = cv2.estimateAffine2D(
        corners[found], moved[found], ransacReprojThreshold=_TRACKING_ERROR, maxIters=200
    )
    if correction is None or agrees.sum() < max(_FEWEST_TRACKED, len(corners) / 5):
        return None
    return overlay.transform @ transforms.in_fractions(transforms.from_affine(correction), overlay.size, overlay.size)


def structure(luma: np.ndarray) -> np.ndarray:
    """Edges at an even contrast about mid-grey, whatever the picture's tones."""
    values = luma.astype(np.float32)
    detail = cv2.GaussianBlur(values, (0, 0), 0.8) - cv2.blur(values, (9, 9))
    contrast = cv2.blur(np.abs(detail), (_WINDOW, _WINDOW)) + _CONTRAST_FLOOR
    return cv2.convertScaleAbs(np.maximum(detail / contrast * 40 + 128, 0))
