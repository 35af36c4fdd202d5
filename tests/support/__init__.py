"""Pictures and helpers for the tests."""

import errno
import io
import json
import os
import sqlite3
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import cv2
import filelock
import numpy as np
import pytest
from PIL import Image

CHECKOUT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("CBIR_DATA", CHECKOUT.parent / "shared" / "data")).resolve()

needs_shared_data = pytest.mark.skipif(not DATA.is_dir(), reason="the shared data is not here")

COMMAND = [sys.executable, "-m", "cbir"]
ENVIRONMENT = {**{k: v for k, v in os.environ.items() if k != "CBIR_INDEX"}, "PYTHONPATH": str(CHECKOUT)}


def painting(seed, size=(320, 240)):
    """Overlapping shapes at many scales: rich in keypoints, and unlike that of any other seed."""
    random = np.random.default_rng(seed)
    canvas = np.full((size[1], size[0], 3), random.integers(0, 256, 3), np.uint8)
    for radius in np.geomspace(max(size) / 4, 4, 250):
        corners = random.uniform(0, size) + random.uniform(-radius, radius, (random.integers(3, 6), 2))
        cv2.fillPoly(canvas, [corners.astype(np.int32)], random.integers(0, 256, 3).tolist(), cv2.LINE_AA)
    return Image.fromarray(canvas)


def jpeg(seed, size=(320, 240)):
    painting(seed, size).save(stream := io.BytesIO(), "JPEG", quality=90)
    return stream.getvalue()


def paint(folder, seeds):
    """Save a painting for each seed, as SEED.jpg."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{seed}.jpg" for seed in seeds]
    for seed, path in zip(seeds, paths, strict=True):
        painting(seed).save(path, quality=90)
    return paths


def names(results):
    return [Path(result.path).name for result in results]


def stored(index):
    """Everything that an index holds of each picture, by path."""
    records = dict(index.store.catalogue.records())
    return {entry.path: record_bytes(records[entry.id]) for entry in index.pictures()}


def record_bytes(record):
    return [part.tobytes() for part in (record.features, record.ranks, *record.descriptors.values())]


def answers(index, seeds):
    """What an index says of these paintings, in a form that can be compared with another's."""
    found = [index.query(painting(seed), top=5) for seed in seeds]
    return [[(r.path, pytest.approx(r.score, abs=1e-5), r.inliers, r.region) for r in answer] for answer in found]


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        """Each line of output, parsed as JSON."""
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        assert self.status == 0, self.err
        (only,) = self.lines
        return only


def run_process(*arguments, **options):
    """Run the command line in a process of its own. The `cli` fixture is much quicker."""
    options = {"env": ENVIRONMENT, "stdin": subprocess.DEVNULL, "text": True, "timeout": 300} | options
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, check=False, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)


def run_script(script, *arguments, **options):
    """What a Python program of its own prints."""
    options = {"env": ENVIRONMENT, "text": True, "timeout": 120} | options
    return subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)], **options)


def make_read_only(monkeypatch):
    """Permissions mean nothing to root, so SQLite and the lock are told that nothing can be written."""
    connect = sqlite3.connect

    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(sqlite3, "connect", lambda name, **options: connect(name.replace("=rw", "=ro"), **options))
    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
