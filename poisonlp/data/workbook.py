"""xlsx workbooks. A rewrite changes only the edited cells, and text never becomes a formula."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from io import BytesIO
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, Self
from warnings import catch_warnings
from zipfile import ZipFile

import polars as pl

from poisonlp.checks import listing
from poisonlp.data import sheet_xml
from poisonlp.data.patch import Patch
from poisonlp.data.table import (
    MAX_TITLE_ROWS,
    Expected,
    Table,
    column_text,
    distinct,
    first_line,
    header_score,
)
from poisonlp.errors import InputError, import_extra

MAX_ROWS = 1_048_576
_SETTINGS = "xl/workbook.xml"


@dataclass(frozen=True, eq=False, kw_only=True)
class Workbook(Table):
    """member: the sheet's file within the archive.

    formulas: the first row with a formula, for each column that has one.
    uncomputed: the columns whose formulas were saved without their values.
    """

    path: Path
    sheet: str
    member: str
    formulas: dict[str, int]
    uncomputed: frozenset[str]

    @classmethod
    def open(cls, path: Path, expected: Expected, sheet: str | None = None) -> Self:
        with _load(path, data_only=True) as book, ZipFile(path) as archive:
            sheet, start = _find_sheet(path, book, expected, sheet)
            columns = list(zip_longest(*book[sheet].iter_rows(min_row=start, values_only=True)))
            member = book[sheet]._worksheet_path
            formulas = {}
            if sheet_xml.has_formulas(archive.read(member)):
                formulas = _formula_rows(path, sheet, start)
            pending = bool(formulas) and sheet_xml.awaits_calculation(archive.read(_SETTINGS).decode())
        header = tuple((_text(column[0]) or "").strip() for column in columns)
        names, cells = distinct(header), [column[1:] for column in columns]
        # A program that cannot compute a formula saves no value, or else 0 and a request to compute it.
        placeholders = {None, 0} if pending else {None}
        uncomputed = (
            names[place]
            for place, rows in formulas.items()
            if {cells[place][row] for row in rows} <= placeholders
        )
        return cls(
            str(path),
            pl.LazyFrame(list(map(_series, names, cells))),
            header,
            start + 1,
            path=path.resolve(),
            sheet=sheet,
            member=member,
            formulas={names[place]: rows[0] for place, rows in formulas.items()},
            uncomputed=frozenset(uncomputed),
        )

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        if column := next((name for name in columns if name in self.uncomputed), None):
            raise InputError(
                f"{self.place(self.formulas[column])}: {column} is a formula that was never computed; "
                "recalculate the workbook in a spreadsheet program, and save it"
            )
        return super().batches(columns)

    def check_rewrite(self, columns: Sequence[str]) -> None:
        if column := next((name for name in columns if name in self.formulas), None):
            raise InputError(
                f"{self.place(self.formulas[column])}: {column} is a formula, which a poisoned workbook "
                "would lose or compute anew; write .csv or .parquet instead"
            )

    def rewrite(self, patch: Patch, path: Path) -> list[str]:
        wider = not set(patch.columns) <= set(self.schema)
        with ZipFile(self.path) as source, ZipFile(path, "w") as copy:
            parts = {member: source.read(member) for member in source.namelist()}
            sheet = sheet_xml.with_cells(parts[self.member].decode(), self._new_cells(patch), wider=wider)
            parts[self.member] = sheet.encode()
            sheets = (part for member, part in parts.items() if "worksheets/" in member)
            stale = bool(patch.columns) and any(map(sheet_xml.has_formulas, sheets))
            if stale:
                parts[_SETTINGS] = sheet_xml.awaiting_calculation(parts[_SETTINGS].decode()).encode()
            for member in source.infolist():
                copy.writestr(member, parts[member.filename])
        if stale:
            return ["formulas keep their old values until a spreadsheet program recalculates them"]
        return []

    def _new_cells(self, patch: Patch) -> dict[int, dict[str, float | str]]:
        from openpyxl.utils import get_column_letter

        names = list(dict.fromkeys([*self.schema, *patch.columns]))
        rows: dict[int, dict[str, float | str]] = defaultdict(dict)
        for name, values in zip(patch.columns, patch.values(0, self.height).T, strict=True):
            letter = get_column_letter(names.index(name) + 1)
            if name not in self.schema:
                rows[self.first_row - 1][letter] = name
            for row, value in enumerate(self.stored(name, values, patch), self.first_row):
                if value is not None:
                    rows[row][letter] = value
        return rows

    def conversion_notes(self) -> list[str]:
        notes = [f"only the saved values of sheet {self.sheet} were written"]
        if self.uncomputed:
            notes.append(f"the formulas in column {listing(sorted(self.uncomputed))} were never computed")
        return notes


def _find_sheet(path: Path, book: Any, expected: Expected, sheet: str | None) -> tuple[str, int]:
    """The sheet that holds the table, and the row of its header."""
    sheets = {page.title: page for page in book.worksheets}
    if sheet is not None and sheet not in sheets:
        raise InputError(f"{path}: no sheet {sheet!r}; the sheets are {listing(list(sheets))}")
    headers = {name: _find_header(sheets[name], expected) for name in ([sheet] if sheet else sheets)}
    best = max(score for score, _ in headers.values())
    found = [name for name, (score, _) in headers.items() if score == best]
    if not any(best):
        raise InputError(f"{path}: the file is empty")
    if len(found) > 1 and best[0]:
        raise InputError(f"{path}: the sheets {listing(found)} could each be meant; name one with --sheet")
    return found[0], headers[found[0]][1]


def _formula_rows(path: Path, sheet: str, header_row: int) -> dict[int, list[int]]:
    """By column, the rows below the header that hold a formula. Both count from 0."""
    found = defaultdict(list)
    with _load(path, data_only=False) as book:
        book[sheet].reset_dimensions()
        for row, cells in enumerate(book[sheet].iter_rows(min_row=header_row + 1)):
            for column, cell in enumerate(cells):
                if cell.data_type == "f":
                    found[column].append(row)
    return found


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
            elif type(value) in (int, float) and math.isfinite(value):
                # openpyxl would keep 16 digits of a number, and 17 are needed to read back the same one.
                cell.value = repr(value)
                cell.data_type = "n"
    # An archive that fails on disk complains again when it is collected.
    book.save(archive := BytesIO())
    path.write_bytes(archive.getbuffer())


@contextmanager
def _load(path: Path, *, data_only: bool) -> Iterator[Any]:
    openpyxl = import_extra("openpyxl", "xlsx")
    try:
        # It warns of the features that it would drop in saving, but it saves nothing here.
        with (
            catch_warnings(action="ignore", category=UserWarning),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as book,
        ):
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
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return None if value is None else str(value)
