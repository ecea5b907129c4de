"""Plays to statistics: counts, mean rewards and sparse transitions, one part of the log at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.data.plays import End, Plays
from poisonlp.data.rows import Names
from poisonlp.data.values import index_type
from poisonlp.logs.record import Record
from poisonlp.markov.model.labels import Labels
from poisonlp.markov.model.limits import require_cells, require_transitions
from poisonlp.markov.model.statistics import Samples, Statistics
from poisonlp.segments import distinct, union

_CHUNK = 1 << 18
# A grid with at least this many plays for each cell is listed whole, which saves a pass over the log.
_PLAYS_PER_CELL = 16


def sums_by_entry(entries: Ints, values: Floats | None, size: int, origins: Floats | None = None) -> Floats:
    """Each entry's count, or the sum of its values less its origin. Chunks are faster, and round less."""
    totals, step = np.zeros(size), max(_CHUNK, size)
    for start in range(0, len(entries), step):
        chunk = entries[start : start + step].astype(np.intp, copy=False)
        terms = None if values is None else values[start : start + step]
        if terms is not None and origins is not None:
            terms = terms - origins.take(chunk)
        totals += np.bincount(chunk, terms, size)
    return totals


@dataclass(frozen=True)
class Horizon:
    """How steps link up. ends: what an episode that stops early means, if no column says.

    Unless the log is `episodic`, it is a bag of transitions, and one with a next state is no episode's end.
    """

    steps: int
    discounted: bool
    ends: str | None
    episodic: bool

    @property
    def has_future(self) -> bool:
        return self.discounted or self.steps > 1

    def continuing(self, plays: Plays) -> Bools:
        """The plays that have a next step in the model."""
        if self.discounted:
            return np.ones(len(plays), bool)
        steps = plays.steps % self.steps if plays.steps.max() >= self.steps else plays.steps
        return steps < self.steps - 1

    def stops_early(self, plays: Plays) -> Bools:
        """The plays after which an episode stops, with no column to say why."""
        return (plays.ends == End.UNSAID) & self.continuing(plays)

    def unexplained(self, plays: Plays) -> Bools:
        """Those of them for which the reason matters."""
        stops = self.stops_early(plays)
        return stops & (plays.following < 0) if self.discounted else stops

    def successors(self, plays: Plays, absorbing: int) -> Ints:
        """Each play's next state, or a negative number if it has none or none was seen."""
        ended = plays.ends == End.TERMINATED
        if self.ends == "terminal":
            stops = plays.ends == End.UNSAID
            ended |= stops if self.episodic else stops & (plays.following < 0)
        return np.where(self.continuing(plays), np.where(ended, np.int32(absorbing), plays.following), -1)


@dataclass(frozen=True, eq=False)
class Grid:
    """Where a log's plays lie on a model's grid. states: the model's number for each of the log's."""

    names: Names
    labels: Labels
    states: Ints

    def numbers(self, plays: Plays) -> Ints:
        """Steps past the horizon wrap round, which pools them or cuts them into windows."""
        shape = self.labels.shape
        numbers: Ints = plays.steps.astype(index_type(math.prod(shape)))
        if plays.steps.max() >= shape[0]:
            numbers %= shape[0]
        numbers *= shape[1]
        numbers += plays.states
        if self.labels.actions == self.names.actions:
            numbers *= math.prod(shape[2:])
            numbers += plays.joint
            return numbers
        for size, actions in zip(
            shape[2:], self.names.actions_among(self.labels.actions, plays.joint), strict=True
        ):
            numbers *= size
            numbers += actions
        return numbers


@dataclass(frozen=True, eq=False)
class SampleParts:
    """The plays as samples of the cells with these numbers. A part is read only when it is asked for."""

    plays: Iterable[Plays]
    grid: Grid
    listed: Ints

    @cached_property
    def _entry_of_number(self) -> Ints | None:
        """A table, where that is not much larger than the list, since searching is several times slower."""
        size = math.prod(self.grid.labels.shape)
        if size > max(_CHUNK, _PLAYS_PER_CELL * len(self.listed)):
            return None
        entries = np.zeros(size, np.int32)
        entries[self.listed] = np.arange(len(self.listed))
        return entries

    def of(self, plays: Plays) -> Samples:
        entries = self.grid.numbers(plays)
        if len(self.listed) < math.prod(self.grid.labels.shape):
            table = self._entry_of_number
            entries = self.listed.searchsorted(entries) if table is None else table.take(entries)
        return Samples(entries, plays.rewards, plays.locked if plays.locked.size else None)

    def __iter__(self) -> Iterator[Samples]:
        return map(self.of, self.plays)

    def __reduce__(self) -> tuple[type, tuple[list[Samples]]]:
        return list, (list(self),)


def estimate(log: Record, grid: Grid, horizon: Horizon, hint: str) -> Statistics:
    parts = SampleParts(log.parts, grid, listed_cells(log, grid))
    shape, size = grid.labels.shape, len(parts.listed)
    # The model's number for each of the log's states, and then for the end.
    renumbered = np.append(grid.states, shape[1])
    in_memory = []
    counts = np.zeros(size)
    starts = np.zeros(shape[1])
    moves = sparse.csr_array((size, shape[1] + 1))
    origins, totals = np.zeros((2, log.reward_count, size))
    for plays in log.parts:
        samples = parts.of(plays)
        entries, unseen = samples.entry, counts == 0
        counts += sums_by_entry(entries, None, size)
        _note_origins(origins, unseen & (counts > 0), samples)
        for total, origin, rewards in zip(totals, origins, plays.rewards.T, strict=True):
            total += sums_by_entry(entries, rewards, size, origin)
        if horizon.has_future:
            successors = horizon.successors(plays, absorbing=len(grid.states))
            found = _count_moves(entries, successors, size, len(renumbered))
            moves += sparse.csr_array((found.data, renumbered[found.indices], found.indptr), moves.shape)
            require_transitions(moves.nnz, hint)
        if horizon.discounted:
            starts += np.bincount(plays.states[plays.steps == 0], minlength=shape[1])
        if not log.streamed:
            in_memory.append(samples)
    never_entered = np.bincount(moves.indices, minlength=shape[1])[: shape[1]] == 0
    if log.steps == 1 and never_entered.sum() == 1:
        # Each row of a bag of transitions counts as a start, unless all must come from one state.
        starts = never_entered.astype(float)
    observed = moves.sum(axis=1)
    moves.data /= np.repeat(observed, np.diff(moves.indptr))
    return Statistics(
        shape,
        parts.listed,
        counts.astype(np.int64),
        (origins + totals / np.maximum(counts, 1)).T,
        moves,
        observed.astype(np.int64),
        starts if horizon.discounted else None,
        parts if log.streamed else in_memory,
    )


def _note_origins(origins: Floats, new: Bools, samples: Samples) -> None:
    """Sums are taken from one of the cell's own rewards, so equal rewards have exactly that mean."""
    for start in range(0, len(samples.entry), _CHUNK):
        if not new.any():
            return
        entries = samples.entry[start : start + _CHUNK]
        rows = np.flatnonzero(new[entries])
        origins[:, entries[rows]] = samples.rewards[start + rows].T
        new[entries[rows]] = False


def listed_cells(log: Record, grid: Grid) -> Ints:
    """The numbers of the cells that were played, or of all."""
    size = math.prod(grid.labels.shape)
    if size * _PLAYS_PER_CELL <= log.plays:
        return np.arange(size)
    listed = np.zeros(0, np.int64)
    for plays in log.parts:
        listed = union(listed, distinct(grid.numbers(plays)))
        require_cells(len(listed))
    return listed


def _count_moves(entries: Ints, successors: Ints, size: int, width: int) -> sparse.csr_array:
    keys: Ints = entries.astype(index_type(size * width))
    keys *= width
    keys += successors
    keys, repeats = np.unique(keys[successors >= 0], return_counts=True)
    return sparse.csr_array((repeats.astype(float), np.divmod(keys, width)), (size, width))
