"""Forget files and folders until they are named again."""

import os
from collections.abc import Sequence

from cbir.core.errors import CbirError, ConfirmationError
from cbir.core.interface import command, option
from cbir.core.types import Confirm
from cbir.media.paths import enclosing, lineage, real_paths
from cbir.store.edits import Edits
from cbir.store.folder import Store

_MANY_OFFLINE = 10


def remove(store: Store, paths: Sequence[str], confirm: Confirm) -> int:
    """Returns the number of pictures. It needs the writer's lock."""
    # A picture reached through a link is known by the link's name; a root, by where its link leads.
    spellings = list(zip(map(os.path.abspath, paths), real_paths(paths), strict=True))
    places = {place for pair in spellings for place in pair}
    scope, known, skips = store.catalogue.state().scope, store.files.stats(places), store.files.skips(places)
    matched = {path: place for path in (*known, *skips, *scope.roots) if (place := enclosing(path, places))}
    covered = {place for innermost in set(matched.values()) for place in lineage(innermost)}
    for pair in spellings:
        if covered.isdisjoint(pair):
            raise CbirError(f"nothing is indexed at {pair[0]}: check the path against {command('cbir info')}")
    pictures = matched.keys() & known.keys()
    offline = sum(not os.path.exists(path) for path in pictures)
    if offline >= _MANY_OFFLINE and not confirm(f"{offline} of those pictures are offline. Forget them all the same?"):
        raise ConfirmationError(
            f"{offline} of those pictures are offline, and could not be indexed again: pass {option('yes')}"
        )
    store.discard_staged()
    store.catalogue.commit(Edits(forgotten=list(matched)), scope=scope.without_paths(places & covered))
    store.postings.settle()
    return len(pictures)
