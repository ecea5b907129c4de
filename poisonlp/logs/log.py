"""A log that has been read: its plays, the model that they give, and the way back to the user's table."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from poisonlp.checks import listing
from poisonlp.data.filters import conditions
from poisonlp.data.formats import Stamp, open_table
from poisonlp.data.layout import Layout, expected_columns, split
from poisonlp.data.plays import Linker
from poisonlp.data.rows import Coder
from poisonlp.data.spool import Spool
from poisonlp.data.table import Table
from poisonlp.data.turns import check_rewards, describe
from poisonlp.errors import InputError
from poisonlp.files import PathLike
from poisonlp.logs import writeback
from poisonlp.logs.legal import legal_columns
from poisonlp.logs.modelling import build_model
from poisonlp.logs.payoffs import pay
from poisonlp.logs.record import Record
from poisonlp.logs.suspects import require_fit, suspects
from poisonlp.markov.model.model import Model
from poisonlp.markov.result import Result
from poisonlp.options.declaration import checked, completed
from poisonlp.options.keywords import as_note, naming_keywords
from poisonlp.options.reading import Modelling, Reading
from poisonlp.options.solving import SideTable

Source = SideTable | Sequence[Mapping[str, object]] | Table


class Log(Record):
    """Made by `read_log`."""

    @naming_keywords()
    def model(self, **keywords: Unpack[Modelling]) -> Model:
        """The model that a learner would fit. For the keywords, see `poisonlp.options.reading.Modelling`."""
        return build_model(self, checked(Modelling, keywords))

    @naming_keywords()
    def check_output(self, out: PathLike, model: Model | None = None) -> None:
        """Refuse now what `write` would refuse, so that no solve is wasted.

        The model's reward range can show that no edit takes a row out of a `where` on the rewards.
        """
        writeback.check_destination(self, Path(out), model)

    @naming_keywords()
    def write(self, result: Result, out: PathLike) -> writeback.Written:
        """Write the poisoned log atomically, verified as written. The format follows the suffix of `out`."""
        return writeback.write(self, result, Path(out))

    @naming_keywords()
    def poisoned(self, result: Result) -> Any:
        """The poisoned table: a dataframe of the caller's own kind, or of polars for a file."""
        return writeback.poisoned_frame(self, result)


@naming_keywords()
def read_log(source: Source, *, zero_sum: bool = False, **keywords: Unpack[Reading]) -> Log:
    """Read a log.

    Parameters
    ----------
    source : a file, any dataframe, or a dict of columns.
    zero_sum : a lone reward column is the first of two players'.
    keywords : see `poisonlp.options.reading.Reading`.
    """
    return read_plays(source, completed(Reading, keywords), zero_sum)


def read_plays(source: Source, reading: Reading, zero_sum: bool, grid_steps: float | None = None) -> Log:
    """`grid_steps`: the model will have every cell, and at most this many steps.

    One too large is refused sooner.
    """
    table = open_table(source, expected_columns(reading), reading["sheet"])
    file = Stamp.of(source) if isinstance(source, str | os.PathLike) else None
    layout = Layout.resolve(table, reading, paid=reading["payoffs"] is None, zero_sum=zero_sum)
    if legal_columns(table, layout):
        grid_steps = None

    def check_size(shape: tuple[int, ...]) -> None:
        steps = 1 if reading["pool"] or grid_steps is None else int(min(shape[0], grid_steps))
        require_fit(table, layout, (steps, *shape[1:]), sparse=grid_steps is None)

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
    if reading["payoffs"] is not None:
        log = pay(log, zero_sum)
    unmet = (warning for condition in coder.filters for warning in condition.warnings())
    warnings = [*unmet, *suspects(log, linker.conflicts)]
    log = replace(log, warnings=tuple(map(as_note, warnings)))
    for warning in log.warnings:
        logging.getLogger("poisonlp").info(warning)
    return log


def _notes(reading: Reading, linker: Linker) -> tuple[str, ...]:
    skipped = listing([*filter(None, split(reading["skip_actions"])), "blank"])
    layout = linker.layout
    flags = listing(list(layout.flags.values()))
    choices = (
        (layout.turn_based, describe(layout.rewards, linker.coding.names.players)),
        (linker.cut, f"there is no episode column, so an episode ends at each row flagged in {flags}"),
        (reading["where"], f"only rows with {' and '.join(conditions(reading['where']))} are read"),
        (linker.skipped, f"{linker.skipped:,} plays with a skipped action ({skipped}) count for nothing"),
        (reading["pool"], "steps are pooled: every play is a one-shot game"),
        (reading["state_from"], "the state is the previous joint action, and 'start' at first"),
        (reading["payoffs"] is not None, "rewards are looked up in a payoff table"),
    )
    return tuple(note for chosen, note in choices if chosen)
