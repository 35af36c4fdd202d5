"""Real servers on free loopback ports, for tests and benchmarks."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading

import uvicorn

from cbir.web.access import Access
from cbir.web.app import create_app
from tests.support import CHECKOUT


@contextlib.contextmanager
def served(folder, *arguments):
    """Yields the address that it printed, and the process."""
    command = [sys.executable, "-m", "cbir", "serve", "--index", folder, "--port", "0", "--json", *arguments]
    environment = {key: value for key, value in os.environ.items() if key != "CBIR_TOKEN"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, cwd=CHECKOUT) as process:
        try:
            yield json.loads(process.stdout.readline())["url"], process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            finally:
                process.kill()


def app_of(index, token=None):
    return create_app(index, Access(token))


@contextlib.contextmanager
def running(app, port=0):
    """An ASGI app in a thread, which starts much sooner than a process. Yields its address."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none", lifespan="off"))
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()
