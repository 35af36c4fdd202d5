"""Queries made from a collection's own pictures, for when it has no labels."""

import cv2
import numpy as np

from cbir.media.images import Picture

_AREA = (0.2, 0.7)
_PERSPECTIVE = 0.22  # how far a corner may move, as a share of the crop's side


def distorted(picture: Picture, random: np.random.Generator) -> Picture:
    """A part of the picture as another shot might show it: tilted, turned, blurred, in other light, compressed."""
    height, width, _ = picture.pixels.shape
    side = np.sqrt(random.uniform(*_AREA))
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    centre = 0.5 + random.triangular(-1, 0, 1, 2) * (1 - side) / 2
    corners = (square + random.uniform(-_PERSPECTIVE, _PERSPECTIVE, (4, 2))) * side * (width, height)
    turn = random.normal(0, 0.4)
    corners = corners @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]] + centre * (width, height)
    zoom = side * random.uniform(0.4, 1.0)
    size = max(8, round(width * zoom)), max(8, round(height * zoom))
    warp = cv2.getPerspectiveTransform(corners.astype(np.float32), ((square + 0.5) * size).astype(np.float32))
    pixels = cv2.warpPerspective(picture.pixels, warp, size, borderMode=cv2.BORDER_REPLICATE)
    pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 1.6))
    light = (np.arange(256)[:, None] / 255) ** np.exp(random.uniform(-0.4, 0.4)) * random.uniform(0.85, 1.1, 3)
    pixels = cv2.LUT(pixels, (255 * light).clip(0, 255).astype(np.uint8)[None])
    compressed = cv2.imencode(".jpg", pixels[:, :, ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(25, 60))])[1]
    return Picture(cv2.imdecode(compressed, cv2.IMREAD_COLOR_RGB), size, (0, 0, *size))
