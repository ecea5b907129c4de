"""A log's plays, with the table and the options that they were read from."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from poisonlp.arrays import Bools
from poisonlp.data.filters import Filter
from poisonlp.data.formats import Stamp
from poisonlp.data.layout import Layout
from poisonlp.data.nfg import Payoffs
from poisonlp.data.plays import Plays
from poisonlp.data.rows import Names
from poisonlp.data.spool import Spool
from poisonlp.data.table import Table
from poisonlp.data.values import Numbers
from poisonlp.options.reading import Reading


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """A log as it was read.

    source: the caller's path or dataframe. inputs: every file read for this log, side tables included.
    parts: the plays, in groups of whole episodes. numbers: names the reward columns, and reads them.
    notes: choices made in reading. warnings: what looks like a mistake in the data.
    """

    source: object
    file: Stamp | None
    inputs: list[Path]
    table: Table
    layout: Layout
    reading: Reading
    filter: Filter
    names: Names
    parts: Spool
    numbers: Numbers
    plays: int
    steps: int
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()

    def __repr__(self) -> str:
        sizes = "×".join(str(len(actions)) for actions in self.names.actions)
        return (
            f"Log({self.table.name!r}, plays={self.plays}, steps={self.steps}, "
            f"states={self.names.visited}, actions={sizes})"
        )

    def first_play(self, test: Callable[[Plays], Bools | np.bool_]) -> Plays | None:
        """The earliest play in the table that passes a test, which gives a flag for each play."""
        found = [plays[int(hits.argmax())] for plays in self.parts if (hits := test(plays)).any()]
        return min(found, key=lambda play: play.rows.min(), default=None)

    def place(self, play: Plays, seat: int = 0) -> str:
        """For a message: the row that holds this player's part of one play."""
        return self.table.place(play.rows[seat if self.layout.row_per_player else 0])

    @property
    def reward_count(self) -> int:
        """How many rewards a play has."""
        return len(self.names.players if self.layout.row_per_player else self.numbers.columns)

    @property
    def stepped(self) -> bool:
        """Whether a column gives the steps, and they are kept apart."""
        return bool(self.layout.step) and not self.reading["pool"]

    @property
    def streamed(self) -> bool:
        return self.parts.on_disk

    @property
    def exact(self) -> bool:
        """Whether this is a payoff table rather than a sample."""
        return isinstance(self.table, Payoffs)
