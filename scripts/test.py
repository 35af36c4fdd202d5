"""Set up and run the tests. Any arguments go to pytest."""

import os
import subprocess
import sys

from environment import CHECKOUT, prepare

if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of processes would compile the package
    command = [prepare("test"), "-m", "pytest", "-n", "auto", "--dist", "worksteal", *sys.argv[1:]]
    sys.exit(subprocess.call(command, cwd=CHECKOUT))
