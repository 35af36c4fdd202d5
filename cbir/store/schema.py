"""The catalogue's tables. A change here needs a migration, and a new REVISION."""

from sqlalchemy import JSON, Boolean, Column, Index, Integer, LargeBinary, MetaData, Table, Text, UniqueConstraint

REVISION = "0002"

ITEM_FOLDER = b"item:"  # any file's folder ends with a separator
LEARN_DATE, READ_AGAIN = 1, 2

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

# A row for each record. Only the first of a file or an item, its head, has a key, a stat, a digest and a date.
pictures = Table(
    "pictures",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("folder_id", Integer),
    Column("name", LargeBinary),
    Column("bytes", Integer, nullable=False),
    Column("modified", Integer, nullable=False),
    Column("changed", Integer, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    Column("width", Integer, nullable=False),
    Column("height", Integer, nullable=False),
    Column("feature_count", Integer, nullable=False),
    Column("taken", Integer),  # clock seconds
    Column("to_do", Integer, nullable=False, server_default="0"),  # what the next scan has to do for an unchanged file
    UniqueConstraint("folder_id", "name"),
    sqlite_autoincrement=True,  # a reused id would revive a removed picture's postings
)

Index("to_do", pictures.c.to_do, sqlite_where=pictures.c.to_do != 0)

SIZE_INDEX = "CREATE INDEX IF NOT EXISTS sizes ON pictures (bytes)"
"""It finds a moved file. Only a large catalogue has it: a small one is soon read, and may be short of bytes."""

# For each page, frame and tile. A tile also names the picture or the page that it is cut from.
places = Table(
    "places",
    metadata,
    Column("picture_id", Integer, primary_key=True, autoincrement=False),
    Column("head_id", Integer, nullable=False, index=True),
    Column("page", Integer),
    Column("milliseconds", Integer),
    Column("whole_id", Integer),
    *(Column(edge, Integer) for edge in ("x1", "y1", "x2", "y2")),
)

# An item's key is a name in the folder ITEM_FOLDER. One that has metadata or a thumbnail also has a row here.
items = Table(
    "items",
    metadata,
    Column("picture_id", Integer, primary_key=True, autoincrement=False),
    Column("checksum", Integer, nullable=False),
    Column("metadata", Text),  # JSON
    Column("thumbnail", LargeBinary),
)

# A hash of each field and value in the items' metadata, so that a filter reads none of it.
facts = Table(
    "facts",
    metadata,
    Column("hash", Integer, primary_key=True),
    Column("picture_id", Integer, primary_key=True),
    sqlite_with_rowid=False,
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

NEW_TABLES = (folders, blocks, places, items, facts)
"""Those that a catalogue of an older format lacks."""

head_pictures = pictures.alias("heads")
"""For joining a page, a frame or a tile to its file's first picture."""
