"""An item's key and metadata: their limits, and the facts in the metadata that a search can ask for."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from cbir.core.arguments import require_type
from cbir.core.errors import UsageError

MOST_KEY_BYTES = 1024
MOST_METADATA_BYTES = 65_536
MOST_METADATA_DEPTH = 32

Fact = tuple[str, str]
"""A field's name, and one of its values as text."""


def require_key(key: str) -> None:
    require_type("key", key, str, "a string")
    try:
        size = len(key.encode())
    except UnicodeEncodeError:
        raise UsageError("the key is not valid Unicode: decode it as UTF-8") from None
    if not 0 < size <= MOST_KEY_BYTES:
        raise UsageError(f"the key has {size:,} bytes: give from 1 to {MOST_KEY_BYTES:,}")


def metadata_text(metadata: Mapping[str, Any] | None) -> str | None:
    """As the JSON that is stored."""
    require_type("metadata", metadata, Mapping | None, "a dictionary, as a JSON object is")
    if metadata is None:
        return None
    try:
        text = json.dumps(dict(metadata), allow_nan=False, ensure_ascii=False, separators=(",", ":"))
        size = len(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"the metadata is not JSON ({error}): give text, numbers, lists and dictionaries") from None
    if size > MOST_METADATA_BYTES:
        raise UsageError(f"the metadata has {size:,} bytes as JSON, and the limit is {MOST_METADATA_BYTES:,}")
    facts_of(text)
    return text


def facts_of(text: str | None) -> set[Fact]:
    """A list gives a fact for each of its values, and a nested field is named as `author.name`."""
    return set(_facts("", json.loads(text), 0)) if text else set()


def value_text(value: Any) -> str:
    """The command line and HTTP have only text, so the number 1999 and the string "1999" are one value."""
    if isinstance(value, str):
        return value
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def _facts(name: str, value: Any, depth: int) -> Iterator[Fact]:
    if depth > MOST_METADATA_DEPTH:
        raise UsageError(f"the metadata is nested more than the limit of {MOST_METADATA_DEPTH} deep")
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _facts(f"{name}.{field}" if depth else field, inner, depth + 1)
    elif isinstance(value, list):
        for inner in value:
            yield from _facts(name, inner, depth + 1)
    else:
        yield name, value_text(value)
