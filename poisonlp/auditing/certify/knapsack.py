"""The changes that a tamperer can make, and the cheapest use of them to lower a weighted sum of gains."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.segments import Segments, ranges, sums_by


@dataclass(frozen=True, eq=False)
class Moves:
    """A *slot* is a cell and a direction: first every cell's fall, and then every cell's rise.

    Slot k holds the moves start[k] : start[k + 1], the most effective first. effect: how far a unit of cost
    shifts the cell's mean. capacity: the most that can be spent on the move. whole: a unit cannot be split.
    """

    start: Ints
    effect: Floats
    capacity: Floats
    whole: bool

    @property
    def cells(self) -> int:
        return len(self.start) // 2

    @cached_property
    def best_effects(self) -> Floats:
        """By slot; 0 if nothing can move."""
        best, filled = np.zeros(2 * self.cells), np.diff(self.start) > 0
        usable = np.where(self.capacity > 0, self.effect, 0)
        best[filled] = np.maximum.reduceat(usable, self.start[:-1][filled])
        return best

    def slots(self, cells: Ints, weights: Floats) -> Ints:
        """Those that lower a sum in which these cells have these weights."""
        return np.where(weights > 0, cells, cells + self.cells)


class Purchases(NamedTuple):
    """For each of several sums, the least cost of lowering it by its gap; infinite if past the limit.

    multiplier: what the last unit of cost buys. It is the proof that no less would do.
    """

    cost: Floats
    multiplier: Floats


def best_rates(sums: sparse.csr_array, moves: Moves) -> Floats:
    """By row: the most that one unit of cost can take off the sum."""
    rates = np.abs(sums.data) * moves.best_effects[moves.slots(sums.indices, sums.data)]
    return Segments(sums.indptr).max(rates)


def cheapest(sums: sparse.csr_array, gaps: Floats, rounding: Floats, moves: Moves, limit: float) -> Purchases:
    """`sums` has a row of weights for each gap. A gap counts as closed within its `rounding`."""
    needs = gaps - rounding
    cost, multiplier = np.full(len(gaps), np.inf), best_rates(sums, moves)
    with np.errstate(divide="ignore"):
        rows = np.flatnonzero((multiplier > 0) & (needs / multiplier <= limit))
    if not rows.size:
        return Purchases(cost, multiplier)
    offers = _Offers.of(sums[rows], gaps[rows], moves, limit)
    by_row = offers.by_row
    spent, gained = by_row.running_sum(offers.capacity), by_row.running_sum(offers.rate * offers.capacity)
    closes = gained >= by_row.spread(needs[rows])
    stops = closes | (spent > limit)
    last = by_row.argmax(stops)

    spent_before, gained_before = (
        np.where(last > by_row.first, each[last - 1], 0) for each in (spent, gained)
    )
    if moves.whole:
        total = spent_before + np.ceil((needs[rows] - gained_before) / offers.rate[last])
    else:
        total = spent_before + np.minimum(
            (gaps[rows] - gained_before) / offers.rate[last], offers.capacity[last]
        )
    cost[rows] = np.where(closes[last] & (total <= limit), total, np.inf)
    # Where even every move together is not enough, the multiplier 0 shows it.
    multiplier[rows] = np.where(stops[last], offers.rate[last], 0)
    return Purchases(cost, multiplier)


def closing_shifts(weights: sparse.csr_array, gap: float, moves: Moves, cost: float) -> Floats:
    """By cell: the shifts in the gains with which this cost closes the gap of one sum."""
    offers = _Offers.of(weights, np.array([gap]), moves, cost)
    bought = offers.rate * _filled(offers.capacity, cost)
    return sums_by(offers.cell, -_filled(bought, gap) / offers.weight, moves.cells)


def _filled(capacity: Floats, total: float) -> Floats:
    """How much of the total goes to each, if they are filled in order."""
    before = np.append(0, capacity[:-1].cumsum())
    return np.clip(total - before, 0, capacity)


@dataclass(frozen=True, eq=False)
class _Offers:
    """The moves that lower each sum, by row and then by falling rate, which is what a unit of cost buys."""

    by_row: Segments
    cell: Ints
    weight: Floats
    rate: Floats
    capacity: Floats

    @classmethod
    def of(cls, sums: sparse.csr_array, gaps: Floats, moves: Moves, limit: float) -> Self:
        slots = moves.slots(sums.indices, sums.data)
        lengths = moves.start[slots + 1] - moves.start[slots]
        if limit < math.inf:
            # A whole move costs at least 1, so a slot's later ones are out of reach.
            lengths = np.minimum(lengths, min(math.floor(limit) + 1, len(moves.effect)))
        move, entry = ranges(moves.start[slots], lengths), np.arange(len(slots)).repeat(lengths)
        usable = (moves.capacity[move] > 0) & (moves.effect[move] > 0)
        move, entry = move[usable], entry[usable]
        row = Segments(sums.indptr).owner[entry]
        rate = np.abs(sums.data[entry]) * moves.effect[move]
        # No move need buy much more than the gap. That keeps the sums finite in an unbounded range.
        if moves.whole:
            rate = np.minimum(rate, gaps[row])
        capacity = np.minimum(moves.capacity[move], 2 * gaps[row] / rate)
        order = np.lexsort((-rate, row))
        entry = entry[order]
        return cls(
            Segments.of_equal(row), sums.indices[entry], sums.data[entry], rate[order], capacity[order]
        )


@dataclass(frozen=True, eq=False)
class Losses:
    """What a policy can lose: the cells that it plays, in the order in which a tamperer would use them."""

    cell: Ints
    rate: Floats
    capacity: Floats
    effect: Floats
    cells: int

    @classmethod
    def of(cls, occupancy: Floats, amounts: Moves) -> Self:
        """`amounts` has one move in each slot."""
        effect, capacity = amounts.effect[: amounts.cells], amounts.capacity[: amounts.cells]
        cell = np.flatnonzero((occupancy > 0) & (capacity > 0))
        cell = cell[np.argsort(-(occupancy * effect)[cell], kind="stable")]
        return cls(cell, (occupancy * effect)[cell], capacity[cell], effect[cell], amounts.cells)

    def loss(self, budget: float) -> float:
        return float(self.along(np.array([budget]))[0])

    def along(self, budgets: Floats) -> Floats:
        """The greatest loss within each of these finite budgets."""
        spent, lost = np.append(0, self.capacity.cumsum()), np.append(0, (self.rate * self.capacity).cumsum())
        filled = spent.searchsorted(budgets, "right") - 1
        return lost[filled] + np.append(self.rate, 0)[filled] * (budgets - spent[filled])

    def falls(self, budget: float) -> Floats:
        """By cell: how far the worst tampering lowers its gain."""
        if not self.cell.size:
            return np.zeros(self.cells)
        return sums_by(self.cell, self.effect * _filled(self.capacity, budget), self.cells)

    def multiplier(self, budget: float) -> float:
        """What the last unit of the budget takes off."""
        return float(np.append(self.rate, 0)[self.capacity.cumsum().searchsorted(budget)])
