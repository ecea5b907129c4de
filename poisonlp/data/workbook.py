"""xlsx workbooks. A rewrite keeps the other sheets and the formatting, and text never becomes a formula."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from io import BytesIO
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, Self

import polars as pl

from poisonlp.data.patch import Patch
from poisonlp.data.table import (
    MAX_TITLE_ROWS,
    Expected,
    Table,
    column_text,
    distinct,
    first_line,
    header_score,
    listing,
)
from poisonlp.errors import InputError, import_extra

MAX_ROWS = 1_048_576


@dataclass(frozen=True, eq=False, kw_only=True)
class Workbook(Table):
    path: Path
    sheet: str

    @classmethod
    def open(cls, path: Path, expected: Expected, sheet: str | None = None) -> Self:
        with _load(path, read_only=True, data_only=True) as book:
            sheets = {page.title: page for page in book.worksheets}
            if sheet is not None and sheet not in sheets:
                raise InputError(f"{path}: no sheet {sheet!r}; the sheets are {listing(list(sheets))}")
            headers = {name: _find_header(sheets[name], expected) for name in ([sheet] if sheet else sheets)}
            best = max(score for score, _ in headers.values())
            found = [name for name, (score, _) in headers.items() if score == best]
            if not any(best):
                raise InputError(f"{path}: the file is empty")
            if len(found) > 1 and best[0]:
                raise InputError(
                    f"{path}: the sheets {listing(found)} could each be meant; name one with --sheet"
                )
            start = headers[found[0]][1]
            columns = list(zip_longest(*sheets[found[0]].iter_rows(min_row=start, values_only=True)))
        header = tuple((_text(column[0]) or "").strip() for column in columns)
        series = [_series(name, column[1:]) for name, column in zip(distinct(header), columns, strict=True)]
        return cls(str(path), pl.LazyFrame(series), header, start + 1, path=path.resolve(), sheet=found[0])

    def rewrite(self, patch: Patch, path: Path) -> list[str]:
        with _load(self.path, read_only=True) as book:
            formulas = sum(cell.data_type == "f" for page in book.worksheets for row in page for cell in row)
        # Nothing here can recompute a formula, and readers other than a spreadsheet need its value.
        with _load(self.path, data_only=True) as book:
            page, names = book[self.sheet], self.schema.names()
            for name, values in zip(patch.columns, patch.values(0, self.height).T, strict=True):
                if name not in names:
                    names.append(name)
                    page.cell(self.first_row - 1, len(names), name).data_type = "s"
                column = names.index(name) + 1
                for row, value in enumerate(self.stored(name, values, patch.mark), self.first_row):
                    if value is not None:
                        page.cell(row, column, value)
            _save(book, path)
        return [f"{formulas:,} formulas were replaced by their saved values"] if formulas else []


def write_workbook(frame: pl.LazyFrame, path: Path) -> None:
    book = import_extra("openpyxl", "xlsx").Workbook()
    from openpyxl.utils.exceptions import IllegalCharacterError

    rows = frame.head(MAX_ROWS).collect()
    if len(rows) == MAX_ROWS:
        raise InputError(f"{path.name}: a sheet holds at most {MAX_ROWS:,} rows; write CSV or Parquet")
    for position, column in enumerate(rows, 1):
        if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            column = column_text(column)
        for row, value in enumerate([column.name, *column], 1):
            try:
                cell = book.active.cell(row, position, value)
            except IllegalCharacterError as error:
                raise InputError(
                    f"{path.name}: a sheet cannot hold the control character in {value!r}"
                ) from error
            if isinstance(value, str):
                cell.data_type = "s"
    _save(book, path)


def _save(book: Any, path: Path) -> None:
    # openpyxl would keep 16 digits of a number, and 17 are needed to read back the same one.
    for page in book.worksheets:
        # Iterating over the sheet itself would create every empty cell within its bounds.
        for cell in page._cells.values():
            if type(cell.value) in (int, float) and cell.value - cell.value == 0:
                cell.value = repr(cell.value)
                cell.data_type = "n"
    # An archive that fails on disk complains again when it is collected.
    book.save(archive := BytesIO())
    path.write_bytes(archive.getbuffer())


@contextmanager
def _load(path: Path, **mode: bool) -> Iterator[Any]:
    openpyxl = import_extra("openpyxl", "xlsx")
    try:
        with closing(openpyxl.load_workbook(path, **mode)) as book:
            yield book
    except (InputError, OSError):
        raise
    except Exception as error:  # A damaged archive fails in whichever parser meets it.
        raise InputError(f"{path}: not a readable xlsx workbook: {first_line(error)}") from error


def _find_header(page: Any, expected: Expected) -> tuple[tuple[int, int], int]:
    # Some writers record a wrong size, which would cut the sheet short.
    page.reset_dimensions()
    rows = islice(page.iter_rows(values_only=True), MAX_TITLE_ROWS)
    scores = [header_score([_text(cell) or "" for cell in row], expected) for row in rows] or [(0, 0)]
    return max(scores), scores.index(max(scores)) + 1


def _series(name: str, values: Sequence[Any]) -> pl.Series:
    if all(value is None or (type(value) in (int, float) and abs(value) < 2**53) for value in values):
        return pl.Series(name, values, pl.Float64 if float in map(type, values) else pl.Int64, strict=False)
    return pl.Series(name, map(_text, values), pl.String)


def _text(value: Any) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return value if value is None else str(value).removesuffix(".0" if isinstance(value, float) else "")
