"""Plays to a model: counts, mean rewards and sparse transitions, added up one part of the log at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.data.plays import End, Plays
from poisonlp.markov.model import Samples
from poisonlp.markov.validation import require_size

_CHUNK = 1 << 18


def cell_numbers(plays: Plays, shape: tuple[int, ...]) -> Ints:
    """Steps past the horizon wrap round, which pools them or cuts them into windows."""
    cells = plays.steps % shape[0] if plays.steps.max() >= shape[0] else plays.steps.copy()
    cells *= shape[1]
    cells += plays.states
    cells *= math.prod(shape[2:])
    cells += plays.joint
    return cells


def sums_by_cell(cells: Ints, values: Floats | None, size: int, origins: Floats | None = None) -> Floats:
    """Each cell's count, or the sum of its values less its origin. Chunks are faster, and round less."""
    totals, step = np.zeros(size), max(_CHUNK, size)
    for start in range(0, len(cells), step):
        chunk = cells[start : start + step].astype(np.intp, copy=False)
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

    def continuing(self, plays: Plays) -> Bools:
        """The plays that have a next step in the model."""
        if self.discounted:
            return np.ones(len(plays), bool)
        steps = plays.steps % self.steps if plays.steps.max() >= self.steps else plays.steps
        return steps < self.steps - 1

    def unexplained(self, plays: Plays) -> Bools:
        stops = (plays.ends == End.UNSAID) & self.continuing(plays)
        return stops & (plays.following < 0) if self.discounted else stops

    def successors(self, plays: Plays, absorbing: int) -> Ints:
        """Each play's next state, or a negative number if it has none or none was seen."""
        ended = plays.ends == End.TERMINATED
        if self.ends == "terminal":
            ended |= (plays.ends == End.UNSAID) & (self.episodic | (plays.following < 0))
        return np.where(self.continuing(plays), np.where(ended, np.int32(absorbing), plays.following), -1)


@dataclass(frozen=True, eq=False)
class Tally:
    """Shaped as `Model.from_arrays` takes them."""

    counts: Floats
    rewards: Floats
    transitions: sparse.csr_array
    transition_counts: Floats


def tally(parts: Iterable[Plays], shape: tuple[int, ...], horizon: Horizon, states: Ints, hint: str) -> Tally:
    """`states` gives the model's number for each of the log's; they differ only in states never played in."""
    size, width = math.prod(shape), shape[1] + 1
    counts, moves = np.zeros(size), sparse.csr_array((size, width))
    origins, totals = np.empty((2, 0, size))
    for plays in parts:
        cells = cell_numbers(plays, shape)
        if not origins.size:
            # Sums are taken from one of the cell's own rewards, so equal rewards have exactly that mean.
            origins, totals = np.zeros((2, plays.rewards.shape[1], size))
            origins[:, cells[:_CHUNK]] = plays.rewards[:_CHUNK].T
        counts += sums_by_cell(cells, None, size)
        for total, origin, rewards in zip(totals, origins, plays.rewards.T, strict=True):
            total += sums_by_cell(cells, rewards, size, origin)
        if horizon.discounted or horizon.steps > 1:
            found = _count_moves(cells, horizon.successors(plays, len(states)), size, len(states) + 1)
            indices = np.r_[states, shape[1]][found.indices]
            moves += sparse.csr_array((found.data, indices, found.indptr), moves.shape)
            require_size(shape, moves.nnz, hint)
    observed = moves.sum(axis=1)
    moves.data /= np.repeat(observed, np.diff(moves.indptr))
    means = (origins + totals / np.maximum(counts, 1)).T
    return Tally(counts.reshape(shape), means.reshape(*shape, -1), moves, observed.reshape(shape))


def _count_moves(cells: Ints, successors: Ints, size: int, width: int) -> sparse.csr_array:
    keys: Any = cells.astype(np.int32 if size * width < 2**31 else np.int64)
    keys *= width
    keys += successors
    keys, repeats = np.unique(keys[successors >= 0], return_counts=True)
    return sparse.csr_array((repeats.astype(float), np.divmod(keys, width)), (size, width))


class StreamedSamples(Samples):
    """Samples that stay on disk, in `parts`. They are loaded only if something asks for a whole array."""

    def __init__(self, parts: Iterable[Samples] = (), **arrays: Any) -> None:
        vars(self).update(arrays, parts=parts)

    parts: Iterable[Samples]

    @cached_property
    def cells(self) -> Ints:  # type: ignore[override]
        return np.concatenate([part.cells for part in self.parts])

    @cached_property
    def rewards(self) -> Floats:  # type: ignore[override]
        return np.concatenate([part.rewards for part in self.parts])

    def __repr__(self) -> str:
        return "StreamedSamples()"

    def __reduce__(self) -> tuple[type, tuple[Ints, Floats]]:
        return Samples, (self.cells, self.rewards)


@dataclass(frozen=True, eq=False)
class SampleParts:
    plays: Iterable[Plays]
    shape: tuple[int, ...]

    def __iter__(self) -> Iterator[Samples]:
        for plays in self.plays:
            yield Samples(cell_numbers(plays, self.shape), plays.rewards)
