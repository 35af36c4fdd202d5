"""Set up and run the tests. Any arguments go to pytest."""

import subprocess
import sys

from environment import CHECKOUT, prepare

if __name__ == "__main__":
    sys.exit(subprocess.call([prepare("test"), "-m", "pytest", "-n", "auto", *sys.argv[1:]], cwd=CHECKOUT))
