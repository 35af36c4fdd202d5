"""Against a real scheduler and real worker processes, all on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import pytest

import cbir
from cbir.core.errors import PictureError, PictureUnavailableError
from cbir.media.files import file_digest
from cbir.workers import cluster, executor
from cbir.workers.batch import BatchReader
from tests.support import ENVIRONMENT, paint, record_bytes

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.scheduler = self.start("scheduler", "--port", "0")
        self.address = self.when(lambda: json.loads((folder / "scheduler.json").read_text())["address"])

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", "scheduler.json"]
        environment = ENVIRONMENT | dict.fromkeys(("DASK_TEMPORARY_DIRECTORY", "XDG_CACHE_HOME"), str(self.folder))
        process = self.stack.enter_context(subprocess.Popen(command, cwd=self.folder, env=environment))
        self.stack.callback(process.kill)
        return process

    def add_workers(self, count):
        from distributed import Client

        started = [self.start("worker", "--nthreads", "1", "--no-nanny") for _ in range(count)]
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=120)
        return started

    @staticmethod
    def when(read):
        for _ in range(1200):
            with contextlib.suppress(OSError, ValueError):
                return read()
            time.sleep(0.1)
        raise TimeoutError


@pytest.fixture
def dask(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("dask"), stack)


def content(index):
    records = [(r.size, record_bytes(r)) for _, r in index.store.catalogue.records()]
    return index.pictures(), records, index.info().skipped


def test_the_index_equals_a_local_one_though_a_worker_is_killed_and_none_has_the_model(dask, tmp_path, dinov2):
    paths = paint(tmp_path / "photos", range(60))
    paths[0].write_bytes(paths[0].read_bytes()[:2000])
    paths[1].rename(paths[1].with_name(os.fsdecode(b"caf\xe9.jpg")))
    local, remote = cbir.Index.create(tmp_path / "local"), cbir.Index.create(tmp_path / "remote")
    local.add(tmp_path / "photos", workers=1)
    victim, _ = dask.add_workers(2)

    def kill_one(stage, done, total):
        if done == 3:
            victim.kill()

    report = remote.add(tmp_path / "photos", scheduler=dask.address, progress=kill_one)
    assert victim.poll() == -9
    assert (report.added, len(report.skipped)) == (59, 1)
    assert content(remote) == content(local)

    local.add(model=dinov2, workers=1)
    assert remote.add(model=dinov2, scheduler=dask.address).embedded == 59
    paint(tmp_path / "photos", [60])
    assert (local.add().added, remote.add(scheduler=dask.address).added) == (1, 1)
    assert content(remote) == content(local)
    assert list(dask.folder.glob("cbir/models/*/picture.onnx"))


def test_a_cluster_that_fails_says_how(dask, tmp_path, monkeypatch):
    def outcomes(job, *paths):
        return [outcome for _, outcome in BatchReader(scheduler=dask.address).outcomes(job, list(map(str, paths)), "")]

    monkeypatch.setattr(cluster, "SECONDS_WITHOUT_WORKERS", 0.5)
    (photo,) = paint(tmp_path, [0])
    with pytest.raises(cbir.CbirError, match="no workers"):
        outcomes(os.path.getsize, photo)
    dask.add_workers(1)

    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)  # the worker is in another folder, so this path leads nowhere for it
        unseen, seen = outcomes(os.path.getsize, photo.name, photo)
        assert (type(unseen), seen) == (PictureUnavailableError, photo.stat().st_size)
        assert "same path" in unseen.reason

        patch.setattr(executor, "SECONDS_A_BATCH", 1)
        os.mkfifo("hangs.jpg")
        stuck, read = outcomes(file_digest, tmp_path / "hangs.jpg", photo)
        assert (type(stuck), read) == (PictureError, file_digest(str(photo)))

        patch.setattr(cluster, "_version", lambda: "0.0.1")
        with pytest.raises(cbir.CbirError, match=r"install 0\.0\.1"):
            outcomes(os.path.getsize, photo)

    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 2)
    running = BatchReader(scheduler=dask.address).outcomes(os.path.getsize, [str(photo)] * 1000, "")
    next(running)
    dask.scheduler.kill()
    with pytest.raises(cbir.CbirError, match="lost the Dask scheduler"):
        list(running)


def test_without_a_cluster_the_command_says_what_is_missing(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 0.3)
    paint(tmp_path / "photos", [0])
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        for scheduler, status, cause in ((address, 1, "no Dask scheduler"), (f"ftp://{address}", 2, "tcp://HOST")):
            outcome = cli("index", "photos", "--scheduler", scheduler)
            assert (outcome.status, cause in outcome.err, outcome.err.count("\n")) == (status, True, 1), outcome.err
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert '".[cluster]"' in cli("index", "photos", "--scheduler", address).err
    assert not (tmp_path / "index").exists()
