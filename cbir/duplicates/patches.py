"""The middle of two overlapping frames, on the pixels and the JPEG blocks of one of them."""

import math

import cv2
import numpy as np

from cbir.duplicates import transforms
from cbir.duplicates.alignment import warped
from cbir.duplicates.frames import BLOCK, Frame

_PATCH = 512
_DCT = cv2.dct(np.eye(BLOCK, dtype=np.float32), flags=cv2.DCT_ROWS).T
FLAT_DCT = np.kron(_DCT, _DCT)
"""The same for a block whose pixels are in one row."""


def patches(
    frame: Frame, other: Frame, transform: np.ndarray, interpolation: int = cv2.INTER_CUBIC
) -> tuple[np.ndarray, np.ndarray]:
    """The brightness of both, on the frame's own pixels, over whole JPEG blocks from the middle of the overlap."""
    size = np.array(frame.loaded_size)
    corners = transforms.apply(np.linalg.inv(transform), transforms.CORNERS).clip(0, 1) * size
    centre, extent = corners.mean(axis=0), np.minimum(0.7 * np.ptp(corners, axis=0), _PATCH)
    origin = np.array(frame.jpeg.origin if frame.jpeg else (0, 0))
    left, top = (origin + np.ceil((centre - extent / 2 - origin) / BLOCK).clip(0) * BLOCK).astype(int)
    own = frame.luma[min(top, size[1] - 1) :, min(left, size[0] - 1) :][
        : max(1, int(extent[1])), : max(1, int(extent[0]))
    ]
    height, width = own.shape
    into_frame = np.array([[width / size[0], 0, left / size[0]], [0, height / size[1], top / size[1]], [0, 0, 1]])
    return own, warped(other.luma, transform @ into_frame, (width, height), interpolation)


def blocks(patch: np.ndarray) -> np.ndarray:
    """Its whole JPEG blocks: down × across × 8 × 8."""
    down, across = patch.shape[0] // BLOCK, patch.shape[1] // BLOCK
    return patch[: down * BLOCK, : across * BLOCK].reshape(down, BLOCK, across, BLOCK).swapaxes(1, 2)


def block_dct(patch: np.ndarray) -> np.ndarray:
    return _DCT @ blocks(patch).astype(np.float32) @ _DCT.T


def root_mean_square(values: np.ndarray) -> float:
    return math.sqrt(np.square(values).mean())
