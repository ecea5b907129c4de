"""Row filters: COLUMN=A,B and COLUMN!=A,B compare labels; <, <=, > and >= compare numbers."""

import operator
import re
from collections.abc import Sequence

import polars as pl

from poisonlp.data.labels import identity
from poisonlp.data.layout import split
from poisonlp.data.table import ROW, Table, as_floats
from poisonlp.data.values import Numbers, each_distinct
from poisonlp.errors import InputError

_CONDITION = re.compile(r"(.+?)(!=|==?|<=?|>=?)(.*)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition:
    def __init__(self, text: str, table: Table, decimal: str | None) -> None:
        if not (match := _CONDITION.fullmatch(text)):
            raise InputError(f"where must look like COLUMN=A,B or COLUMN!=A or COLUMN>5, not {text!r}")
        self.text, self.table = text, table
        self.column = table.require(match[1].strip())
        self.sign, self.labels = match[2], split(match[3]) or [""]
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
            cause = (
                f"so it cannot be compared with {self.limit:g}; leave such rows out with an earlier --where"
            )
            raise self.table.fault(
                batch[ROW].filter(values.is_null())[0], self.column, cause, f"is blank, {cause}"
            )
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


def conditions(where: str | Sequence[str] | None) -> list[str]:
    return [where] if isinstance(where, str) else list(where or ())
