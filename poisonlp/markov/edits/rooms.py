"""How far the rewards of each cell can move in one direction, and what water-filling them costs.

Filling to a level moves each reward by the lesser of the level and its own room. Between two distinct
rooms of a cell lies a stretch, in which the same rewards are still moving.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.edits.attacker import Attacker
from poisonlp.markov.edits.tally import tally
from poisonlp.segments import Segments, sums_by


@dataclass(frozen=True, eq=False)
class Rooms:
    """Stretches, by cell and then by level. The last of a cell may end at infinity.

    moving: how many rewards move within the stretch. total: the sum of the changes at its start.
    """

    cell: Ints
    start: Floats
    end: Floats
    moving: Floats
    total: Floats
    cells: int

    @classmethod
    def of(cls, attacker: Attacker, payee: int, direction: int) -> Self:
        """`direction` is 1 (up) or -1 (down), in the user's sign."""
        parts = attacker.free_rewards(payee)
        found = tally(
            (cells, attacker.rooms(payee, rewards, direction), copies) for cells, rewards, copies in parts
        )
        cell, end, copies = (array[found[1] > 0] for array in found)
        by_cell = Segments.of_equal(cell)
        moving = by_cell.spread(by_cell.sum(copies)) - by_cell.running_sum(copies) + copies
        start = np.where(by_cell.position == 0, 0.0, np.roll(end, 1))
        spent = by_cell.running_sum(np.roll(copies, 1) * start)
        return cls(cell, start, end, moving, spent + moving * start, len(attacker.goal.model.cells))

    @property
    def is_last(self) -> Bools:
        return np.diff(self.cell, append=-1) != 0

    def total_at(self, levels: Floats) -> Floats:
        """By cell: the sum of the changes when it is filled to its level."""
        filled = np.clip(levels[self.cell], self.start, self.end) - self.start
        return self._by_cell(self.moving * filled)

    def level_for(self, totals: Floats) -> Floats:
        """By cell: the largest change when its changes sum to its total."""
        return self._by_cell(self._filled(totals))

    def squares_for(self, totals: Floats) -> Floats:
        """By cell: the sum of the squared changes."""
        filled = self._filled(totals)
        return self._by_cell(self.moving * filled * (2 * self.start + filled))

    def _by_cell(self, values: Floats) -> Floats:
        return sums_by(self.cell, values, self.cells)

    def _filled(self, totals: Floats) -> Floats:
        return np.clip((totals[self.cell] - self.total) / self.moving, 0, self.end - self.start)
