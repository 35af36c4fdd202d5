"""cbir inside another program: with threads, an event loop, a process pool, or a container's quota."""

import io
import logging
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import cbir
from cbir.core import trust
from cbir.core.errors import PictureError, PictureUnavailableError
from cbir.workers.batch import BatchReader
from cbir.workers.threads import core_count
from tests.support import names, paint, painting, run_script


def test_threads_add_in_turn_while_others_query(tmp_path):
    index = cbir.Index.create(tmp_path / "index")
    index.add(*paint(tmp_path / "first", [99]))
    folders = [paint(tmp_path / str(number), range(4 * number, 4 * number + 4))[0].parent for number in range(4)]
    with ThreadPoolExecutor(6) as threads:
        adding = [threads.submit(index.add, folder) for folder in folders]

        def query():
            while not all(future.done() for future in adding):
                assert names(index.query(painting(99), top=1)) == ["99.jpg"]

        for future in [threads.submit(query) for _ in range(2)]:
            future.result()
    assert [(future.result().added, future.result().skipped) for future in adding] == [(4, [])] * 4


_HOSTS = """
import asyncio, multiprocessing, os, signal, sys, cbir

def add(name):
    return cbir.Index.create(name).add("photos", workers=2).added

async def under_asyncio():
    signals = []
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.append, number)
    added = await asyncio.to_thread(add, "asyncio")
    await asyncio.sleep(0.1)
    return added, signals

forks = []
os.register_at_fork(before=lambda: forks.append(1))
print(*asyncio.run(under_asyncio()), forks)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(add, ["pool"]))
print(add("again"))
"""


@pytest.mark.skipif(os.name != "posix", reason="the host forks")
def test_a_host_is_never_forked_or_signalled_and_may_be_a_pools_worker(tmp_path):
    paint(tmp_path / "photos", range(3))
    assert run_script(_HOSTS, cwd=tmp_path).splitlines() == ["3 [] []", "3", "3"]


def test_a_measure_from_the_callers_own_script_reaches_the_workers(tmp_path):
    paint(tmp_path / "photos", range(2))
    script = (
        "import cbir\ndef left(candidates): print('noise'); return -candidates.keypoints.xy[:, 0]\n"
        "print(cbir.Index.create('index', cbir.Settings(saliency='__main__:left')).add('photos').added)"
    )
    assert run_script(script, cwd=tmp_path).splitlines()[-1] == "2"


def test_a_second_job_reuses_the_workers(monkeypatch):
    monkeypatch.setattr(trust, "_trusted", set())  # no worker is kept once an earlier test has named its own measure
    first, second = ({pid for _, pid in BatchReader(1).results(lambda _: os.getpid(), ["a"], "")} for _ in range(2))
    assert first == second != {os.getpid()}


def test_outcomes_keep_their_order_and_name_each_failure(caplog):
    def job(item):
        if item == "crashes":
            os.abort()
        if item == "killed":
            os.kill(os.getpid(), 9)
        logging.getLogger("cbir").warning("read %s", item)
        return item.upper()

    outcomes = dict(BatchReader(2).outcomes(job, ["a", "crashes", "100%", "killed"], ""))
    assert list(map(type, outcomes.values())) == [str, PictureError, str, PictureUnavailableError]
    assert {"read a", "read 100%"} <= set(caplog.messages)


def test_a_mistake_in_the_function_is_raised_and_not_blamed_on_a_file():
    with pytest.raises(ZeroDivisionError):
        list(BatchReader(1).outcomes(lambda item: 1 / 0, ["a"], ""))


def test_a_containers_quota_limits_the_workers(monkeypatch):
    core_count()  # imports its library before files are faked
    quota, exists, real_open = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(
        "builtins.open",
        lambda path, *a, **k: io.StringIO("300000 100000") if path == quota else real_open(path, *a, **k),
    )
    assert core_count() == 3


def test_a_query_that_crashes_its_decoder_costs_only_itself(photo_index, tmp_path, monkeypatch):
    from cbir.search.searcher import Searcher

    query = Searcher._query_in_batch

    def _query_in_batch(self, path, request):
        return os.abort() if path.endswith("1.jpg") else query(self, path, request)

    searcher = photo_index.searcher
    monkeypatch.setattr(searcher, "_query_in_batch", lambda path, request: _query_in_batch(searcher, path, request))
    paint(tmp_path, range(3))
    answers = list(photo_index.query_many(tmp_path, workers=2, top=1))
    assert [(len(answer), "crashed" in str(answer.error)) for answer in answers] == [(1, False), (0, True), (1, False)]
