"""The date that a picture was taken. A camera's clock has no time zone, so it is kept as the clock read."""

import re
from datetime import date, datetime, timedelta

from cbir.core.errors import UsageError
from cbir.core.interface import option

_EPOCH = datetime(1970, 1, 1)


def clock_seconds(moment: datetime) -> int:
    """One that has a time zone is taken as this machine's clock would have shown it."""
    local = moment.astimezone().replace(tzinfo=None) if moment.tzinfo else moment
    return (local - _EPOCH) // timedelta(seconds=1)


def clock_time(seconds: int) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def parse_date(field: str, value: object) -> int:
    """The clock seconds at which a year, a month, a day or a moment starts."""
    text = str(value).strip()
    try:
        if isinstance(value, datetime):
            return clock_seconds(value)
        if match := re.fullmatch(r"(\d{4})(?:[-/.:](\d\d?)(?:[-/.:](\d\d?))?)?", text):
            return clock_seconds(datetime(*(int(part or 1) for part in match.groups())))  # type: ignore[arg-type]
        if isinstance(value, str | date):
            return clock_seconds(datetime.fromisoformat(text))
    except ValueError, OverflowError:
        pass
    raise UsageError(
        f"{option(field)} is {text[:40]!r}: give a date with the year first, such as 2021, 2021-06 or 2021-06-30"
    )
