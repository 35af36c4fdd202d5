"""Give a script of this checkout the environment it needs, with nothing but Python installed."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
FOLDER = CHECKOUT / ".venv"


def base_python():
    """The Python that .python-version names, which every extra has a build for. Failing that, a newer one."""
    version = (CHECKOUT / ".python-version").read_text("utf-8").strip()
    wanted = tuple(map(int, version.split(".")))
    if sys.version_info[:2] != wanted and (named := shutil.which(f"python{version}")):
        return named
    if sys.version_info < wanted:
        sys.exit(f"cbir needs Python {version} or later")
    return sys.executable


def prepare(extra):
    """Install the checkout with this extra into .venv, unless that is done. Returns its Python."""
    python = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    wanted = b"".join((CHECKOUT / name).read_bytes() for name in ("pyproject.toml", ".python-version"))
    done = FOLDER / f"installed-{extra}-{hashlib.sha256(wanted).hexdigest()[:8]}"
    if not done.exists():
        print(f"Installing into {FOLDER}. This takes a minute or two, once.", file=sys.stderr, flush=True)
        if not python.exists():
            subprocess.check_call([base_python(), "-m", "venv", FOLDER], cwd=CHECKOUT)
        if subprocess.call([python, "-m", "pip", "install", "--quiet", "--editable", f"{CHECKOUT}[{extra}]"]):
            sys.exit(f"The installation failed; pip's message is above. If {FOLDER} has another Python, delete it.")
        done.touch()
    return python


if __name__ == "__main__":
    print(prepare(sys.argv[1]))
