"""What a device can afford, and the presets for common ones."""

import math
import os
import tomllib
from dataclasses import dataclass, fields, replace
from importlib import resources
from pathlib import Path
from typing import Any

from cbir.core.arguments import require_choice, require_count, require_type
from cbir.core.errors import UsageError
from cbir.core.interface import option
from cbir.core.units import format_size, parse_size


@dataclass(frozen=True)
class Budget:
    """Any subset of limits. Sizes are bytes; `Budget.of` also takes them as people write them."""

    max_storage: int | None = None
    """The whole index folder, without the installed program."""
    max_memory: int | None = None
    """The peak resident memory of a process that answers queries."""
    max_query_ms: float | None = None
    """The mean time of a query on one core, once the program has started."""
    images: int | None = None
    """How many pictures to plan for; by default those that there are."""
    slowdown: float = 1.0
    """How many times slower than this machine's the device's processor is."""

    def __post_init__(self) -> None:
        for field in ("max_storage", "max_memory", "max_query_ms", "slowdown"):
            value = getattr(self, field)
            if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
                raise UsageError(f"{option(field)} is {value!r}: give a number above 0")
        if self.images is not None:
            require_count("images", self.images, 1, 1_000_000_000)

    @classmethod
    def of(cls, device: str | None = None, **limits: Any) -> Budget:
        """A device's preset, if one is named, with these limits in place of its own."""
        given = (device_preset(device) if device else {}) | {k: v for k, v in limits.items() if v is not None}
        if unknown := given.keys() - {field.name for field in fields(cls)}:
            known = ", ".join(field.name for field in fields(cls))
            raise UsageError(f"a budget has no {min(unknown)}: use {known}")
        sizes = {key: parse_size(given[key]) for key in ("max_storage", "max_memory") if key in given}
        return cls(**given | sizes)

    @property
    def limits(self) -> dict[str, float]:
        named = {field: getattr(self, field) for field in ("max_storage", "max_memory", "max_query_ms")}
        return {field: limit for field, limit in named.items() if limit is not None}

    def planned_for(self, pictures: int) -> Budget:
        return replace(self, images=max(self.images or 0, pictures))

    def outgrown_by(self, pictures: int, size: int) -> str | None:
        """How an index of this many pictures and bytes has outgrown the budget, if it has."""
        if self.max_storage and size > self.max_storage:
            return f"the index takes {format_size(size)}, over its budget of {format_size(self.max_storage)}"
        # Time and memory grow slowly, and were predicted only to within a quarter.
        if (self.max_memory or self.max_query_ms) and self.images and pictures > 1.25 * self.images:
            return f"the index has {pictures:,} pictures, and its time and memory were planned for {self.images:,}"
        return None


def format_limit(field: str, value: float) -> str:
    return f"{value:,.1f} ms" if field == "max_query_ms" else format_size(value)


def limits_text(limits: dict[str, float]) -> str:
    """As the caller would write them."""
    typed = {
        field: float(f"{limit:g}") if field == "max_query_ms" else format_size(limit).replace(" ", "")
        for field, limit in limits.items()
    }
    return " ".join(option(field, value).removesuffix(".0") for field, value in typed.items())


def user_presets_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "cbir" / "devices.toml"


def device_preset(name: str) -> dict[str, Any]:
    """The shipped preset, with whatever the user's own file says of that device."""
    require_type("device", name, str, "a name")
    presets = tomllib.loads((resources.files("cbir") / "data" / "devices.toml").read_text("utf-8"))
    file = user_presets_file()
    try:
        edits = tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
    except ValueError as error:
        raise UsageError(f"{file} is not TOML in UTF-8: {error}") from None
    for device, preset in edits.items():
        if not isinstance(preset, dict):
            raise UsageError(f"{file}: {device} stands outside any device; put it under a line such as [phone]")
        spelt = {key.lower().replace("-", "_"): value for key, value in preset.items()}
        presets[device.lower()] = presets.get(device.lower(), {}) | spelt
    require_choice("device", name.lower(), tuple(presets))
    return presets[name.lower()]
