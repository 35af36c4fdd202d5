"""The jobs that change which pictures an index holds. Each but `settle_on` needs the writer's lock."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from cbir.core.budget import Budget
from cbir.core.errors import CbirError, ConfirmationError
from cbir.core.progress import Progress, silent
from cbir.core.settings import Settings
from cbir.core.types import Confirm, PathName, Skipped
from cbir.indexing.changes import Changes, Offline, find_changes
from cbir.media.scan import Scan, existing_paths, scan
from cbir.media.scope import Scope, enclosing, lineage
from cbir.store.catalogue import Skip, Stat
from cbir.store.folder import Store
from cbir.workers.pool import Workers

_MANY_OFFLINE = 10


@dataclass
class Report:
    """What a run did."""

    added: int = 0
    updated: int = 0
    moved: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    other_files: int = 0
    """Videos, sidecars and whatever else is no picture."""
    offline: list[Offline] = field(default_factory=list)
    outgrown: str | None = None
    """How the index has outgrown the budget it was tuned to, if it has."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def note(self, skip: Skip) -> None:
        if skip.reason is None:
            self.other_files += 1
        else:
            self.skipped.append(Skipped(skip.path, skip.reason))


@dataclass(frozen=True)
class Run:
    """What to scan, and how."""

    paths: Sequence[PathName] = ()
    """With none, every root."""
    exclude: Sequence[str] = ()
    clear_excludes: bool = False
    retry: bool = False
    workers: Workers = field(default_factory=Workers)
    confirm: Confirm = lambda question: False
    progress: Progress = silent


def update(store: Store, run: Run) -> Report:
    """Bring the index in line with the files."""
    store.discard_staged()
    before, scope, found = _survey(store, run, run.paths)
    return _apply(store, before, scope, found, run)


def rebuild(store: Store, settings: Settings, run: Run) -> Report:
    """Index every root again, aside, and then switch over. An interrupted rebuild goes on from where it was."""
    _, scope, found = _survey(store, run, ())
    with store.reading() as catalogue:
        known = catalogue.stats()
    dropped = known.keys() - found.files.keys()
    missing = [path for path in dropped if not scope.gives_up(path)]
    if missing and not run.confirm(f"{len(missing)} indexed pictures are missing. Rebuild without them?"):
        raise ConfirmationError(
            f"rebuilding would lose {len(missing)} pictures that are missing, such as {min(missing)}: "
            "connect their drive, or pass --yes"
        )
    staged = store.staged(settings) or store.stage(settings)
    report = _apply(staged, Scope(), scope, found, replace(run, confirm=lambda question: True))
    with staged.reading() as catalogue:
        lost = len(found.files.keys() & known.keys() - catalogue.stats().keys())
    if lost and not run.confirm(f"{lost} indexed pictures can no longer be read. Go on without them?"):
        raise ConfirmationError(
            f"rebuilding would lose {lost} pictures that can no longer be read: see to them, or pass --yes"
        )
    staged.take_models_of(store)
    with store.reading() as old, staged.writing() as new:
        if old.get("settings") == asdict(settings):  # other settings undo a tuning
            new.set(**{key: old.get(key) for key in ("effort", "budget") if old.get(key)})
    store.adopt(staged)
    return replace(report, added=report.added + report.unchanged, unchanged=0, removed=len(dropped) + lost)


def settle_on(store: Store, settings: Settings) -> bool:
    """Give these settings to an index that has never held a picture, as after training a category. Else False."""
    with store.reading() as catalogue:
        if catalogue.get("recipe"):
            return False
    from cbir.describe.recipe import check_stored_settings

    check_stored_settings(settings)
    with store.locked(), store.writing() as catalogue:
        if is_unused := not catalogue.get("recipe"):
            catalogue.set(settings=asdict(settings))
    return is_unused


def remove(store: Store, paths: Iterable[PathName], confirm: Confirm) -> int:
    """Forget these files and folders until they are named again. Returns the number of pictures."""
    with store.reading() as catalogue:
        scope, known, skips = Scope.from_state(catalogue.state()), catalogue.stats(), catalogue.skips()
    # A picture reached through a link is known by the link's name; a root, by where its link leads.
    spellings = [(os.path.abspath(p), os.path.realpath(p)) for p in map(os.path.expanduser, paths)]
    places = {place for pair in spellings for place in pair}
    matched = {path: place for path in (*known, *skips, *scope.roots) if (place := enclosing(path, places))}
    covered = {place for innermost in set(matched.values()) for place in lineage(innermost)}
    for pair in spellings:
        if covered.isdisjoint(pair):
            raise CbirError(f"nothing is indexed at {pair[0]}: check the path against `cbir info`")
    pictures = matched.keys() & known.keys()
    offline = sum(not os.path.exists(path) for path in pictures)
    if offline >= _MANY_OFFLINE and not confirm(f"{offline} of those pictures are offline. Forget them all the same?"):
        raise ConfirmationError(f"{offline} of those pictures are offline, and could not be indexed again: pass --yes")
    store.discard_staged()
    with store.writing() as catalogue:
        catalogue.forget(list(matched))
        catalogue.set(scope=scope.without_paths(places).to_state())
    store.postings.settle()
    return len(pictures)


def _survey(store: Store, run: Run, only: Sequence[PathName]) -> tuple[Scope, Scope, Scan]:
    with store.reading() as catalogue:
        before = Scope.from_state(catalogue.state())
    named = existing_paths(run.paths, offline=before.roots)
    scope = replace(before, excludes=()) if run.clear_excludes else before
    scope = scope.with_paths(named).with_excludes(run.exclude)
    if not scope.roots:
        raise CbirError("the index has no folder to scan: name one, as in `cbir index FOLDER`")
    return before, scope, scan(named if only else scope.roots, scope, store.own_paths)


def _apply(store: Store, before: Scope, scope: Scope, found: Scan, run: Run) -> Report:
    changes = find_changes(found, scope, store.database, run.retry, run.confirm)
    if run.paths and not (found.files or changes.gone or changes.offline or found.starts <= before.roots):
        raise _no_pictures(found, [Skipped(*unreadable) for unreadable in found.unreadable.items()])
    if (followed := scope.following((entry.path, path) for entry, path in changes.moved)) != scope:
        changes.new = [path for path in changes.new if not enclosing(path, followed.removed - scope.removed)]
        scope = followed
    touched = sum(entry.path == path for entry, path in changes.moved)
    report = Report(
        moved=len(changes.moved) - touched,
        removed=len(changes.gone),
        unchanged=changes.unchanged + touched,
        skipped=[Skipped(*unreadable) for unreadable in found.unreadable.items()],
        offline=changes.offline,
    )
    for skip in changes.still_skipped:
        report.note(skip)
    if scope != before or changes.moved or changes.gone or changes.lapsed_skips or changes.doubts is not None:
        _commit_bookkeeping(store, scope, changes, found)
    if changes.new or changes.edited:
        _read_files(store, changes, found, run, report)
    concerned = report.added + report.updated + report.moved + report.unchanged + report.removed
    if run.paths and not (concerned or report.offline or found.starts <= before.roots):
        _refuse_empty(store, before, found, report)
    store.postings.settle()
    report.skipped.sort(key=lambda skipped: skipped.path)
    with store.reading() as catalogue:
        if budget := catalogue.get("budget"):
            report.outgrown = Budget(**budget).outgrown_by(catalogue.totals()[0], store.size())
    if report.outgrown:
        logging.getLogger("cbir").warning(
            "The collection has outgrown its budget: %s. Run `cbir tune`.", report.outgrown
        )
    return report


def _commit_bookkeeping(store: Store, scope: Scope, changes: Changes, found: Scan) -> None:
    with store.writing() as catalogue:
        catalogue.forget(changes.gone + changes.lapsed_skips)
        catalogue.move([(entry.id, path, Stat(*found.files[path])) for entry, path in changes.moved])
        if absent := {root for root in scope.roots if os.path.islink(root) or not os.path.exists(root)}:
            vacated = absent - {enclosing(path, absent) for path in catalogue.stats()}
            scope = replace(scope, roots=scope.roots - vacated)
        catalogue.set(scope=scope.to_state())
        if changes.doubts is not None:
            catalogue.set(doubts=changes.doubts)


def _read_files(store: Store, changes: Changes, found: Scan, run: Run, report: Report) -> None:
    from cbir.indexing.ingest import ingest  # a run with nothing to read loads no Numba or OpenCV

    edited = set(changes.edited)
    for outcome in ingest(store, sorted(changes.new + changes.edited), found.files, run.workers, run.progress):
        if isinstance(outcome, Skip):
            report.note(outcome)
            report.removed += outcome.path in edited and not outcome.retry
        elif outcome.path in edited:
            report.updated += 1
        else:
            report.added += 1


def _refuse_empty(store: Store, before: Scope, found: Scan, report: Report) -> None:
    """A place with no picture in it was most likely named by mistake, so it is not remembered."""
    with store.writing() as catalogue:
        catalogue.forget([path for path in found.files if not enclosing(path, before.roots)])
        catalogue.set(scope=before.to_state())
    raise _no_pictures(found, report.skipped)


def _no_pictures(found: Scan, skipped: list[Skipped]) -> CbirError:
    advice = f"{skipped[0].path} was skipped ({skipped[0].reason})" if skipped else "name a folder that holds some"
    return CbirError(f"no pictures in {', '.join(sorted(found.starts))}: {advice}")
