import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import cbir
from cbir.describe.appearance import appearance_version
from cbir.describe.vocabulary import shipped_vocabulary
from tests.support import CHECKOUT, ENVIRONMENT, names, paint, painting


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


@pytest.mark.parametrize("released", sorted((CHECKOUT / "tests/formats").glob("[0-9]*")), ids=lambda path: path.name)
def test_an_index_of_every_released_format_opens_whole(released, tmp_path):
    index = cbir.Index.open(shutil.copytree(released, tmp_path / "index"))
    assert (len(index), index.check(), index.settings.threshold) == (3, 0, 0.2)
    for seed in range(3):
        best = index.query(painting(seed))[0]
        assert (names([best]), best.verified, best.relative_path) == ([f"{seed}.jpg"], True, f"{seed}.jpg")
    assert index.add(*paint(tmp_path / "photos", [3])).added == 1


def test_the_released_models_are_frozen():
    digests = {name: shipped_vocabulary(name).digest for name in ("sift", "surf", "color", "dense-sift")}
    assert digests | {"texture": appearance_version()} == {
        "sift": "5bd9746aa2cdcca7",
        "surf": "367b6b78e8b49300",
        "color": "fc3e3b6126dca1f2",
        "dense-sift": "09d9c2ff6ae60dff",
        "texture": "63744b035fb748aa",
    }
