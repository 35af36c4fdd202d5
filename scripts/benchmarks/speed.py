"""Each stage beside its floor, start-up and compilation, and every command and call on a small and a large input."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image

import cbir
from cbir.describe.descriptors import DESCRIPTORS, describe_globally
from cbir.describe.extraction import choose_features, read_file
from cbir.describe.features import sift
from cbir.describe.query import query_passes
from cbir.describe.saliency.gbvs import gbvs_map
from cbir.media.files import file_digest
from cbir.media.images import load_picture
from cbir.search.ranking import Ranker
from cbir.store.segment import Segment
from scripts.benchmarks.web import Client, as_form
from scripts.common import DATA, cpu_seconds, cpu_time, least, pictures, print_markdown, run, run_cbir, unit_b
from tests.support.serving import served

TOKEN = "only-for-this-run"
BARE_IMPORT = "import numpy, cv2, faiss, sqlalchemy, typer, numba, PIL"


def in_b(seconds, digits=3):
    return f"{seconds / unit_b():.{digits}f}"


def traffic(size):
    """The time to copy so many bytes."""
    source, target = np.ones((2, int(size)), np.uint8)
    return cpu_time(lambda _: np.copyto(target, source), range(50))


def bare_decode(path):
    with Image.open(path) as image:
        image.draft(None, (image.width * 640 // max(image.size), image.height * 640 // max(image.size)))
        image.load()


def stages(index):
    view, paths = index.searcher.view(), pictures("ukbench")[::25]
    loaded, pixel_bytes = [load_picture(path) for path in paths], 640 * 480 * 3
    chosen = [choose_features(picture.pixels, view.recipe.settings) for picture in loaded]
    descriptors = [selection.describe()[0] for selection in chosen]
    features = np.mean([len(rows) for rows in descriptors])
    records = dict(index.store.catalogue.records())
    ranker = Ranker(view.snapshot, view.recipe, lambda slots: {s: records[view.snapshot.ids[s]] for s in slots})
    queries = [list(query_passes(picture, view.recipe, view.state.effort)) for picture in loaded]
    pyramid = 640 * 480 * 2 * 6 * 4 / 3
    rows = [
        ("decode and hash", lambda p: (load_picture(p), file_digest(p)), paths, cpu_time(bare_decode, paths)),
        ("pyramid and extrema", lambda p: sift.detect(p.pixels, 640), loaded, traffic(1.5 * pyramid)),
        ("GBVS", lambda p: gbvs_map(p.pixels), loaded, traffic(pixel_bytes)),
        ("descriptors", lambda s: s.describe(), chosen, traffic(features * (13**2 + 18**2) * 8)),
        ("words and signatures", view.recipe.vocabulary.encode, descriptors, traffic(features * 65_536 / 2)),
        (
            "colour and texture",
            lambda s: describe_globally(s.candidates.pixels, s.candidates.gbvs, DESCRIPTORS),
            chosen,
            traffic(1.5e6),
        ),
        (
            "query: the first pass's features",
            lambda p: next(query_passes(p, view.recipe, view.state.effort)),
            loaded,
            None,
        ),
        ("query: search to verified ranks", lambda q: ranker.rank(q, 10, view.state.effort.shortlist), queries, None),
    ]
    table = [
        (name, in_b(least(lambda j=job, i=items: cpu_time(j, i))), floor and in_b(floor))
        for name, job, items, floor in rows
    ]
    segment = cpu_time(
        lambda _: Segment.build(records.items(), view.snapshot.words, view.state.encoding.dimensions), [0]
    ) / len(records)
    table.insert(
        6, ("its share of a segment", in_b(segment), in_b(traffic(16 * features * len(records)) / len(records)))
    )
    print_markdown(("Stage", "B", "Floor"), [(name, cost, floor or "") for name, cost, floor in table])
    for path in pictures("camera"):
        whole, decode = (
            least(lambda j=job, p=path: cpu_time(j, [p] * 5))
            for job in (lambda p: read_file(view.recipe, p), bare_decode)
        )
        print(f"{Path(path).name}: its reduced decode, {in_b(decode, 2)} B, plus {in_b(whole - decode, 2)} B")


def start_up(index, scratch):
    quiet = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # as the command line sets it; idle threads would spin
    query = ("query", pictures("ukbench")[0], "--index", index.folder)
    bare, cold = (
        least(lambda: run(sys.executable, "-c", BARE_IMPORT, env=quiet).cpu, 7),
        least(lambda: run_cbir(*query).cpu, 7),
    )
    print(f"\nA cold query: {in_b(cold, 1)} B, {cold / bare:.2f} times a bare import of the libraries")
    uncached = os.environ | {"NUMBA_CACHE_DIR": str(scratch / "kernels")}
    first, again = (
        sum(
            run_cbir(*call, "--index", scratch / name, env=uncached).cpu
            for call in (("index", *pictures("ukbench")[:8]), query[:2])
        )
        for name in ("first", "again")
    )
    print(f"Compiling, once, for indexing and queries: {in_b(first - again, 0)} B\n")


def calls(count, scratch):
    """Each job as command-line arguments and as an API call, in an order in which each can run."""
    photos, picture = scratch / f"photos {count}", pictures("camera" if count > 100 else "holidays")[1]
    for label in ("horses", "negatives"):
        (photos / label).mkdir(parents=True)
        for path in pictures(f"objects/{label}")[: min(100, count // 2)]:
            shutil.copy(path, photos / label)
    paths = [photos, *pictures("ukbench")[: max(0, count - 200)]]
    with_it, without, budget = photos / "horses", photos / "negatives", count * 8000
    return {
        "index": (["index", *paths], lambda i: i.add(*paths)),
        "index, nothing changed": (["index"], lambda i: i.add()),
        "info": (["info"], lambda i: i.info()),
        "info --check": (["info", "--check"], lambda i: i.check()),
        "query": (["query", picture], lambda i: i.query(picture)),
        "query, 12 pictures": (
            ["query", *pictures("holidays")[:12]],
            lambda i: list(i.query_many(pictures("holidays")[:12])),
        ),
        "query, filtered, with a page and a table": (
            [
                "query",
                picture,
                "--in",
                photos,
                "--after",
                "2000",
                "--html",
                scratch / "a.html",
                "--csv",
                scratch / "a.csv",
            ],
            lambda i: i.query(picture, within=photos, after=2000),
        ),
        "models": (["models"], lambda i: cbir.list_models()),
        "show": (["show", picture, "--output", scratch / "a.png"], lambda i: cbir.show(picture, scratch / "b.png")),
        "duplicates": (["duplicates"], lambda i: i.duplicates()),
        "object train": (
            ["object", "train", "horse", "--positive", with_it, "--negative", without],
            lambda i: i.objects.train("horse", with_it, without),
        ),
        "object find": (["object", "find", "horse"], lambda i: i.objects.find("horse")),
        "object list": (["object", "list"], lambda i: i.objects.list()),
        "category train": (["category", "train", "kind", photos], lambda i: i.categories.train("kind", photos)),
        "category predict": (["category", "predict", "kind", picture], lambda i: i.categories.predict("kind", picture)),
        "sweep": (["sweep"], lambda i: i.tuner.sweep()),
        "tune --apply": (
            ["tune", "--max-storage", budget + 1_000_000, "--apply", "--yes"],
            lambda i: i.tuner.apply(i.tuner.plan(cbir.Budget(budget + 1_000_000)), confirm=True),
        ),
        "tune --check": (["tune", "--check"], lambda i: i.tuner.check()),
        "remove": (["remove", with_it], lambda i: i.remove(with_it)),
    }


def commands(scratch):
    rows = {}
    for count in (24, 1000):
        index = cbir.Index.create(scratch / f"api {count}")
        for name, (arguments, call) in calls(count, scratch).items():
            command = run_cbir(*arguments, "--index", scratch / f"command {count}").cpu
            if name in ("query", "show") or (count == 24 and "train" in name):
                call(index)  # loads what it needs, as a program that has been running has
            started = cpu_seconds()
            call(index)
            rows.setdefault(name, []).extend([in_b(command, 1), in_b(cpu_seconds() - started, 2)])
    headers = ("", "24 pictures: command", "API", "1,000 pictures: command", "API")
    print_markdown(headers, [(name, *cells) for name, cells in rows.items()])


def tuning(scratch):
    """The two commands take turns, so that a change in the machine's pace touches both alike."""
    rows = []
    for count, budget in ((24, "150kB"), (1000, "9MB"), (1000, "2MB")):
        own = Path(tempfile.mkdtemp(dir=scratch))
        jobs = calls(count, own)["index"][0], ["tune", "--max-storage", budget, "--apply", "--yes"]
        turns = [[run_cbir(*job, "--index", own / f"index {turn}").cpu for job in jobs] for turn in range(5)]
        ratios = ", ".join(f"{tune / index:.2f}" for index, tune in turns)
        index, tune = np.median(turns, axis=0)
        rows.append((f"{count:,}", budget, in_b(index, 0), in_b(tune, 0), f"{tune / index:.2f}", ratios))
    print_markdown(("Pictures", "Budget", "index, B", "tune --apply, B", "Their ratio", "In each turn"), rows)


def large_photos(scratch):
    """A 12-megapixel photo as a phone saves it, in each of its formats. A HEIC holds a thumbnail of 320 px."""
    with Image.open(pictures("camera")[0]) as original:
        photo = original.resize((4032, 3024), Image.Resampling.LANCZOS)
    photo.save(scratch / "large.jpg", quality=92)
    pillow_heif.from_pillow(photo).save(scratch / "large.heic", thumbnails=[320], enc_params={"preset": "ultrafast"})
    return {"12 MP JPEG": scratch / "large.jpg", "12 MP HEIC": scratch / "large.heic"}


def routes(index, scratch):
    """Each HTTP route beside its API call, by the size of the picture. It is CPU time, of the server or the caller."""
    photos, rows = {"640 × 480": Path(pictures("ukbench")[5]), **large_photos(scratch)}, {}
    index.add(*photos.values())
    with served(index.folder, "--writable", "--token", TOKEN) as server:
        client, secret = Client(*server), {"Authorization": f"Bearer {TOKEN}"}

        def requested(method, route, body=None, headers=()):
            def once():
                status, content = client.send(method, f"/api/{route}", body, secret | dict(headers))
                assert status < 300, content

            once()
            started, clock, count = client.server_seconds(), time.perf_counter(), 0
            while time.perf_counter() < clock + 1:  # the system counts CPU time in hundredths of a second
                count += 1
                once()
            return (client.server_seconds() - started) / count

        for path in photos.values():
            id_, form, content = index.query(path)[0].id, as_form(path), path.read_bytes()
            costs = {
                "`index.query`": least(partial(cpu_time, index.query, [path] * 3)),
                "`POST /api/query`": requested("POST", "query", *form),
                "`GET /api/pictures/ID/query`": requested("GET", f"pictures/{id_}/query"),
                "`GET /api/pictures/ID/image`": requested("GET", f"pictures/{id_}/image"),
                "`POST /api/preview`": requested("POST", "preview", *form),
                "`POST /api/features`": requested("POST", "features", *form),
                "`index.put`": least(partial(cpu_time, partial(index.put, "key"), [content] * 3)),
                "`PUT /api/items/KEY`": requested("PUT", "items/key", content),
            }
            index.delete("key")
            for name, seconds in costs.items():
                rows.setdefault(name, []).append(in_b(seconds, 2))
        print_markdown(("", *photos), [(name, *cells) for name, cells in rows.items()])
        plain = ("health", "status", "info", "folders", "pictures", "pictures/1", "collection", "collection?order=name")
        print_markdown(("GET", "B"), [(f"`/api/{route}`", in_b(requested("GET", route), 2)) for route in plain])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="stages|routes|commands|tuning", help="by default, all")
    parts = parser.parse_args().parts or ["stages", "routes", "commands", "tuning"]
    with tempfile.TemporaryDirectory() as folder:
        index = cbir.Index.create(Path(folder, "index"))
        index.add(DATA / "ukbench/images")
        if "stages" in parts:
            stages(index)
            start_up(index, Path(folder))
        if "routes" in parts:
            routes(index, Path(folder))
        if "commands" in parts:
            commands(Path(folder))
        if "tuning" in parts:
            tuning(Path(folder))


if __name__ == "__main__":
    main()
