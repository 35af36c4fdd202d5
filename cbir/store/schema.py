"""The catalogue's tables. A change here needs a migration, and a new REVISION."""

from sqlalchemy import JSON, Boolean, Column, Integer, LargeBinary, MetaData, Table, Text, UniqueConstraint

REVISION = "0002"

metadata = MetaData()


class CorruptDataError(Exception):
    """A stored value is not what was written. The database turns it into a DamagedIndexError."""


state = Table(
    "state",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),  # JSON
    Column("checksum", Integer, nullable=False),
)

# Whatever was learnt from the collection: statistics, a vocabulary, classifiers.
assets = Table(
    "assets",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("details", JSON, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# A key is a folder's path, with its last separator, and a name. So each folder is spelt out once.
folders = Table(
    "folders",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("path", LargeBinary, nullable=False, unique=True),
)

pictures = Table(
    "pictures",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("folder_id", Integer, nullable=False),
    Column("name", LargeBinary, nullable=False),
    Column("bytes", Integer, nullable=False),
    Column("modified", Integer, nullable=False),
    Column("changed", Integer, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    Column("width", Integer, nullable=False),
    Column("height", Integer, nullable=False),
    Column("feature_count", Integer, nullable=False),
    UniqueConstraint("folder_id", "name"),
    sqlite_autoincrement=True,  # a reused id would revive a removed picture's postings
)

# Apart from `pictures`, so that a rescan does not read past the blobs.
records = Table(
    "records",
    metadata,
    Column("picture_id", Integer, primary_key=True, autoincrement=False),
    Column("checksum", Integer, nullable=False),
    Column("ranks", LargeBinary, nullable=False),
    Column("appearance", LargeBinary, nullable=False, key="descriptors"),  # end to end, as the state lists them
    Column("features", LargeBinary, nullable=False),
)

# A compact index has these in place of `records`. A row of a few hundred bytes would leave much of its page empty.
blocks = Table(
    "blocks",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("checksum", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

skipped = Table(
    "skipped",
    metadata,
    Column("path", LargeBinary, primary_key=True),
    Column("bytes", Integer, nullable=False),
    Column("modified", Integer, nullable=False),
    Column("reason", Text),  # null for a file that never claimed to be a picture
    Column("retry", Boolean, nullable=False),
    Column("changed", Integer, nullable=False, server_default="0"),
    sqlite_with_rowid=False,
)

# A segment holds the pictures whose ids come after the previous segment's last, up to its own.
segments = Table(
    "segments",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_id", Integer, nullable=False),
    Column("pictures", Integer, nullable=False),
    Column("features", Integer, nullable=False),
    Column("checksum", Integer, nullable=False),
    Column("stamp", Text, nullable=False),
)

# Removed pictures that a segment still holds.
masked = Table("masked", metadata, Column("picture_id", Integer, primary_key=True, autoincrement=False))

NEW_TABLES = (folders, blocks)
"""Those that a catalogue of an older format lacks."""
