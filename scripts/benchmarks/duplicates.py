"""Recall, wrong pairs and cost of `cbir duplicates`, on copies planted among the shared pictures.

python -m scripts.benchmarks.duplicates [planted] [leaks] [digits] [scale] [--max-features N] [--keep FOLDER]

The planted copies also go through imagededup's perceptual hash, if `--peer` names a Python that has it.
"""

import argparse
import collections
import itertools
import json
import os
import subprocess
import tempfile
import zlib
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

import cbir
from cbir.duplicates.comparison import Candidate, compare
from cbir.duplicates.results import CONFIRMED
from cbir.report.duplicates import duplicate_rows
from cbir.workers.batch import BatchReader
from cbir.workers.threads import one_thread
from scripts.common import DATA, cpu_seconds, pictures, print_markdown, unit_b
from tests.support.datasets import groups, read_cached
from tests.support.edits import COPIES, EDITS, save_changed
from tests.support.scenes import spreadsheet, text_page

SETS = ("ukbench", "holidays", "scenes8", "pascal01", "objects", "phone", "kinds")
KINDS = [*COPIES, *EDITS]

_PEER = """
import json, sys, time, types
sys.modules["imagededup.methods.cnn"] = types.SimpleNamespace(CNN=None)  # importing it downloads weights
from imagededup.methods import PHash
hasher, started = PHash(verbose=False), time.process_time()
hashes = {path: hasher.encode_image(path) for path in json.load(sys.stdin)}
hashing = time.process_time() - started
started = time.perf_counter()
found = hasher.find_duplicates(encoding_map={path: code for path, code in hashes.items() if code}, num_dist_workers=1)
print(json.dumps([hashing + time.perf_counter() - started, found]))
"""


def halves():
    """One on which thresholds are chosen, and one that is held out. The views of one object stay together."""
    group = {path: f"{name}{label}" for name in SETS[:2] for path, label in groups(name)[0].items()}
    paths = [path for name in SETS for path in pictures(name)]
    side = [zlib.crc32(group.get(path, str(Path(path).relative_to(DATA))).encode()) >> 8 & 1 for path in paths]
    return [[path for path, own in zip(paths, side, strict=True) if own == half] for half in (0, 1)]


def in_parallel(function, count):
    return [result for _, result in BatchReader().results(function, range(count), "")]


def plant(originals, folder):
    """One copy of each, with its original's date. Returns each copy's original and kind."""
    folder.mkdir(parents=True, exist_ok=True)

    def make(number):
        original, kind = originals[number], KINDS[number % len(KINDS)]
        path, date = save_changed(original, kind, folder / str(number), number), os.stat(original).st_mtime_ns
        if path.stat().st_mtime_ns != date:
            os.utime(path, ns=(date, date))
        return str(path), (original, kind)

    return dict(in_parallel(make, len(originals)))


def timed_duplicates(index, **options):
    """The groups with the similar pictures, and the CPU seconds in all and apart from comparing pixels."""
    starts = [("", cpu_seconds())]

    def note_stage(stage, done, total):
        if done == 0:
            starts.append((stage, cpu_seconds()))

    with one_thread():
        rows = duplicate_rows(index.duplicates(similar=True, progress=note_stage, **options))
    spans = [(stage, end - start) for (stage, start), (_, end) in itertools.pairwise([*starts, ("", cpu_seconds())])]
    seconds = sum(span for _, span in spans), sum(span for stage, span in spans if stage != "Comparing")
    return [list(group) for _, group in itertools.groupby(rows, lambda row: row["group"])], seconds


def in_b(seconds, pictures):
    return [f"{part / pictures / unit_b():.3f} B" for part in seconds]


def pairs_of(found, confirmed_only):
    paths = ([row["path"] for row in group if row["relation"] in CONFIRMED or not confirmed_only] for group in found)
    return {frozenset(pair) for group in paths for pair in itertools.combinations(group, 2)}


def short(path):
    return os.path.relpath(path, DATA) if path.startswith(str(DATA)) else f"a planted copy, {os.path.basename(path)}"


def planted_copies(arguments, folder):
    tuning, held_out = halves()
    scored, others = (tuning, held_out) if arguments.tuning_half else (held_out, tuning)
    step = max(1, round((len(scored) * 2 + len(others)) / arguments.pictures))
    planted = plant(scored[::step], folder / f"copies {step} {arguments.tuning_half}")
    paths = [*scored[::step], *others[::step], *planted]
    name = f"index {step} {arguments.tuning_half} {arguments.features} {arguments.max_features}"
    index = cbir.Index.create(
        folder / name, cbir.Settings(arguments.features, max_features=arguments.max_features), exist_ok=True
    )
    index.add(sorted({os.path.dirname(path) for path in paths}) if step == 1 else paths)
    found, seconds = timed_duplicates(index)
    systems = {"cbir": (pairs_of(found, True), seconds), "--similar": (pairs_of(found, False), seconds)}
    if arguments.peer:
        output = subprocess.check_output([arguments.peer, "-c", _PEER], input=json.dumps(paths), text=True)
        peer_seconds, near = json.loads(output.splitlines()[-1])
        systems["pHash"] = {frozenset((path, other)) for path in near for other in near[path]}, (peer_seconds,) * 2

    lost = {row["path"]: group[0]["path"] for group in found for row in group if row["safe"] == "yes"}
    rows = []
    for title, kinds in [
        *((kind, [kind]) for kind in KINDS),
        ("all copies", COPIES),
        ("all edits", EDITS),
        ("all", KINDS),
    ]:
        pairs = [(copy, original) for copy, (original, kind) in planted.items() if kind in kinds]
        recalls = [f"{np.mean([frozenset(pair) in given for pair in pairs]):.3f}" for given, _ in systems.values()]
        grouped = [pair for pair in pairs if frozenset(pair) in systems["cbir"][0]]
        beaten = sum(lost.get(original) == copy for copy, original in grouped)
        rows.append((title, len(pairs), *recalls, f"{len(grouped) - beaten} of {len(grouped)}"))
    print_markdown(("Copy", "Planted", *systems, "Original is best"), rows)

    lines = Path(__file__).with_name("existing_duplicates.txt").read_text().splitlines()
    existing = {frozenset(str(DATA / name) for name in line.split()) for line in lines if not line.startswith("#")}
    rows = []
    for name, (given, cpu) in systems.items():
        sources = [frozenset(planted[path][0] if path in planted else path for path in pair) for pair in given]
        wrong = [pair for pair in sources if len(pair) > 1 and pair not in existing]
        rows.append((name, len(wrong), *in_b(cpu, len(index))))
        if name == "cbir":
            print(
                "Default groups that join other pictures:",
                *sorted({" ".join(sorted(map(short, p))) for p in wrong}),
                sep="\n    ",
            )
    print_markdown((f"Among {len(index):,}", "Pairs of other pictures", "CPU a picture", "Without comparing"), rows)


def leaks(arguments, folder):
    """A test set that holds 100 altered pictures of a training set."""
    changes = {
        "flipped": ImageOps.mirror,
        "squashed": lambda image: image.resize((224, 224)),
        "32 px": lambda image: image.resize((32, 32), Image.Resampling.LANCZOS),
        "flipped, squashed": lambda image: ImageOps.mirror(image).resize((224, 224)),
    }
    (test := folder / "test").mkdir(exist_ok=True)
    sources, planted = np.random.default_rng(1).choice(pictures("pascal01"), 100, replace=False).tolist(), {}
    for number, (source, kind) in enumerate(zip(sources, itertools.cycle(changes))):
        changes[kind](Image.open(source).convert("RGB")).save(path := test / f"{number}.jpg", quality=85)
        planted[frozenset((source, str(path)))] = kind
    index = cbir.Index.create(folder / "leaks", exist_ok=True)
    index.add(DATA / "pascal01", test)
    pairs = pairs_of(timed_duplicates(index, between=(DATA / "pascal01", test))[0], False)
    print(
        f"Leaks found: {len(pairs & planted.keys())} of 100,",
        dict(collections.Counter(planted[p] for p in pairs & planted.keys())),
    )


def digits(_, folder):
    """Pages and spreadsheets, each against a reduced JPEG of itself and one in which a single digit differs."""
    random, rows = np.random.default_rng(7), []
    resamplers = [Image.Resampling[name] for name in ("BOX", "BILINEAR", "HAMMING", "BICUBIC", "LANCZOS")]
    for size in (6, 8, 10, 12):
        confirmed = np.zeros(2, int)
        for number in range(60):
            page = text_page(number % 8).convert("RGB") if number % 2 else spreadsheet(number)
            zoom, quality = random.choice([1, 0.85, 0.7, 0.5]), int(random.integers(50, 96))
            resampler, versions = resamplers[random.integers(len(resamplers))], [page, page.copy()]
            for version, digit in zip(versions, random.choice(10, 2, replace=False), strict=True):
                font = ImageFont.load_default(size / zoom)
                ImageDraw.Draw(version).text(
                    (600 + number, 18), f"1{digit}7.20", "black" if number % 2 else "white", font
                )
            page.save(original := folder / "original.png", compress_level=1)
            for side, version in enumerate(versions):
                ImageOps.scale(version, zoom, resampler).save(other := folder / "other.jpg", quality=quality)
                comparison = compare(Candidate(str(original), str(other), np.eye(3)))
                confirmed[side] += comparison is not None and comparison.difference is None
        rows.append((f"{size} px", *(f"{count} of 60" for count in confirmed)))
    print_markdown(("Type size in the copy", "True copies confirmed", "Changed ones confirmed"), rows)


def mosaic(seed, photos):
    """A picture with the features of real ones, and a copy of none: twelve warped pieces of different photos."""
    random, pieces = np.random.default_rng(seed), []
    for number in random.integers(len(photos), size=12):
        pixels = read_cached(photos[number])
        warp = np.float32([[1, 0, 0], [0, 1, 0], [0, 0, 1]])
        warp[:2, :2] += random.uniform(-0.35, 0.35, (2, 2))
        warp[:2, 2] = random.uniform(30, 140, 2)
        pieces.append(
            cv2.warpAffine(
                pixels, warp[:2], (80, 80), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
            )
        )
    return np.vstack([np.hstack(pieces[start : start + 4]) for start in (0, 4, 8)])


def scale(arguments, folder):
    photos, rows = pictures("scenes8"), []
    makers = {
        "screenshots": (lambda seed, path: spreadsheet(seed).save(path, compress_level=1), ".png", (300, 3000)),
        "mosaics": (
            lambda seed, path: cv2.imwrite(str(path), mosaic(seed, photos), [cv2.IMWRITE_JPEG_QUALITY, 80]),
            ".jpg",
            (10_000, 100_000),
        ),
    }
    for name, (save, ending, counts) in makers.items():
        (place := folder / name).mkdir(exist_ok=True)
        for count in counts:
            index = cbir.Index.create(folder / f"{name} {count}", exist_ok=True)
            if not len(index):
                in_parallel(
                    lambda seed, at=place, end=ending, save=save: (
                        (at / f"{seed}{end}").exists() or save(seed, at / f"{seed}{end}")
                    ),
                    count,
                )
                index.add(place)
            found, seconds = timed_duplicates(index)
            rows.append((f"{count:,} {name}", *in_b(seconds, count), len(pairs_of(found, True))))
            print(*rows[-1], flush=True)
    print_markdown(("Collection", "CPU a picture", "Without comparing", "Pairs in default groups"), rows)


def main():
    parts = {"planted": planted_copies, "leaks": leaks, "digits": digits, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--pictures", type=int, default=10_000, help="about how many to use, with the copies")
    parser.add_argument("--tuning-half", action="store_true", help="plant copies of the half that is not held out")
    parser.add_argument("--keep", type=Path, help="keep the copies and the indexes here, for another run")
    parser.add_argument("--features", default=cbir.Settings.features)
    parser.add_argument("--max-features", type=int, default=cbir.Settings.max_features)
    parser.add_argument("--peer", help="a Python with imagededup")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        for part in arguments.parts or parts:
            parts[part](arguments, (arguments.keep or Path(name)).resolve())


if __name__ == "__main__":
    main()
