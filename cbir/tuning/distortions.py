"""Simulated second photos of a picture: queries for a collection that has no labels, and training data."""

from typing import NamedTuple

import cv2
import numpy as np

_FRAME = (640, 480)
_ZOOM = (0.45, 1.5)  # the picture's size over the frame's: from a thing on a desk to a part of a place
_MOST_TILT = 1.9  # the foreshortening, at about 60°
_TURN, _PERSPECTIVE, _SHIFT = 0.5, 0.04, 0.07  # standard deviations: in radians, of the picture, and of the frame
_CLUTTER, _MOST_OCCLUDERS = 60, 4
_UNEVEN_LIGHT, _COLOUR_CAST, _MOST_GAMMA, _MOST_GLARE = 0.25, 0.08, 0.4, 40

f32 = np.float32


class Shot(NamedTuple):
    pixels: np.ndarray
    homography: np.ndarray
    """From the picture's pixels to these."""


def second_shot(pixels: np.ndarray, random: np.random.Generator, background: np.ndarray | None = None) -> Shot:
    """The picture as a phone might see it: tilted, among clutter, partly hidden, in other light, and blurred."""
    height, width, _ = pixels.shape
    zoom = np.exp(random.uniform(*np.log(_ZOOM))) * np.sqrt(_FRAME[0] * _FRAME[1] / (width * height))
    homography = _viewpoint(width, height, zoom, random)
    frame = np.full((_FRAME[1], _FRAME[0], 3), 128, np.uint8)
    _scatter(frame, _CLUTTER, 300, random)
    if background is not None:
        frame = cv2.resize(background, _FRAME)
    source = cv2.GaussianBlur(pixels, (0, 0), 0.5 / zoom) if zoom < 1 else pixels  # against aliasing
    cv2.warpPerspective(source, homography, _FRAME, frame, borderMode=cv2.BORDER_TRANSPARENT)
    _scatter(frame, int(random.integers(_MOST_OCCLUDERS + 1)), 120, random)
    frame = relit(cv2.GaussianBlur(frame, (0, 0), random.uniform(0.3, 1.6)), random)
    noise = random.integers(0, random.integers(1, 16), frame.shape, np.uint8)
    compressed = cv2.imencode(".jpg", cv2.add(frame, noise), [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 90))])
    return Shot(cv2.imdecode(compressed[1], cv2.IMREAD_COLOR), homography)


def _viewpoint(width: int, height: int, zoom: float, random: np.random.Generator) -> np.ndarray:
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    axis, tilt = _rotation(random.uniform(0, np.pi)), np.exp(random.uniform(0, np.log(_MOST_TILT)))
    linear = zoom * _rotation(random.normal(0, _TURN)) @ axis @ np.diag([1, 1 / tilt]) @ axis.T
    centred = (corners - 0.5 + random.normal(0, _PERSPECTIVE, (4, 2))) * (width, height)
    seen = centred @ linear.T + random.normal(0.5, _SHIFT, 2) * _FRAME
    return cv2.getPerspectiveTransform((corners * (width, height)).astype(f32), seen.astype(f32))


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _scatter(frame: np.ndarray, count: int, largest: float, random: np.random.Generator) -> None:
    """Lay triangles of dull colours on the frame, each smaller than the last."""
    spreads = np.geomspace(largest, largest / 20, count)[:, None, None]
    corners = random.uniform(0, _FRAME, (count, 1, 2)) + spreads * random.uniform(-1, 1, (count, 3, 2))
    colours = random.uniform(30, 225, (count, 1)) + random.normal(0, 20, (count, 3))
    for triangle, colour in zip(corners.astype(np.int32), colours.tolist(), strict=True):
        cv2.fillConvexPoly(frame, triangle, colour)


def relit(frame: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """In other light: uneven, tinted, and with some glare."""
    curve = (np.arange(256) / 255) ** np.exp(random.uniform(-_MOST_GAMMA, _MOST_GAMMA))
    gain = 100 * np.exp(random.normal(0, _UNEVEN_LIGHT, (4, 5, 1)) + random.normal(0, _COLOUR_CAST, 3))
    glare = np.repeat(_MOST_GLARE * random.random((4, 5, 1)) ** 4, 3, axis=2)
    gain, glare = (cv2.resize(field.clip(0, 255).astype(np.uint8), frame.shape[1::-1]) for field in (gain, glare))
    return cv2.add(cv2.multiply(cv2.LUT(frame, (255 * curve).astype(np.uint8)), gain, scale=0.01), glare)
