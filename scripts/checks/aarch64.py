"""Run the wheel on an emulated 64-bit Arm processor, query indexes that were built here, and compare the answers.

It needs Debian with qemu-user, and the test extra. It fetches Debian testing's Python and the wheels for Arm into a
temporary folder, and takes about a quarter of an hour.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import cbir
from scripts.benchmarks.scale import grow
from scripts.common import CHECKOUT, DATA, build_wheel, print_markdown
from tests.support.datasets import groups

ARCHIVE = "http://deb.debian.org/debian testing main"  # the stable releases have an older Python
PROCESSOR = "cortex-a72"  # a Raspberry Pi 4's
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"


def debian_root(scratch):
    """Unpack Python and its libraries for arm64. The machine's own packages are not touched."""
    state, root = scratch / "apt", scratch / "root"
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb {ARCHIVE}\n")
    settings = {"Dir::State": state, "Dir::State::status": state / "status", "Dir::Cache": state}
    settings |= {"APT::Architecture": "arm64", "APT::Architectures": "arm64", "APT::Install-Recommends": "false"}
    settings |= {"Dir::Etc::SourceList": state / "sources.list", "Dir::Etc::SourceParts": "-"}
    apt = ["apt-get", "-qq", "-y", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.check_call([*apt, "update"])
    subprocess.check_call([*apt, "install", "--download-only", PYTHON, "libstdc++6"])
    (root / "usr/lib").mkdir(parents=True)
    (root / "lib").symlink_to("usr/lib")  # as base-files does, and where the programs look for their loader
    for package in (state / "archives").glob("*.deb"):
        subprocess.check_call(["dpkg", "--extract", package, root])
    return root


def emulated_cbir(scratch):
    root, packages = debian_root(scratch), scratch / "packages"
    install = ["pip", "install", "--target", packages, "--python-platform", "aarch64-manylinux_2_36"]
    subprocess.check_call([sys.executable, "-m", "uv", "--quiet", *install, build_wheel(scratch)])
    command = ["qemu-aarch64", "-cpu", PROCESSOR, "-L", root, root / "usr/bin" / PYTHON, "-m", "cbir"]
    return lambda *arguments: json_lines([*command, *arguments], scratch, packages)


def json_lines(command, folder, packages):
    environment = os.environ | {"PYTHONPATH": str(packages)}
    output = subprocess.check_output([*map(str, command), "--json"], cwd=folder, env=environment, text=True)
    return [json.loads(line) for line in output.splitlines()]


def compared(here, there):
    firsts = [(a["results"][0], b["results"][0]) for a, b in zip(here, there, strict=True)]
    same = [(a, b) for a, b in firsts if (a["relative_path"], a["verified"]) == (b["relative_path"], b["verified"])]
    corners = [np.abs(np.subtract(a["region"], b["region"])).max() for a, b in same if a["verified"]]
    scores = [abs(a["score"] - b["score"]) for a, b in same]
    return f"{len(same)} of {len(firsts)}", f"{max(scores):.3f}", f"{np.median(corners):.1f} / {max(corners):.1f} px"


def build_large(scratch):
    """Enough stand-ins around the references that a query takes two steps, and FAISS scans their codes."""
    settings = cbir.Settings(max_features=128)
    others, index = (cbir.Index.create(scratch / name, settings) for name in ("others", "large"))
    others.add(DATA / "objects")
    (root := scratch / "stand-ins").mkdir()
    index.add(DATA / "phone/images", root)
    grow(index, [record for _, record in others.store.catalogue.records()], root, 35_000)
    index.add()


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch, queries, rows = Path(name), groups("phone")[1][::9], []
        on_arm = emulated_cbir(scratch)

        def here(*arguments):
            return json_lines([sys.executable, "-m", "cbir", *arguments], scratch, CHECKOUT)

        index = cbir.Index.create(scratch / "standard")
        index.add(DATA / "phone/images")
        plan = index.tuner.plan(cbir.Budget(1000 * len(index)), as_copy=True)
        index.tuner.apply(plan, output=scratch / "tuned")
        build_large(scratch)
        for title in ("standard", "tuned", "large"):
            copy = shutil.copytree(scratch / title, scratch / f"{title} on the device")
            answers = here("query", *queries, "--index", scratch / title), on_arm("query", *queries, "--index", copy)
            rows.append((f"A {title} index, built here and queried there", *compared(*answers)))
        on_arm("index", DATA / "phone/images", "--index", scratch / "built there")
        answers = (here("query", *queries, "--index", scratch / title) for title in ("standard", "built there"))
        rows.append(("One built there, and queried here", *compared(*answers)))
    headers = "", "The same first result and verdict", "Scores differ by at most", "Corners differ by: median / most"
    print_markdown(headers, rows)


if __name__ == "__main__":
    main()
