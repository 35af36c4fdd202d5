"""Whether cbir runs as its own command or inside another program.

That decides how messages name options, and whether the process may be forked.
"""

import contextlib
from collections.abc import Iterator

_is_command_line = False

# The Python API's words for commands, and for the options whose names differ.
_IN_PYTHON = {
    "--yes": "confirm=True",
    "--rebuild": "rebuild=",
    "--object": "model",
    "cbir index": "index.add()",
    "cbir index FOLDER": "index.add(folder)",
    "cbir index --rebuild": "index.add(rebuild=index.settings)",
    "cbir index --model siglip-base": "index.add(model='siglip-base')",
    "cbir index --model dinov2-small": "index.add(model='dinov2-small')",
    "cbir index --detail 2": "index.add(detail=2)",
    "cbir info": "index.info()",
    "cbir models FOLDER": "cbir.prepare_model(folder)",
    "cbir remove": "index.remove()",
    "cbir sweep --patches": "index.tuner.sweep_patches()",
    "cbir tune": "index.tuner.plan()",
    "cbir tune --apply": "index.tuner.apply()",
    "cbir object train": "index.objects.train()",
    "cbir category train": "index.categories.train()",
}


def is_command_line() -> bool:
    return _is_command_line


@contextlib.contextmanager
def running_as(command_line: bool) -> Iterator[None]:
    global _is_command_line
    before, _is_command_line = _is_command_line, command_line
    try:
        yield
    finally:
        _is_command_line = before


def flag(field: str) -> str:
    """The command line's option for a field or a parameter."""
    return "--in" if field == "within" else "--" + field.replace("_", "-")


def option(field: str, value: object = None) -> str:
    """A parameter, perhaps with a value, as the caller would write it: `--max-features 9` or `max_features=9`."""
    if _is_command_line and isinstance(value, bool):
        return flag(field if value else f"no_{field}")
    if _is_command_line:
        return flag(field) if value is None else f"{flag(field)} {value}"
    return _IN_PYTHON.get(flag(field), field) if value is None else f"{field}={value!r}"


def command(line: str) -> str:
    """A command, or the call that does its job."""
    return f"`{line if _is_command_line else _IN_PYTHON[line]}`"
