"""Pictures' keys, each stored as a folder that many share, and a name."""

import collections
import os
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, bindparam, delete, exists, insert, select

from cbir.core.places import Item
from cbir.store.rows import checked, split_key
from cbir.store.schema import folders, pictures
from cbir.store.statements import among, in_parts

_FOLDERS = select(*folders.c["path", "id"]).where(among(folders.c.path))
_IDS = select(pictures.c.id).where(pictures.c.folder_id == bindparam("folder"), among(pictures.c.name))
_FOLDERS_OF = select(pictures.c.folder_id).distinct().where(among(pictures.c.id))
_DELETE_EMPTY = delete(folders).where(among(folders.c.id), ~exists().where(pictures.c.folder_id == folders.c.id))


def key_columns(connection: Connection, keys: Sequence[str | Item]) -> list[dict[str, Any]]:
    """What a picture's row holds of each key. New folders are added."""
    parts = list(map(split_key, keys))
    paths = list(dict.fromkeys(path for path, _ in parts))
    connection.execute(insert(folders).prefix_with("OR IGNORE"), [{"path": path} for path in paths])
    ids = _folder_ids(connection, paths)
    return [{"folder_id": ids[path], "name": name} for path, name in parts]


def ids_of(connection: Connection, keys: Iterable[str | Item]) -> list[int]:
    """Of the pictures that have any of these keys."""
    names = collections.defaultdict(list)
    for path, name in map(split_key, keys):
        names[path].append(name)
    known = _folder_ids(connection, list(names)).items()
    return [row.id for path, folder in known for row in in_parts(connection, _IDS, names[path], folder=folder)]


def folders_of(connection: Connection, ids: Sequence[int]) -> list[int]:
    return [row.folder_id for row in in_parts(connection, _FOLDERS_OF, ids)]


def delete_if_empty(connection: Connection, folder_ids: Sequence[int]) -> None:
    """An index does not go on naming a folder whose pictures it has forgotten."""
    in_parts(connection, _DELETE_EMPTY, folder_ids)


def _folder_ids(connection: Connection, paths: Sequence[bytes]) -> dict[bytes, int]:
    return dict(tuple(checked(row, bytes, int)) for row in in_parts(connection, _FOLDERS, paths))


def below(column: ColumnElement[bytes], folder: str) -> ColumnElement[bool]:
    """Whether a stored path lies within this folder. A folder's own ends with a separator, so it counts too."""
    start = os.fsencode(os.path.join(folder, ""))
    # Whatever starts with a folder's path sorts between that and the same with its separator raised by one.
    return and_(column >= start, column < start[:-1] + bytes([start[-1] + 1]))
