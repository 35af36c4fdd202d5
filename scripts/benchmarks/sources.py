"""Items, filters, video and detail.

    python -m scripts.benchmarks.sources puts | kills | filters
    python -m scripts.benchmarks.sources video FILE...
    python -m scripts.benchmarks.sources detail PHOTO...
    python -m scripts.benchmarks.sources emblems PDF...

Large indexes are made up with stand-ins. `video` also makes a film of its own, from UKBench's photos.
"""

import argparse
import io
import itertools
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image, ImageFilter

import cbir
from cbir.core.dates import parse_date
from cbir.core.places import Excerpt, Item
from cbir.core.units import format_size
from cbir.describe.extraction import extract
from cbir.indexing.reading import read_parts
from cbir.indexing.writer import Writer
from cbir.media.images import load_picture
from cbir.store.rows import NewPicture
from cbir.tuning.stand_ins import stand_ins
from cbir.workers.threads import one_thread
from scripts.common import CHECKOUT, cpu_seconds, cpu_time, least, pictures, print_markdown, run_cbir, unit_b
from tests.support.copies import has_texture
from tests.support.recordings import save_pages, save_video

PUTS, PUTS_A_SECOND, KILLS = 600, 10, 200
SCREENSHOTS, CROPS, CROP_SIDE, EMBLEM_SIDE = 40, 8, 300, round(20 / 25.4 * 300)
SHOT_SECONDS, SHOTS, RATE = 3, 20, 25


def in_b(seconds):
    return f"{seconds / unit_b():.2f} B"


def as_jpeg(image, quality):
    image.save(stream := io.BytesIO(), "JPEG", quality=quality)
    return stream.getvalue()


def grown(scratch):
    """One index, at 1,000 pictures and then at 100,000. Half of the stand-ins are items, and half are files."""
    index = cbir.Index.create(scratch / "grown")
    index.put_many((path, Path(path).read_bytes(), {"half": n % 2}) for n, path in enumerate(pictures("ukbench")))
    yield index
    records = [record for _, record in index.store.catalogue.records()]
    with index.store.locked(), Writer(index.store, has_readers=False) as writer:
        for n, record in enumerate(stand_ins(records, 99_000)):
            picture = NewPicture(f"/photos/{n % 500}/{n}.jpg", record, taken=parse_date("after", 2000 + n % 20))
            metadata = json.dumps({"half": n // 2 % 2, "shelf": n % 500})
            writer.put(picture._replace(key=Item(str(n)), metadata=metadata) if n % 2 else picture)
    yield index


def puts(scratch, _):
    uploads, queries = [Path(path).read_bytes() for path in pictures("holidays")], pictures("ukbench")[::17]
    names, rows = map("new {}".format, itertools.count()), []
    for index in grown(scratch):
        size, recipe, some = len(index), index.searcher.view().recipe, (uploads * 2)[:PUTS]
        extraction = cpu_time(lambda data, recipe=recipe: read_parts(recipe, "", data), some[:200])
        started = time.perf_counter()
        put = cpu_time(lambda data, index=index: index.put(next(names), data), some)
        by_the_clock = (time.perf_counter() - started) / PUTS

        def query_seconds(index=index):
            """The querying thread's own CPU time."""
            started = time.thread_time()
            for path in queries * 3:
                index.query(path)
            return (time.thread_time() - started) / len(queries) / 3

        def keep_putting(stop, index=index):
            for data in itertools.cycle(uploads):
                started = time.monotonic()
                index.put(next(names), data)
                if stop.wait(started + 1 / PUTS_A_SECOND - time.monotonic()):
                    return

        with one_thread():
            quiet = least(query_seconds, 2)
            (writer := threading.Thread(target=keep_putting, args=[stop := threading.Event()])).start()
            busy = query_seconds()
            stop.set()
            writer.join()
        rows.append((f"{size:,}", *map(in_b, (extraction, put, by_the_clock, quiet)), f"{busy / quiet - 1:+.0%}"))
    print_markdown(("Pictures", "Extraction", "A put", "By the clock", "A query", "Under 10 puts a second"), rows)


_WRITER = """
import itertools, os, sys, threading, time, cbir
from cbir.store import postings
from tests.support import painting
postings._SMALL_FEATURES = 1000  # so that kills also fall while segments are written and merged
picture = painting(0, (96, 72))
cbir.Index.create(sys.argv[1] + sys.argv[2]).put("k", picture)

def write(index, name):
    for number in itertools.count():
        index.put(key := f"{name} {number}", picture, {"key": key})
        os.write(1, f"{key}\\n".encode())

for turn in sys.stdin:
    if not (child := os.fork()):
        index = cbir.Index.open(sys.argv[1])
        for thread in (0, 1):
            threading.Thread(target=write, args=[index, f"{sys.argv[2]} {turn.split()[0]} {thread}"]).start()
        time.sleep(60)
    time.sleep(float(turn.split()[1]))
    os.kill(child, 9)
    os.waitpid(child, 0)
"""


def kills(scratch, _):
    """Two processes of two threads each write at once, and each is killed at a random moment, again and again."""
    index, chance, writers = cbir.Index.create(scratch / "killed"), random.Random(0), []
    for name in "ab":
        turns = "".join(f"{turn} {chance.uniform(0.3, 1)}\n" for turn in range(KILLS // 2))
        (scratch / f"{name}.in").write_text(turns)
        with open(scratch / f"{name}.in") as given, open(scratch / f"{name}.out", "w") as said:
            command = [sys.executable, "-c", _WRITER, index.folder, name]
            writers.append(subprocess.Popen(command, stdin=given, stdout=said, cwd=CHECKOUT))
    assert [writer.wait() for writer in writers] == [0, 0]
    acknowledged = [key for name in "ab" for key in (scratch / f"{name}.out").read_text().splitlines()]
    searchable = set(index.searcher.view().snapshot.ids.tolist())
    found = {entry.metadata["key"] for entry in index.pictures() if entry.id in searchable}
    lost = len(set(acknowledged) - found)
    print(f"{KILLS} kills: {lost} of {len(acknowledged):,} acknowledged items lost, {index.check()} segments damaged")


def filters(scratch, _):
    *_, index = grown(scratch)
    queries, rows = pictures("ukbench")[::25], []
    cases = {
        "None": ({}, ()),
        "One folder, of 200": ({"within": "/photos/4"}, ("--in", "/photos/4")),
        "All folders, of 49,500": ({"within": "/photos"}, ("--in", "/photos")),
        "Since 2010, half": ({"after": "2010"}, ("--after", "2010")),
        "A common value, of 25,000": ({"where": {"half": 0}}, ("--where", "half=0")),
        "A rare value, of 200": ({"where": {"shelf": 7}}, ("--where", "shelf=7")),
    }
    # A query that finds nothing searches twice. So that every case does the same work, none of these has an answer.
    strangers = pictures("holidays")[::12]
    for title, (options, arguments) in cases.items():

        def ask(path, options=options):
            index.query(path, **options)

        def ask_anew(path):
            index.searcher.view()._filtered.clear()
            ask(path)

        cold = least(lambda a=arguments: run_cbir("query", strangers[0], "--index", index.folder, *a).cpu)
        warm = (least(lambda job=job: cpu_time(job, strangers), 2) for job in (ask, ask_anew))
        rows.append((title, *map(in_b, (*warm, cold))))
    print_markdown(("Filter, among 100,000", "A warm query", "With a new filter each time", "A cold query"), rows)
    print(f"Unfiltered, with an answer: {in_b(cpu_time(index.query, queries))}")


def own_film(scratch):
    """Shots of photos through a camera that pans and zooms, with grain."""
    random = np.random.default_rng(0)

    def frames():
        for path in pictures("ukbench")[:: 1000 // SHOTS]:
            photo, (drift, zoom) = load_picture(path).pixels, (random.normal(0, 30, 2), random.normal(0, 0.08))
            for seconds in np.arange(SHOT_SECONDS * RATE) / RATE:
                matrix = cv2.getRotationMatrix2D((320, 240), 0, 2.6 * np.exp(zoom * seconds))
                matrix[:, 2] += (320, 120) + 2 * drift * seconds
                frame = cv2.warpAffine(photo, matrix, (1280, 720), borderMode=cv2.BORDER_REFLECT)
                yield cv2.add(frame, np.tile(random.integers(0, 8, (180, 320, 3), np.uint8), (4, 4, 1)))

    return save_video(scratch / "film.mp4", frames(), RATE, "libx264", encoding={"preset": "veryfast"})


def decode(path):
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        return [frame.time for frame in container.decode(video=0)]


def screenshots(path, chance):
    """At random moments, at most 854 px wide, each with its time."""
    chosen = chance.choices(range(len(decode(path))), k=SCREENSHOTS)
    with av.open(str(path)) as container:
        for number, frame in enumerate(container.decode(video=0)):
            if number in chosen:
                (image := frame.to_image()).thumbnail((854, 854))
                yield from [(frame.time, image)] * chosen.count(number)


def video(scratch, files):
    paths, rows, chance = [own_film(scratch), *(path.resolve() for path in files)], [], random.Random(0)
    index = cbir.Index.create(scratch / "videos", cbir.Settings(videos=True))
    index.add(paths, pictures("holidays"))
    recipe = index.searcher.view().recipe
    for path in paths:
        kept, length = [entry for entry in index.pictures() if entry.path == str(path)], np.ptp(decode(path))
        found = near = 0
        for moment, image in screenshots(path, chance):
            best = index.query(as_jpeg(image, 50), top=1)[0]
            found += best.path == str(path)
            near += best.path == str(path) and (best.time + 0.001) // SHOT_SECONDS == (moment + 0.001) // SHOT_SECONDS
        frames = [load_picture(entry.source) for entry in kept[:20]]
        extraction = len(kept) * cpu_time(lambda picture: extract(picture, recipe), frames)
        ours, bare = (cpu_time(job, [path]) for job in (lambda p: read_parts(recipe, "", p), decode))
        shots = f"{near} of {SCREENSHOTS}" if path == paths[0] else ""
        times = f"{length:.0f} s", len(kept), f"{found} of {SCREENSHOTS}", shots, f"{ours / (bare + extraction):.2f}"
        rows.append((path.name, *times))
    print_markdown(("Video", "Length", "Frames kept", "Found", "In its shot", "Time over decode and extraction"), rows)


def by_detail(scratch, files, queries, count):
    """`queries` are pictures, each with the path and the page that it should find."""
    rows = []
    for detail in (0, 1, 2):
        with cbir.Index.create(scratch / f"detail {detail}", cbir.Settings(detail=detail)) as index:
            index.add(pictures("holidays"))
            size, started = index.info().bytes, cpu_seconds()
            index.add(files)
            costs = format_size((index.info().bytes - size) / count), in_b((cpu_seconds() - started) / count)
            answers = [(index.query(picture, top=1, verified_only=True), wanted) for picture, wanted in queries]
            right = sum(bool(answer) and (answer[0].path, answer[0].page) == wanted for answer, wanted in answers)
            rows.append((detail, f"{right} of {len(queries)}", *costs))
    print_markdown(("--detail", "First and verified", "A picture", "Indexing it"), rows)


def detail(scratch, files):
    chance, queries, flat = random.Random(0), [], 0
    for path in files:
        photo = Image.fromarray(load_picture(path, 20_000).pixels)
        for _ in range(CROPS):
            left, top = (chance.randrange(side - CROP_SIDE) for side in photo.size)
            crop = as_jpeg(photo.crop((left, top, left + CROP_SIDE, top + CROP_SIDE)), 85)
            queries += [(crop, (str(path.resolve()), None))] * has_texture(crop)
            flat += not has_texture(crop)
    print(f"{len(files)} photos; {flat} crops without texture are left out")
    by_detail(scratch, files, queries, len(files))


def emblems(scratch, files):
    """The phone set's references, 20 mm long, on pages of text that are then skewed, blurred and recompressed."""
    chance, queries, pages = random.Random(0), [], []
    excerpts = [Excerpt(str(path), page) for path in files for page in range(10, 22)]
    for number, (excerpt, path) in enumerate(zip(excerpts, pictures("phone/images")[::-2], strict=False), start=1):
        page, emblem = Image.fromarray(load_picture(excerpt, 4000).pixels), Image.open(path).convert("RGB")
        emblem.thumbnail((EMBLEM_SIDE, EMBLEM_SIDE))
        page.paste(emblem, [chance.randrange(100, side - 400) for side in page.size])
        scan = page.rotate(chance.uniform(-1, 1), Image.Resampling.BILINEAR, fillcolor="white")
        pages.append(scan.filter(ImageFilter.GaussianBlur(0.7)))
        queries.append((path, (str(scratch / "scan.tif"), number)))
    by_detail(scratch, [save_pages(scratch / "scan.tif", pages, compression="jpeg")], queries, len(pages))


def main():
    parts = {part.__name__: part for part in (puts, kills, filters, video, detail, emblems)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](Path(folder).resolve(), arguments.files)


if __name__ == "__main__":
    main()
