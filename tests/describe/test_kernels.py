"""Kernels come from Numba's cache, even if its private names change, and can be compiled ahead."""

import pytest

import cbir
from cbir.describe import precompile
from tests.support import ENVIRONMENT, paint, run_script

_KERNEL = """
from cbir.describe.kernels import kernel

@kernel
def double(x):
    return 2 * x
"""
_RENAMES_PRIVATE_METHOD = """
from numba.core.caching import Cache
load = Cache._load_overload
del Cache._load_overload
Cache.load_overload = lambda self, signature, context: context.refresh() or load(self, signature, context)
"""


@pytest.mark.parametrize("change", ["", _RENAMES_PRIVATE_METHOD], ids=["as it is", "renamed"])
def test_a_kernel_is_loaded_from_the_cache(tmp_path, change):
    (tmp_path / "doubling.py").write_text(_KERNEL)
    script = change + "from doubling import double; print(double(21), len(double.stats.cache_hits))"
    assert [run_script(script, cwd=tmp_path).split() for _ in range(2)] == [["42", "0"], ["42", "1"]]


_FIRST_QUERY = """
import sys, cbir
index = cbir.Index.open(sys.argv[1])
print(index.query(sys.argv[2])[0].verified)
from numba.core.dispatcher import Dispatcher
modules = [module for name, module in list(sys.modules.items()) if name.startswith("cbir.")]
kernels = [value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)]
print(sum(len(kernel.stats.cache_hits) for kernel in kernels) > 8, any(kernel.stats.cache_misses for kernel in kernels))
"""


def test_under_a_memory_budget_the_querying_process_never_compiles(tmp_path):
    paths = paint(tmp_path / "photos", range(2))
    environment = ENVIRONMENT | {"NUMBA_CACHE_DIR": str(tmp_path / "empty cache")}
    for settings in (cbir.Settings(compact=True), cbir.Settings("surf")):
        index = cbir.Index.create(tmp_path / settings.features, settings)
        index.add(paths)
        index.store.catalogue.commit(budget=cbir.Budget(max_memory=250_000_000))
        assert run_script(_FIRST_QUERY, index.folder, paths[0], env=environment).split() == ["True", "True", "False"]


def test_compiling_ahead_is_done_once_and_again_if_the_cache_is_lost(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(precompile, "_KERNELS", {"search.fusion": precompile._KERNELS["search.fusion"]})
    precompile.precompile()
    (compiled,) = tmp_path.rglob("*.nbi")
    with monkeypatch.context() as patch:
        patch.setattr(precompile.subprocess, "run", lambda *_, **__: pytest.fail("it compiled again"))
        precompile.precompile()
    compiled.unlink()
    precompile.precompile()
    assert compiled.exists()
