"""How a new number is written in a column of text."""

import re
from dataclasses import dataclass, field
from typing import Self

import polars as pl


@dataclass(frozen=True)
class Spelling:
    """known: the column's own text for some values. decimals: how many all its numbers have, if alike."""

    mark: str = "."
    known: dict[float, str] = field(default_factory=dict)
    decimals: int = 0

    @classmethod
    def like(cls, texts: pl.Series, numbers: pl.Series, mark: str) -> Self:
        """As in these cells, which hold these numbers."""
        cells = pl.DataFrame({"text": texts.str.strip_chars(), "number": numbers}).drop_nulls()
        commonest_last = cells.group_by("number", "text").len().sort("len", "text")
        known = dict(zip(commonest_last["number"], commonest_last["text"], strict=True))
        fractions = (re.fullmatch(rf"-?\d+[{mark}](\d+)", text) for text in known.values())
        lengths = {len(fraction[1]) if fraction else 0 for fraction in fractions}
        return cls(mark, known, lengths.pop() if len(lengths) == 1 else 0)

    def __call__(self, values: pl.Series, guarded: bool = False) -> pl.Series:
        """The column's own text for each value, or else the shortest that reads back exactly.

        A guard digit keeps 1,125 from looking like thousands.
        """
        text = values.cast(pl.String).str.strip_suffix(".0")
        if self.decimals:
            padded = {value: f"{value:.{self.decimals}f}" for value in values.drop_nulls().unique()}
            exact = {value: own for value, own in padded.items() if float(own) == value}
            text = _replaced(values, exact, text)
        if guarded or self.mark == ",":
            text = text.str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})$", "${1}0")
        if self.mark != ".":
            text = text.str.replace(".", self.mark, literal=True)
        return _replaced(values, self.known, text)


def _replaced(values: pl.Series, texts: dict[float, str], others: pl.Series) -> pl.Series:
    if not texts:
        return others
    return values.replace_strict(texts, default=None, return_dtype=pl.String).fill_null(others)
