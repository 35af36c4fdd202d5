"""Folders for work in progress, which do not outlive their process even if it is killed."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cbir.core.processes import out_of_reach_of_ctrl_c

# It waits for its input to close, which the system does for a process that dies.
_JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A new folder, by default among the temporary files."""
    folder = tempfile.mkdtemp(prefix=".cbir-" if parent else "cbir-", dir=parent)
    try:
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _JANITOR, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **out_of_reach_of_ctrl_c(),  # or a signal to the whole process group would end it too
        ) as janitor:
            try:
                yield Path(folder)
            finally:
                janitor.kill()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
