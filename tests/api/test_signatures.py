"""Editors, mocks and documentation tools read the public signatures, which evaluates their annotations."""

import inspect

import pytest

import cbir
from cbir.api.categories import Categories
from cbir.api.objects import Objects
from cbir.api.tuner import Tuner
from cbir.indexing.items import Items, ItemWriter

PUBLIC = [getattr(cbir, name) for name in cbir.__all__] + [Categories, Items, ItemWriter, Objects, Tuner]


@pytest.mark.parametrize("owner", list(filter(inspect.isclass, PUBLIC)))
def test_every_public_method_has_a_signature(owner):
    for name, method in inspect.getmembers(owner, inspect.isfunction):
        assert set(inspect.signature(method).parameters) <= {*method.__code__.co_varnames}, name
