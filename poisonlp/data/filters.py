"""Row filters: COLUMN=A,B and COLUMN!=A,B compare labels; <, <=, > and >= compare numbers."""

import operator
import re

import polars as pl

from poisonlp.data.labels import identity
from poisonlp.data.layout import split
from poisonlp.data.table import ROW, Table, as_floats
from poisonlp.data.values import Numbers, each_distinct
from poisonlp.errors import InputError
from poisonlp.options.reading import Reading

_CONDITION = re.compile(r"(.+?)(!=|==?|<=?|>=?)(.*)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition:
    def __init__(self, text: str, table: Table, decimal: str | None) -> None:
        if not (match := _CONDITION.fullmatch(text)):
            raise InputError(f"where must look like COLUMN=A,B or COLUMN!=A or COLUMN>5, not {text!r}")
        self.text, self.table = text, table
        self.column = table.require(match[1].strip())
        self.sign = match[2]
        self.labels = split(match[3]) or [""]
        self.met: set[str] = set()
        self.numbers = Numbers(table, [self.column], decimal)
        if self.sign in _ORDERS:
            try:
                self.limit = float(match[3])
            except ValueError:
                raise InputError(f"where {text!r}: {self.sign} compares with a number") from None

    def keep(self, batch: pl.DataFrame) -> pl.DataFrame:
        if self.sign not in _ORDERS:
            texts = batch.select(self.table.text(self.column).str.strip_chars().fill_null("")).to_series()
            values = each_distinct(texts, identity)
            among = values.is_in([identity(label) for label in self.labels])
            self.met.update(values.filter(among).unique())
            return batch.filter(~among if self.sign == "!=" else among)
        values = self.numbers(batch[self.column]).fill_nan(None)
        if values.has_nulls():
            row = batch[ROW].filter(values.is_null())[0]
            cause = f"so it cannot be compared with {self.limit:g}; leave such rows out with an earlier test"
            raise self.table.fault(row, self.column, cause, f"is blank, {cause}")
        return batch.filter(_ORDERS[self.sign](values, self.limit))

    def keeps_all(self, low: float, high: float) -> bool:
        """Whether every number from low to high meets the condition."""
        if self.sign in _ORDERS:
            return all(_ORDERS[self.sign](end, self.limit) for end in (low, high))
        excluded = as_floats(pl.Series(self.labels))
        return self.sign == "!=" and not excluded.is_between(low, high).any()

    def warnings(self) -> list[str]:
        """A label that no row has is most likely misspelt."""
        if self.sign in _ORDERS:
            return []
        unmet = [label for label in self.labels if identity(label) not in self.met]
        return [
            f"{self.table.name}: no row has {self.column} {label!r}, which --where {self.text!r} names"
            for label in unmet
        ]


class Filter:
    """All the conditions of the `where` option."""

    def __init__(self, table: Table, reading: Reading) -> None:
        where = reading["where"] or ()
        texts = [where] if isinstance(where, str) else where
        self.conditions = [Condition(text, table, reading["decimal"]) for text in texts]
        self.columns = [condition.column for condition in self.conditions]

    def __str__(self) -> str:
        return " and ".join(condition.text for condition in self.conditions)

    def keep(self, batch: pl.DataFrame) -> pl.DataFrame:
        for condition in self.conditions:
            batch = condition.keep(batch)
        return batch

    def warnings(self) -> list[str]:
        return [warning for condition in self.conditions for warning in condition.warnings()]
