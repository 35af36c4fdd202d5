"""A keypoint's position, scale and angle, packed into 32 bits. All are relative to its picture's size."""

import functools
import math

import numpy as np

# From the low bits up: x, y, scale, angle.
POSITION_BITS, SCALE_BITS, ANGLE_BITS = 10, 6, 6
Y_SHIFT = POSITION_BITS
SCALE_SHIFT = Y_SHIFT + POSITION_BITS
ANGLE_SHIFT = SCALE_SHIFT + SCALE_BITS

POSITION_STEPS, SCALE_STEPS, ANGLE_STEPS = 1 << POSITION_BITS, 1 << SCALE_BITS, 1 << ANGLE_BITS
SCALE_STEPS_AN_OCTAVE = 8
_SMALLEST_SCALE = 2.0**-9.5  # of the root of the picture's area

# The compact form keeps the upper bits of each field. With 6 bits a position, small crops no longer verify.
_COARSE_POSITION_BITS, _COARSE_SCALE_BITS, _COARSE_ANGLE_BITS = 7, 4, 4
COARSE_POSITION_STEPS = 1 << _COARSE_POSITION_BITS
COARSE_BITS = 2 * _COARSE_POSITION_BITS + _COARSE_SCALE_BITS + _COARSE_ANGLE_BITS
_COARSE_FIELDS = (
    (0, POSITION_BITS, _COARSE_POSITION_BITS),
    (Y_SHIFT, POSITION_BITS, _COARSE_POSITION_BITS),
    (SCALE_SHIFT, SCALE_BITS, _COARSE_SCALE_BITS),
    (ANGLE_SHIFT, ANGLE_BITS, _COARSE_ANGLE_BITS),
)


def pack_geometry(xy: np.ndarray, scale: np.ndarray, angle: np.ndarray, width: float, height: float) -> np.ndarray:
    """From positions (n × 2) and scales in pixels, and angles in radians."""
    x, y = (xy * (POSITION_STEPS / width, POSITION_STEPS / height)).clip(0, POSITION_STEPS - 1).astype("u4").T
    octaves = np.log2(scale / (_SMALLEST_SCALE * math.sqrt(width * height)))
    scale_step = np.rint(octaves * SCALE_STEPS_AN_OCTAVE).clip(0, SCALE_STEPS - 1).astype("u4")
    angle_step = (np.rint(angle * (ANGLE_STEPS / (2 * np.pi))) % ANGLE_STEPS).astype("u4")
    return _packed(x, y, scale_step, angle_step)


def unpack_geometry(geometry: np.ndarray, width: float, height: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions (n × 2), scales and angles, for a picture of this size."""
    scale_step, angle_step = geometry_steps(geometry)[2:]
    scale = np.exp2(scale_step / SCALE_STEPS_AN_OCTAVE) * _SMALLEST_SCALE * math.sqrt(width * height)
    return positions(geometry) * (width, height), scale, angle_step * (2 * np.pi / ANGLE_STEPS)


def positions(geometry: np.ndarray) -> np.ndarray:
    """n × 2, as fractions of the picture's width and height."""
    return (np.stack(geometry_steps(geometry)[:2], axis=1) + 0.5) / POSITION_STEPS


def poses(geometry: np.ndarray) -> np.ndarray:
    """Each scale and angle as one complex number, for a picture of unit area."""
    return _every_pose().take(geometry >> SCALE_SHIFT)


@functools.cache
def _every_pose() -> np.ndarray:
    _, scale, angle = unpack_geometry(np.arange(SCALE_STEPS * ANGLE_STEPS) << SCALE_SHIFT, 1, 1)
    return scale * np.exp(1j * angle)


def mirror_geometry(geometry: np.ndarray) -> np.ndarray:
    """What the same keypoints have once the picture is flipped from left to right."""
    x, y, scale_step, angle_step = geometry_steps(geometry)
    return _packed(POSITION_STEPS - 1 - x, y, scale_step, (ANGLE_STEPS // 2 - angle_step) % ANGLE_STEPS)


def geometry_steps(geometry: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The four fields as whole numbers: x, y, scale and angle."""
    x, y = geometry & (POSITION_STEPS - 1), (geometry >> Y_SHIFT) & (POSITION_STEPS - 1)
    return x, y, (geometry >> SCALE_SHIFT) & (SCALE_STEPS - 1), geometry >> ANGLE_SHIFT


def coarse_geometry(geometry: np.ndarray) -> np.ndarray:
    """The same in COARSE_BITS."""
    coarse = np.zeros_like(geometry)
    for shift, bits, kept in reversed(_COARSE_FIELDS):
        coarse = coarse << kept | geometry >> (shift + bits - kept) & (1 << kept) - 1
    return coarse


def fine_geometry(coarse: np.ndarray) -> np.ndarray:
    """The middle of each coarse step. Higher bits than COARSE_BITS are ignored."""
    positions, poses = _fine_tables()
    return positions.take(coarse & len(positions) - 1) | poses.take(coarse // len(positions) & len(poses) - 1)


@functools.cache
def _fine_tables() -> list[np.ndarray]:
    """For x with y, and for scale with angle. Two lookups are quicker than a dozen shifts, and opening does many."""
    middles = [
        (np.arange(1 << kept, dtype="u4") * 2 + 1) << (shift + bits - kept - 1) for shift, bits, kept in _COARSE_FIELDS
    ]
    return [(upper[:, None] | lower).ravel() for lower, upper in (middles[:2], middles[2:])]


def _packed(x: np.ndarray, y: np.ndarray, scale_step: np.ndarray, angle_step: np.ndarray) -> np.ndarray:
    return x | y << Y_SHIFT | scale_step << SCALE_SHIFT | angle_step << ANGLE_SHIFT
