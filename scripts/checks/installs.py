"""Install cbir in new environments, as a wheel and from git, with no extra and with each, and use it there.

Without an extra, its feature has to say how to get it. The README's commands are run word for word. Only what is
committed is installed from git. It needs the test extra, and takes about ten minutes.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from importlib import resources
from pathlib import Path

from scripts.common import CHECKOUT, build_wheel
from scripts.demo import make_pictures
from tests.support import ENVIRONMENT, painting
from tests.support.recordings import save_dng, save_pages, save_video

# For each extra, a command that needs it, and what it prints once that is there.
USES = {
    "cluster": ("cbir index photo.jpg --scheduler tcp://127.0.0.1:1", "no Dask scheduler"),
    "neural": ("cbir index photo.jpg --model dinov2-small", "1 added"),
    "pdf": ("cbir index pages.pdf --pdfs", "1 added"),
    "raw": ("cbir index shot.dng", "1 added"),
    "video": ("cbir index film.mp4 --videos", "1 added"),
    "web": ("cbir index photo.jpg && cbir serve --port 0", "Serving 1 picture"),
}


def make_home(home):
    make_pictures(home)
    (home / "photos").rename(home / "Pictures")
    shutil.copy(resources.files("skimage") / "data" / "astronaut.png", home / "photo.jpg")
    save_pages(home / "pages.pdf", [painting(0), painting(1)])
    save_dng(home / "shot.dng", painting(3), painting(3, (640, 480)))
    save_video(home / "film.mp4", [painting(2)] * 10)


def shell(line, home, environment):
    """Its exit status and all that it printed. A server is stopped once it has printed its address."""
    variables = {name: value for name, value in ENVIRONMENT.items() if name != "PYTHONPATH"}
    variables |= {"HOME": str(home), "PATH": f"{environment / 'bin'}:{variables['PATH']}"}
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(["bash", "-c", line], cwd=home, env=variables, start_new_session=True, **options) as process:
        printed = ""
        for row in process.stdout:
            printed += row
            if row.startswith("Serving"):
                os.killpg(process.pid, signal.SIGTERM)
                return 0, printed
    return process.returncode, printed


def new_environment(folder, requirement):
    shutil.rmtree(folder, ignore_errors=True)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.check_call([*uv, "venv", "--seed", "--python", sys.executable, folder])
    if requirement:
        subprocess.check_call([*uv, "pip", "install", "--python", folder / "bin/python", requirement])
    return folder


def use(extra, home, environment):
    shutil.rmtree(home / "index", ignore_errors=True)
    _, printed = shell(USES[extra][0], home, environment)
    assert "Traceback" not in printed, printed
    return printed


def follow_the_readme(scratch):
    home, environment = scratch / "clone", new_environment(scratch / "environment", None)
    subprocess.check_call(["git", "clone", "--quiet", CHECKOUT, home])
    make_home(home)
    blocks = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "README.md").read_text("utf-8"), re.S)
    for line in (line for block in blocks for line in block.splitlines() if "scripts/" not in line):
        status, printed = shell(line, home, environment)
        assert status == 0, (line, printed)
    print("The README's commands work, with pip.")


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (home := scratch / "home").mkdir()
        make_home(home)
        for title, url in (("A wheel", build_wheel(scratch).as_uri()), ("Git", f"git+{CHECKOUT.as_uri()}")):
            environment = new_environment(scratch / "environment", f"cbir @ {url}")
            assert "matching features" in shell("cbir index Pictures && cbir query photo.jpg", home, environment)[1]
            for extra in USES:
                assert f"[{extra}]" in (printed := use(extra, home, environment)), printed
            print(f"{title} with no extra indexes and queries, and names each extra where it is needed.")
            for extra, (_, expected) in USES.items():
                environment = new_environment(scratch / "environment", f"cbir[{extra}] @ {url}")
                assert expected in (printed := use(extra, home, environment)), printed
                print(f"{title} with [{extra}] works.", flush=True)
        follow_the_readme(scratch)


if __name__ == "__main__":
    main()
