"""A log that has been read: its plays, the model that they give, and the way back to the user's table."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from poisonlp.checks import listing
from poisonlp.data.filters import Filter
from poisonlp.data.formats import Stamp, is_path, open_table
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
    """`grid_steps`: the most steps of a model that will have every cell. One too large is refused sooner."""
    table = open_table(source, expected_columns(reading), reading["sheet"])
    file = Stamp.of(source) if is_path(source) else None
    layout = Layout.resolve(table, reading, zero_sum=zero_sum)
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
            size += len(plays)
            steps = max(steps, int(plays.steps.max()) + 1)
    if not size:
        raise InputError(f"{table.name}: every play has a skipped action")
    if layout.turn_based and layout.rewards:
        check_rewards(table.name, layout, reading, coding.names.players, linker.openings, zero_sum=zero_sum)
    log = Log(
        source=source,
        file=file,
        inputs=[file.path] if file else [],
        table=table,
        layout=layout,
        reading=reading,
        filter=coder.filter,
        names=coding.names,
        parts=parts,
        numbers=coder.numbers,
        plays=size,
        steps=steps,
        notes=tuple(_notes(reading, coder.filter, linker)),
    )
    if reading["payoffs"] is not None:
        log = pay(log, zero_sum)
    warnings = [*log.filter.warnings(), *suspects(log, linker.conflicts)]
    log = replace(log, warnings=tuple(map(as_note, warnings)))
    for warning in log.warnings:
        logging.getLogger("poisonlp").info(warning)
    return log


def _notes(reading: Reading, where: Filter, linker: Linker) -> Iterator[str]:
    layout = linker.layout
    if layout.turn_based:
        yield describe(layout.rewards, linker.coding.names.players)
    if linker.cut:
        flags = listing(list(layout.flags.values()))
        yield f"there is no episode column, so an episode ends at each row flagged in {flags}"
    if where.conditions:
        yield f"only rows with {where} are read"
    if linker.skipped:
        skipped = listing([*filter(None, split(reading["skip_actions"])), "blank"])
        yield f"{linker.skipped:,} plays with a skipped action ({skipped}) count for nothing"
    if reading["pool"]:
        yield "steps are pooled: every play is a one-shot game"
    if reading["state_from"]:
        yield "the state is the previous joint action, and 'start' at first"
    if reading["payoffs"] is not None:
        yield "rewards are looked up in a payoff table"
