"""Read one file or item whole: each page or sampled frame, and their tiles. It runs on the workers."""

from dataclasses import replace

import numpy as np

from cbir.core.places import Item, Place
from cbir.core.progress import keep_alive
from cbir.core.records import EMBEDDING, Record
from cbir.core.settings import Settings
from cbir.describe.extraction import extract, pruned, with_embedding
from cbir.describe.recipe import Recipe
from cbir.media.files import file_digest
from cbir.media.images import Picture, with_tiles
from cbir.media.limits import require_few_enough
from cbir.media.sources import Source, open_frame, open_parts
from cbir.store.rows import NewPicture, Part


def read_file_parts(recipe: Recipe, path: str) -> NewPicture:
    """All but its stat."""
    return read_parts(recipe, path, path)._replace(digest=file_digest(path))


def read_parts(recipe: Recipe, key: str | Item, source: Source) -> NewPicture:
    parts: list[Part] = []
    with open_parts(source, recipe.settings.pdfs, recipe.settings.videos) as frames:
        for frame in frames:
            if not parts:
                taken = frame.taken()
            pictures = with_tiles(frame, recipe.settings.detail if frame.place.time is None else 0)
            parts.append(Part(frame.place, whole := extract(next(pictures), recipe)))
            for tile in pictures:
                parts.append(_tile(tile, frame.place, whole, recipe))
            require_few_enough(len(parts))
            keep_alive()
    return NewPicture(key, parts[0].record, taken=taken).with_parts(parts)


def _tile(tile: Picture, place: Place, whole: Record, recipe: Recipe) -> Part:
    """A tile is found only by its features, so its embedding is left blank."""
    left, top, right, bottom = map(int, tile.box)
    local = replace(recipe, settings=recipe.settings.without_model().for_tiles())
    record = extract(replace(tile, size=(right - left, bottom - top)), local)
    if EMBEDDING in whole.descriptors:
        record = with_embedding(record, np.zeros_like(whole.descriptors[EMBEDDING]))
    return Part(place._replace(tile=(left, top, right, bottom)), record)


def pruned_parts(picture: NewPicture, settings: Settings) -> NewPicture:
    """What stricter settings than its own would have stored."""
    if not picture.others:
        return picture._replace(record=pruned(picture.record, settings))
    for_tiles = settings.for_tiles()
    return picture.with_records(lambda part: pruned(part.record, for_tiles if part.place.tile else settings))


def read_date(path: str) -> int | None:
    with open_frame(path) as frame:
        return frame.taken()
