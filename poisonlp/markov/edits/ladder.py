"""A cell's rewards in order of their room in one direction. The fewest that make a change are the first."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.edits.attacker import Attacker
from poisonlp.markov.edits.tally import merged
from poisonlp.segments import Segments

# Past this many groups, nearly equal rooms share one, so that memory does not grow with the log.
MAX_GROUPS = 1 << 19
# Unlimited room stands at this size, which is far past any reward.
_UNLIMITED = 1e150
_FLOAT_DIGITS = 53


class Place(NamedTuple):
    """Where a total ends: its group, the rewards of that group that it uses up, and what is left for one
    more.
    """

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

        def rooms_of(rewards: Floats) -> Floats:
            return np.minimum(attacker.rooms(payee, rewards, direction), _UNLIMITED)

        parts = attacker.free_rewards(payee)
        if attacker.values is None:
            return cls._of_rooms((cells, rooms_of(rewards), copies) for cells, rewards, copies in parts)
        [(cell, reward, copies)] = parts
        assert copies is not None
        rooms = rooms_of(reward)
        order = np.lexsort((-rooms, cell))
        order = order[rooms[order] > 0]
        return cls(cell[order], copies[order], rooms[order], (copies * rooms)[order], reward[order])

    @classmethod
    def _of_rooms(cls, parts: Iterable[tuple[Ints, Floats, Floats | None]]) -> Self:
        cell, negated, amounts = np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 2))
        digits = _FLOAT_DIGITS
        for cells, rooms, copies in parts:
            for start in range(0, len(cells), MAX_GROUPS):
                rows = start + np.flatnonzero(rooms[start : start + MAX_GROUPS] > 0)
                many = np.ones(len(rows)) if copies is None else copies[rows]
                cell, negated, amounts = merged(
                    np.r_[cell, cells[rows]],
                    np.r_[negated, -_rounded_up(rooms[rows], digits)],
                    np.r_[amounts, np.c_[many, many * rooms[rows]]],
                )
                while len(cell) > MAX_GROUPS + 16 * (cell[-1:].sum() + 1) and digits > 4:
                    digits = min(digits - 1, 20)
                    cell, negated, amounts = merged(cell, -_rounded_up(-negated, digits), amounts)
        return cls(cell, amounts[:, 0], -negated, amounts[:, 1], coarse=digits < _FLOAT_DIGITS)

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


def _rounded_up(rooms: Floats, digits: int) -> Floats:
    """To this many binary digits."""
    if digits == _FLOAT_DIGITS:
        return rooms
    fraction, exponent = np.frexp(rooms)
    return np.ldexp(np.ceil(np.ldexp(fraction, digits)), exponent - digits)
