"""A checked state, named global descriptors, anchored exclusions, change times, folders, the compact form,
dates, pages and items.
"""

import json
import zlib

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Text, UniqueConstraint, text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # A change time of 0 matches no file's, so the next scan notes the real ones.
    op.add_column("skipped", Column("changed", Integer, nullable=False, server_default="0"))
    _split_paths()
    _add_places_and_items()
    op.create_table(
        "blocks",
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("checksum", Integer, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )

    connection = op.get_bind()
    # The old column's type had SQLite store a bare number as a number.
    old = {key: json.loads(str(value)) for key, value in connection.execute(text("SELECT key, value FROM state"))}
    op.drop_table("state")
    state = op.create_table(
        "state",
        Column("key", Text, primary_key=True),
        Column("value", Text, nullable=False),
        Column("checksum", Integer, nullable=False),
    )
    if not old:  # a new index
        return
    totals = [*connection.execute(text("SELECT count(*), coalesce(sum(feature_count), 0) FROM pictures")).one(), 0]
    values = {key: json.dumps(value) for key, value in (_converted(old) | {"totals": totals}).items()}
    op.bulk_insert(state, [{"key": k, "value": v, "checksum": zlib.crc32((k + v).encode())} for k, v in values.items()])
    if not connection.scalar(text("SELECT count(*) FROM sqlite_sequence WHERE name = 'pictures'")):
        connection.execute(
            text("INSERT INTO sqlite_sequence VALUES ('pictures', :id)"), {"id": old.get("ids_after", 0)}
        )


def _split_paths() -> None:
    connection = op.get_bind()
    last_id = connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = 'pictures'"))
    kept = "bytes, modified, digest, width, height, feature_count"
    old = connection.execute(text(f"SELECT path, id, {kept} FROM pictures ORDER BY id")).all()
    op.drop_table("pictures")
    folders = op.create_table(
        "folders", Column("id", Integer, primary_key=True), Column("path", LargeBinary, nullable=False, unique=True)
    )
    op.create_table(
        "pictures",
        Column("id", Integer, primary_key=True),
        Column("folder_id", Integer),
        Column("name", LargeBinary),
        *(Column(name, Integer, nullable=False) for name in ("bytes", "modified", "changed")),
        Column("digest", LargeBinary, nullable=False),
        *(Column(name, Integer, nullable=False) for name in ("width", "height", "feature_count")),
        Column("taken", Integer),
        Column("to_do", Integer, nullable=False, server_default="0"),
        UniqueConstraint("folder_id", "name"),
        sqlite_autoincrement=True,
    )
    op.create_index("to_do", "pictures", ["to_do"], sqlite_where=text("to_do != 0"))
    if last_id is not None:
        connection.execute(text("INSERT INTO sqlite_sequence VALUES ('pictures', :id)"), {"id": last_id})
    numbers: dict[bytes, int] = {}
    rows = []
    for path, *rest in old:
        cut = max(path.rfind(b"/"), path.rfind(b"\\")) + 1
        # The next scan learns each file's date, and reads a TIFF again for its further pages.
        to_do = 2 if path.lower().endswith((b".tif", b".tiff")) else 1
        rows.append((numbers.setdefault(path[:cut], len(numbers) + 1), path[cut:], *rest, to_do))
    if rows:
        op.bulk_insert(folders, [{"id": number, "path": path} for path, number in numbers.items()])
        columns = f"folder_id, name, id, {kept}, to_do, changed"
        connection.exec_driver_sql(f"INSERT INTO pictures ({columns}) VALUES ({'?, ' * 10}0)", rows)


def _add_places_and_items() -> None:
    op.create_table(
        "places",
        Column("picture_id", Integer, primary_key=True, autoincrement=False),
        Column("head_id", Integer, nullable=False, index=True),
        *(Column(name, Integer) for name in ("page", "milliseconds", "whole_id", "x1", "y1", "x2", "y2")),
    )
    op.create_table(
        "items",
        Column("picture_id", Integer, primary_key=True, autoincrement=False),
        Column("checksum", Integer, nullable=False),
        Column("metadata", Text),
        Column("thumbnail", LargeBinary),
    )
    op.create_table(
        "facts",
        Column("hash", Integer, primary_key=True),
        Column("picture_id", Integer, primary_key=True),
        sqlite_with_rowid=False,
    )


def _converted(old: dict) -> dict:
    scope, encoding = old.get("scope", {}), None
    if recipe := old.get("recipe"):
        encoding = {
            "words": old["words"],
            "vocabulary": recipe["vocabulary"],
            "extractor": recipe["extractor"],
            "statistics": recipe["statistics"],
            "descriptors": [["colour", 256, "1", []], ["texture", 256, recipe["texture"], []]],
            "is_compact": False,
        }
    return {
        "settings": old["settings"],
        "effort": old.get("effort", {}),
        "budget": old.get("budget"),
        "encoding": encoding,
        "doubts": old.get("doubts", {}),
        "scope": {
            "roots": scope.get("roots", []),
            "removed": scope.get("removed", []),
            "removed_digests": [],
            "exclusions": [[pattern, None] for pattern in scope.get("excludes", [])],
        },
    }
