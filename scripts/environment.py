"""Give a script of this checkout the environment it needs, with nothing but Python installed."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
FOLDER = CHECKOUT / ".venv"


def prepare(extra):
    """Install the checkout with this extra into .venv, unless that is done. Returns its Python."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("cbir needs Python 3.11 or later")
    python = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    done = FOLDER / f"installed-{extra}-{hashlib.sha256((CHECKOUT / 'pyproject.toml').read_bytes()).hexdigest()[:8]}"
    if not done.exists():
        print(f"Installing into {FOLDER}. This takes a minute or two, once.", file=sys.stderr, flush=True)
        if not python.exists():
            venv.create(FOLDER, with_pip=True, symlinks=os.name != "nt")
        if subprocess.call([python, "-m", "pip", "install", "--quiet", "--editable", f"{CHECKOUT}[{extra}]"]):
            sys.exit("The installation failed; pip's message is above.")
        done.touch()
    return python


if __name__ == "__main__":
    print(prepare(sys.argv[1]))
