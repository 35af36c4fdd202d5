"""Precision, recall and cost of `cbir duplicates`, on copies planted among the shared pictures.

The pictures are split in two by object. The thresholds were chosen on the first half; the second is held out.
python -m scripts.benchmarks.duplicates [--pictures 10000] [--keep FOLDER]
"""

import argparse
import itertools
import tempfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import cbir
from cbir.workers.threads import one_thread
from scripts.common import DATA, cpu_seconds, pictures, print_markdown, unit_b
from tests.support.datasets import groups

SETS = ("ukbench", "holidays", "scenes8", "pascal01", "objects")


def resized(image, random, least=0.35):
    zoom = random.uniform(least, 0.9)
    return image.resize((round(image.width * zoom), round(image.height * zoom)), Image.Resampling.LANCZOS)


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
    return image.rotate(angle, Image.Resampling.BICUBIC, expand)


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
    return image.rotate(random.uniform(-8, 8), Image.Resampling.BICUBIC).crop((*corner, *corner + size))


def enlarged(image, random):
    """Back to the original's size, like a second photo with the lens zoomed in."""
    size = np.array(image.size) * random.uniform(0.6, 0.95)
    corner = random.uniform(0, image.size - size)
    return image.resize(image.size, Image.Resampling.LANCZOS, (*corner, *corner + size))


def combined(image, random):
    return watermarked(resized(cropped(image, random, 0.75), random, 0.6), random)


CHANGES = {
    "resized": resized,
    "recompressed": lambda image, random: image,
    "cropped": cropped,
    "rotated": rotated,
    "watermarked": watermarked,
    "cropped, resized and watermarked": combined,
    "straightened and cropped": straightened,
    "cropped and enlarged": enlarged,
}


def halves():
    """The views of one object stay together."""
    group = {path: f"{name}{label}" for name in SETS[:2] for path, label in groups(name)[0].items()}
    paths = [path for name in SETS for path in pictures(name)]
    side = [zlib.crc32(group.get(path, str(Path(path).relative_to(DATA))).encode()) >> 8 & 1 for path in paths]
    return [[path for path, own in zip(paths, side, strict=True) if own == half] for half in (0, 1)]


def plant(originals, folder):
    """One copy of each, so that none is found by way of another. Returns each copy's original and kind."""
    folder.mkdir(parents=True, exist_ok=True)
    planted = {}
    for number, (original, kind) in enumerate(zip(originals, itertools.cycle(CHANGES))):
        path, random = folder / f"{number}.jpg", np.random.default_rng(number)
        if not path.exists():
            quality = int(random.integers(15, 50)) if kind == "recompressed" else 80
            CHANGES[kind](Image.open(original).convert("RGB"), random).save(path, quality=quality)
        planted[str(path)] = original, kind
    return planted


def report(found, planted, scored):
    """Over the pairs within each group. A pair is right if it is a picture and its planted copy."""
    members = [[copy.path for copy in group.pictures] for group in found]
    sources = [[planted[path][0] if path in planted else path for path in paths] for paths in members]
    pairs = [pair for paths in sources for pair in itertools.combinations(sorted(paths), 2) if scored & {*pair}]
    right = {first for first, second in pairs if first == second}
    best = {path: paths[0] for paths in members for path in paths}
    rows = []
    for kind in [*CHANGES, "all"]:
        copies = [path for path, (original, own) in planted.items() if original in scored and kind in (own, "all")]
        hits = [path for path in copies if planted[path][0] in right]
        original_is_best = np.mean([best[path] not in planted for path in hits])
        rows.append((kind, len(copies), f"{len(hits) / len(copies):.3f}", f"{original_is_best:.3f}"))
    print_markdown(("Copy", "Planted", "Recall", "Original named best"), rows)

    existing = Path(__file__).with_name("existing_duplicates.txt").read_text().splitlines()
    unplanted = [" ".join(Path(p).relative_to(DATA).as_posix() for p in pair) for pair in pairs if pair[0] != pair[1]]
    wrong = [pair for pair in unplanted if pair not in existing]
    views = {path for path in right if Path(path).relative_to(DATA).parts[0] in SETS[:2]}
    counts = {
        "UKBench and Holidays": (len(views), sum(any(name in pair for name in SETS[:2]) for pair in unplanted)),
        "All sets, without the duplicates that they already held": (len(right), len(wrong)),
        "All sets, counting those as wrong": (len(right), len(unplanted)),
    }
    rows = [(name, good, bad, f"{good / (good + bad):.3f}") for name, (good, bad) in counts.items()]
    print_markdown(("Pairs among", "Right", "Wrong", "Precision"), rows)
    print("The wrong pairs come from:", *sorted(set(wrong)), sep="\n    ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=10_000, help="the collection's size, with the copies")
    parser.add_argument("--keep", type=Path, help="keep the copies and the index here, for another run of that size")
    parser.add_argument("--features", default=cbir.Settings.features)
    parser.add_argument("--max-features", type=int, default=cbir.Settings.max_features)
    arguments = parser.parse_args()
    settings = cbir.Settings(features=arguments.features, max_features=arguments.max_features)
    tuning, held_out = halves()
    step = max(1, round(10_000 / arguments.pictures))
    originals = held_out[::step] + tuning[::step]
    with tempfile.TemporaryDirectory() as name:
        folder = (arguments.keep or Path(name)).resolve()
        planted = plant(originals[: arguments.pictures - len(originals)], folder / "copies")
        index = cbir.Index.create(folder / "index", settings, exist_ok=True)
        index.add(*originals, folder / "copies")
        index.query(originals[0])  # loads the kernels
        with one_thread():
            started = cpu_seconds()
            found = index.duplicates()
            cost = (cpu_seconds() - started) / len(index) / unit_b()
        print(f"{len(index):,} pictures, {cost:.3f} B of CPU a picture. On the held-out half:\n")
        report(found, planted, set(held_out))


if __name__ == "__main__":
    main()
