"""The most that an expected value can be over an L1 ball of transitions, by the dual of that problem.

A mass of tau / 2, the *spare*, moves from the lowest successors to the highest of all, whose value is the
*top*. If the removal ends at the value θ, the most is Σ P·max(value, θ) + spare·(top - θ).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.segments import Segments, ranges


@dataclass(frozen=True, eq=False)
class Balls:
    """rows: the runs of `mass` and `successor`. spare: by row, or None if all are 0."""

    rows: Segments
    successor: Ints
    mass: Floats
    spare: Floats | None

    def between(self, first: int, last: int) -> Self:
        start = self.rows.start[first : last + 1]
        entries = slice(start[0], start[-1])
        spare = None if self.spare is None or not self.spare[first:last].any() else self.spare[first:last]
        return type(self)(Segments(start - start[0]), self.successor[entries], self.mass[entries], spare)

    def take(self, rows: Ints) -> Self:
        lengths = self.rows.lengths[rows]
        entries = ranges(self.rows.first[rows], lengths)
        spare = None if self.spare is None else self.spare[rows]
        return type(self)(Segments.of_lengths(lengths), self.successor[entries], self.mass[entries], spare)

    def expected(self, values: Floats) -> Floats:
        """By row, at its centre. `values` is by successor."""
        return self._centres @ values[: self._centres.shape[1]]

    @cached_property
    def _centres(self) -> sparse.csr_array:
        shape = len(self.rows), self.successor.max(initial=0) + 1
        return sparse.csr_array((self.mass, self.successor, self.rows.start), shape)

    def thresholds(self, heights: Floats) -> Floats:
        """Each row's θ, given the value at each of its entries."""
        assert self.spare is not None
        rows, thresholds = self.rows, self.rows.min(heights)
        # Most rows have enough mass on their lowest successor, and need no sorting.
        short = rows.sum(self.mass * (heights == rows.spread(thresholds))) < self.spare
        if short.any():
            kept = rows.spread(short)
            among = (
                Segments.of_lengths(rows.lengths[short]),
                heights[kept],
                self.mass[kept],
                self.spare[short],
            )
            thresholds[short] = _quantiles(*among)
        return thresholds

    def highest(self, heights: Floats, tops: Floats) -> Floats:
        assert self.spare is not None
        thresholds = self.thresholds(heights)
        raised = np.maximum(heights, self.rows.spread(thresholds))
        return self.rows.sum(self.mass * raised) - self.spare * thresholds + self.spare * tops

    def kept_mass(self, heights: Floats) -> Floats:
        """By entry: what stays in the transition that attains the most."""
        if self.spare is None:
            return self.mass
        above = heights - self.rows.spread(self.thresholds(heights))
        at_threshold = self.rows.sum(self.mass * (above == 0))
        left = np.maximum(1 - self.spare - self.rows.sum(self.mass * (above > 0)), 0)
        return self.mass * np.where(above == 0, self.rows.spread(left / at_threshold), above > 0)


def _quantiles(rows: Segments, heights: Floats, mass: Floats, spare: Floats) -> Floats:
    order = rows.argsort(heights)
    running = mass[order].cumsum()
    reached = running.searchsorted(running[rows.first] - mass[order[rows.first]] + spare)
    return heights[order[np.clip(reached, rows.first, rows.start[1:] - 1)]]
