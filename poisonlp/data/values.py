"""Cells as labels, numbers and flags. Nothing is inferred: each column is read as what its role says."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from poisonlp.arrays import Ints
from poisonlp.data.labels import JOINER, identity
from poisonlp.data.table import ROW, Table, column_text

BLANK = -1
_SAMPLED_ROWS = 1000
MISSING = frozenset(("", "na", "nan", "<na>", "none", "null"))
"""How R, NumPy, pandas, Python and databases write that there is no value, in lower case."""
_FLAGS = dict.fromkeys((*MISSING, "false", "f", "no", "n", "0"), 0)
_FLAGS |= dict.fromkeys(("true", "t", "yes", "y", "1"), 1)
_NUMERIC = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def key(table: Table, columns: Sequence[str]) -> pl.Expr:
    """One label from one column or several. It is blank if any part is."""
    if len(columns) == 1:
        return table.text(columns[0])
    parts = (
        table.text(column).str.strip_chars().replace("", None).str.replace_all(r"[|\\]", r"\$0")
        for column in columns
    )
    return pl.concat_str(parts, separator=JOINER)


def in_order(labels: Sequence[str]) -> list[str]:
    """Sorted, and by value if all are numbers."""
    ordered = sorted(labels)
    return sorted(ordered, key=float) if all_numbers(ordered) else ordered


def all_numbers(labels: Sequence[str]) -> bool:
    return all(map(_NUMERIC.fullmatch, labels))


class Vocabulary:
    """Gives each distinct text a code, in the order met, across batches. Code 0 is a missing value."""

    def __init__(self) -> None:
        self._categories = pl.Categories.random()
        # polars forgets the categories once no series uses them.
        self._anchor = pl.Series(dtype=pl.Categorical(self._categories))

    def code(self, text: pl.Expr) -> pl.Expr:
        return (text.cast(self._anchor.dtype).to_physical() + 1).fill_null(0)

    def texts(self) -> list[str]:
        """By code, without the spaces around them. A value that is spelt in several ways has the shortest."""
        texts = ["", *self._categories.to_series().str.strip_chars().fill_null("")]
        identities = list(map(identity, texts))
        shortest: dict[str, str] = {}
        for value, text in zip(identities, texts, strict=True):
            known = shortest.setdefault(value, text)
            if (len(text), text) < (len(known), known):
                shortest[value] = text
        return [shortest[value] for value in identities]

    def __len__(self) -> int:
        return self._categories.to_series().str.strip_chars().replace("", None).drop_nulls().n_unique()

    def flags(self) -> Ints:
        """By code, 1 for true, 0 for false or missing, and BLANK for anything else."""
        # A vector environment logs [ True].
        words = (identity(text.strip("[ ]")).lower() for text in self.texts())
        return np.array([_FLAGS.get(word, BLANK) for word in words], np.int8)


def places(texts: Sequence[str], labels: Sequence[str]) -> Ints:
    """Each text's position among the labels, or BLANK."""
    position = {label: index for index, label in enumerate(labels)}
    return np.array([position.get(text, BLANK) for text in texts], narrowest_type(len(labels)))


def index_type(size: int) -> type[np.integer]:
    """For numbers below this size. 32 bits halve the memory that a long log needs."""
    return np.int32 if size < 2**31 else np.int64


def narrowest_type(largest: int) -> np.dtype:
    """The smallest type of integer that holds this number with either sign."""
    return np.min_scalar_type(-largest - 1)


def _grouped(group: str, mark: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{mark}]\d*)?$"


@dataclass(frozen=True, eq=False)
class Numbers:
    """Reads some columns of a table as floats. Whatever is not a number becomes null."""

    table: Table
    columns: Sequence[str]
    decimal: str | None = None

    def __call__(self, values: pl.Series) -> pl.Series:
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            return values.cast(pl.Float64)
        values = column_text(values)
        if (plain := self._read_plainly(values)) is not None:
            return plain
        text = _tidy(pl.first())
        group = "," if self.mark == "." else "."
        ungrouped = text.str.replace_all(group, "", literal=True)
        text = pl.when(text.str.contains(_grouped(group, self.mark))).then(ungrouped).otherwise(text)
        text = text.str.replace(group, "?", literal=True).str.replace(self.mark, ".", literal=True)
        return values.to_frame().select(text.cast(pl.Float64, strict=False)).to_series()

    def _read_plainly(self, texts: pl.Series) -> pl.Series | None:
        """The fast way, which serves if no cell is padded or grouped, or holds a word."""
        if self.mark_in_use == ",":
            if texts.str.contains(".", literal=True).any():
                return None
            texts = texts.str.replace(",", ".", literal=True)
        numbers = texts.cast(pl.Float64, strict=False)
        return numbers if numbers.null_count() == texts.null_count() else None

    @property
    def mark_in_use(self) -> str:
        """The decimal mark, without a search of a file that has so far read cleanly with a point."""
        searched = "mark" in vars(self)
        return self.mark if self.decimal or self.table.points_may_group or searched else "."

    @cached_property
    def mark(self) -> str:
        """The decimal mark, which some value must prove if any could be read both ways."""
        if self.decimal:
            return self.decimal
        columns = [column for column in self.columns if self.table.schema.get(column) == pl.String]
        found = self._search(columns) if columns else {}
        if "," in found and "." in found:
            (row, column), (other_row, other) = found[","], found["."]
            raise self.table.fault(
                row,
                column,
                f"with a decimal comma, but row {self.table.row_number(other_row)} has "
                f"{self.table.cell(other_row, other)!r}; use one decimal mark, or name it with --decimal",
            )
        if found.keys() == {"?"}:
            cause = (
                "which could be a decimal or thousands; name the decimal mark with --decimal . or --decimal ,"
            )
            raise self.table.fault(*found["?"], cause)
        if not found and self.table.points_may_group:
            # Whole rewards leave it open, so new ones follow the other columns.
            return "," if self._has_decimal_commas() else "."
        return "," if "," in found else "."

    def _has_decimal_commas(self) -> bool:
        table = self.table
        tests = (table.text(name).str.contains(r"^-?\d+,\d+$").any() for name in table.schema)
        return any(table.collect(table.frame.head(_SAMPLED_ROWS).select(tests)).row(0))

    def _search(self, columns: Sequence[str]) -> dict[str, tuple[int, str]]:
        """The first row and column that prove a point, prove a comma, and could be either ("?")."""
        found: dict[str, tuple[int, str]] = {}
        kind = _evidence(_tidy(pl.last()), self.table.points_may_group)
        for batch in self.table.batches(columns):
            for column in columns:
                unproven = [mark for mark in ".," if mark not in found] or ["."]
                cells = pl.DataFrame([batch[ROW], batch[column]]).lazy()
                cells = cells.filter(pl.last().str.contains_any(unproven)).select(ROW, kind=kind).drop_nulls()
                for name, row in cells.group_by("kind").min().collect().iter_rows():
                    found.setdefault(name, (row, column))
        return found


def _evidence(text: pl.Expr, points_may_group: bool) -> pl.Expr:
    """The decimal mark that each text proves: "?" if it could be read both ways, and null if it has none."""
    lead = r"^[+-]?[1-9]\d{0,2}"
    doubtful = ".," if points_may_group else ","
    kind: Any = pl.when(text.str.contains(rf"{lead}[{doubtful}]\d{{3}}$")).then(pl.lit("?"))
    for mark, group in (".,", ",."):
        plain = rf"^[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?$"
        thousands = rf"([{group}]\d{{3}})"
        grouped = rf"{lead}({thousands}{{2,}}|{thousands}+[{mark}]\d+)$"
        kind = kind.when(text.str.contains(f"{plain}|{grouped}")).then(pl.lit(mark))
    return kind


def _tidy(text: pl.Expr) -> pl.Expr:
    """Without padding, a typographic minus, or the spaces and apostrophes that group digits."""
    text = text.str.strip_chars().str.replace("−", "-", literal=True)
    grouped = text.str.contains(_grouped(r"\s'’", ".,"))
    return pl.when(grouped).then(text.str.replace_all(r"[\s'’]", "")).otherwise(text)


def whole_numbers(values: pl.Series) -> pl.Series:
    """Int64, and null where a value is not a whole number."""
    if not values.dtype.is_integer():
        values = column_text(values)
    if not (plain := values.cast(pl.Int64, strict=False)).has_nulls():
        return plain
    # A decimal comma may stand before zeros, but three of them could be a thousand.
    texts = values.cast(pl.String).str.strip_chars().str.replace(r",(0{1,2}|0{4,})$", "")
    return each_distinct(texts, identity).cast(pl.Int64, strict=False)


def each_distinct(texts: pl.Series, function: Callable[[str], str]) -> pl.Series:
    """The function of each text, called once for all that are equal."""
    distinct = texts.drop_nulls().unique()
    return texts.replace(distinct, pl.Series(map(function, distinct), dtype=pl.String))
