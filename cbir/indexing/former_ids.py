"""When a file is read again, the same content keeps its ids."""

import collections
from collections.abc import Container, Sequence

from cbir.store.catalogue import Catalogue
from cbir.store.rows import Entry, NewPicture


class FormerIds:
    """At the same path, or at a new one if its old one is `vacated`. `entries` are the first pictures of files."""

    def __init__(self, catalogue: Catalogue, entries: Sequence[Entry], vacated: Container[str] = ()) -> None:
        self._in_place = {(entry.path, entry.digest): entry.id for entry in entries}
        self._parts = catalogue.part_ids([entry.id for entry in entries])
        self._moved = collections.defaultdict(list)
        for entry in entries:
            if entry.path in vacated:
                self._moved[entry.digest].append(entry.id)

    def given_to(self, picture: NewPicture) -> NewPicture:
        moved = self._moved.get(picture.digest)
        head = self._in_place.get((str(picture.key), picture.digest)) or (moved.pop() if moved else None)
        ids = {place: id_ for place, id_ in self._parts.get(head or 0, {}).items() if id_ != head}
        return picture._replace(id=head, others=tuple(part._replace(id=ids.get(part.place)) for part in picture.others))

    def is_as_before(self, picture: NewPicture) -> bool:
        """Whether a picture that `given_to` returned has the very parts that it had."""
        before = {picture.id, *self._parts.get(picture.id or 0, {}).values()}
        return picture.id is not None and before == {part.id for part in picture.parts}
