"""Copies of a picture that lose nothing of it, and edits that a person would see. The benchmark uses these too."""

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

LANCZOS, BICUBIC, BILINEAR = Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BILINEAR
SHARPEN_FOR_THE_WEB = ImageFilter.UnsharpMask(0.6, 60, 0)


def resized(image, random, least=0.35):
    zoom = random.uniform(least, 0.9)
    small = ImageOps.scale(image, zoom, [LANCZOS, BILINEAR, LANCZOS][way := random.integers(3)])
    return small.filter(SHARPEN_FOR_THE_WEB) if way == 2 else small


def cropped(image, random, least=0.55):
    size = np.array(image.size) * random.uniform(least, 0.95, 2)
    corner = random.uniform(0, image.size - size)
    return image.crop((*corner, *corner + size))


def rotated(image, random):
    """By quarter turns, a little within its frame, or by any angle on a larger canvas."""
    angle, expand = [
        (90 * random.integers(1, 4), True),
        (random.uniform(-15, 15), False),
        (random.uniform(0, 360), True),
    ][random.integers(3)]
    return image.rotate(angle, BICUBIC, expand)


def watermarked(image, random):
    """Every such copy bears the same words, in one of three places: a trap for precision."""
    layer, place = Image.new("RGBA", image.size), random.integers(3)
    font = ImageFont.load_default(image.width / (7 if place == 0 else 13))
    where = np.array(image.size) * [(0.5, 0.5), (0.7, 0.9), (0.3, 0.1)][place]
    ImageDraw.Draw(layer).text(where.tolist(), "© SAMPLE 24", (255, 255, 255, 130 if place == 0 else 230), font, "mm")
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def straightened(image, random):
    size = np.array(image.size) * 0.7
    corner = np.array(image.size) * random.uniform(0.1, 0.2, 2)
    return image.rotate(random.uniform(-8, 8), BICUBIC).crop((*corner, *corner + size))


def cropped_and_enlarged(image, random):
    """Back to the original's size, like a second photo with the lens zoomed in."""
    size = np.array(image.size) * random.uniform(0.6, 0.95)
    corner = random.uniform(0, image.size - size)
    return image.resize(image.size, LANCZOS, (*corner, *corner + size))


def combined(image, random):
    return watermarked(resized(cropped(image, random, 0.75), random, 0.6), random)


def enlarged(image, random):
    zoom = random.uniform(1.2, 2.2)
    return ImageOps.scale(image, zoom, [LANCZOS, BILINEAR, BICUBIC][random.integers(3)])


def padded(image, random):
    border = [(0, image.height // 6), (image.width // 5, 0), (20, 20)][random.integers(3)]
    return ImageOps.expand(image, border, ["black", "white"][random.integers(2)])


def redacted(image, random):
    """A bar about as large as a few words, in whichever of black and white shows."""
    edited, corner = image.copy(), random.uniform(0.2, 0.7, 2) * image.size
    box = (*corner, *corner + np.array(image.size) * (0.1, 0.03))
    ImageDraw.Draw(edited).rectangle(box, "black" if np.mean(image.crop(box)) > 128 else "white")
    return edited


def retouched(image, random):
    """Its most detailed spot is blurred, as a face or a number plate is."""
    edges = np.asarray(image.convert("L").filter(ImageFilter.FIND_EDGES).resize((10, 10), Image.Resampling.BOX))
    row, column = np.unravel_index(edges[1:-1, 1:-1].argmax(), (8, 8))
    box = [
        round(edge) for edge in np.array([column + 1, row + 1, column + 2, row + 2]) * (*image.size, *image.size) / 10
    ]
    edited = image.copy()
    edited.paste(image.crop(box).filter(ImageFilter.GaussianBlur(image.width / 80)), box[:2])
    return edited


def filtered(image, random):
    filters = [
        lambda: ImageEnhance.Brightness(image).enhance(random.choice([0.85, 1.15])),
        lambda: ImageEnhance.Contrast(image).enhance(1.25),
        lambda: ImageOps.colorize(image.convert("L"), (40, 20, 0), (255, 240, 200)),
    ]
    return filters[random.integers(3)]()


COPIES = {
    "resized": resized,
    "recompressed": lambda image, random: image,
    "cropped": cropped,
    "rotated": rotated,
    "straightened and cropped": straightened,
    "cropped and enlarged": cropped_and_enlarged,
    "enlarged": enlarged,
    "padded": padded,
    "mirrored": lambda image, random: ImageOps.mirror(image),
    "mirrored and cropped": lambda image, random: cropped(ImageOps.mirror(image), random),
    "converted": lambda image, random: image,
}
EDITS = {
    "watermarked": watermarked,
    "cropped, resized and watermarked": combined,
    "redacted": redacted,
    "retouched": retouched,
    "filtered": filtered,
}


def save_changed(original, kind, stem, seed):
    """Returns the path, whose suffix depends on the kind."""
    random = np.random.default_rng(seed)
    suffix = random.choice([".png", ".webp", ".jpg"]) if kind == "converted" else ".jpg"
    quality = {"recompressed": int(random.integers(15, 50)), "converted": int(random.integers(85, 99))}.get(kind, 80)
    path = stem.with_name(stem.name + suffix)
    if not path.exists():
        (COPIES | EDITS)[kind](Image.open(original).convert("RGB"), random).save(path, quality=quality)
    return path
