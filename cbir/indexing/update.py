"""Keep an index in step with its folders. Each job needs the writer's lock."""

import contextlib
import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from cbir.core.errors import CbirError, ConfirmationError
from cbir.core.interface import command, option
from cbir.core.settings import Settings
from cbir.core.types import Confirm, PathName, Skipped
from cbir.core.units import counted
from cbir.indexing.changes import Changes, Offline, find_changes
from cbir.indexing.former_ids import FormerIds
from cbir.indexing.writer import Writer
from cbir.media.paths import enclosing
from cbir.media.scan import Scan, existing_paths, scan
from cbir.media.scope import Scope
from cbir.store.edits import Edits
from cbir.store.folder import Store
from cbir.store.rows import NewPicture, Skip
from cbir.store.schema import LEARN_DATE, READ_AGAIN
from cbir.store.state import State
from cbir.workers.batch import BatchReader

log = logging.getLogger("cbir")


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
    embedded: int = 0
    """The pictures that gained the embedding of a newly added model."""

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
    reader: BatchReader = field(default_factory=BatchReader)
    confirm: Confirm = lambda question: False


def update(store: Store, run: Run) -> Report:
    """Bring the index in line with the files."""
    store.discard_staged()
    if not (run.paths or store.catalogue.state().scope.roots) and store.catalogue.totals().items:
        return Report()
    scope, found = _survey(store, run, only_named=bool(run.paths))
    return _apply(store, scope, found, run)


def rebuild(store: Store, settings: Settings, run: Run) -> Report:
    """Index every root again, aside, and then switch over. An interrupted rebuild goes on from where it was."""
    require_no_items(store, "a rebuild")
    scope, found = _survey(store, run, only_named=False)
    entries = {entry.path: entry for entry in store.catalogue.files()}
    dropped = entries.keys() - found.files.keys()
    missing = [path for path in dropped if not scope.gives_up(path)]
    if missing and not run.confirm(f"{len(missing)} indexed pictures are missing. Rebuild without them?"):
        raise ConfirmationError(
            f"rebuilding would lose {len(missing)} pictures that are missing, such as {min(missing)}: "
            f"connect their drive, or pass {option('yes')}"
        )
    staged = store.staged(settings) or store.stage(State(settings))
    with contextlib.closing(staged):
        taken = {entry.id for entry in staged.catalogue.files()}
        former_ids = FormerIds(store.catalogue, [entry for entry in entries.values() if entry.id not in taken], dropped)
        report = _apply(staged, scope, found, replace(run, confirm=lambda question: True), former_ids)
        lost = len((found.files.keys() & entries.keys()) - staged.files.stats().keys())
        if lost and not run.confirm(f"{lost} indexed pictures can no longer be read. Go on without them?"):
            raise ConfirmationError(
                f"rebuilding would lose {lost} pictures that can no longer be read: "
                f"see to them, or pass {option('yes')}"
            )
        staged.take_models_of(store)
        old = store.catalogue.state()
        if old.settings == settings:  # other settings undo a tuning
            staged.catalogue.commit(effort=old.effort, budget=old.budget)
        store.adopt(staged)
    return replace(report, added=report.added + report.unchanged, unchanged=0, removed=len(dropped) + lost)


def require_no_items(store: Store, job: str) -> None:
    if count := store.catalogue.totals().items:
        raise CbirError(
            f"{job} needs the pixels again, and the index keeps none of its {counted(count, 'item')}: "
            "nothing was changed; make a new index with those settings, and put them into that"
        )


def _survey(store: Store, run: Run, only_named: bool) -> tuple[Scope, Scan]:
    scope = store.catalogue.state().scope
    named = existing_paths(run.paths, offline=scope.roots)
    if run.clear_excludes:
        scope = replace(scope, exclusions=())
    scope = scope.with_paths(named).with_excludes(run.exclude, named)
    if not scope.roots:
        raise CbirError(f"the index has no folder to scan: name one, as in {command('cbir index FOLDER')}")
    return scope, scan(named if only_named else scope.roots, scope, store.own_paths)


def _apply(store: Store, scope: Scope, found: Scan, run: Run, former_ids: FormerIds | None = None) -> Report:
    before = store.catalogue.state()
    changes = find_changes(found, replace(before, scope=scope), store, run.retry, run.confirm)
    unreadable = [Skipped(*item) for item in found.unreadable.items()]
    names_new_place = bool(run.paths) and not found.starts <= before.scope.roots
    if names_new_place and not (found.files or changes.gone or changes.offline):
        raise _no_pictures(found, unreadable)
    if (followed := scope.following((entry.path, path) for entry, path in changes.moved)) != scope:
        changes.new = [path for path in changes.new if not followed.leaves_out(path)]
        scope = followed
    touched = sum(entry.path == path for entry, path in changes.moved)
    report = Report(
        moved=len(changes.moved) - touched,
        removed=len(changes.gone),
        unchanged=changes.unchanged + touched,
        skipped=unreadable,
        offline=changes.offline,
    )
    for skip in changes.still_skipped:
        report.note(skip)
    _commit_bookkeeping(store, before, scope, changes, found)
    unread = {*changes.new, *changes.edited}
    outdated, undated = (
        [entry for entry in store.catalogue.files(to_do) if entry.stat == found.files.get(entry.path)]
        for to_do in (READ_AGAIN, LEARN_DATE)
    )
    with Writer(store, has_readers=former_ids is None) as writer:
        if unread or outdated or undated:
            from cbir.indexing.ingest import learn_dates, read_files  # a run with nothing to read loads no OpenCV

            if undated:
                learn_dates(store, undated, run.reader)
            again = {entry.path for entry in outdated}
            outcomes = read_files(store, {path: found.files[path] for path in sorted(unread | again)}, run.reader)
            ids = former_ids or FormerIds(store.catalogue, outdated)
            report.unchanged = max(0, report.unchanged - len(again))
            _write_files(writer, outcomes, {*changes.edited, *again}, ids, report)
    concerned = report.added + report.updated + report.moved + report.unchanged + report.removed
    if names_new_place and not (concerned or report.offline):
        # A place with no picture in it was most likely named by mistake, so it is not remembered.
        strays = [path for path in found.files if not enclosing(path, before.scope.roots)]
        store.catalogue.commit(Edits(forgotten=strays), scope=before.scope)
        raise _no_pictures(found, report.skipped)
    report.skipped.sort(key=lambda skipped: skipped.path)
    note_outgrown(store, report)
    return report


def note_outgrown(store: Store, report: Report) -> None:
    if budget := store.catalogue.state().budget:
        report.outgrown = budget.outgrown_by(store.catalogue.totals().pictures, store.size())
    if report.outgrown:
        log.warning("The collection has outgrown its budget: %s. Run %s.", report.outgrown, command("cbir tune"))


def _commit_bookkeeping(store: Store, before: State, scope: Scope, changes: Changes, found: Scan) -> None:
    """Store whatever needs no file to be read. A run that finds nothing to do writes nothing."""
    moved = [(entry.id, path, found.files[path]) for entry, path in changes.moved]
    edits = Edits(changes.gone + changes.lapsed_skips, moved, changes.copied_skips)
    if edits == Edits() and scope == before.scope and changes.doubts == before.doubts:
        return
    if absent := {root for root in scope.roots if os.path.islink(root) or not os.path.exists(root)}:
        left = {entry.path for entry, _ in changes.moved}.union(changes.gone)
        remaining = (store.files.stats(absent).keys() - left).union(path for _, path in changes.moved)
        vacated = absent - {enclosing(path, absent) for path in remaining}
        scope = replace(scope, roots=scope.roots - vacated)
    store.catalogue.commit(edits, scope=scope, doubts=changes.doubts)


def _write_files(
    writer: Writer, outcomes: Iterable[NewPicture | Skip], edited: set[str], former_ids: FormerIds, report: Report
) -> None:
    for outcome in outcomes:
        if isinstance(outcome, Skip):
            # The old features of a file that is now broken go; those of one that is out of reach stay.
            if not outcome.retry:
                writer.delete(outcome.path)
                report.removed += outcome.path in edited
            writer.note_skip(outcome)
            report.note(outcome)
        else:
            writer.put(picture := former_ids.given_to(outcome))
            if picture.key not in edited:
                report.added += 1
            elif former_ids.is_as_before(picture):
                report.unchanged += 1
            else:
                report.updated += 1


def _no_pictures(found: Scan, skipped: list[Skipped]) -> CbirError:
    advice = f"{skipped[0].path} was skipped ({skipped[0].reason})" if skipped else "name a folder that holds some"
    return CbirError(f"no pictures in {', '.join(sorted(found.starts))}: {advice}")
