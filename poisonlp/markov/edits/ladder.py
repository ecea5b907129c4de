"""A cell's rewards in order of their room in one direction. The fewest that make a change are the first."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.edits.attacker import Attacker
from poisonlp.markov.edits.tally import tally
from poisonlp.segments import Segments

# Past this many rewards, and a few for each cell, nearly equal rooms share a group. So memory does not grow
# with the log.
MAX_GROUPS, _LEAST_BINS = 1 << 19, 16
_FAR_ROOM = 64
# Unlimited room stands at this size, which is far past any reward.
_UNLIMITED = 1e150
# A group's rooms are equal if their mean is within this share of the greatest.
_EQUAL = 1e-12


class Place(NamedTuple):
    """Where a total ends: its group, the rewards there that it uses up, and what is left for one more."""

    group: Ints
    used: Floats
    rest: Floats


@dataclass(frozen=True, eq=False)
class Ladder:
    """Groups of rewards, by cell and then by falling room.

    most: the greatest room in a group. total: the sum of its rooms. reward: its value, if values are limited.
    hopeful: take each reward of a group to have the greatest room, which gives bounds, rather than the mean.
    """

    cell: Ints
    copies: Floats
    most: Floats
    total: Floats
    reward: Floats | None = None
    coarse: bool = False
    hopeful: bool = False

    @classmethod
    def of(cls, attacker: Attacker, payee: int, direction: int) -> Self:
        """`direction` is 1 (up) or -1 (down), in the user's sign."""

        model, cells = attacker.goal.model, len(attacker.goal.model.cells)

        def rooms_of(rewards: Floats) -> Floats:
            return np.minimum(attacker.rooms(payee, rewards, direction), _UNLIMITED)

        parts = attacker.free_rewards(payee)
        if attacker.values is not None:
            [(cell, reward, copies)] = parts
            assert copies is not None
            rooms = rooms_of(reward)
            order = np.lexsort((-rooms, cell))
            order = order[rooms[order] > 0]
            return cls(cell[order], copies[order], rooms[order], (copies * rooms)[order], reward[order])
        bins = MAX_GROUPS // cells + _LEAST_BINS
        if model.statistics.samples is None or model.plays <= bins * cells:
            cell, negated, copies = tally(
                (cell, -rooms_of(rewards), copies) for cell, rewards, copies in parts
            )
            cell, rooms, copies = (array[negated < 0] for array in (cell, -negated, copies))
            return cls(cell, copies, rooms, copies * rooms)
        # Few rewards have many times the room of their cell's mean, which serves where nothing else limits
        # it.
        limit = min(np.ptp(attacker.goal.reward_range[payee]), attacker.options["max_change"] or np.inf)
        widest = np.minimum(limit, _FAR_ROOM * rooms_of(model.means(payee)))
        return cls._binned(((cell, rooms_of(rewards)) for cell, rewards, _ in parts), widest, bins)

    @classmethod
    def _binned(cls, parts: Iterable[tuple[Ints, Floats]], widest: Floats, bins: int) -> Self:
        """Each cell's rooms, from its widest down to 0, fall into this many bins of equal width."""
        copies, total, most = np.zeros((3, len(widest) * bins))
        density = np.divide(bins, widest, out=np.zeros(len(widest)), where=widest > 0)
        for cells, rooms in parts:
            from_top = (bins - rooms * density.take(cells)).clip(0, bins - 1)
            group = cells * bins + from_top.astype(np.intp)
            np.add.at(copies, group, np.sign(rooms))
            np.add.at(total, group, rooms)
            np.maximum.at(most, group, rooms)
        group = np.flatnonzero(copies)
        copies, total, most = copies[group], total[group], most[group]
        coarse = bool((total < copies * most * (1 - _EQUAL)).any())
        return cls(group // bins, copies, most, total if coarse else copies * most, coarse=coarse)

    def as_hopeful(self) -> Self:
        return replace(self, hopeful=True)

    @cached_property
    def by_cell(self) -> Segments:
        return Segments.of_equal(self.cell)

    @cached_property
    def room(self) -> Floats:
        return self.most if self.hopeful or not self.coarse else self.total / self.copies

    @cached_property
    def total_before(self) -> Floats:
        return self._before(self.total)

    @cached_property
    def copies_before(self) -> Floats:
        return self._before(self.copies)

    def _before(self, amounts: Floats) -> Floats:
        return self.by_cell.running_sum(np.where(self.by_cell.position > 0, np.roll(amounts, 1), 0))

    def last_groups(self, cells: Ints) -> Ints:
        return self.cell.searchsorted(cells, "right") - 1

    def locate(self, cells: Ints, totals: Floats) -> Place:
        """For positive totals, in cells that have room."""
        group, last = self.cell.searchsorted(cells), self.last_groups(cells)
        while (group < last).any():
            middle = (group + last + 1) // 2
            reached = self.total_before[middle] < totals
            group = np.where(reached, middle, group)
            last = np.where(reached, last, middle - 1)
        rest = totals - self.total_before[group]
        used = np.clip(np.ceil(rest / self.room[group]) - 1, 0, self.copies[group] - 1)
        return Place(group, used, rest - used * self.room[group])

    def edits(self, place: Place) -> Floats:
        return self.copies_before[place.group] + place.used + 1

    def rung(self, place: Place, more: float) -> Floats:
        """The total of the rewards that are used up, and of this many more."""
        group = place.group
        return self.total_before[group] + np.minimum(
            (place.used + more) * self.room[group], self.total[group]
        )
