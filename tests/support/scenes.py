"""Pictures that are hard on a search: pages of text, repeated patterns, and other views of a scene."""

import io
import random
import textwrap
from pydoc_data.topics import topics

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_LINES = textwrap.wrap(" ".join(word for word in topics["specialnames"].split() if word.strip("-=+|*")), 52)


def text_page(number):
    """A page of Python's own manual, under a running head."""
    page, font = Image.new("L", (900, 1200), 255), ImageFont.load_default(30)
    lines = [f"The Python Language Reference          {number}", "", *_LINES[24 * number : 24 * number + 24]]
    ImageDraw.Draw(page).multiline_text((70, 70), "\n".join(lines), 0, font, spacing=12)
    return page


def spreadsheet(seed):
    """A screenshot of one window, with other numbers in it."""
    screen, numbers, font = Image.new("RGB", (1280, 720), "white"), random.Random(seed), ImageFont.load_default(15)
    draw = ImageDraw.Draw(screen)
    draw.rectangle((0, 0, 1280, 50), (30, 110, 70))
    draw.text((20, 15), "File    Edit    View    Insert    Format    Data    Help", "white", font)
    for top in range(60, 720, 24):
        for left in range(0, 1280, 80):
            draw.rectangle((left, top, left + 80, top + 24), outline=(150, 150, 150))
            draw.text((left + 74, top + 4), f"{numbers.uniform(0, 999):.2f}", "black", font, "ra")
    return screen


def dotted_page(seed, size=(640, 480), spacing=12):
    dots, page = np.random.default_rng(seed), np.full(size[::-1], 255, np.uint8)
    for centre in np.mgrid[6 : size[0] : spacing, 6 : size[1] : spacing].reshape(2, -1).T:
        if dots.random() < 0.9:
            cv2.circle(page, centre.tolist(), spacing // 5, 0, -1, cv2.LINE_AA)
    return Image.fromarray(page)


def photographed(image, seed, tilt=0.1):
    """As a JPEG from a camera held at an angle: on a table, a little blurred, and unevenly lit."""
    noise, pixels = np.random.default_rng(seed), np.asarray(image.convert("RGB"))
    corners = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)])
    seen = 0.1 + 0.8 * corners + noise.uniform(-tilt, tilt, (4, 2))
    warp = cv2.getPerspectiveTransform(np.float32(corners * image.size), np.float32(seen * image.size))
    pixels = cv2.GaussianBlur(cv2.warpPerspective(pixels, warp, image.size, borderValue=(90, 70, 50)), (0, 0), 1.0)
    pixels = pixels * np.linspace(0.65, 0.95, image.width)[:, None] + noise.normal(0, 3, pixels.shape)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(photo := io.BytesIO(), "JPEG", quality=75)
    return photo.getvalue()
