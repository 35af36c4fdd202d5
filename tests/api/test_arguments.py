"""A wrong argument is a UsageError in the API's own words."""

import gc
import re
import warnings

import numpy as np
import pytest

import cbir
from tests.support import names, paint, painting

PICTURE = np.asarray(painting(0))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arguments")
    index = cbir.Index.create(folder / "index")
    index.add(*paint(folder, [0]))
    return index


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("index.add(b'JFIF')", "no path"),
        ("index.add(None)", "no path"),
        ("index.add('a\\0b')", "no path"),
        ("index.add(exclude=[5])", "no path"),
        ("index.add(workers=0)", "workers is 0"),
        ("index.add(progress=True)", "progress is True"),
        ("index.add(rebuild=True)", "cbir.Settings"),
        ("index.remove(5)", "5 is no path"),
        ("index.query_many([PICTURE])", "ndarray is no path"),
        ("index.query_many(PICTURE)", "ndarray is no path"),
        ("index.query(5)", "no picture"),
        ("index.query(np.array([['a']]))", "real numbers"),
        ("index.query(PICTURE, top='3')", "top is '3'"),
        ("index.query(PICTURE, box=(1, 2, 3))", "four numbers"),
        ("index.query(PICTURE, box='1,2,3,4')", "four numbers"),
        ("index.query(PICTURE, effort=3)", "cbir.Effort"),
        ("index.query(PICTURE, object=3)", "model's name"),
        ("index.picture('1')", "picture_id"),
        ("index.pictures(after=None)", "after is None"),
        ("index.objects.train(5, 'a')", "cannot name a model"),
        ("index.categories.train('a', 5)", "no path"),
        ("index.tuner.plan('50MB')", "cbir.Budget"),
        ("index.tuner.plan()", "max_storage, max_memory"),
        ("index.tuner.apply(None)", "plan"),
        ("cbir.Index.open(5)", "no path"),
        ("cbir.Index.create(index.folder, {'seed': 1})", "cbir.Settings"),
        ("cbir.Index.create(index.folder, cbir.Settings(max_features=9), exist_ok=True)", "max_features=512"),
        ("cbir.Index.create(index.folder, cbir.Settings(assignment='soft'))", "assignment='hard'"),
        ("cbir.Effort(features=0)", "features is 0"),
        ("cbir.Settings(threshold='0.5')", "threshold is '0.5'"),
        ("cbir.Settings(features=None)", "features is None"),
        ("cbir.Budget(max_storage=-1)", "max_storage is -1"),
        ("cbir.Evidence(positive='a')", "model, positive and negative"),
        ("cbir.show(PICTURE, cap=5)", "no setting cap"),
    ],
)
def test_it_names_the_parameter_and_no_flag(index, call, words):
    with pytest.raises(cbir.UsageError, match=re.escape(words)) as raised:
        eval(call)
    assert "--" not in str(raised.value)


def test_paths_may_come_as_a_list_and_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    index, paths = cbir.Index.create("~/index"), paint(tmp_path / "photos", range(3))
    assert index.add(paths[:2]).added == 2
    assert index.add([]).added == 0
    assert [names(answer)[0] for answer in index.query_many(["~/photos/1.jpg"])] == ["1.jpg"]
    assert len(list(index.query_many("~/photos"))) == 3
    assert index.remove(paths[:2]) == 2


def test_an_index_that_is_dropped_unclosed_gives_no_warning(tmp_path):
    gc.collect()
    with warnings.catch_warnings(record=True, action="always") as caught:
        cbir.Index.create(tmp_path / "index").info()
        gc.collect()
    assert [str(warning.message) for warning in caught] == []
