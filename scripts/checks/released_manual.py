"""Run the examples of a released manual against this code: each page's Python, and its cbir commands.

The server's example gets the token that the changelog's upgrade step asks for. The cluster's page is left to the tests.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import resources
from pathlib import Path

from scripts.common import CHECKOUT
from tests.conftest import PHOTOS
from tests.support import ENVIRONMENT, paint
from tests.support.lessons import save_spotted, save_striped, write_boxes
from tests.support.serving import served

TOKEN = "from-the-upgrade-step"


def make_home(home):
    """The files that the examples name."""
    (home / "photos").mkdir(parents=True)
    for name in PHOTOS.split():
        shutil.copy(resources.files("skimage") / "data" / name, home / "photos")
    for link in ("Pictures", "holiday"):
        (home / link).symlink_to(home / "photos")
    shutil.copy(home / "photos/rocket.jpg", home / "photo.jpg")
    write_boxes(home / "boxes.csv", save_spotted(home / "horses", range(6)))
    paint(home / "fields", range(50, 56))
    for degrees in (0, 90):
        save_striped(home / "sorted" / str(degrees), range(6), degrees)
    return home


def run(home, *command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{ENVIRONMENT['PATH']}"
    variables = ENVIRONMENT | {"HOME": str(home), "PATH": path}
    done = subprocess.run(command, cwd=home, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, (command, done.stderr)


def run_command(line, home):
    if line.startswith("curl "):
        with served(home / "index", "--token", TOKEN) as (url, _):
            line = line.replace("http://127.0.0.1:8000/", url.partition("?")[0])
            run(home, "bash", "-c", f"{line} --fail --noproxy '*' -H 'Authorization: Bearer {TOKEN}'")
        return
    if re.match(r"cbir index \S+ --(features|saliency)", line):  # such an example starts an index of its own
        shutil.rmtree(home / "index")
    if "show" in line and "--object horse" in line:
        run(home, "bash", "-c", "cbir object train horse --positive horses --negative fields")
    run(home, "bash", "-c", line)


def check_page(text, scratch):
    def blocks(*languages):
        return [code for language, code in re.findall(r"```(\w*)\n(.*?)```", text, re.S) if language in languages]

    if code := "\n".join(blocks("python")):
        run(make_home(scratch / "python"), sys.executable, "-c", code)
    lines = [line.removeprefix("$ ") for block in blocks("sh", "console") for line in block.splitlines()]
    if commands := [line for line in lines if re.match("cbir (?!serve)|curl ", line)]:
        run(home := make_home(scratch / "commands"), "bash", "-c", "cbir index photos")
        (home / "mine.py").write_text("".join(blocks("py")))
        for line in commands:
            run_command(line, home)
    return len(blocks("python")), len(commands)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="a released one")
    commit = parser.parse_args().commit
    files = subprocess.check_output(["git", "ls-tree", "-r", "--name-only", commit], cwd=CHECKOUT, text=True).split()
    for page in (name for name in files if re.fullmatch(r"README\.md|docs/(?!cluster).*\.md", name)):
        text = subprocess.check_output(["git", "show", f"{commit}:{page}"], cwd=CHECKOUT, encoding="utf-8")
        with tempfile.TemporaryDirectory() as folder:
            print(
                "{}: {} Python examples and {} commands ran".format(page, *check_page(text, Path(folder))), flush=True
            )


if __name__ == "__main__":
    main()
