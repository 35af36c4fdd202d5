"""The files that `cbir query` writes besides what it prints."""

from pathlib import Path
from typing import TYPE_CHECKING

import cbir
from cbir.cli.terminal import warn
from cbir.core.types import Box

if TYPE_CHECKING:
    from cbir.search.results import Answer


class AnswerFiles:
    """The page and the table, if asked for. Their names are checked before the search."""

    def __init__(self, index: cbir.Index, page: Path | None, table: Path | None) -> None:
        self._index, self._page, self._table = index, page, table
        self._answers: list[tuple[Answer, str | bytes | None, Box | None]] = []
        if page or table:
            from cbir.report.answers import COLUMNS
            from cbir.report.files import check_page, check_table

            if page:
                check_page(page)
            if table:
                check_table(table, COLUMNS)

    def add(self, answer: Answer, picture: str | bytes | None, box: Box | None) -> None:
        """`picture` is None for a search by words."""
        if self._page or self._table:
            self._answers.append((answer, picture, box))

    def write(self) -> None:
        if not (self._page or self._table):
            return
        from cbir.report.answers import COLUMNS, PICTURE_TERMS, answer_section, table_rows, words_section
        from cbir.report.files import write_table
        from cbir.report.html import write_page

        catalogue = self._index.store.catalogue
        if self._table:
            write_table(self._table, COLUMNS, [row for answer, *_ in self._answers for row in table_rows(answer)])
            warn(f"Wrote {self._table}")
        if self._page:
            sections = [
                words_section(answer, catalogue) if picture is None else answer_section(answer, picture, box, catalogue)
                for answer, picture, box in self._answers
            ]
            if any(picture is not None for _, picture, _ in self._answers):
                sections.append(PICTURE_TERMS)
            write_page(self._page, "Search results", sections, f"Pictures searched: {len(self._index):,}")
            warn(f"Wrote {self._page}")
