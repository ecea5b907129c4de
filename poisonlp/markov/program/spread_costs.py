"""The L2 and L∞ costs. A cell's change is spread by water-filling, so its cost depends on the cell's rows.

Programs hold only the stretches of that cost which have mattered so far, and understate the rest.
"""

from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.edits.rooms import Rooms
from poisonlp.markov.program.costs import Cost, typical
from poisonlp.markov.program.draft import Draft, Level, Moves
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.segments import ranges

DIRECTIONS = {"up": 1, "down": -1}
# A level this near the start of a stretch, relatively, has not entered it.
_BARELY = 1e-9


def moved_cells(moves: Moves, name: str, cells: int) -> Bools:
    return np.bincount(moves.cell, moves.direction == DIRECTIONS[name], cells) > 0


def add_shift_rows(draft: Draft, moves: Moves, name: str, cells: Ints, limit: Floats | float) -> Ints:
    """Rows that bound the shift of each of these cells (sorted, perhaps repeated) in one direction."""
    rows = draft.add_rows(f"shift_{name}", cells, limit)
    along = moves.direction == DIRECTIONS[name]
    first, last = (np.searchsorted(cells, moves.cell[along], side) for side in ("left", "right"))
    draft.entries.append((rows[ranges(first, last - first)], moves.columns[along].repeat(last - first), 1.0))
    return rows


class _WaterFilled(Cost):
    @cached_property
    def rooms(self) -> dict[str, Rooms]:
        problem, payee = self.sub.problem, self.sub.payee
        return {
            name: Rooms.of(problem.attacker, payee, problem.model.sign * direction)
            for name, direction in DIRECTIONS.items()
        }

    def _totals(self, means: Floats, name: str) -> Floats:
        return self.sub.counts * np.maximum(DIRECTIONS[name] * (means - self.sub.means), 0)


class L2(_WaterFilled):
    order = power = 2

    @cached_property
    def _depths(self) -> dict[str, Floats]:
        return {name: np.zeros(len(self.sub.means)) for name in DIRECTIONS}

    def cell_costs(self, means: Floats) -> Floats:
        up, down = (rooms.squares_for(self._totals(means, name)) for name, rooms in self.rooms.items())
        return self.sub.weights * (up + down)

    def scale(self, unit: float) -> float:
        return self.typical_price * unit**2

    def reach(self, value: float) -> Floats:
        return np.sqrt(value / (np.maximum(self.sub.counts, 1) * self.sub.weights))

    def extend(self, draft: Draft, moves: Moves, exact: bool) -> None:
        """A column for each stretch. The last one kept runs on."""
        sub, unit = self.sub, draft.unit
        for name, rooms in self.rooms.items():
            moved = moved_cells(moves, name, len(sub.means))
            kept = moved[rooms.cell] & (rooms.start <= self._depths[name][rooms.cell])
            cell, start, moving = rooms.cell[kept], rooms.start[kept], rooms.moving[kept]
            counts, price = sub.counts[cell], 2 * sub.prices[cell] * unit**2 / draft.scale
            spans = np.where(moves.direction == DIRECTIONS[name], moves.span, 0)
            farthest = np.bincount(moves.cell, spans, len(moved))[cell]
            width = np.minimum(moving * (rooms.end[kept] - start) / counts / unit, farthest)
            width = np.where(np.diff(cell, append=-1) != 0, farthest, width)
            cost, curvature = price * start / unit, price * counts / moving
            segments = draft.add_columns(f"segment_{name}", cell, width, cost, curvature=curvature)
            rows = add_shift_rows(draft, moves, name, np.flatnonzero(moved), 0.0)
            draft.entries.append((rows[moved.cumsum()[cell] - 1], segments, -1.0))

    def refine(self, means: Floats, value: float) -> bool:
        changed = False
        for name, rooms in self.rooms.items():
            levels, depths = rooms.level_for(self._totals(means, name)), self._depths[name]
            if (
                (rooms.start > depths[rooms.cell]) & (rooms.start < levels[rooms.cell] * (1 - _BARELY))
            ).any():
                self._depths[name], changed = np.maximum(depths, 1.5 * levels), True
        return changed

    def make_exact(self) -> None:
        for depths in self._depths.values():
            depths[:] = np.inf

    def latitude(self, means: Floats, value: float) -> None:
        return None


class LInfinity(_WaterFilled):
    """A cell's shift is concave in the level, so programs bound it by its tangent at the last solution."""

    order = np.inf
    _tangent_at: float | None = 0.0

    def cell_costs(self, means: Floats) -> Floats:
        up, down = (rooms.level_for(self._totals(means, name)) for name, rooms in self.rooms.items())
        return self.sub.weights * (up + down)

    def scale(self, unit: float) -> float:
        return typical(self.sub.weights) * unit

    def reach(self, value: float) -> Floats:
        return value / self.sub.weights

    def _tangents(self, rooms: Rooms, value: float | None) -> Bools:
        if value is None:
            return np.ones(len(rooms.cell), bool)
        levels = value / self.sub.weights[rooms.cell]
        return (rooms.start <= levels) & ((levels < rooms.end) | rooms.is_last)

    def extend(self, draft: Draft, moves: Moves, exact: bool) -> None:
        sub, highest, rows, factors = self.sub, 1.0, [], []
        spans = np.bincount(moves.cell, moves.span, len(sub.means))
        for name, rooms in self.rooms.items():
            kept = moved_cells(moves, name, len(spans))[rooms.cell] & self._tangents(rooms, self._tangent_at)
            cell, moving = rooms.cell[kept], rooms.moving[kept]
            per_unit = sub.counts[cell] * draft.unit
            limit = (rooms.total[kept] - moving * rooms.start[kept]) / per_unit
            slopes = moving * draft.scale / sub.weights[cell] / per_unit
            rows.append(add_shift_rows(draft, moves, name, cell, limit))
            factors.append(-slopes)
            highest = max(highest, (spans[cell] / slopes).max(initial=0))
        draft.level = Level(0.0, 2 * highest, 1.0, np.concatenate(rows), np.concatenate(factors))

    def refine(self, means: Floats, value: float) -> bool:
        before = self._tangent_at
        if before is None:
            return False
        self._tangent_at = value
        return any(
            (self._tangents(each, before) != self._tangents(each, value)).any()
            for each in self.rooms.values()
        )

    def make_exact(self) -> None:
        self._tangent_at = None

    def latitude(self, means: Floats, value: float) -> Subproblem:
        """Among the many optima, this takes one that edits little."""
        sub = self.sub
        levels = max(value, self.value(means)) / sub.weights
        up, down = (rooms.total_at(levels) / np.maximum(sub.counts, 1) for rooms in self.rooms.values())
        return sub.within(sub.means - down, sub.means + up)
