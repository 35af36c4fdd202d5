"""A real `cbir serve` on a free loopback port, for tests and benchmarks."""

import contextlib
import json
import os
import signal
import subprocess
import sys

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
