"""How far the rewards of each cell can move in one direction, and what water-filling them costs.

Filling to a level moves each reward by the lesser of the level and its own room. Between two distinct
rooms of a cell lies a segment, in which the same rewards are still moving.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.problem import Problem


def row_rooms(problem: Problem, payee: int, direction: int) -> tuple[Ints, Floats, Floats]:
    """The cell, the room and the multiplicity of each reward; `direction` is 1 (up) or -1 (down)."""
    model, cap = problem.model, problem.options.max_change
    cells: Ints
    if model.samples is None:
        cells, rewards = np.arange(model.counts.size), model.rewards[..., payee].ravel()
        copies = model.counts.ravel().astype(float)
    else:
        cells, rewards = model.samples.cells, model.samples.rewards[:, payee]
        copies = np.ones(len(cells))
    edge = problem.reward_range[payee, int(direction > 0)]
    rooms = np.clip(direction * (edge - rewards), 0, cap)
    if problem.locked is not None:
        rooms[problem.locked[..., payee].ravel()[cells]] = 0
    if problem.locked_rows is not None:
        rooms[problem.locked_rows[:, payee]] = 0
    rooms[copies == 0] = 0
    return cells, rooms, copies


@dataclass(frozen=True, eq=False)
class Rooms:
    """Segments, by cell and then by level. The last of a cell may end at infinity.

    moving: how many rewards move within the segment. total: the sum of the changes at its start.
    """

    cell: Ints
    start: Floats
    end: Floats
    moving: Floats
    total: Floats
    cells: int

    @classmethod
    def of(cls, problem: Problem, payee: int, direction: int) -> Self:
        cells, rooms, copies = row_rooms(problem, payee, direction)
        order = np.flatnonzero(rooms > 0)
        order = order[rooms[order].argsort()]
        order = order[cells[order].argsort(kind="stable")]
        cells, rooms, count = cells[order], rooms[order], problem.model.counts.size
        distinct = np.ones(len(cells), bool)
        distinct[1:] = (cells[1:] != cells[:-1]) | (rooms[1:] != rooms[:-1])
        cell, end = cells[distinct], rooms[distinct]
        copies = np.bincount(distinct.cumsum() - 1, copies[order]).astype(float)
        first = np.searchsorted(cell, cell)

        def before(values: Floats) -> Floats:
            # Extended precision, since a small cell's sum is a difference of two large ones.
            running = np.r_[0, np.where(np.isfinite(values), values, 0).cumsum(dtype=np.longdouble)]
            return (running[:-1] - running[first]).astype(float)

        moving = np.bincount(cell, copies, count)[cell] - before(copies)
        start = np.where(first == np.arange(len(cell)), 0.0, np.roll(end, 1))
        return cls(cell, start, end, moving, before(copies * end) + moving * start, count)

    def total_at(self, levels: Floats) -> Floats:
        """(cells,): the sum of the changes when each cell is filled to its level."""
        filled = np.clip(levels[self.cell], self.start, self.end) - self.start
        return self._by_cell(self.moving * filled)

    def level_for(self, totals: Floats) -> Floats:
        """(cells,): the largest change when each cell's changes sum to its total."""
        return self._by_cell(self._filled(totals))

    def squares_for(self, totals: Floats) -> Floats:
        """(cells,): the sum of the squared changes."""
        filled = self._filled(totals)
        return self._by_cell(self.moving * filled * (2 * self.start + filled))

    def _by_cell(self, values: Floats) -> Floats:
        return np.bincount(self.cell, values, self.cells).astype(float)

    def _filled(self, totals: Floats) -> Floats:
        return np.clip((totals[self.cell] - self.total) / self.moving, 0, self.end - self.start)
