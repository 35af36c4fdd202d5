"""Named models in an index's catalogue. They outlive rebuilds and pruning."""

from dataclasses import dataclass
from typing import Any

from cbir.core.errors import CbirError, UsageError
from cbir.store.folder import Store

FORMAT = 1
"""Raise it when a model's arrays change their meaning, and go on reading the older ones."""

_LONGEST_NAME = 100


@dataclass(frozen=True)
class Shelf:
    store: Store
    kind: str
    """The command that trains these models: object or category."""

    def details(self) -> dict[str, dict[str, Any]]:
        """What was noted about each model, by name."""
        with self.store.reading() as catalogue:
            return catalogue.asset_details(self.kind)

    def get(self, name: str) -> tuple[bytes, dict[str, Any]]:
        with self.store.reading() as catalogue:
            known = catalogue.asset_details(self.kind)
            self._require(name, known)
            if known[name]["format"] > FORMAT:
                raise CbirError(f"the {self.kind} model {name!r} was trained by a newer cbir: upgrade cbir")
            return catalogue.asset(self.kind, name) or b"", known[name]

    def put(self, name: str, data: bytes, details: dict[str, Any]) -> bool:
        """Store a model in one step, under the writer's lock. Returns whether it replaced another."""
        with self.store.writing() as catalogue:
            replaced = name in catalogue.asset_details(self.kind)
            catalogue.put_asset(self.kind, name, data, {**details, "format": FORMAT, "bytes": len(data)})
        return replaced

    def delete(self, name: str) -> None:
        with self.store.locked(), self.store.writing() as catalogue:
            self._require(name, catalogue.asset_details(self.kind))
            catalogue.delete_asset(self.kind, name)

    def _require(self, name: str, known: dict[str, Any]) -> None:
        if name not in known:
            advice = f"choose from {', '.join(known)}" if known else f"make one with `cbir {self.kind} train`"
            raise CbirError(f"the index in {self.store.folder} has no {self.kind} model named {name!r}: {advice}")


def require_name(name: str) -> None:
    if not (name and name == name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise UsageError(
            f"{name!r} cannot name a model: give 1 to {_LONGEST_NAME} printable characters, with no space at either end"
        )
