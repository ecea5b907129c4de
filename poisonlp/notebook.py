"""Results as tables: for pandas, and for a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from poisonlp.errors import import_extra

if TYPE_CHECKING:
    import pandas

Columns: TypeAlias = dict[str, np.ndarray]

MOST_SHOWN_ROWS = 30


class Tabular(ABC):
    @abstractmethod
    def table(self) -> Columns:
        """The result's rows, as columns that any dataframe library accepts."""

    def facts(self) -> dict[str, object]:
        """What holds for the result as a whole."""
        return {}

    def to_frame(self) -> "pandas.DataFrame":
        """`table()` as a pandas DataFrame, with `facts()` as its `attrs`."""
        frame = import_extra("pandas", "pandas").DataFrame(self.table())
        frame.attrs.update(self.facts())
        return frame

    def _preview(self) -> tuple[Columns, int]:
        """At least the rows that a notebook shows, and how many there are in all."""
        columns = self.table()
        return columns, len(next(iter(columns.values())))

    def _repr_html_(self) -> str:
        columns, height = self._preview()
        facts = [(name, value) for name, value in self.facts().items() if value is not None]
        shown = zip(*(column[:MOST_SHOWN_ROWS] for column in columns.values()), strict=True)
        parts = [html_table("", facts)] if facts else []
        parts.append(html_table("", shown, list(columns)))
        if height > MOST_SHOWN_ROWS:
            parts.append(f"<p>and {height - MOST_SHOWN_ROWS:,} more rows; to_frame() has them all</p>")
        return f"<div>{''.join(parts)}</div>"


def one_row(values: dict[str, object]) -> Columns:
    """A table of the values that are not None."""
    return {name: np.array([value]) for name, value in values.items() if value is not None}


def html_table(title: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """A table, under its title if it has one. Every value is escaped, since labels are the user's text."""
    lines = [f"<caption>{escape(title)}</caption>"] if title else []
    if header:
        lines.append(_line("th", header))
    lines += [_line("td", row) for row in rows]
    # Notebooks would otherwise typeset whatever stands between two dollar signs.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</table>'


def _line(tag: str, values: Sequence[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(_shown(value))}</{tag}>" for value in values) + "</tr>"


def _shown(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        more = ", …" if len(value) > MOST_SHOWN_ROWS else ""
        return ", ".join(map(_shown, value[:MOST_SHOWN_ROWS])) + more
    # Adding 0 turns -0 into 0.
    return f"{value + 0.0:.7g}" if isinstance(value, float) else str(value)
