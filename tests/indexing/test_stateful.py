"""However an index came to be, it equals one built afresh."""

import itertools
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

import cbir
from cbir.indexing.retune import retune
from cbir.workers.batch import BatchReader
from tests.support import painting, stored

PLACES = st.sampled_from([f"{folder}/{name}.png" for folder in "ab" for name in "xyz"])


class Collection(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.root, self.clock, self.removed = self.folder / "photos", itertools.count(1), set()
        for seed, place in enumerate(("a/x.png", "b/x.png", "anchor.png")):
            self.add_or_edit(place, seed)
        self.index = cbir.Index.create(self.folder / "index")
        self.index.add(self.root)

    @rule(place=PLACES, seed=st.integers(0, 5))
    def add_or_edit(self, place, seed):
        (self.root / place).parent.mkdir(parents=True, exist_ok=True)
        painting(seed, (96, 72)).save(self.root / place)
        os.utime(self.root / place, (0, next(self.clock)))

    @rule(old=PLACES, new=PLACES)
    def move(self, old, new):
        if (self.root / old).exists():
            (self.root / old).replace(self.root / new)

    @rule(place=PLACES)
    def delete(self, place):
        (self.root / place).unlink(missing_ok=True)

    @rule(place=PLACES)
    def remove(self, place):
        if str(self.root / place) in stored(self.index):
            self.index.remove(self.root / place)
            self.removed.add(place)

    @precondition(lambda self: self.index.settings.max_features > 50)
    @rule(threshold=st.sampled_from([0, 0.2, 0.5]))
    def prune(self, threshold):
        now = self.index.settings
        stricter = replace(now, threshold=max(threshold, now.threshold), max_features=now.max_features // 2)
        with self.index.store.locked():
            retune(self.index.store, replace(self.index.store.catalogue.state(), settings=stricter), BatchReader())

    @rule()
    def scan(self):
        self.index.add(confirm=True, workers=1)

    def teardown(self):
        self.scan()
        fresh = cbir.Index.create(self.folder / "fresh", self.index.settings)
        fresh.add(self.root, exclude=[f"/{place}" for place in self.removed], workers=1)
        assert stored(self.index) == stored(fresh)
        assert self.index.store.catalogue.totals() == fresh.store.catalogue.totals()
        for seed in range(3):
            ours, theirs = (
                {r.path: (round(r.score, 4), r.inliers) for r in index.query(painting(seed, (96, 72)))}
                for index in (self.index, fresh)
            )
            assert ours == theirs
        shutil.rmtree(self.folder)


TestCollection = Collection.TestCase
TestCollection.settings = settings(max_examples=5, stateful_step_count=14)
