"""From a change in each cell's mean to a change in its rows, for one reward.

A cell needs N times its mean's shift in all. `fewest` uses up the rewards with the most room; `even` moves
each by the lesser of its room and one level. Either way a cell is described by a number or two, found in a
few passes over the rows without sorting them, so the rows need never be in memory together.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.edits.attacker import Attacker
from poisonlp.markov.edits.spacing import Spacing
from poisonlp.markov.edits.swaps import Swaps
from poisonlp.markov.edits.tally import tally
from poisonlp.markov.model.statistics import Samples
from poisonlp.segments import Segments, sums_by

_CHUNK = 1 << 18
_MAX_BINS = 1 << 17
# The share of a cell's need that is rounding, and not worth one more edit.
ROUNDING = 1e-11


class Needs:
    """The cells whose means move. A *slot* is a position among them."""

    def __init__(self, attacker: Attacker, payee: int, means: Floats) -> None:
        """`means` are by entry of the statistics."""
        statistics = attacker.goal.model.statistics
        self.attacker, self.payee, before = attacker, payee, statistics.means[:, payee]
        moved = (np.abs(means - before) > 4 * np.spacing(np.abs(before))) & (statistics.counts > 0)
        self.entries = np.flatnonzero(moved)
        self.slot_of_entry = np.where(moved, moved.cumsum() - 1, -1)
        self.counts, self.before, shifts = statistics.counts[moved], before[moved], (means - before)[moved]
        self.totals, self.signs = self.counts * np.abs(shifts), np.sign(shifts)
        sizes = np.maximum(np.abs(self.before), np.abs(means[moved]))
        self.rounding = ROUNDING * self.totals + 2 * self.counts * np.spacing(sizes)

    def __len__(self) -> int:
        return len(self.entries)

    def rooms(self, slots: Ints, rewards: Floats) -> Floats:
        rooms = self.attacker.rooms(self.payee, rewards, self.signs.take(slots))
        if self.attacker.goal.model.bounded:
            return rooms
        # Unlimited room is as good as room for the whole need.
        return np.where(rooms < np.inf, rooms, self.totals.take(slots))

    def movable(self, part: Samples) -> Iterator[tuple[Ints, Ints, Floats]]:
        """In chunks that fit the cache: the rows that may move, with their slots and rewards."""
        size = max(_CHUNK, len(self))
        locked = None if part.locked is None else part.is_locked(self.payee)
        for start in range(0, len(part.entry) if len(self) else 0, size):
            chunk = slice(start, start + size)
            slots = self.slot_of_entry.take(part.entry[chunk])
            rows = np.flatnonzero(slots >= 0 if locked is None else (slots >= 0) & ~locked[chunk])
            yield rows + start, slots.take(rows), part.rewards[chunk, self.payee].take(rows)

    def scan(self) -> Iterator[tuple[Ints, Floats]]:
        """Every movable reward's slot and room."""
        for part in self.attacker.parts():
            for _, slots, rewards in self.movable(part):
                yield slots, self.rooms(slots, rewards)

    def by_slot(self, slots: Ints, values: Floats) -> Floats:
        return sums_by(slots, values, len(self))


class Spread(ABC):
    """It serves one pass over the parts, in their order."""

    def __init__(self, needs: Needs) -> None:
        self.needs = needs

    @abstractmethod
    def moves(self, slots: Ints, rewards: Floats) -> Floats:
        """How far each of the next rewards goes in its cell's direction."""

    def apply(self, part: Samples, poisoned: Floats) -> None:
        needs = self.needs
        for rows, slots, rewards in needs.movable(part):
            moves = self.moves(slots, rewards)
            moved = np.flatnonzero(moves)
            signed = needs.signs.take(slots.take(moved)) * moves.take(moved)
            poisoned[rows.take(moved), needs.payee] = needs.attacker.moved(
                needs.payee, rewards.take(moved), signed
            )


class Even(Spread):
    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        # The total moved is concave in the level, so Newton's steps from below end on the answer.
        self.levels, rising = needs.totals / needs.counts, True
        while rising:
            used, moving = np.zeros((2, len(needs)))
            for slots, rooms in needs.scan():
                full = rooms <= self.levels.take(slots)
                used += needs.by_slot(slots, np.where(full, rooms, 0))
                moving += needs.by_slot(slots, np.where(full, 0.0, 1.0))
            levels = np.where(moving > 0, (needs.totals - used) / np.maximum(moving, 1), 0)
            rising = bool((levels > self.levels * (1 + ROUNDING / 100)).any())
            self.levels = np.maximum(levels, self.levels)

    def moves(self, slots: Ints, rewards: Floats) -> Floats:
        return np.minimum(self.needs.rooms(slots, rewards), self.levels.take(slots))


class Fewest(Spread):
    """Rewards with more room than their cell's threshold use it all. Some of those at it make up the rest."""

    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        slots, rooms, copies, above = self._contenders()
        by_slot = Segments.of_equal(slots)
        before = above[slots] + by_slot.running_sum(rooms * copies) - rooms * copies
        used = (before < (needs.totals - needs.rounding)[slots]) | (by_slot.position == 0)
        last = by_slot.first + by_slot.sum(used.astype(int)) - 1
        slots, rooms, copies = slots[last], rooms[last], copies[last]
        left = needs.totals[slots] - before[last]
        chosen = np.clip(np.ceil((left - needs.rounding[slots]) / rooms), 1, copies)
        final = left - (chosen - 1) * rooms
        final = np.where(final >= rooms - needs.rounding[slots], rooms, final)
        self.thresholds, self.final = np.full((2, len(needs)), np.inf)
        self.thresholds[slots], self.final[slots] = rooms, final
        self.spacing = Spacing(needs.by_slot(slots, copies), needs.by_slot(slots, chosen))

    def _contenders(self) -> tuple[Ints, Floats, Floats, Floats]:
        """The distinct rooms near each cell's threshold, largest first, with their slots and copies; and the
        sum of each cell's larger rooms. A histogram says which are near.
        """
        needs, cells = self.needs, len(self.needs)
        bins = max(1, min(_MAX_BINS, int(needs.counts.sum()) // 16) // max(cells, 1))
        low, high = needs.attacker.goal.reward_range[needs.payee]
        widest = np.minimum(
            high - low, 4 * needs.rooms(np.arange(cells), needs.before) + needs.totals / needs.counts
        )

        def bin_of(slots: Ints, rooms: Floats) -> Ints:
            from_top = bins - rooms * (bins / widest).take(slots)
            return slots * bins + from_top.clip(0, bins - 1).astype(np.intp)

        sums = np.zeros(cells * bins)
        for slots, rooms in needs.scan():
            sums += sums_by(bin_of(slots, rooms), rooms, len(sums))
        table = sums.reshape(cells, bins)
        before = np.c_[np.zeros(cells), table[:, :-1].cumsum(axis=1)]
        entered = (table > 0) & (before < (needs.totals - needs.rounding)[:, None])
        last = bins - 1 - entered[:, ::-1].argmax(axis=1)
        wanted = np.arange(cells) * bins + last

        def near() -> Iterator[tuple[Ints, Floats, None]]:
            for slots, rooms in needs.scan():
                rows = np.flatnonzero((bin_of(slots, rooms) == wanted.take(slots)) & (rooms > 0))
                yield slots.take(rows), -rooms.take(rows), None

        slots, negated, copies = tally(near())
        return slots, -negated, copies, before[np.arange(cells), last]

    def moves(self, slots: Ints, rewards: Floats) -> Floats:
        rooms, thresholds = self.needs.rooms(slots, rewards), self.thresholds.take(slots)
        moves = np.where(rooms > thresholds, rooms, 0)
        tied = np.flatnonzero(rooms == thresholds)
        rows, turns = self.spacing.pick(slots[tied])
        tied = tied[rows]
        # The last one chosen goes only as far as is still needed.
        is_last = turns == self.spacing.chosen[slots[tied]] - 1
        moves[tied] = np.where(is_last, self.final[slots[tied]], rooms[tied])
        return moves


class Swapped(Spread):
    """Each group of equal rewards makes the swaps that were planned for it."""

    def __init__(self, needs: Needs, swaps: Swaps) -> None:
        super().__init__(needs)
        attacker, model = needs.attacker, needs.attacker.goal.model
        assert attacker.values is not None
        self.values = attacker.values[needs.payee]
        self.slot_cells = model.dynamics.cell_of_entry[needs.entries]
        [(cells, rewards, copies)] = attacker.free_rewards(needs.payee)
        assert copies is not None
        self.keys = self._keys(cells, rewards)
        group = self.keys.searchsorted(self._keys(swaps.cell, swaps.old))
        order = group.argsort(kind="stable")
        chosen = sums_by(group, swaps.copies, len(self.keys))
        self.spacing = Spacing(copies, chosen)
        self.first_turn, self.ends = chosen.cumsum() - chosen, swaps.copies[order].cumsum()
        self.changes = (swaps.new - swaps.old)[order]

    def _keys(self, cells: Ints, rewards: Floats) -> Ints:
        listed = self.values.listed
        assert listed is not None
        return cells * len(listed) + listed.searchsorted(self.values.nearest(rewards))

    def moves(self, slots: Ints, rewards: Floats) -> Floats:
        groups = self.keys.searchsorted(self._keys(self.slot_cells[slots], rewards))
        rows, turns = self.spacing.pick(groups)
        moves = np.zeros(len(slots))
        moves[rows] = self.changes[self.ends.searchsorted(self.first_turn[groups[rows]] + turns, "right")]
        return moves * self.needs.signs.take(slots)
