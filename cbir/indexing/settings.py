"""An index keeps the settings with which its first pictures were added."""

from cbir.core.errors import UsageError
from cbir.core.interface import command, option
from cbir.core.settings import MEDIA_FIELDS, Settings
from cbir.store.folder import Store


def adopt_settings(store: Store, settings: Settings) -> None:
    """Give these settings to an index that has never held a picture, as after training a category."""
    state = store.catalogue.state()
    settings = settings if settings.has_model else settings.with_model_of(state.settings)
    if state.encoding or state.settings == settings:
        return
    from cbir.describe.recipe import check_stored_settings

    check_stored_settings(settings)
    with store.locked():
        if store.catalogue.encoding() is None:
            store.catalogue.commit(settings=settings)


def require_settings(stored: Settings, wanted: Settings) -> None:
    if differing := stored.differences(wanted.for_index(stored)):
        has = ", ".join(option(field, getattr(stored, field)) for field in differing)
        if set(differing) <= {"model", "patches", *MEDIA_FIELDS}:
            raise UsageError(f"the index has {has}: keep that, or give the new value to {command('cbir index')}")
        raise UsageError(
            f"the index was built with {has}: keep that, or use {option('rebuild')} to index everything again"
        )
