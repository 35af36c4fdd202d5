import os

import pytest
from PIL import Image

import cbir

DAY = 86_400


class Collection:
    """A folder to save pictures in. They all get one date, unless they are said to be older."""

    def __init__(self, place):
        self.folder, self._index_folder = place / "photos", place / "index"
        self.folder.mkdir()

    def save(self, name, image, age=0, **options):
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        image.save(path, **{"quality": 85} | options)
        os.utime(path, ((20_000 - age) * DAY,) * 2)
        return Image.open(path)

    def index(self, settings=None):
        index = cbir.Index.create(self._index_folder, settings, exist_ok=True)
        index.add(self.folder)
        return index

    def groups(self, index=None, **options):
        """Each as its best's name, then the others' names and relations."""
        return [
            [self.name(group.best), *(f"{self.name(copy)} {copy.relation}" for copy in group.pictures[1:])]
            for group in (index or self.index()).duplicates(**options)
        ]

    def name(self, copy):
        return os.path.relpath(copy.path, self.folder)


@pytest.fixture
def collection(tmp_path):
    return Collection(tmp_path)


@pytest.fixture
def cup(photos):
    return Image.open(photos / "coffee.png")


@pytest.fixture
def cat(photos):
    return Image.open(photos / "chelsea.png")
