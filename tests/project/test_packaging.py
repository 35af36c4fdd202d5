import os
import subprocess
import sys
import zipfile

from cbir.describe.descriptors import DESCRIPTORS
from cbir.describe.vocabulary import shipped_vocabulary
from tests.support import CHECKOUT, ENVIRONMENT, paint


def test_the_wheel_works_outside_the_checkout_and_compiles_once(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(tmp_path / "site")
    # A file in the way stands for a read-only install, as permissions do not bind root.
    for package in {source.parent for source in (tmp_path / "site/cbir").rglob("*.py")}:
        (package / "__pycache__").touch()
    paint(tmp_path / "photos", range(3))
    environment = ENVIRONMENT | {"PYTHONPATH": str(tmp_path / "site"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)

    def run(*arguments):
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        )

    assert run("-c", "import cbir; print(cbir.__file__)").stdout.startswith(str(tmp_path / "site"))
    assert run("-m", "cbir", "index", "photos", "--workers", "2").stderr.count("Compiling") == 1
    assert run("-m", "cbir", "query", "photos/1.jpg", "--top", "1", "--paths").stdout.endswith(f"photos{os.sep}1.jpg\n")
    assert run("-m", "cbir", "query", "photos/1.jpg").stderr == ""


def test_the_released_models_are_frozen():
    digests = {name: shipped_vocabulary(name).digest for name in ("sift", "surf", "color", "dense-sift")}
    assert digests | {"texture": DESCRIPTORS["texture"].version()} == {
        "sift": "5bd9746aa2cdcca7",
        "surf": "367b6b78e8b49300",
        "color": "fc3e3b6126dca1f2",
        "dense-sift": "09d9c2ff6ae60dff",
        "texture": "63744b035fb748aa",
    }
