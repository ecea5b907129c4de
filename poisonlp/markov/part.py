"""One reward's share of a problem, as flat arrays over the cells. The shares are independent."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.columns import HIGH, LOW, Columns, columns_of
from poisonlp.markov.problem import Problem
from poisonlp.markov.rooms import row_rooms

# This many units from the data, rounding would swamp the margin's tolerance, so no attack goes further.
FAR = 1e6


@dataclass(frozen=True, eq=False)
class Intervals:
    """Each cell's mean, how far the attacker can move it, and the interval that a learner puts round it.

    lo and hi cut the intervals; they are infinite when unclipped.
    """

    means: Floats
    floor: Floats
    ceiling: Floats
    rho: Floats
    lo: float
    hi: float

    def low(self, means: Floats, cells: Any = ...) -> Floats:
        return np.maximum(means - self.rho[cells], self.lo)

    def high(self, means: Floats, cells: Any = ...) -> Floats:
        return np.minimum(means + self.rho[cells], self.hi)

    @cached_property
    def mirrored(self) -> "Intervals":
        """The same for the negated reward."""
        return Intervals(-self.means, -self.ceiling, -self.floor, self.rho, -self.hi, -self.lo)


@dataclass(frozen=True, eq=False)
class Part:
    """weights: (cells,), the cost weight of one edited reward. counts: (cells,)."""

    problem: Problem
    payee: int
    columns: Columns
    intervals: Intervals
    counts: Floats
    weights: Floats

    @classmethod
    def of(cls, problem: Problem, payee: int) -> Self:
        model = problem.model
        lo, hi = problem.reward_range[payee].tolist()
        means, rho = model.rewards[..., payee].ravel(), model.rho[..., payee].ravel()
        counts = model.counts.ravel().astype(float)
        floor, ceiling = np.full(len(means), lo), np.full(len(means), hi)
        if problem.options.restricted:
            floor, ceiling = (means + side * _mean_room(problem, payee, side) for side in (-1, 1))
        if not counts.all():
            # An unvisited cell is a fixed interval that covers the whole range.
            far = FAR * max(model.magnitudes[payee], problem.margin)
            low, high = (lo if lo > -np.inf else min(hi, 0) - far), (hi if hi < np.inf else max(lo, 0) + far)
            means, floor, ceiling = (np.where(counts, x, (low + high) / 2) for x in (means, floor, ceiling))
            rho = np.where(counts, rho, (high - low) / 2)
        edges = (lo, hi) if problem.options.intervals == "clipped" else (-np.inf, np.inf)
        weights = np.ones(len(means)) if problem.weights is None else problem.weights[..., payee].ravel()
        intervals = Intervals(means, floor, ceiling, rho, *edges)
        return cls(problem, payee, columns_of(problem.pattern, payee), intervals, counts, weights)

    def within(self, floor: Floats, ceiling: Floats) -> Self:
        """The same part with less freedom."""
        old = self.intervals
        floor, ceiling = np.maximum(old.floor, floor), np.minimum(old.ceiling, ceiling)
        return replace(self, intervals=replace(old, floor=floor, ceiling=ceiling))

    def narrowed(self, reach: Floats | float = np.inf) -> Self:
        """Without the moves that cannot help, and those beyond reach."""
        means, needed = self.intervals.means, self.columns.needed
        reach = np.minimum(reach, FAR * self.unit)
        return self.within(means - reach * needed[HIGH], means + reach * needed[LOW])

    @cached_property
    def tolerance(self) -> float:
        """What counts as a tie: a fraction of what the certificate allows."""
        return self.problem.certificate.tolerances[self.payee] / 4

    @cached_property
    def centre(self) -> float:
        seen = self.intervals.means[self.counts > 0]
        return float(seen.max() + seen.min()) / 2 if seen.size else 0.0

    @cached_property
    def unit(self) -> float:
        """The size of a typical move, by which programs are scaled."""
        seen, intervals = self.counts > 0, self.intervals
        sizes = np.abs(intervals.means[seen] - self.centre) + intervals.rho[seen]
        width = float(np.ptp(self.problem.reward_range[self.payee]))
        return min(width, max(sizes.max(initial=0), self.problem.margin))

    @cached_property
    def value_ranges(self) -> Floats:
        """(H, 2): the least that L and the most that U can be at each step, the absorbing state included."""
        model, intervals, policy = self.problem.model, self.intervals, self.columns.policy
        lows, highs = (
            intervals.low(intervals.floor[policy], policy),
            intervals.high(intervals.ceiling[policy], policy),
        )
        rewards = np.c_[
            -lows.min(axis=1, where=model.active, initial=np.inf),
            highs.max(axis=1, where=model.active, initial=-np.inf),
        ]
        rewards = (
            np.maximum(rewards, 0)
            if model.successors[:, -1].any()
            else np.where(rewards > -np.inf, rewards, 0)
        )
        totals = rewards[::-1].cumsum(axis=0)[::-1] / (1 - (model.discount or 0))
        return totals * [-1, 1]

    @cached_property
    def linked_pairs(self) -> tuple[Ints, Ints]:
        """The winners and the losers, flat, of the pairs that have a future. They come first."""
        linked = self.problem.model.linked_steps
        count = self.columns.at(linked - 1).stop if linked else 0
        return self.columns.winners[:count].ravel(), self.columns.losers[:count].ravel()

    @cached_property
    def separation(self) -> Floats:
        """(K, r): the total variation between the two transition balls of each pair; 0 if they overlap."""
        model, (winners, losers) = self.problem.model, self.linked_pairs
        separation = np.zeros(self.columns.rivals.shape)
        if len(winners):
            tau = model.tau.ravel()
            distance = abs(model.centres[winners] - model.centres[losers]).sum(axis=1)
            separation.ravel()[: len(winners)] = np.maximum(distance - tau[winners] - tau[losers], 0) / 2
        return separation

    @cached_property
    def least_gaps(self) -> Floats:
        """(K, r): by how much each winner's reward must beat its loser's, even with the kindest future."""
        model, apart = self.problem.model, self.separation > 0
        gaps = np.full(apart.shape, self.problem.margin)
        if apart.any() and model.discount != 0:
            following = self.columns.winners[apart] // model.counts[0].size + model.next_step(0)
            spans = np.ptp(self.value_ranges, axis=1)[following]
            gaps[apart] -= model.next_weight * self.separation[apart] * spans
        return gaps

    @cached_property
    def best_gaps(self) -> Floats:
        """(K, r): the most that each winner's reward can beat its loser's."""
        intervals, winners, losers = self.intervals, self.columns.winners, self.columns.losers
        gaps = intervals.low(intervals.ceiling[winners], winners) - intervals.high(
            intervals.floor[losers], losers
        )
        endless = np.isinf(self.problem.reward_range[self.payee])
        hopeless = (endless[LOW] & (self.counts[winners] == 0)) | (endless[HIGH] & (self.counts[losers] == 0))
        return np.where(hopeless, -np.inf, gaps)

    @cached_property
    def blocked(self) -> Bools:
        """(K, r): the pairs that no attack can satisfy. Any one proves infeasibility."""
        return (self.best_gaps == -np.inf) | (self.best_gaps < self.least_gaps - self.tolerance)

    @cached_property
    def shared_mass(self) -> sparse.csr_array:
        """(linked pairs, S + 1): the mass that both cells of a pair surely send to each successor."""
        model = self.problem.model
        sure = model.centres.copy()
        sure.data = np.maximum(
            sure.data - np.repeat(model.tau.ravel()[: sure.shape[0]] / 2, np.diff(sure.indptr)), 0
        )
        winners, losers = self.linked_pairs
        return sure[winners].minimum(sure[losers])


def _mean_room(problem: Problem, payee: int, direction: int) -> Floats:
    cells, rooms, copies = row_rooms(problem, payee, direction)
    counts = problem.model.counts.ravel()
    return np.bincount(cells, rooms * copies, len(counts)) / np.maximum(counts, 1)
