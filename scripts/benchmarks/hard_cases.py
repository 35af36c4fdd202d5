"""Searches that are hard on verification: many true matches, pages of text, and repeated patterns.

python -m scripts.benchmarks.hard_cases [PAGES...]

Each of PAGES is a folder with the pages of one document, as pictures. Without any, it draws a manual of its own.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import cbir
from cbir.indexing.writer import Writer
from cbir.store.rows import NewPicture
from cbir.tuning.stand_ins import stand_ins
from scripts.common import CHECKOUT, DATA, pictures, print_markdown
from tests.support.scenes import dotted_page, photographed, spreadsheet, text_page

_USAGE = """
import json, sys, cbir
from cbir.tuning.usage import peak_memory, warm_query_ms
searcher = cbir.Index.open(sys.argv[1]).searcher
print(json.dumps([warm_query_ms(searcher, sys.argv[2:]), peak_memory()]))
"""
_DRAWN = 100  # a larger collection repeats their records


def usage(index, queries):
    command = [sys.executable, "-c", _USAGE, index.folder, *queries]
    return json.loads(subprocess.check_output(command, cwd=CHECKOUT))


def grow(index, records):
    with index.store.locked(), Writer(index.store, has_readers=False) as writer:
        for number, record in enumerate(records, start=len(index)):
            writer.put(NewPicture(str(number), record))


def repeated_patterns(scratch, ordinary):
    rows = []
    cases = [
        ("screenshots of one spreadsheet", spreadsheet, 300, 512),
        ("dotted pages", dotted_page, 200, 512),
        ("busy pictures with no cap", lambda seed: dotted_page(seed, (640, 640), 10), 2, 0),
    ]
    for name, draw, count, cap in cases:
        (folder := scratch / name).mkdir()
        paths = [folder / f"{seed}.png" for seed in range(min(count, _DRAWN))]
        for seed, path in enumerate(paths):
            draw(seed).save(path, compress_level=1)
        index = cbir.Index.create(folder / "index", cbir.Settings(max_features=cap))
        index.add(folder)
        records = [record for _, record in index.store.catalogue.records()]
        for size in (count, 10 * count):
            grow(index, [records[number % len(records)] for number in range(len(index), size)])
            # They take turns, so that a change in the machine's pace touches both alike.
            turns = [(usage(ordinary, pictures("ukbench")[::50]), usage(index, paths[:6])) for _ in range(3)]
            (base_ms, base_memory), (ms, memory) = np.min(turns, axis=0)
            features = np.mean([len(record.features) for record in records])
            rows.append(
                (
                    f"{size:,} {name}",
                    f"{ms / base_ms:.1f} x",
                    f"{(memory - base_memory) / 1e6:+.0f} MB",
                    f"{features:.0f}",
                )
            )
    print_markdown(("Among, against 1,000 photos", "A warm query", "Peak memory", "Features a picture"), rows)


def many_matches(scratch, index):
    photo = Image.open(pictures("holidays")[40])
    (folder := scratch / "pasted").mkdir()
    for number, path in enumerate(pictures("ukbench")[::16][:60]):
        host = Image.open(path)
        host.paste(photo.resize((280, 280 * photo.height // photo.width)), (5 * number, number))
        host.save(folder / f"{number}.jpg", quality=85)
    records = [record for _, record in index.store.catalogue.records()]
    index.add(folder)
    for size in (len(index), 30_000):
        grow(index, stand_ins(records, size - len(index)))
        found = index.query(photo, top=100, verified_only=True)
        pasted = sum(result.path.startswith(str(folder)) for result in found)
        print(f"A photo pasted into 60 of {size:,} pictures: {pasted} verified, and {len(found) - pasted} others")


def pages_of_text(scratch, documents):
    if not documents:
        (own := scratch / "manual").mkdir()
        for number in range(30):
            text_page(number).save(own / f"{number}.png")
        documents = [own]
    rows = []
    for number, folder in enumerate(documents):
        index = cbir.Index.create(scratch / f"document {number}")
        index.add(folder)
        wrong, found = 0, [0, 0]
        for entry in index.pictures():
            page, (width, height) = Image.open(entry.path), entry.size
            wrong += sum(result.id != entry.id for result in index.query(page, top=len(index), verified_only=True))
            crop = page.crop((0.15 * width, 0.1 * height, 0.75 * width, 0.5 * height))
            for kind, query in enumerate((crop, photographed(page, entry.id))):
                found[kind] += [result.id for result in index.query(query, top=1, verified_only=True)] == [entry.id]
        rows.append((folder.name, len(index), f"{wrong} of {len(index) * (len(index) - 1):,}", *found))
    print_markdown(("Document", "Pages", "Other pages verified", "Found by a crop", "By a tilted photo"), rows)


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        pages_of_text(scratch, [Path(name) for name in sys.argv[1:]])
        ordinary = cbir.Index.create(scratch / "ordinary")
        ordinary.add(DATA / "ukbench/images")
        repeated_patterns(scratch, ordinary)
        many_matches(scratch, ordinary)


if __name__ == "__main__":
    main()
