"""The collection as a person looks through it: by name, in an order, and folder by folder."""

import json
import os
import unicodedata
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Select, Text, case, cast, func, select

from cbir.core.filters import Filter
from cbir.media.paths import lineage
from cbir.store.filtering import passing_heads, read_dates
from cbir.store.folder import Store
from cbir.store.keys import below
from cbir.store.rows import Entry, read_path
from cbir.store.schema import folders, head_pictures, pictures, places

Order = Literal["added", "latest", "name", "oldest", "newest"]

_PICTURES = (
    select(pictures.c.id)
    .outerjoin(places, places.c.picture_id == pictures.c.id)
    .outerjoin(head_pictures, head_pictures.c.id == places.c.head_id)
    .where(places.c.whole_id.is_(None))
)


class Listing(NamedTuple):
    entries: list[Entry]
    matching: int
    """How many pictures pass, on all the pages."""


class Folder(NamedTuple):
    path: str
    depth: int
    """0 for a root."""


def list_pictures(store: Store, words: str, wanted: Filter, order: Order, start: int, limit: int) -> Listing:
    """One page of the pictures whose names hold all the `words`, whatever their case and accents."""
    with store.database.reading() as connection:
        connection.connection.create_function("folded", 1, _folded, deterministic=True)
        name = _folded_name(_of_head("name"))
        conditions = [func.instr(name, word) > 0 for word in _folded(words.encode(errors="replace")).split()]
        if wanted != Filter():
            dates = read_dates(connection) if wanted.has_dates else None
            heads = passing_heads(connection, wanted, sorted(store.catalogue.state().scope.roots), dates)
            passing = func.json_each(json.dumps(heads.tolist())).table_valued("value")
            conditions.append(_of_head("id").in_(select(passing.c.value)))
        chosen = _PICTURES.where(*conditions)
        ids = connection.scalars(_ordered(chosen, order, name).offset(start).limit(limit)).all()
        if 0 < len(ids) < limit or not (ids or start):
            matching = start + len(ids)
        elif conditions:
            matching = connection.scalar(select(func.count()).select_from(chosen.subquery())) or 0
        else:
            matching = store.catalogue.totals().pictures
        entries = store.catalogue.entries_by_id(ids)
    return Listing([entries[id_] for id_ in ids], matching)


def folder_tree(store: Store, opened: str | None) -> list[Folder]:
    """The roots, and the subfolders of each folder on the way to the `opened` one. A lone root is always open."""
    with store.database.reading() as connection:

        def paths_in(folder: str, most: int | None = None) -> list[str]:
            statement = select(folders.c.path).where(below(folders.c.path, folder)).limit(most)
            return list(map(read_path, connection.scalars(statement)))

        def branch(folder: str, depth: int, open_ones: Collection[str]) -> list[Folder]:
            start = len(os.path.join(folder, ""))
            names = {path[start:].partition(os.sep)[0] for path in paths_in(folder)} if folder in open_ones else set()
            children = (os.path.join(folder, name) for name in sorted(names - {""}, key=str.casefold))
            return [Folder(folder, depth), *(each for path in children for each in branch(path, depth + 1, open_ones))]

        roots = [root for root in sorted(store.catalogue.state().scope.roots) if paths_in(root, 1)]
        open_ones = {*lineage(opened or ""), *(roots if len(roots) == 1 else ())}
        return [folder for root in roots for folder in branch(root, 0, open_ones)]


def _of_head(column: str) -> ColumnElement[Any]:
    """A page or a frame has the name and the date of its file."""
    return func.coalesce(head_pictures.c[column], pictures.c[column])


def _ordered(chosen: Select[Any], order: Order, name: ColumnElement[str]) -> Select[Any]:
    if order in ("added", "latest"):
        return chosen.order_by(pictures.c.id if order == "added" else pictures.c.id.desc())
    if order in ("oldest", "newest"):
        keys = func.coalesce(_of_head("taken"), _of_head("modified") // 10**9), pictures.c.id
        return chosen.order_by(*(key if order == "oldest" else key.desc() for key in keys))
    # The offset keeps SQLite from merging the two statements, and so from folding each name several times.
    id_, name = chosen.add_columns(name.label("name")).offset(0).subquery().c
    # Names that differ only in a last number go by their length first, so that 9.jpg comes before 10.jpg.
    stem = func.substr(name, 1, func.instr(name.concat("."), "."))
    return select(id_).order_by(func.rtrim(stem, ".0123456789"), func.length(stem), name, id_)


def _folded_name(name: ColumnElement[Any]) -> ColumnElement[str]:
    """SQLite folds only ASCII, and calling Python is slow, so that is left for the other names."""
    text = cast(name, Text)
    return case((func.length(text) == func.length(name), func.lower(text)), else_=func.folded(name))


def _folded(name: bytes | None) -> str:
    letters = unicodedata.normalize("NFKD", (name or b"").decode(errors="replace").casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
