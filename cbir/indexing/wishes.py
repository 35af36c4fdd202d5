"""Sort out what one call to index asks for: a scan, and perhaps other media, another model or a rebuild."""

from typing import NamedTuple

from cbir.core.settings import Settings
from cbir.core.types import PathName
from cbir.indexing.update import Report, Run, rebuild, require_no_items, update
from cbir.media.scan import existing_paths
from cbir.store import unfinished
from cbir.store.folder import Store


class Wishes(NamedTuple):
    """None leaves each as it is."""

    rebuild: Settings | None
    model: PathName | None
    patches: float | None
    detail: int | None
    pdfs: bool | None
    videos: bool | None


def change_index(store: Store, run: Run, wishes: Wishes) -> Report:
    """It needs the writer's lock. Every wish is checked before anything is changed."""
    undone = unfinished.wanted_settings(store)
    if undone is None and all(wish is None for wish in wishes):
        return update(store, run)
    # Only now are the numeric libraries loaded, so that a plain scan starts quickly.
    from cbir.describe.recipe import check_settings
    from cbir.indexing.media import change_media, with_media
    from cbir.indexing.models import update_with_model, with_model

    stored, names_model = store.catalogue.settings(), (wishes.model, wishes.patches) != (None, None)
    wanted = wishes.rebuild.for_rebuild(stored) if wishes.rebuild else undone or stored
    wanted = with_media(wanted, wishes.detail, wishes.pdfs, wishes.videos)
    if wishes.rebuild:
        check_settings(wanted)
        return rebuild(store, with_model(wanted, wishes.model, wishes.patches, run.reader.progress), run)
    existing_paths(run.paths, offline=store.catalogue.state().scope.roots)
    if names_model:
        wanted = with_model(wanted, wishes.model, wishes.patches, run.reader.progress)
        if wanted.has_model and not wanted.embeds_as(stored):
            require_no_items(store, "a new model")
    forgotten = change_media(store, wanted)
    report = update_with_model(store, wanted, run, names_model)
    report.removed += forgotten
    return report
