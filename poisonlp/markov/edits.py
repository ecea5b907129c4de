"""From a change in each cell's mean to a change in its rows.

A reward's room is how far it may move the way its cell's mean moves. A cell needs N times the mean's shift
in all. `fewest` uses up the rewards with the most room; `even` moves each by the lesser of its room and one
level. Either way a cell is described by a number or two, found in a few passes over the rows without
sorting them, so the rows need never be in memory together.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.errors import InputError
from poisonlp.markov.model import Samples

if TYPE_CHECKING:
    from poisonlp.markov.result import Result

_CHUNK = 1 << 18
_MAX_BINS = 1 << 17
# The share of a cell's need that is rounding, and not worth one more edit.
_DUST = 1e-11


def poison(result: "Result") -> Floats:
    """The poisoned rewards, shaped and ordered like those of the model's samples."""
    if result.problem.model.samples is None:
        raise InputError("a model from arrays has no rows to poison; use the result's mean_rewards")
    return np.concatenate([rewards for _, rewards in poison_parts(result)])


def poison_parts(result: "Result") -> Iterator[tuple[Samples, Floats]]:
    """Each part of the samples, with its poisoned rewards. Only a streamed log has several."""
    with ThreadPoolExecutor() as pool:
        spreads = list(pool.map(lambda payee: _Spread.of(result, payee), result.problem.payees))
        for part in _parts(result):
            rewards = part.samples.rewards.copy(order="F")
            for done in [pool.submit(spread.apply, part, rewards) for spread in spreads]:
                done.result()
            if len(spreads) < rewards.shape[1]:
                edited = rewards[:, 0] != part.samples.rewards[:, 0]
                rewards[edited, 1] = 0 - rewards[edited, 0]
            yield part.samples, rewards


def count_edits(result: "Result") -> int:
    """How many logged rewards change. Without samples, a cell is N equal rows."""
    model = result.problem.model
    if model.samples is not None:
        return sum(int(np.count_nonzero(new != old.rewards)) for old, new in poison_parts(result))
    counts, edits = model.counts.ravel(), 0
    for payee in result.problem.payees:
        spread = _Spread(result, payee)
        rows = counts[spread.cells]
        if result.problem.options.edits == "fewest":
            rooms = spread.rooms(np.arange(len(rows)), model.rewards[..., payee].ravel()[spread.cells])
            needed = np.ceil(spread.needs * (1 - _DUST) / np.maximum(rooms, spread.needs / rows))
            rows = np.maximum(needed, 1)
        edits += int(rows.sum())
    return edits * model.rewards.shape[-1] // len(result.problem.payees)


@dataclass(frozen=True, eq=False)
class _Part:
    samples: Samples
    locked: Bools | None


def _parts(result: "Result") -> Iterator[_Part]:
    samples, locked, start = result.problem.model.samples, result.problem.locked_rows, 0
    for part in getattr(samples, "parts", None) or [samples]:
        yield _Part(part, None if locked is None else locked[start : start + len(part.cells)])
        start += len(part.cells)


class _Spread:
    """One player's edits. Only the cells that move are held, and a slot is a position among those."""

    def __init__(self, result: "Result", payee: int) -> None:
        problem, model = result.problem, result.problem.model
        self.result, self.payee = result, payee
        before = model.rewards[..., payee].ravel()
        shifts = (result.mean_rewards[..., payee].ravel() - before) * (model.counts.ravel() > 0)
        self.cells = np.flatnonzero(np.abs(shifts) > 4 * np.spacing(np.abs(before)))
        self.slots = np.full(len(shifts), -1)
        self.slots[self.cells] = np.arange(len(self.cells))
        self.counts, shifts = model.counts.ravel()[self.cells], shifts[self.cells]
        self.needs, self.signs = self.counts * np.abs(shifts), np.sign(shifts)
        self.edges = problem.reward_range[payee, (shifts > 0).astype(int)]
        # Unlimited room is as good as room for the whole need.
        cap = np.inf if problem.options.max_change is None else problem.options.max_change
        self.caps = np.minimum(cap, np.where(np.isfinite(self.edges), np.inf, self.needs))
        self.capped = bool(np.isfinite(self.caps).any())

    @staticmethod
    def of(result: "Result", payee: int) -> "_Spread":
        return {"fewest": _Fewest, "even": _Even}[result.problem.options.edits](result, payee)

    def rooms(self, slots: Ints, rewards: Floats) -> Floats:
        rooms = np.abs(self.edges.take(slots) - rewards)
        return np.minimum(rooms, self.caps.take(slots)) if self.capped else rooms

    def movable(self, part: _Part) -> Iterator[tuple[Ints, Ints, Floats, Floats]]:
        """In chunks that fit the cache: the rows that may move, with their slots, rewards and rooms."""
        cells, size = part.samples.cells, max(_CHUNK, len(self.cells))
        for start in range(0, len(cells) if len(self.cells) else 0, size):
            chunk = slice(start, start + size)
            slots = self.slots.take(cells[chunk])
            free = slots >= 0
            rows = np.flatnonzero(free if part.locked is None else free & ~part.locked[chunk, self.payee])
            slots, rewards = slots.take(rows), part.samples.rewards[chunk, self.payee].take(rows)
            yield rows + start, slots, rewards, self.rooms(slots, rewards)

    def scan(self) -> Iterator[tuple[Ints, Floats]]:
        for part in _parts(self.result):
            for _, slots, _, rooms in self.movable(part):
                yield slots, rooms

    def total(self, slots: Ints, values: Floats | None = None) -> Floats:
        return np.bincount(slots, values, len(self.cells)).astype(float)

    def moves(self, slots: Ints, rooms: Floats) -> Floats:
        raise NotImplementedError

    def apply(self, part: _Part, poisoned: Floats) -> None:
        column = poisoned[:, self.payee]
        for rows, slots, rewards, rooms in self.movable(part):
            moves = self.moves(slots, rooms)
            moved = np.flatnonzero(moves > 0)
            slots, rewards, moves = slots.take(moved), rewards.take(moved), moves.take(moved)
            edges = self.edges.take(slots)
            # A reward that uses all its room lands on the edge exactly.
            column[rows.take(moved)] = np.where(
                moves < np.abs(edges - rewards), rewards + self.signs.take(slots) * moves, edges
            )


class _Even(_Spread):
    def __init__(self, result: "Result", payee: int) -> None:
        super().__init__(result, payee)
        # The total moved is concave in the level, so Newton's steps from below end on the answer.
        self.levels = self.needs / self.counts
        while True:
            used, moving = np.zeros((2, len(self.cells)))
            for slots, rooms in self.scan():
                full = rooms <= self.levels.take(slots)
                used += self.total(slots, rooms * full)
                moving += self.total(slots, (~full).astype(float))
            levels = np.where(moving > 0, (self.needs - used) / np.maximum(moving, 1), 0)
            rose = (levels > self.levels * (1 + 1e-13)).any()
            self.levels = np.maximum(levels, self.levels)
            if not rose:
                return

    def moves(self, slots: Ints, rooms: Floats) -> Floats:
        return np.minimum(rooms, self.levels.take(slots))


class _Fewest(_Spread):
    """Rewards with more room than their cell's threshold use it all. Those at it share `left`, in order."""

    def __init__(self, result: "Result", payee: int) -> None:
        super().__init__(result, payee)
        slots, rooms, totals, above = self._contenders()
        # Subtracting each cell's sum where the next starts keeps the running sum, and its rounding, small.
        firsts = np.flatnonzero(np.diff(slots, prepend=-1))
        shares = np.minimum(totals / self.needs[slots], 2)
        steps = shares.copy()
        steps[firsts[1:]] -= self.total(slots, shares)[slots[firsts[:-1]]]
        before = steps.cumsum() - shares
        before -= np.repeat(before[firsts], np.diff(firsts, append=len(slots)))
        used = before < (1 - _DUST - above / self.needs)[slots]
        used[firsts] = True
        self.thresholds = np.full(len(self.cells), np.inf)
        np.minimum.at(self.thresholds, slots[used], rooms[used])
        self.left = self.needs - above - self.total(slots, totals * (rooms > self.thresholds[slots]))

    def _contenders(self) -> tuple[Ints, Floats, Floats, Floats]:
        """The distinct rooms near each cell's threshold, largest first, with their slots and sums, and the
        sum of each cell's larger rooms. A histogram says which are near.
        """
        cells, problem = len(self.cells), self.result.problem
        bins = max(1, min(_MAX_BINS, int(self.counts.sum()) // 16) // max(cells, 1))
        widest = np.minimum(self.caps, np.ptp(problem.reward_range[self.payee]))
        means = problem.model.rewards[..., self.payee].ravel()[self.cells]
        per_room = bins / np.where(
            np.isfinite(widest), widest, 4 * np.abs(self.edges - means) + self.needs / self.counts
        )

        def bin_of(slots: Ints, rooms: Floats) -> Ints:
            return slots * bins + np.maximum(bins - rooms * per_room.take(slots), 0).astype(np.intp).clip(
                max=bins - 1
            )

        sums = np.zeros(cells * bins)
        for slots, rooms in self.scan():
            sums += np.bincount(bin_of(slots, rooms), rooms, len(sums))
        table = sums.reshape(cells, bins)
        before = np.c_[np.zeros(cells), table[:, :-1].cumsum(axis=1)]
        open_bins = (table > 0) & (before < self.needs[:, None] * (1 - _DUST))
        last = bins - 1 - open_bins[:, ::-1].argmax(axis=1)
        chosen = np.arange(cells) * bins + last

        found: list[tuple[Ints, Floats, Floats]] = [(np.empty(0, np.intp), np.empty(0), np.empty(0))]
        for slots, rooms in self.scan():
            near = np.flatnonzero((bin_of(slots, rooms) == chosen.take(slots)) & (rooms > 0))
            found.append(_merge(slots.take(near), rooms.take(near), rooms.take(near)))
        return *_merge(*map(np.concatenate, zip(*found, strict=True))), before[np.arange(cells), last]

    def moves(self, slots: Ints, rooms: Floats) -> Floats:
        thresholds = self.thresholds.take(slots)
        moves = rooms * (rooms > thresholds)
        tied = np.flatnonzero(rooms == thresholds)
        tied = tied[self.left[slots[tied]] > 0]
        tied = tied[_by_slot(slots[tied])]
        slots, rooms = slots[tied], rooms[tied]
        counts = np.bincount(slots, minlength=len(self.cells))
        left = self.left[slots] - (np.arange(len(slots)) - (counts.cumsum() - counts)[slots]) * rooms
        dust = _DUST * self.needs[slots]
        moves[tied] = np.where(left >= rooms - dust, rooms, left * (left > dust))
        self.left -= counts * np.where(counts > 0, self.thresholds, 0)
        return moves


def _by_slot(slots: Ints) -> Ints:
    # Narrow integers get a radix sort.
    return np.argsort(slots.astype(np.min_scalar_type(slots.max(initial=0))), kind="stable")


def _merge(slots: Ints, rooms: Floats, totals: Floats) -> tuple[Ints, Floats, Floats]:
    """Sort by slot and then by falling room, and add up the totals of equal rooms."""
    order = np.argsort(-rooms)
    order = order[_by_slot(slots[order])]
    slots, rooms = slots[order], rooms[order]
    firsts = np.flatnonzero((np.diff(slots, prepend=-1) != 0) | (np.diff(rooms, prepend=-1) != 0))
    return slots[firsts], rooms[firsts], np.add.reduceat(totals[order], firsts)
