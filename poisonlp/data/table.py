"""A table from any source: named columns, numbered rows, and a way to write it back with new rewards.

Rows are numbered from 0 here, blank ones included. Messages number them as the user's viewer does.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from poisonlp.arrays import Floats, Ints
from poisonlp.checks import listing
from poisonlp.data.labels import as_text, is_flat
from poisonlp.data.patch import Patch
from poisonlp.errors import InputError

BATCH_ROWS = 250_000
MAX_TITLE_ROWS = 100
ROW = "\0row"
# Short names are alike by chance, so a misspelt column must be this like the one that is suggested.
_LIKENESS = 0.8

Expected = Callable[[str], bool]
"""Whether a cell is the name of a column that the reader is looking for."""


@dataclass(frozen=True, eq=False)
class Table:
    """A polars dataframe. Files and other libraries' tables are subclasses.

    header: the names as written, where those of `frame` are made distinct.
    first_row: the number that the user sees for row 0.
    """

    name: str
    frame: pl.LazyFrame
    header: tuple[str, ...]
    first_row: int = 1

    @cached_property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    @cached_property
    def height(self) -> int:
        return int(self.collect(self.frame.select(pl.len())).item())

    @property
    def named_columns(self) -> list[str]:
        """Without the row names that pandas and R write first, or pandas' name for them in Parquet."""
        columns = self.schema.names()
        if len(columns) > 1 and not self.header[0]:
            return columns[1:]
        return [column for column in columns if column != "__index_level_0__"]

    @property
    def points_may_group(self) -> bool:
        """Whether the format suggests a locale that writes a thousand as 1.000."""
        return False

    def find(self, name: str) -> str | None:
        """The column of this name, up to letter case and spacing."""
        pairs = list(zip(self.header, self.schema, strict=False))
        found = [column for written, column in pairs if written == name]
        found = found or [column for written, column in pairs if fold(written) == fold(name)]
        if len(found) > 1:
            raise InputError(f"{self.name}: {len(found)} columns are named {name!r}; rename all but one")
        return found[0] if found else None

    def require(self, name: str, hint: str = "") -> str:
        if (column := self.find(name)) is not None:
            return column
        # Another player's column is close in spelling, but is not what was meant.
        role = fold(name).partition("_")[0]
        others = [other for other in self.header if fold(other).partition("_")[0] != role]
        close = get_close_matches(name, others, 1, _LIKENESS)
        near = f" (did you mean {close[0]!r}?)" if close else ""
        raise InputError(
            f"{self.name}: no column {name!r}{near}; the columns are {listing(self.header)}{hint}"
        )

    def row_number(self, row: int) -> int:
        return int(self.row_numbers(np.array([row]))[0])

    def row_numbers(self, rows: Ints) -> Ints:
        return self.first_row + rows.astype(np.int64)

    def place(self, row: int) -> str:
        return f"{self.name}, row {self.row_number(row)}"

    def cell(self, row: int, column: str) -> str:
        value = self.collect(self.frame.slice(int(row), 1).select(self.text(column))).item()
        return (value or "").strip()

    def emptiest(self, row: int, columns: Sequence[str]) -> str:
        """Of the columns that make up one label, a blank one if there is any."""
        return min(columns, key=lambda column: self.cell(row, column))

    def fault(self, row: int, column: str, cause: str, blank: str = "is blank") -> InputError:
        """An error that quotes the cell. `cause` follows its value; `blank` is for an empty one."""
        value = self.cell(row, column)
        finding = f"is {value[:80]!r}, {cause}" if value else blank
        return InputError(f"{self.place(row)}: {column} {finding}")

    def text(self, column: str) -> pl.Expr:
        return as_text(named(column), self.schema[column])

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        with self.reading():
            return query.collect(engine="streaming")

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """These columns and ROW, in order, without the blank rows."""
        return self._batches(self.frame, columns)

    def _batches(self, frame: pl.LazyFrame, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        query = frame.select(pl.selectors.by_name(*dict.fromkeys(columns))).with_row_index(ROW)
        with self.reading():
            for batch in query.collect_batches(chunk_size=BATCH_ROWS):
                if _may_have_blanks(batch[columns[0]]):
                    batch = batch.filter(~pl.col(ROW).is_in(self.blank_rows.implode()))
                yield batch

    @cached_property
    def blank_rows(self) -> pl.Series:
        rows = self.frame.with_row_index(ROW).filter(map(self._is_blank, self.schema)).select(ROW)
        return self.collect(rows).to_series()

    def _is_blank(self, column: str) -> pl.Expr:
        if is_flat(self.schema[column]):
            return self.text(column).str.strip_chars().fill_null("") == ""
        return named(column).is_null()

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise self.diagnose() or InputError(f"{self.name}: cannot read: {first_line(error)}") from error

    def diagnose(self) -> InputError | None:
        """After a failed read, the row at fault, if the format can tell."""
        return None

    def patched(self, patch: Patch, numbers: Callable[[pl.Series], pl.Series] | None = None) -> pl.LazyFrame:
        """The table with the patch applied. Text columns stay text, unless `numbers` reads them."""
        schema = dict(self.schema)
        for name in patch.columns:
            if numbers or schema.get(name) != pl.String:
                schema[name] = patch.type_of(name)

        def apply(batch: pl.DataFrame) -> pl.DataFrame:
            start = batch[ROW][0] if len(batch) else 0
            for name, values in zip(patch.columns, patch.values(start, start + len(batch)).T, strict=True):
                old = batch.get_column(name, default=None)
                if numbers and old is not None:
                    old = numbers(old)
                batch = batch.with_columns(self.merged(name, old, values, patch))
            return batch.drop(ROW)

        return self.frame.with_row_index(ROW).map_batches(
            apply,
            schema=schema,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )

    def merged(self, name: str, old: pl.Series | None, values: Floats, patch: Patch) -> pl.Series:
        """A column's old cells with the new values put in. Text stays text."""
        new = pl.Series(name, values, nan_to_null=True)
        if old is None:
            return new.cast(patch.type_of(name))
        if old.dtype == pl.String:
            return patch.spelling(name)(new).fill_null(old)
        if old.dtype == patch.type_of(name):
            return new.cast(old.dtype).fill_null(old)
        return new.fill_null(as_floats(old)).cast(patch.type_of(name))

    def check_rewrite(self, columns: Sequence[str]) -> None:
        """Refuse if a copy in the table's own format could not be trusted to keep these columns' values."""

    def rewrite(self, patch: Patch, path: Path) -> list[str]:
        """Write a patched copy in the table's own format, and return anything the user should know."""
        raise InputError(f"{self.name}: only a file can be copied in its own format")

    def restored(self, poisoned: pl.LazyFrame, columns: Sequence[str]) -> Any:
        """The patched table, whose `columns` are new, as a dataframe of the caller's own kind."""
        return self.collect(poisoned)

    def conversion_notes(self) -> list[str]:
        """What a copy in another format does not keep."""
        return []

    def stored(self, column: str, values: Floats, patch: Patch) -> pl.Series:
        """New cells for a format that types each one: numbers, or text beside decimal commas."""
        cells = pl.Series(values, nan_to_null=True)
        if patch.mark == "," and self.schema.get(column) == pl.String:
            return patch.spelling(column)(cells)
        return cells.cast(patch.type_of(column))

    def widened(self, patch: Patch) -> list[str]:
        old_types = {name: self.schema[name] for name in patch.columns if name in self.schema}
        return [
            f"column {name} was widened from {dtype} to Float64, since rounding would undo the attack"
            for name, dtype in old_types.items()
            if dtype not in (pl.Float64, pl.String, patch.type_of(name))
        ]


def named(column: str) -> pl.Expr:
    """`pl.col` would take a name such as * or ^x$ for a pattern."""
    return pl.selectors.by_name(column).as_expr()


def _may_have_blanks(values: pl.Series) -> bool:
    """A cheap test. Text that is empty or starts with a space sorts before "!"."""
    return values.has_nulls() or (values.dtype == pl.String and bool((values < "!").any()))


def column_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        return values
    return values.to_frame().select(as_text(pl.first(), values.dtype).alias(values.name)).to_series()


def as_floats(values: pl.Series) -> pl.Series:
    """Null where a value is not a number. A vector of one number, as vector environments log it, is one."""
    if not (values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.String)):
        values = column_text(values)
    return values.cast(pl.Float64, strict=False)


def fold(name: str) -> str:
    return re.sub(r"[\s._-]+", "_", name.replace("\u200b", "").strip()).casefold()


def distinct(header: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, name in enumerate(header, 1):
        name = name.strip()
        while name in names or not name:
            name = f"{name} (column {position})".strip()
        names[name] = None
    return list(names)


def header_score(cells: Sequence[str], expected: Expected) -> tuple[int, int]:
    """Among a file's first rows, the header is the first with the best score. Those above it are titles."""
    names = {cell.strip() for cell in cells} - {""}
    return sum(map(expected, names)), min(len(names), 2)


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200] or type(error).__name__
