"""Arrays that fall into runs of consecutive entries, such as the cells of each node."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from poisonlp.arrays import Floats, Ints


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """arange(start, start + length) for each pair, joined."""
    ends = lengths.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + (starts + lengths - ends).repeat(lengths)


def sums_by(groups: Ints, values: np.ndarray, size: int = 0) -> Floats:
    """The sum of the values in each group."""
    return np.bincount(groups, values, size).astype(float, copy=False)


def distinct(values: Ints) -> Ints:
    """Sorted. NumPy's `unique` hashes whole numbers, which is many times slower than sorting them."""
    values = np.sort(values)
    return values[Segments.of_equal(values).first]


def union(first: Ints, second: Ints) -> Ints:
    return distinct(np.concatenate([first, second]))


@dataclass(frozen=True, eq=False)
class Segments:
    """Run k is start[k] : start[k + 1]. None is empty."""

    start: Ints

    @classmethod
    def of_lengths(cls, lengths: Ints) -> Self:
        return cls(np.concatenate([[0], lengths.cumsum()]))

    @classmethod
    def of_equal(cls, *keys: np.ndarray) -> Self:
        """A run ends where any key changes."""
        changes = np.zeros(len(keys[0]) + 1, bool)
        changes[0] = changes[-1] = True
        for key in keys:
            changes[1:-1] |= key[1:] != key[:-1]
        return cls(changes.nonzero()[0])

    def __len__(self) -> int:
        return len(self.start) - 1

    @cached_property
    def first(self) -> Ints:
        return self.start[:-1]

    @cached_property
    def lengths(self) -> Ints:
        return self.start[1:] - self.first

    @cached_property
    def owner(self) -> Ints:
        """Each entry's run."""
        return np.arange(len(self)).repeat(self.lengths)

    @cached_property
    def position(self) -> Ints:
        """Each entry's place within its run."""
        return np.arange(self.start[-1]) - self.first.repeat(self.lengths)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Each run's value, at each of its entries."""
        return values.repeat(self.lengths)

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.first)

    def max(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self.first)

    def min(self, values: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(values, self.first)

    def argmax(self, values: np.ndarray) -> Ints:
        """The first entry of each run that has its greatest value."""
        if len(values) == len(self):
            return self.first
        greatest = (~(values < self.spread(self.max(values)))).nonzero()[0]
        return greatest[greatest.searchsorted(self.first)]

    def argsort(self, values: np.ndarray) -> Ints:
        """The order that sorts each run."""
        order = values.argsort()
        # Narrow integers get a radix sort.
        return order[self.owner[order].astype(np.min_scalar_type(len(self))).argsort(kind="stable")]

    def running_sum(self, values: Floats) -> Floats:
        """Within each run. It adds by doubling, so that one run's large values never round another's."""
        sums, distance, longest = values.astype(float), 1, self.lengths.max(initial=0)
        while distance < longest:
            sums[distance:] += np.where(self.position[distance:] >= distance, sums[:-distance], 0)
            distance *= 2
        return sums
