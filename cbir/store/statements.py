"""Statements over any number of values or rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Executable, GenerativeSelect, Table, bindparam, func, insert, select

from cbir.store.schema import CorruptDataError

_VARIABLES_A_STATEMENT = 10_000


def among(column: ColumnElement[Any]) -> ColumnElement[bool]:
    """The condition of a statement for `in_parts`."""
    return column.in_(bindparam("values", expanding=True))


def in_parts(connection: Connection, statement: Executable, values: Sequence[Any], **parameters: Any) -> list[Any]:
    """Run it for as many of the values at a time as SQLite takes. Returns all the rows, if it gives any."""
    rows: list[Any] = []
    for start in range(0, len(values), _VARIABLES_A_STATEMENT):
        result = connection.execute(statement, {"values": values[start : start + _VARIABLES_A_STATEMENT], **parameters})
        rows += result.all() if result.returns_rows else []
    return rows


def put_rows(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(insert(table).prefix_with("OR REPLACE"), rows)


def integers(connection: Connection, statement: GenerativeSelect) -> np.ndarray:
    """The rows of a statement of whole numbers. As a text for each column, they come ten times faster."""
    texts = connection.execute(select(*map(func.group_concat, statement.subquery().c))).one()
    try:
        return np.column_stack([np.fromstring(text or "", np.int64, sep=",") for text in texts])
    except ValueError:
        raise CorruptDataError("a value has the wrong type") from None
