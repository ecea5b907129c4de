"""New values for a table's cells, gathered in any order of rows and handed out in the table's order."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import polars as pl

from poisonlp.arrays import Floats, Ints
from poisonlp.data.spelling import Spelling
from poisonlp.data.spool import Spool

BLOCK_ROWS = 1_000_000


class NewValues:
    """NaN stands for a cell that stays as it is."""

    def __init__(self, columns: int, on_disk: bool) -> None:
        self.counts = np.zeros(columns, int)
        self._spool = Spool(on_disk)
        self._block = lru_cache(maxsize=3)(self._assemble)

    def add(self, rows: Ints, values: Floats) -> None:
        """rows: (k,), each given once. values: (k, columns)."""
        self.counts += [np.count_nonzero(~np.isnan(column)) for column in values.T]
        if (rows[1:] < rows[:-1]).any():
            order = np.argsort(rows, kind="stable")
            rows, values = rows[order], values[order]
        block_starts = np.arange(0, int(rows[-1]) + 1, BLOCK_ROWS, dtype=rows.dtype)
        cuts = np.append(rows.searchsorted(block_starts), len(rows))
        for block in np.flatnonzero(np.diff(cuts)).tolist():
            part = slice(cuts[block], cuts[block + 1])
            self._spool.append(block, (rows[part], values[part]))

    def _assemble(self, block: int) -> Floats:
        pieces = self._spool.read(block)
        if len(pieces) == 1 and len(pieces[0][0]) == BLOCK_ROWS:
            return pieces[0][1]
        length = max((int(rows[-1]) + 1 - block * BLOCK_ROWS for rows, _ in pieces), default=0)
        assembled = np.full((length, len(self.counts)), np.nan, order="F")
        for rows, values in pieces:
            assembled[rows - block * BLOCK_ROWS] = values
        return assembled

    def between(self, start: int, stop: int, columns: list[int]) -> Floats:
        values = np.full((stop - start, len(columns)), np.nan, order="F")
        for block in range(start // BLOCK_ROWS, (stop - 1) // BLOCK_ROWS + 1):
            first = max(start, block * BLOCK_ROWS)
            piece = self._block(block)[first - block * BLOCK_ROWS : stop - block * BLOCK_ROWS]
            for position, column in enumerate(columns):
                values[first - start : first - start + len(piece), position] = piece[:, column]
        return values


@dataclass(frozen=True, eq=False)
class Patch:
    """The new values of some columns, which are added if the table lacks them.

    positions: each column's place in `source`. mark: the decimal mark for values written as text.
    types: of the columns that need not become floats. spellings: of the columns of text that have their own.
    """

    source: NewValues
    positions: dict[str, int]
    mark: str = "."
    types: dict[str, pl.DataType] = field(default_factory=dict)
    spellings: dict[str, Spelling] = field(default_factory=dict)

    def type_of(self, column: str) -> pl.DataType:
        return self.types.get(column, pl.Float64())

    def spelling(self, column: str) -> Spelling:
        return self.spellings.get(column) or Spelling(self.mark)

    @property
    def columns(self) -> list[str]:
        return list(self.positions)

    def values(self, start: int, stop: int) -> Floats:
        """(rows, columns), NaN where a cell is to stay as it is."""
        return self.source.between(start, stop, list(self.positions.values()))
