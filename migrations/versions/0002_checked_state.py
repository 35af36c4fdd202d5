"""A checksum on each part of the state, named global descriptors, anchored exclusions, and files' change times."""

import json
import zlib

from alembic import op
from sqlalchemy import Column, Integer, Text, text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # A change time of 0 matches no file's, so the next scan notes the real ones.
    for table in ("pictures", "skipped"):
        op.add_column(table, Column("changed", Integer, nullable=False, server_default="0"))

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
    values = {key: json.dumps(value) for key, value in _converted(old).items()}
    op.bulk_insert(state, [{"key": k, "value": v, "checksum": zlib.crc32((k + v).encode())} for k, v in values.items()])
    if not connection.scalar(text("SELECT count(*) FROM sqlite_sequence WHERE name = 'pictures'")):
        connection.execute(
            text("INSERT INTO sqlite_sequence VALUES ('pictures', :id)"), {"id": old.get("ids_after", 0)}
        )


def _converted(old: dict) -> dict:
    scope, encoding = old.get("scope", {}), None
    if recipe := old.get("recipe"):
        encoding = {
            "words": old["words"],
            "vocabulary": recipe["vocabulary"],
            "extractor": recipe["extractor"],
            "statistics": recipe["statistics"],
            "descriptors": [["colour", 256, "1"], ["texture", 256, recipe["texture"]]],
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
