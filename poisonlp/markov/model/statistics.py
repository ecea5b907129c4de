"""The sufficient statistics of a log, for the cells of which anything is known."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.model.cells import positions
from poisonlp.segments import sums_by


@dataclass(frozen=True, eq=False)
class Samples:
    """Some logged plays: each one's entry in the statistics (plays,), and its rewards (plays, n).

    locked: (plays, 1) or (plays, n), the rewards that must not change.
    """

    entry: Ints
    rewards: Floats
    locked: Bools | None = None

    def is_locked(self, player: int) -> Bools:
        if self.locked is None:
            return np.zeros(len(self.entry), bool)
        return self.locked[:, min(player, self.locked.shape[1] - 1)]


@dataclass(frozen=True, eq=False)
class Statistics:
    """One entry for each listed cell, in the order of `number`, its place on a grid of this shape.

    means: (entries, n). A zero-sum game may carry the first player's alone.
    transitions: (entries, S + 1), where successor S ends the episode. A row sums to 1, or is empty.
    starts: (S,), how many episodes began in each state, if the log shows that.
    samples: the plays, in parts that may stay on disk. Without them, a cell is N equal rows.
    """

    shape: tuple[int, ...]
    number: Ints
    counts: Ints
    means: Floats
    transitions: sparse.csr_array
    transition_counts: Ints
    starts: Floats | None = None
    samples: Iterable[Samples] | None = None

    @cached_property
    def visited(self) -> Bools:
        return self.counts > 0

    @property
    def node_keys(self) -> Ints:
        """Each entry's step·S + state."""
        return self.number // math.prod(self.shape[2:])

    def actions(self, player: int) -> Ints:
        return self.number // math.prod(self.shape[player + 3 :]) % self.shape[player + 2]

    def rows(self) -> Iterator[tuple[Ints, Floats]]:
        """In parts: each play's entry and rewards. Without samples, each visited cell's means stand once."""
        if self.samples is None:
            visited = np.flatnonzero(self.counts)
            yield visited, self.means[visited]
        for part in self.samples or ():
            yield part.entry, part.rewards

    def pooled(self, observed: Bools) -> Self:
        """The steps as one. `observed` marks the entries whose transitions count."""
        number, entry = np.unique(self.number % math.prod(self.shape[1:]), return_inverse=True)

        def shares(weights: Ints) -> sparse.csr_array:
            totals = sums_by(entry, weights)[entry]
            return sparse.csr_array((weights / np.maximum(totals, 1), (entry, np.arange(len(entry)))))

        transition_counts = np.where(observed, self.transition_counts, 0)
        transitions = shares(transition_counts) @ self.transitions
        transitions.eliminate_zeros()
        transitions.sort_indices()
        first_step = self.node_keys < self.shape[1]
        starts = sums_by(self.node_keys[first_step], self.counts[first_step], self.shape[1])
        return replace(
            self,
            shape=(1, *self.shape[1:]),
            number=number,
            counts=sums_by(entry, self.counts).astype(np.int64),
            means=shares(self.counts) @ self.means,
            transitions=transitions,
            transition_counts=sums_by(entry, transition_counts).astype(np.int64),
            starts=starts if self.starts is None else self.starts,
            samples=self._renumbered(entry),
        )

    def with_transitions(self, numbers: Ints, transitions: sparse.csr_array) -> Self:
        """These cells' transitions in place of all the logged ones. Cells that were not listed join."""
        number = np.union1d(self.number, numbers)
        entry, counts = positions(number, self.number), np.zeros(len(number), np.int64)
        means = np.zeros((len(number), self.means.shape[1]))
        counts[entry], means[entry] = self.counts, self.means
        places = np.ones(len(numbers)), (positions(number, numbers), np.arange(len(numbers)))
        placed = sparse.csr_array(places, (len(number), len(numbers))) @ transitions
        placed.sort_indices()
        return type(self)(
            self.shape, number, counts, means, placed, counts, self.starts, self._renumbered(entry)
        )

    def _renumbered(self, entry: Ints) -> Iterable[Samples] | None:
        return None if self.samples is None else _Renumbered(self.samples, entry)


@dataclass(frozen=True, eq=False)
class _Renumbered:
    parts: Iterable[Samples]
    entry: Ints

    def __iter__(self) -> Iterator[Samples]:
        return (replace(part, entry=self.entry[part.entry]) for part in self.parts)
