"""A log that has been read: its plays, the model that they give, and the way back to the user's table."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from poisonlp.arrays import Bools
from poisonlp.data.filters import conditions
from poisonlp.data.formats import Stamp, is_path, open_table
from poisonlp.data.layout import Layout, Reading, split
from poisonlp.data.nfg import Payoffs
from poisonlp.data.plays import Linker
from poisonlp.data.rows import Coder, Names
from poisonlp.data.spool import Spool
from poisonlp.data.table import Table, listing
from poisonlp.data.turns import check_rewards, describe
from poisonlp.data.values import Numbers
from poisonlp.errors import InputError
from poisonlp.files import PathLike
from poisonlp.logs import writeback
from poisonlp.logs.lookup import Lookup
from poisonlp.logs.modelling import Modelling, build_model
from poisonlp.logs.options import make
from poisonlp.logs.payoffs import pay
from poisonlp.logs.suspects import require_fit, suspects
from poisonlp.markov.model import Labels, Model

if TYPE_CHECKING:
    from poisonlp.markov.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Made by `read_log`.

    source: the caller's path or dataframe. inputs: every file read for this log, side tables included.
    parts: the plays, in groups of whole episodes. numbers: names the reward columns, and reads them.
    notes: choices made in reading. warnings: what looks like a mistake in the data.
    """

    source: Any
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

    @property
    def locked_rows(self) -> Bools | None:
        """What the `lock_rows` columns mark, aligned with the model's samples."""
        return np.concatenate([plays.locked for plays in self.parts]) if self.layout.lock_rows else None

    def model(self, **options: Any) -> Model:
        """The model that a learner would fit. The keywords are the fields of `Modelling`."""
        return build_model(self, make(Modelling, options))

    def lookup(self, table: Any, labels: Labels, stepped: bool) -> Lookup:
        """Open a side table. Its file becomes one that `write` will not overwrite."""
        lookup = Lookup(table, self.layout, labels, stepped)
        self.inputs.extend([Path(table).resolve()] if is_path(table) else [])
        return lookup

    def check_output(self, out: PathLike, model: Model | None = None) -> None:
        """Refuse now what `write` would refuse, so that no solve is wasted.

        The model's reward range can show that no edit takes a row out of a `where` on the rewards.
        """
        writeback.check_destination(self, Path(out), model)

    def write(self, result: "Result", out: PathLike) -> writeback.Written:
        """Write the poisoned log atomically, verified as written. The format follows the suffix of `out`."""
        return writeback.write(self, result, Path(out))

    def poisoned(self, result: "Result") -> Any:
        """The poisoned table: a dataframe of the caller's own kind, or of polars for a file."""
        return writeback.poisoned_frame(self, result)


def read_log(source: Any, *, zero_sum: bool = False, horizon: float = 1, **options: Any) -> Log:
    """Read a file or any dataframe. The keywords are the fields of `Reading`.

    With `zero_sum`, a lone reward column is the first of two players'. `horizon` is the most steps that the
    model will keep, so that one too large is refused sooner.
    """
    reading = make(Reading, options)
    table = open_table(source, reading.expects, reading.sheet)
    file = Stamp.of(source) if is_path(source) else None
    layout = Layout.resolve(table, reading, paid=reading.payoffs is None, zero_sum=zero_sum)

    def check_size(shape: tuple[int, ...]) -> None:
        require_fit(table, layout, (1 if reading.pool else int(min(shape[0], horizon)), *shape[1:]))

    coder = Coder(table, layout, reading, check_size)
    rows, coding = coder.run()
    linker, parts = Linker(coding), Spool(coder.streamed)
    size = steps = 0
    for part, plays in enumerate(map(linker, rows)):
        if len(plays):
            parts.append(part, plays)
            size, steps = size + len(plays), max(steps, int(plays.steps.max()) + 1)
    if not size:
        raise InputError(f"{table.name}: every play has a skipped action")
    if layout.turn_based:
        check_rewards(table.name, layout, reading, coding.names.players, linker.openings, zero_sum=zero_sum)
    log = Log(
        source=source,
        file=file,
        inputs=[file.path] if file else [],
        table=table,
        layout=layout,
        reading=reading,
        names=coding.names,
        parts=parts,
        numbers=coder.numbers,
        plays=size,
        steps=steps,
        notes=_notes(reading, linker),
    )
    if reading.payoffs is not None:
        log = pay(log, zero_sum)
    unmet = (warning for condition in coder.filters for warning in condition.warnings())
    log = replace(log, warnings=(*unmet, *suspects(log, linker.conflicts)))
    for warning in log.warnings:
        logging.getLogger("poisonlp").info("%s", warning)
    return log


def _notes(reading: Reading, linker: Linker) -> tuple[str, ...]:
    skipped = listing([*filter(None, split(reading.skip_actions)), "blank"])
    layout = linker.layout
    flags = listing(list(layout.flags.values()))
    choices = (
        (layout.turn_based, describe(layout.rewards, linker.coding.names.players)),
        (linker.cut, f"there is no episode column, so an episode ends at each row flagged in {flags}"),
        (reading.where, f"only rows with {' and '.join(conditions(reading.where))} are read"),
        (linker.skipped, f"{linker.skipped:,} plays with a skipped action ({skipped}) count for nothing"),
        (reading.pool, "steps are pooled: every play is a one-shot game"),
        (reading.state_from, "the state is the previous joint action, and 'start' at first"),
        (reading.payoffs is not None, "rewards are looked up in a payoff table"),
    )
    return tuple(note for chosen, note in choices if chosen)
