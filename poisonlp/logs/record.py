"""A log's plays, with the table and the options that they were read from."""

from dataclasses import dataclass
from pathlib import Path

from poisonlp.data.formats import Stamp
from poisonlp.data.layout import Layout
from poisonlp.data.nfg import Payoffs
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

    @property
    def streamed(self) -> bool:
        return self.parts.on_disk

    @property
    def exact(self) -> bool:
        """Whether this is a payoff table rather than a sample."""
        return isinstance(self.table, Payoffs)
