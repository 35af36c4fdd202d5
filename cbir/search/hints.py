"""What to tell a user whose query verified nothing."""

from cbir.core.interface import command
from cbir.core.types import Box
from cbir.describe.query import Query
from cbir.search.votes import FEWEST_FEATURES
from cbir.store.view import View

_USUAL_DETAIL, _LARGEST_DETAIL = 2, 1000  # in levels, and in pixels
_LOSSY_AREA = 2_000_000  # such a picture is reduced to well under half its side


def hint_for(query: Query, box: Box, view: View) -> str | None:
    if len(query.features) < FEWEST_FEATURES:
        return "The query has too little detail to match, so only its colours count. Try a part with edges or texture."
    if _may_be_a_lost_detail(box, view):
        return f"If this is a small detail of a large picture, {command('cbir index --detail 2')} may find it."
    return None


def _may_be_a_lost_detail(box: Box, view: View) -> bool:
    """A small query may show something that is lost when a large picture is reduced."""
    snapshot, detail = view.snapshot, view.recipe.settings.detail
    left, top, right, bottom = box
    if detail >= _USUAL_DETAIL or max(right - left, bottom - top) > _LARGEST_DETAIL:
        return False
    is_large = snapshot.sizes[:, 0] * snapshot.sizes[:, 1] >= _LOSSY_AREA * 4**detail
    return bool((is_large & snapshot.live & (view.layout.time < 0 if view.layout else True)).any())
