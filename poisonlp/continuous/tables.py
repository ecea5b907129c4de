"""Results as tables: for pandas, and for a notebook."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from poisonlp.arrays import Ints
from poisonlp.errors import import_extra

if TYPE_CHECKING:
    import pandas

Columns: TypeAlias = dict[str, np.ndarray]

MOST_SHOWN_ROWS = 30


@dataclass(frozen=True, eq=False)
class Agents:
    """Whose each coordinate is. Results keep this in place of their game, which may not pickle."""

    starts: Ints
    names: tuple[str, ...] | None

    def columns(self) -> Columns:
        """One row a coordinate: its agent from 0, the agent's node, and its place in a vector action."""
        sizes = np.diff(self.starts)
        owner = np.repeat(np.arange(len(sizes)), sizes)
        columns: Columns = {"agent": owner}
        if self.names:
            columns["node"] = np.array(self.names, dtype=object)[owner]
        if len(owner) > len(sizes):
            columns["coordinate"] = np.arange(len(owner)) - self.starts[owner]
        return columns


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

    def _repr_html_(self) -> str:
        columns = self.table()
        height = len(next(iter(columns.values())))
        facts = [_row("td", fact) for fact in self.facts().items() if fact[1] is not None]
        shown = zip(*(column[:MOST_SHOWN_ROWS] for column in columns.values()), strict=True)
        rows = [_row("th", tuple(columns)), *(_row("td", cells) for cells in shown)]
        parts = [f"<table>{''.join(lines)}</table>" for lines in (facts, rows) if lines]
        if height > MOST_SHOWN_ROWS:
            parts.append(f"<p>and {height - MOST_SHOWN_ROWS:,} more rows; to_frame() has them all</p>")
        return f"<div>{''.join(parts)}</div>"


def _row(tag: str, cells: tuple[object, ...]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(_text(cell))}</{tag}>" for cell in cells) + "</tr>"


def _text(cell: object) -> str:
    if isinstance(cell, list):
        more = ", …" if len(cell) > MOST_SHOWN_ROWS else ""
        return ", ".join(map(_text, cell[:MOST_SHOWN_ROWS])) + more
    return f"{cell + 0.0:.7g}" if isinstance(cell, float) else str(cell)
