"""Named models in an index's catalogue. They outlive rebuilds and pruning."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cbir.core.arguments import require_type
from cbir.core.errors import CbirError, UsageError
from cbir.core.interface import command
from cbir.store.catalogue import Asset
from cbir.store.folder import Store

FORMAT = 1
"""Raise it when a model's arrays change their meaning, and go on reading the older ones."""

_LONGEST_NAME = 100


@dataclass(frozen=True)
class ModelStore:
    store: Store
    kind: str
    """The command that trains these models: object or category."""

    def details(self) -> dict[str, dict[str, Any]]:
        """What was noted about each model, by name."""
        return self.store.catalogue.asset_details(self.kind)

    def get(self, name: str) -> tuple[bytes, Mapping[str, Any]]:
        require_type("name", name, str, "a model's name")
        asset = self.store.catalogue.asset(self.kind, name) if name.isprintable() else None
        if asset is None:
            raise self._unknown(name)
        if asset.details["format"] > FORMAT:
            raise CbirError(f"the {self.kind} model {name!r} was trained by a newer cbir: upgrade cbir")
        return asset.data, asset.details

    def put(self, name: str, data: bytes, details: dict[str, Any]) -> bool:
        """Store a model in one step, under the writer's lock. Returns whether it replaced another."""
        replaced = name in self.details()
        self.store.catalogue.put_assets(
            [Asset(self.kind, name, data, {**details, "format": FORMAT, "bytes": len(data)})]
        )
        return replaced

    def delete(self, name: str) -> None:
        with self.store.locked():
            if name not in list(self.details()):
                raise self._unknown(name)
            self.store.catalogue.delete_asset(self.kind, name)

    def _unknown(self, name: str) -> CbirError:
        known = self.details()
        advice = f"choose from {', '.join(known)}" if known else f"make one with {command(f'cbir {self.kind} train')}"
        return CbirError(f"the index in {self.store.folder} has no {self.kind} model named {name!r}: {advice}")


def require_name(name: str) -> None:
    if not (
        isinstance(name, str) and name and name == name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME
    ):
        raise UsageError(
            f"{name!r} cannot name a model: give 1 to {_LONGEST_NAME} printable characters, with no space at either end"
        )
