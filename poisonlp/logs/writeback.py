"""Writing a poisoned copy of a log. The draft is read back before it takes its name."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from poisonlp.arrays import Floats
from poisonlp.data.formats import check_table_path, format_of, open_table, write_frame
from poisonlp.data.frames import Pandas
from poisonlp.data.layout import expected_columns
from poisonlp.data.nfg import write_nfg
from poisonlp.data.overlap import overlapped
from poisonlp.data.patch import Patch
from poisonlp.data.spelling import Spelling
from poisonlp.data.table import ROW, named
from poisonlp.data.values import Numbers
from poisonlp.errors import InputError
from poisonlp.files import atomic_write, check_output
from poisonlp.logs.changes import Changes
from poisonlp.logs.record import Record
from poisonlp.markov.model.model import Model
from poisonlp.markov.result import Result
from poisonlp.options.keywords import as_note

# A column's way of spelling numbers is learned from this many rows.
_SPELT_ROWS = 100_000


@dataclass(frozen=True)
class Written:
    """edits: rewards changed, out of `rewards`. cost, margin: of the values in the file."""

    path: Path
    edits: int
    rewards: int
    cost: float
    margin: float
    notes: tuple[str, ...]


def check_destination(log: Record, out: Path, model: Model | None) -> None:
    check_output(out, log.inputs)
    _check_filters(log, model)
    if _same_format(log, out):
        log.table.check_rewrite([*log.layout.used, *log.filter.columns])
    elif format_of(out) != "nfg":
        check_table_path(out)
    elif log.steps * log.names.visited > 1:
        raise InputError(f"{out}: an .nfg file holds a game with one step and one state")


def write(log: Record, result: Result, out: Path) -> Written:
    check_destination(log, out, result.problem.model)
    changes = _changes(log, result)
    with atomic_write(out, log.inputs) as draft:
        if format_of(out) == "nfg" and not _same_format(log, out):
            notes = _write_means(result.problem.model, changes.means, draft)
        else:
            notes = _write_table(log, changes, draft)
    rewards = log.plays * log.reward_count
    notes += changes.notes
    return Written(out, changes.count, rewards, changes.cost, changes.margin, tuple(map(as_note, notes)))


def poisoned_frame(log: Record, result: Result) -> Any:
    _check_filters(log, result.problem.model)
    changes = _changes(log, result)
    if changes.examples is None or log.file:
        patch, frame = _converted(log, changes)
    else:
        patch = _patch(log, changes)
        frame = log.table.patched(patch)
    return log.table.restored(frame, patch.columns)


def _check_filters(log: Record, model: Model | None) -> None:
    """A copy is verified on the rows that were read, so an edit must not take one of them out."""
    rewards = list(log.numbers.columns)
    for condition in log.filter.conditions:
        if condition.column not in rewards:
            continue
        if model is None:
            low, high = -math.inf, math.inf
        elif log.layout.row_per_player:
            low, high = model.reward_range.min(), model.reward_range.max()
        else:
            low, high = model.reward_range[rewards.index(condition.column)]
        if not condition.keeps_all(low, high):
            raise InputError(
                f"{log.table.name}: --where {condition.text!r} tests a reward, so an edited row could stop "
                "meeting it, and the copy would pose another problem; choose the rows by a column that is "
                "not edited"
            )


def _same_format(log: Record, out: Path) -> bool:
    source = Path(log.table.name)
    return bool(log.file) and (format_of(out) or out.suffix) == (format_of(source) or source.suffix)


def _changes(log: Record, result: Result) -> Changes:
    if log.file and not log.file.unchanged():
        raise InputError(f"{log.table.name}: the file has changed since it was read; read it again")
    return Changes.of(log, result)


def _patch(log: Record, changes: Changes) -> Patch:
    positions = {
        name: index for index, name in enumerate(log.numbers.columns) if changes.values.counts[index]
    }
    patch = Patch(changes.values, positions, log.numbers.mark_in_use)
    if changes.examples is None:
        return patch
    # Valid rewards look like the others in their column.
    examples = pl.Series(changes.examples)
    for name in positions:
        dtype = log.table.schema.get(name, pl.Int64())
        if dtype == pl.String:
            texts = log.table.collect(log.table.frame.select(named(name)).head(_SPELT_ROWS)).to_series()
            patch.spellings[name] = Spelling.like(texts, log.numbers(texts), patch.mark)
        elif (dtype.is_numeric() or dtype == pl.Boolean) and _holds(dtype, examples):
            patch.types[name] = dtype
    return patch


def _holds(dtype: pl.DataType, values: pl.Series) -> bool:
    return bool(values.cast(dtype, strict=False).cast(pl.Float64).eq_missing(values).all())


def _converted(log: Record, changes: Changes) -> tuple[Patch, pl.LazyFrame]:
    """For a copy in another format, where even unchanged rewards should be numbers rather than text."""
    patch = _patch(log, changes)
    if _has_words_for_rewards(log):
        return patch, log.table.patched(patch)
    positions = {
        name: index
        for index, name in enumerate(log.numbers.columns)
        if name in patch.columns or log.table.schema[name] == pl.String
    }
    if changes.examples is not None and _holds(pl.Int64(), pl.Series(changes.examples)):
        patch.types.update((name, pl.Int64()) for name in positions if _spells_whole_numbers(log, name))
    patch = replace(patch, positions=positions, mark=".")
    return patch, log.table.patched(patch, log.numbers)


def _spells_whole_numbers(log: Record, column: str) -> bool:
    if log.table.schema.get(column) != pl.String:
        return False
    whole = log.table.text(column).str.contains(r"^\s*(-?\d{1,15})?\s*$").all()
    return bool(log.table.collect(log.table.frame.select(whole)).item())


def _has_words_for_rewards(log: Record) -> bool:
    """A filtered or skipped row may hold one, which a column of numbers would lose."""
    texts = [name for name in log.layout.rewards if log.table.schema[name] == pl.String]
    if not texts or not (log.reading["where"] or log.reading["skip_actions"] is not None):
        return False
    return any(
        (batch[name].filter(log.numbers(batch[name]).is_null()).str.strip_chars() != "").any()
        for batch in log.table.batches(texts)
        for name in texts
    )


def _write_table(log: Record, changes: Changes, draft: Path) -> list[str]:
    table, sheet = log.table, None
    if _same_format(log, draft):
        patch, sheet = _patch(log, changes), getattr(table, "sheet", None)
        notes = table.rewrite(patch, draft)
    else:
        patch, frame = _converted(log, changes)
        notes = table.widened(patch)
        if isinstance(table, Pandas) and format_of(draft) == "parquet":
            table.write_parquet(frame, patch.columns, draft)
        else:
            write_frame(frame, draft)
            notes += table.conversion_notes()
        if log.exact:
            notes.append("this file reads as a log, not an exact game: give its range and radii")
    if patch.columns:
        _read_back(log, patch, draft, sheet)
    return notes


def _write_means(model: Model, means: Floats, draft: Path) -> list[str]:
    if np.count_nonzero(model.statistics.counts) < math.prod(model.shape):
        raise InputError(f"{draft.name}: an .nfg file needs every payoff, but some were never played")
    payoffs = model.on_grid(means, model.statistics.number)[0, 0]
    if model.reward_columns < len(model.action_counts):
        # Adding 0 turns -0 into 0.
        payoffs = payoffs * [1, -1] + 0.0
    write_nfg(draft, payoffs, model.labels.players, model.labels.actions)
    if model.statistics.counts.max() > 1:
        return ["the file holds each joint action's mean rewards, not the plays"]
    return []


def _read_back(log: Record, patch: Patch, draft: Path, sheet: str | None) -> None:
    """The values verified are the values written only if the file gives every one of them back."""
    table = open_table(draft, expected_columns(log.reading), sheet)
    columns = [name if name in table.schema else table.require(name) for name in patch.columns]
    numbers = Numbers(table, columns, patch.mark)

    def matches(batch: pl.DataFrame) -> int:
        start, stop = batch[ROW][0], batch[ROW][-1] + 1
        wanted = patch.values(start, stop)
        if len(batch) < stop - start:
            # Blank rows were left out.
            wanted = wanted[batch[ROW].to_numpy() - start]
        return sum(
            int(np.count_nonzero(numbers(batch[column]).to_numpy() == values))
            for column, values in zip(columns, wanted.T, strict=True)
        )

    found = sum(overlapped(matches, filter(len, table.batches(columns))))
    if lost := patch.source.counts.sum() - found:
        raise InputError(f"{draft.name}: {lost:,} rewards did not read back as written, so nothing was saved")
