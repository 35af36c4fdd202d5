"""Install the lowest direct versions that pyproject.toml allows, and index and query with them."""

import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]

_USE = """
import json, subprocess, sys
import numpy as np, tifffile
from PIL import Image
import cbir, cbir.web.server

def run(*arguments):
    return subprocess.check_output([sys.executable, "-m", "cbir", *arguments], text=True)

noise = np.random.default_rng(0).integers(0, 256, (4, 30, 40, 3), np.uint8)
scenes = [Image.fromarray(pixels).resize((320, 240), Image.Resampling.BICUBIC) for pixels in noise]
scenes[0].save("0.jpg")
scenes[0].save("copy.webp")
scenes[1].save("1.png")
scenes[2].save("2.avif")
tifffile.imwrite("3.tif", np.asarray(scenes[3]).astype("u2") * 257, compression="lzw")
assert json.loads(run("index", ".", "--exclude", "*.txt", "--json"))["added"] == 5
assert run("query", "1.png", "3.tif", "--verified-only", "--paths", "--html", "found.html").count("\\n") == 2
assert len(json.loads(run("duplicates", "--json"))["groups"]) == 1
assert cbir.Index.open().query(scenes[2])[0].relative_path == "2.avif"
"""


def main():
    with tempfile.TemporaryDirectory() as name:
        environment, pictures = Path(name, "environment"), Path(name, "pictures")
        python = environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.check_call([*uv, "venv", "--python", sys.executable, environment])
        wanted = ["--requirements", CHECKOUT / "pyproject.toml", "--extra", "raw", "--extra", "web", CHECKOUT]
        subprocess.check_call([*uv, "pip", "install", "--python", python, "--resolution", "lowest-direct", *wanted])
        pictures.mkdir()
        subprocess.check_call([python, "-c", _USE], cwd=pictures)
    print("The lowest versions index and query.")


if __name__ == "__main__":
    main()
