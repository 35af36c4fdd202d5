"""Set up, index a few photos, search for a crop of one, and write the answer as a page. It all goes in demo/."""

import shlex
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

# Each is CC0 or in the public domain; docs/web.md has the credits.
PHOTOS = "astronaut.png brick.png camera.png chelsea.png coffee.png grass.png hubble_deep_field.jpg rocket.jpg"


def make_pictures(folder):
    """The photos, three more pictures that hold the astronaut's, and a turned crop to search for."""
    from PIL import Image, ImageOps

    photos = folder / "photos"
    photos.mkdir(parents=True, exist_ok=True)
    for name in PHOTOS.split():
        shutil.copyfile(resources.files("skimage") / "data" / name, photos / name)
    astronaut = Image.open(photos / "astronaut.png").convert("RGBA")
    for name, background, side, angle, corner in (
        ("postcard.jpg", "coffee.png", 290, 14, (245, 25)),
        ("poster.jpg", "brick.png", 380, -6, (45, 45)),
    ):
        scene = Image.open(photos / background).convert("RGB")
        card = ImageOps.expand(astronaut.resize((side, side)), 8, "white")
        card = card.rotate(angle, Image.Resampling.BICUBIC, expand=True)
        scene.paste(card, corner, card)
        scene.save(photos / name, quality=88)
    astronaut.convert("L").crop((30, 0, 512, 400)).save(photos / "newspaper.jpg", quality=40)
    crop = astronaut.rotate(20, Image.Resampling.BICUBIC).crop((75, 70, 345, 370))
    crop.convert("RGB").save(folder / "crop.jpg", quality=60)


def run_cbir(folder, *arguments):
    print(f"\n$ cbir {shlex.join(arguments)}", flush=True)
    if status := subprocess.call([sys.executable, "-m", "cbir", *arguments, "--index", "index"], cwd=folder):
        sys.exit(status)


def demo(folder):
    make_pictures(folder)
    run_cbir(folder, "index", "photos")
    run_cbir(folder, "query", "crop.jpg", "--top", "5", "--html", "results.html")
    command = [shutil.which("cbir", path=Path(sys.executable).parent) or "cbir", "serve", "--index", folder / "index"]
    print(f"\nOpen {(folder / 'results.html').as_uri()}")
    print(f"To search from a browser, run: {shlex.join(map(str, command))}")


if __name__ == "__main__":
    from environment import CHECKOUT, prepare

    if len(sys.argv) == 1:  # start again in the prepared environment, with the folder to fill
        sys.exit(subprocess.call([prepare("demo"), __file__, CHECKOUT / "demo"]))
    demo(Path(sys.argv[1]).resolve())
