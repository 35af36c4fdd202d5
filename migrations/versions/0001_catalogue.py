"""The first catalogue."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def _required(**types: type) -> list[Column]:
    return [Column(name, kind, nullable=False) for name, kind in types.items()]


def upgrade() -> None:
    op.create_table("state", Column("key", Text, primary_key=True), *_required(value=JSON))
    op.create_table(
        "assets",
        Column("kind", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        *_required(details=JSON, data=LargeBinary),
    )
    op.create_table(
        "pictures",
        Column("id", Integer, primary_key=True),
        Column("path", LargeBinary, nullable=False, unique=True),
        *_required(bytes=Integer, modified=Integer, digest=LargeBinary),
        *_required(width=Integer, height=Integer, feature_count=Integer),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "records",
        Column("picture_id", Integer, primary_key=True, autoincrement=False),
        *_required(checksum=Integer, ranks=LargeBinary, appearance=LargeBinary, features=LargeBinary),
    )
    op.create_table(
        "skipped",
        Column("path", LargeBinary, primary_key=True),
        *_required(bytes=Integer, modified=Integer),
        Column("reason", Text),
        *_required(retry=Boolean),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "segments",
        Column("name", Text, primary_key=True),
        *_required(last_id=Integer, pictures=Integer, features=Integer, checksum=Integer, stamp=Text),
    )
    op.create_table("masked", Column("picture_id", Integer, primary_key=True, autoincrement=False))
