"""What differs between systems in starting a helper process, and in seeing that one has ended."""

import contextlib
import os
import subprocess
import sys
import time
from typing import Any

_SECONDS_A_CHECK = 0.1


def out_of_reach_of_ctrl_c() -> dict[str, Any]:
    """Arguments for `subprocess.Popen`. Windows ignores `start_new_session`, and would open a console for a GUI."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    return {"start_new_session": True}


def wait_for_parent(pid: int) -> None:
    """Return once it has ended. On Windows `os.getppid` never changes, and may name a launcher in between."""
    if sys.platform == "win32":
        import psutil

        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(pid).wait()
        return
    while os.getppid() == pid:
        time.sleep(_SECONDS_A_CHECK)
