"""Altered copies of pictures, to query with."""

import io

import cv2
import numpy as np
from PIL import Image, ImageOps

TEXTURED_KEYPOINTS = 20


def jpeg(image, quality):
    buffer = io.BytesIO()
    image.convert("RGB").save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def random_crop(path, random):
    """5 to 25% of the picture, from anywhere, rescaled by 0.6 to 1.4, turned by quarter turns, at quality 50."""
    image = Image.open(path)
    size = np.array(image.size) * np.sqrt(random.uniform(0.05, 0.25))
    corner = random.uniform(0, image.size - size)
    crop = image.crop((*corner, *corner + size)).resize((size * random.uniform(0.6, 1.4)).astype(int).tolist())
    return jpeg(crop.rotate(90 * random.integers(4), expand=True), 50)


def has_texture(data):
    """Judged by OpenCV's detector, so that the system under test has no say in what counts."""
    grey = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE)
    return len(cv2.SIFT_create().detect(grey)) >= TEXTURED_KEYPOINTS


def _screenshot(image):
    screen = Image.new("RGB", (round(image.width * 1.8), round(image.height * 1.6)), (240, 240, 244))
    screen.paste((40, 44, 52), (0, 0, screen.width, screen.height // 12))
    screen.paste(image, (image.width // 2, image.height // 3))
    return jpeg(screen, 85)


COPIES = {
    "thumbnail": lambda image: jpeg(ImageOps.contain(image, (128, 128)), 75),
    "screenshot": _screenshot,
    "rotated": lambda image: jpeg(image.rotate(33, Image.Resampling.BICUBIC, expand=True), 85),
    "mirrored": lambda image: jpeg(ImageOps.mirror(image), 85),
    "grey": lambda image: jpeg(image.convert("L"), 85),
    "recompressed": lambda image: jpeg(image, 10),
}
