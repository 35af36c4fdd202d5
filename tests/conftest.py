import logging
import os
import shutil
import sys
from importlib import resources

import pytest
from hypothesis import HealthCheck, settings

import cbir
from cbir.cli import main
from cbir.core import trust
from cbir.core.cache import cache_folder
from cbir.tuning import costs
from tests.support import ENVIRONMENT, Outcome
from tests.support.models import tiny_dinov2, tiny_siglip

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

PHOTOS = "astronaut.png brick.png camera.png chelsea.png coffee.png coins.png ihc.png motorcycle_left.png rocket.jpg"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Converted models go here and not to the user's cache. The hub's downloads stay where they were."""
    with pytest.MonkeyPatch.context() as patch:
        hub = os.environ.get("HF_HOME") or cache_folder().parent / "huggingface"
        for name, folder in (("HF_HOME", hub), ("XDG_CACHE_HOME", tmp_path_factory.mktemp("cache"))):
            patch.setenv(name, str(folder))
            patch.setitem(ENVIRONMENT, name, str(folder))
        yield


@pytest.fixture(scope="session")
def dinov2(tmp_path_factory):
    """The folder of a tiny DINOv2."""
    return tiny_dinov2(tmp_path_factory.mktemp("models") / "dinov2")


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    return tiny_siglip(tmp_path_factory.mktemp("models") / "siglip")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder of real photos. Tests must leave it as it is."""
    folder = tmp_path_factory.mktemp("photos")
    for name in PHOTOS.split():
        shutil.copy(resources.files("skimage") / "data" / name, folder)
    return folder


@pytest.fixture(scope="session")
def photo_index(photos, tmp_path_factory):
    """A default index of `photos`. Tests must leave it as it is."""
    index = cbir.Index.create(tmp_path_factory.mktemp("index"))
    index.add(photos)
    return index


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CBIR_INDEX", raising=False)
    monkeypatch.setattr(logging.getLogger("cbir"), "handlers", [])

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cbir", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        lines = [line for line in err.splitlines(keepends=True) if not line.startswith("Compiling")]
        return Outcome(stop.value.code or 0, out, "".join(lines))

    return run


@pytest.fixture(autouse=True, scope="module")
def forget_trusted_measures():
    """No worker is reused once a user's measure is trusted, which would make every later test slow."""
    yield
    trust._trusted.clear()


@pytest.fixture(scope="session")
def first_usage():
    return []


@pytest.fixture
def quick_tuning(first_usage, monkeypatch):
    """Few queries are timed. Each measure of memory and start-up takes a new process, so the first stands for all."""
    measure = costs.measure_usage

    def measure_once(*arguments):
        if not first_usage:
            first_usage.append(measure(*arguments))
        return first_usage[0]

    monkeypatch.setattr(costs, "_TIMED_PICTURES", 2)
    monkeypatch.setattr(costs, "measure_usage", measure_once)
