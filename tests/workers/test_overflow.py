import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from cbir.core.errors import PictureError
from cbir.workers.overflow import Overflow


def test_jobs_that_overlap_go_to_a_worker_and_one_that_crashes_costs_only_itself():
    overflow, entered, leave = Overflow(os.getpid(), os.getpid, most_workers=1), threading.Event(), threading.Event()

    def elsewhere():
        deadline = time.monotonic() + 60
        while (pid := overflow.run(int)) == os.getpid() and time.monotonic() < deadline:
            time.sleep(0.02)
        return pid

    assert overflow.run(int) == os.getpid()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(overflow.run, lambda _: entered.set() or leave.wait(120))
        try:
            entered.wait()
            first = elsewhere()
            with pytest.raises(TypeError):
                overflow.run(len)
            assert overflow.run(int) == first != os.getpid()
            with pytest.raises(PictureError, match="crashed"):
                overflow.run(os._exit)
            assert elsewhere() not in (first, os.getpid())
        finally:
            leave.set()
            overflow.close()


def test_closing_leaves_no_worker_that_was_still_starting():
    overflow, before = Overflow(os.getpid(), os.getpid, most_workers=1), set(psutil.Process().children())
    overflow.run(lambda _: overflow.run(int))
    (worker,) = set(psutil.Process().children()) - before
    overflow.close()
    assert not worker.is_running()
