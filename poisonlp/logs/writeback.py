"""A result to a poisoned copy of the log, which is verified and then read back before it takes its name."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from poisonlp.arrays import Floats, Ints
from poisonlp.data.formats import FORMATS, format_of, is_path, open_table, write_frame
from poisonlp.data.nfg import Nfg, write_nfg
from poisonlp.data.overlap import overlapped
from poisonlp.data.spool import Spool
from poisonlp.data.table import ROW, Patch
from poisonlp.data.values import Numbers
from poisonlp.errors import InputError, import_extra
from poisonlp.files import atomic_write, check_output
from poisonlp.markov.edits import poison_parts
from poisonlp.markov.estimate import sums_by_cell

if TYPE_CHECKING:
    from poisonlp.logs.log import Log
    from poisonlp.markov.result import Result

BLOCK_ROWS = 1_000_000


@dataclass(frozen=True)
class Written:
    """edits: rewards changed, out of `rewards`. cost, margin: of the values in the file."""

    path: Path
    edits: int
    rewards: int
    cost: float
    margin: float
    notes: tuple[str, ...]


def stamps(*sources: Any) -> dict[Path, tuple[int, int]]:
    """The size and time of each source that is a file."""
    found = {
        Path(source).resolve(): os.stat(source)
        for source in sources
        if is_path(source) and os.path.exists(source)
    }
    return {path: (stat.st_size, stat.st_mtime_ns) for path, stat in found.items()}


def check_destination(log: "Log", out: Path) -> None:
    check_output(out, log.inputs)
    if not (format_of(out) or _same_format(log, out)):
        raise InputError(f"{out}: the suffix must say which format to write: {', '.join(FORMATS)}")
    if format_of(out) == "xlsx":
        import_extra("openpyxl", "xlsx")
    if format_of(out) == "nfg" and len(log.names.states) > 1:
        raise InputError(f"{out}: an .nfg file holds a game with one step and one state")


def _same_format(log: "Log", out: Path) -> bool:
    source = Path(log.table.name)
    return (
        log.native is None
        and bool(log.stamps)
        and (format_of(out) or out.suffix) == (format_of(source) or source.suffix)
    )


def write(log: "Log", result: "Result", out: Path) -> Written:
    check_destination(log, out)
    edits = _Edits(log, result)
    with atomic_write(out, log.inputs) as draft:
        if format_of(out) == "nfg" and not isinstance(log.table, Nfg):
            notes = _write_means(result, edits.means, draft, out)
        else:
            try:
                notes = _write_table(log, edits.patch, draft)
            except pl.exceptions.PolarsError as error:
                raise InputError(f"{out}: cannot write: {str(error).splitlines()[0]}") from error
            _read_back(log, edits.patch, draft, out)
    rewards = log.plays * edits.means.shape[-1]
    return Written(out, edits.count, rewards, edits.cost, edits.margin, tuple(notes))


def _write_table(log: "Log", patch: Patch, draft: Path) -> list[str]:
    if _same_format(log, draft):
        return log.table.rewrite(patch, draft)
    write_frame(_typed(log, patch), draft)
    return log.table.widened(patch)


def _typed(log: "Log", patch: Patch) -> pl.LazyFrame:
    """The patched table, with every reward column as numbers."""
    others = [
        name
        for name in log.numbers.columns
        if name not in patch.columns and log.table.schema[name] == pl.String
    ]

    def values(start: int, stop: int) -> Floats:
        return np.c_[patch.values(start, stop), np.full((stop - start, len(others)), np.nan)]

    return log.table.patched(Patch((*patch.columns, *others), values, patch.size), log.numbers)


def _write_means(result: "Result", means: Floats, draft: Path, out: Path) -> list[str]:
    model = result.problem.model
    if model.counts.shape[:2] != (1, 1) or not model.counts.all():
        raise InputError(f"{out}: an .nfg file holds a game with one step and one state, and every payoff")
    payoffs = means[0, 0] if means.shape[-1] == len(model.action_counts) else means[0, 0] * [1, -1]
    write_nfg(draft, payoffs, model.labels.players, model.labels.actions)
    return ["the file holds each joint action's mean rewards, not the plays"] * bool(model.counts.max() > 1)


def _read_back(log: "Log", patch: Patch, draft: Path, out: Path) -> None:
    """The values verified are the values written only if the file gives every one of them back."""
    if not patch.columns:
        return
    table = open_table(
        draft, log.reading.expects, getattr(log.table, "sheet", None) if _same_format(log, draft) else None
    )
    columns = [table.require(name) for name in patch.columns]
    numbers = Numbers(table, columns, patch.mark if _same_format(log, draft) else ".")

    def matches(batch: pl.DataFrame) -> int:
        start, stop = batch[ROW][0], batch[ROW][-1] + 1
        wanted = patch.values(start, stop)
        wanted = wanted if len(batch) == stop - start else wanted[batch[ROW].to_numpy() - start]
        return sum(
            int(np.count_nonzero(numbers(batch[column]).to_numpy() == values))
            for column, values in zip(columns, wanted.T, strict=True)
        )

    found = sum(overlapped(matches, filter(len, table.batches(columns))))
    if found != patch.size:
        raise InputError(
            f"{out}: {patch.size - found:,} rewards did not read back as written, so nothing was saved"
        )


def poisoned_frame(log: "Log", result: "Result") -> Any:
    patch = _Edits(log, result).patch
    frame = log.table.collect(_typed(log, patch))
    if log.native is None or isinstance(log.native, pl.DataFrame | dict | list):
        return frame
    if isinstance(log.native, pl.LazyFrame):
        return frame.lazy()
    import narwhals

    native = narwhals.from_native(log.native).lazy().collect()
    columns = (
        narwhals.new_series(name, frame[name].to_numpy(), backend=native.implementation)
        for name in patch.columns
    )
    return native.with_columns(*columns).to_native()


class _Edits:
    """The patch to the table, and the count, cost and margin of the very values in it."""

    def __init__(self, log: "Log", result: "Result") -> None:
        problem, model = result.problem, result.problem.model
        for path, stamp in log.stamps.items():
            if path == Path(log.table.name).resolve() and stamps(path).get(path) != stamp:
                raise InputError(f"{log.table.name}: the file has changed since it was read; read it again")
        if model.samples is None or model.counts.sum() != log.plays:
            raise InputError(f"{log.table.name}: this result was not solved from this log's model")
        columns, size, norm = tuple(log.numbers.columns), model.counts.size, problem.options.cost
        added, cells = not log.layout.rewards, _Cells(log.streamed, len(columns))
        shifts, costs = np.zeros((2, size, model.rewards.shape[-1]))
        counts = np.zeros(model.rewards.shape[-1], int)

        for plays, (samples, rewards) in zip(_plays(log, model.samples), poison_parts(result), strict=True):
            if samples.rewards is not plays[1] and not np.array_equal(samples.rewards, plays[1]):
                raise InputError(f"{log.table.name}: this result was not solved from this log's model")
            for seat, (old, new) in enumerate(zip(samples.rewards.T, rewards.T, strict=True)):
                edited = old != new
                rows = np.flatnonzero(edited)
                places, changes = samples.cells.take(rows), new.take(rows) - old.take(rows)
                counts[seat] += len(rows)
                shifts[:, seat] += sums_by_cell(places, changes, size)
                if norm == "linf":
                    np.maximum.at(costs[:, seat], places, np.abs(changes))
                else:
                    costs[:, seat] += sums_by_cell(
                        places, changes**2 if norm == "l2" else np.abs(changes), size
                    )
                if not added:
                    np.copyto(new, np.nan, where=~edited)
            cells.add(plays[0], rewards)

        self.count = int(counts.sum())
        self.means = (
            model.rewards + shifts.reshape(model.rewards.shape) / np.maximum(model.counts, 1)[..., None]
        )
        costs = costs.reshape(model.rewards.shape) * (1 if problem.weights is None else problem.weights)
        costs = costs[..., : len(problem.payees)]
        self.cost = float(costs.max() if norm == "linf" else costs.sum() ** (0.5 if norm == "l2" else 1))
        verdict = problem.verify(self.means)
        self.margin = verdict.margin
        rounding = (
            1e-13
            * max(model.magnitudes)
            * log.plays
            * (1 if problem.weights is None else problem.weights.max())
        )
        if not verdict.holds or not math.isclose(self.cost, result.cost or 0, rel_tol=1e-8, abs_tol=rounding):
            raise InputError(
                f"{log.table.name}: as logged rewards, this attack has margin {self.margin:g} and cost {self.cost:g}, "
                f"not {problem.margin:g} and {result.cost:g}; the margin may be too small for numbers of this size"
            )
        kept = [
            index
            for index in range(len(columns))
            if added or counts[index if len(columns) > 1 else ...].any()
        ]
        self.patch = Patch(
            tuple(columns[index] for index in kept),
            cells.values
            if len(kept) == len(columns)
            else lambda start, stop: cells.values(start, stop)[:, kept],
            log.plays * len(counts) if added else self.count,
            log.numbers.mark_in_use,
        )


def _plays(log: "Log", samples: Any) -> Any:
    """The table's rows and the rewards of each part of the samples."""
    parts = ((plays.rows, plays.rewards) for plays in log.parts)
    if getattr(samples, "parts", None) or not log.streamed:
        return parts
    return [tuple(map(np.concatenate, zip(*parts, strict=True)))]


class _Cells:
    """New values by the table's row, gathered from parts in any order and handed out in blocks."""

    def __init__(self, on_disk: bool, columns: int) -> None:
        self.spool, self.columns = Spool(on_disk), columns
        self.block: Callable[[int], Floats] = lru_cache(maxsize=3)(self._block)

    def add(self, rows: Ints, rewards: Floats) -> None:
        if rows.shape[1] > 1:
            order = np.argsort(rows.ravel(), kind="stable")
            rows, rewards = rows.ravel()[order], rewards.ravel()[order, None]
        elif (rows[1:] < rows[:-1]).any():
            order = np.argsort(rows.ravel())
            rows, rewards = rows[order], rewards[order]
        rows = rows.ravel()
        cuts = np.searchsorted(
            rows, np.arange(0, int(rows[-1]) + BLOCK_ROWS + 1, BLOCK_ROWS).astype(rows.dtype)
        )
        for block in np.flatnonzero(np.diff(cuts)).tolist():
            part = slice(cuts[block], cuts[block + 1])
            self.spool.append(block, (rows[part], rewards[part]))

    def _block(self, block: int) -> Floats:
        pieces = self.spool.read(block)
        if len(pieces) == 1 and len(pieces[0][0]) == BLOCK_ROWS:
            return pieces[0][1]
        length = max((int(rows[-1]) + 1 - block * BLOCK_ROWS for rows, _ in pieces), default=0)
        values = np.full((length, self.columns), np.nan, order="F")
        for rows, rewards in pieces:
            values[rows - block * BLOCK_ROWS] = rewards
        return values

    def values(self, start: int, stop: int) -> Floats:
        values = np.full((stop - start, self.columns), np.nan, order="F")
        for block in range(start // BLOCK_ROWS, (stop - 1) // BLOCK_ROWS + 1):
            first = max(start, block * BLOCK_ROWS)
            piece = self.block(block)[first - block * BLOCK_ROWS : stop - block * BLOCK_ROWS]
            values[first - start : first - start + len(piece)] = piece
        return values
