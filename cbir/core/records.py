"""What is kept of a picture, as it is stored. See docs/architecture.md for the format."""

import math
from dataclasses import dataclass

import numpy as np

FEATURE = np.dtype([("word", "<u2"), ("signature", "<u8"), ("place", "<u4"), ("saliency", "u1")])

APPEARANCE_BYTES = 512

POSITION_STEPS = 1024
ANGLE_STEPS = 64
SCALE_STEPS_AN_OCTAVE = 8
_SMALLEST_SCALE = 2.0**-9.5  # of the root of the picture's area


@dataclass(frozen=True, eq=False)
class Record:
    size: tuple[int, int]
    """Width and height of the original, upright picture."""
    features: np.ndarray
    """Of dtype FEATURE, in sampling order."""
    ranks: np.ndarray
    """Each feature's place in the sampling order, which has gaps where the threshold dropped some."""
    appearance: np.ndarray
    """Signed bytes that describe the picture as a whole."""

    def subset(self, kept: np.ndarray) -> "Record":
        # As plain bytes, rows are copied ten times faster than field by field.
        return Record(self.size, self.features.view("V15")[kept].view(FEATURE), self.ranks[kept], self.appearance)


def pack_places(xy: np.ndarray, scale: np.ndarray, angle: np.ndarray, width: int, height: int) -> np.ndarray:
    """From the low bits up: x 10, y 10, scale 6, angle 6. All are relative to the picture's size."""
    x, y = (xy * (POSITION_STEPS / width, POSITION_STEPS / height)).clip(0, POSITION_STEPS - 1).astype("u4").T
    octaves = np.log2(scale / (_SMALLEST_SCALE * math.sqrt(width * height)))
    size = np.rint(octaves * SCALE_STEPS_AN_OCTAVE).clip(0, 63).astype("u4")
    turn = (np.rint(angle * (ANGLE_STEPS / (2 * np.pi))) % ANGLE_STEPS).astype("u4")
    return x | y << 10 | size << 20 | turn << 26


def unpack_places(places: np.ndarray, width: float, height: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions (n × 2), scales and angles, for a picture of this size."""
    xy = (np.stack([places & 1023, places >> 10 & 1023], axis=1) + 0.5) * (width, height) / POSITION_STEPS
    scale = np.exp2((places >> 20 & 63) / SCALE_STEPS_AN_OCTAVE) * _SMALLEST_SCALE * math.sqrt(width * height)
    return xy, scale, (places >> 26) * (2 * np.pi / ANGLE_STEPS)


def mirror_places(places: np.ndarray) -> np.ndarray:
    """The places that the same keypoints have once the picture is flipped from left to right."""
    turn = (ANGLE_STEPS // 2 - (places >> 26)) % ANGLE_STEPS
    return (places & 0x03FFFFFF ^ 1023) | turn << 26
