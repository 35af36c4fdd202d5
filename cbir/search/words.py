"""Search by words, with a model that puts them in one space with pictures."""

from cbir.core.errors import UsageError
from cbir.core.interface import command
from cbir.core.records import EMBEDDING
from cbir.describe.descriptors.embedding import as_bytes
from cbir.describe.neural import find_model
from cbir.search.distinct import SLOTS_A_RESULT, best_distinct
from cbir.search.fusion import cosines_with
from cbir.search.nearest import nearest_slots
from cbir.store.view import View

MOST_CHARACTERS = 2000
_FEWEST_COMPARED, _COMPARED_A_RESULT = 4000, 16  # words lie far from every picture, so the rough order is poor


def rank_by_words(words: str, top: int, view: View) -> list[tuple[int, float]]:
    """The best slots, each with its cosine, or 0 if that is less."""
    from cbir.describe.neural.encoder import encoder_of

    snapshot, settings = view.snapshot, view.recipe.settings
    model = find_model(settings.model)
    if not (model and model.takes_words):
        has = f"{settings.model}, which takes no words" if settings.has_model else "no model"
        raise UsageError(f"the index has {has}: to search by words, run {command('cbir index --model siglip-base')}")
    if not words.strip():
        raise UsageError("the text is empty: describe the picture, as in 'a red bicycle'")
    if len(words) > MOST_CHARACTERS:
        raise UsageError(f"the text has {len(words):,} characters, and the limit is {MOST_CHARACTERS:,}: use fewer")
    embedding = as_bytes(encoder_of(model).text(words))
    count = max(_FEWEST_COMPARED, _COMPARED_A_RESULT * top * (SLOTS_A_RESULT if view.layout else 1))
    slots = nearest_slots({EMBEDDING: embedding}, (EMBEDDING,), count, snapshot)
    cosines, layout = cosines_with(embedding, EMBEDDING, snapshot, slots), view.layout and view.layout.at(slots)
    rows = best_distinct(cosines, top, snapshot.live[slots], layout).tolist()
    return [(int(slots[row]), max(float(cosines[row]), 0.0)) for row in rows]
