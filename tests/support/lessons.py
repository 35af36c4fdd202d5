"""Synthetic pictures that a classifier can learn from."""

import cv2
import numpy as np
from PIL import Image

from tests.support import painting


def spotted(seed, size=(320, 240)):
    """A painting with a patch of round spots on it, and the patch's box."""
    random, canvas = np.random.default_rng(seed), np.array(painting(seed, size))
    side = min(size) // 2
    patch = np.full((side, side, 3), 230, np.uint8)
    for centre in np.mgrid[7:side:14, 7:side:14].reshape(2, -1).T:
        spot = (centre + random.integers(-2, 3, 2)).tolist()
        cv2.circle(patch, spot, int(random.integers(2, 5)), (20, 20, 20), -1, cv2.LINE_AA)
    x, y = (int(random.integers(side // 4, extent - side - side // 4)) for extent in size)
    canvas[y : y + side, x : x + side] = patch
    return Image.fromarray(canvas), (x, y, x + side, y + side)


def save_spotted(folder, seeds):
    """Each picture's box by its path."""
    folder.mkdir(parents=True, exist_ok=True)
    boxes = {}
    for seed in seeds:
        image, boxes[folder / f"{seed}.jpg"] = spotted(seed)
        image.save(folder / f"{seed}.jpg", quality=90)
    return boxes


def write_boxes(table, boxes):
    rows = [",".join([path.relative_to(table.parent).as_posix(), *map(str, box)]) for path, box in boxes.items()]
    table.write_text("\n".join(["path,x1,y1,x2,y2", *rows]), "utf-8")


def striped(seed, degrees):
    """Noisy stripes of any colour and spacing. Only their direction tells the class."""
    random, (y, x) = np.random.default_rng([seed, degrees]), np.mgrid[:96, :128]
    angle = np.radians(degrees + random.uniform(-8, 8))
    wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) / random.uniform(1.5, 3))[..., None]
    pixels = random.uniform(70, 180, 3) + 50 * wave + random.normal(0, 15, (96, 128, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def save_striped(folder, seeds, degrees):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        striped(seed, degrees).save(folder / f"{seed}.jpg", quality=90)
