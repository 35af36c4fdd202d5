"""Numba's private names may change. Its public cache then does the job."""

import pytest

from tests.support import run_script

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
