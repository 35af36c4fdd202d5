"""The users' own functions, named as `module:function`, that this process may import.

An index stores such a name, and may come from anyone. So only a name that the caller gave is ever imported.
"""

_trusted: set[str] = set()


def is_custom(name: str) -> bool:
    return ":" in name


def trust(name: str) -> None:
    """Never pass a name that was read from an index."""
    if is_custom(name):
        _trusted.add(name)


def trusted_names() -> frozenset[str]:
    return frozenset(_trusted)
