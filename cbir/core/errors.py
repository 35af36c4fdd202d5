"""Failures that a user can act on. Each message is one line: the cause, then what to do."""


class CbirError(Exception):
    """The job could not be done. The command line prints the message and exits with 1."""


class UsageError(CbirError, ValueError):
    """The call itself is wrong. The command line exits with 2."""


class PictureError(CbirError):
    """A picture cannot be read. `reason` is the message without the picture's name."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"cannot read {self.name}: {self.reason}"


class NotAPictureError(PictureError):
    """The content is in no picture format."""


class NonImageError(NotAPictureError):
    """Nor does the file's name claim that it is a picture: a video or a sidecar, say."""


class PictureUnavailableError(PictureError):
    """The file may be fine: it is missing, the read failed, or an extra is not installed."""


class UnreadableError(ValueError):
    """A reader's own reason for refusing a file, in words for the user. It becomes a PictureError."""


class NoIndexError(CbirError):
    """There is no index at that place."""


class DamagedIndexError(CbirError):
    """The catalogue cannot be read."""


class IndexBusyError(CbirError):
    """Another process is writing to the index."""


class ConfirmationError(CbirError):
    """The job would discard stored features, and nobody agreed to that."""


class BudgetError(CbirError):
    """No settings meet the budget. `nearest` has, for each limit at fault, the nearest value that can be met."""

    def __init__(self, message: str, nearest: dict[str, float]) -> None:
        super().__init__(message)
        self.nearest = nearest


def missing_extra(extra: str, purpose: str) -> str:
    """The message for an optional dependency that is not installed."""
    return f'{purpose} needs the {extra} extra: run pip install ".[{extra}]" in the cbir checkout'
