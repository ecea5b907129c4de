"""What is minimised for one part: a norm of the change to the logged rewards, or minus the margin."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.closed_form import backward_pass
from poisonlp.markov.compiler import Draft, Moves
from poisonlp.markov.part import Part
from poisonlp.markov.rooms import Rooms

DIRECTIONS = {"up": 1, "down": -1}


class Objective(ABC):
    """A program's objective times `scale` is `value`. Parts' values combine by `total`."""

    with_level = quadratic = False
    at_margin = True  # whether an attack must meet the problem's margin
    least = 0.0

    def __init__(self, part: Part) -> None:
        self.part = part

    @abstractmethod
    def value(self, means: Floats) -> float: ...

    @property
    @abstractmethod
    def scale(self) -> float: ...

    @property
    def rounding(self) -> float:
        """A difference in value that rounding alone can explain."""
        return 1e-12 * self.scale

    @staticmethod
    def total(values: Sequence[float]) -> float:
        return max(values)

    def reach(self, value: float) -> Floats | float:
        """How far any mean can move within this value."""
        return np.inf

    @property
    def move_prices(self) -> Floats | None:
        """(cells,): the value of moving a mean by 1, if the objective is that simple."""
        return None

    def move_costs(self, moves: Moves) -> Floats | float:
        prices = self.move_prices
        return 0.0 if prices is None else prices[moves.cell] * self.part.unit / self.scale

    def extend(self, draft: Draft, moves: Moves) -> None:
        """Add the rows and columns that the objective needs."""
        return

    def refine(self, means: Floats, value: float) -> bool:
        """Make the next program exact at this solution. False if it already was."""
        return False

    def make_exact(self) -> None:
        """Make the next program exact everywhere, at the price of its size."""
        return

    def finish(self, means: Floats, value: float) -> Floats:
        """Turn a solver's approximate means into an attack that is feasible to rounding."""
        return backward_pass(self.part, means)

    @cached_property
    def _typical_price(self) -> float:
        return float((self.part.counts * self.part.weights).mean()) or 1.0


class L1(Objective):
    def cell_costs(self, means: Floats) -> Floats:
        return self.move_prices * np.abs(means - self.part.intervals.means)

    def value(self, means: Floats) -> float:
        return float(self.cell_costs(means).sum())

    @property
    def scale(self) -> float:
        return self._typical_price * self.part.unit

    @staticmethod
    def total(values: Sequence[float]) -> float:
        return sum(values)

    def reach(self, value: float) -> Floats:
        return value / (np.maximum(self.part.counts, 1) * self.part.weights)

    @property
    def move_prices(self) -> Floats:
        return self.part.counts * self.part.weights


class _WaterFilled(Objective):
    """A cost that depends on a cell's rows. Programs hold only the segments that have mattered so far."""

    @cached_property
    def rooms(self) -> dict[str, Rooms]:
        return {name: Rooms.of(self.part.problem, self.part.payee, sign) for name, sign in DIRECTIONS.items()}

    @abstractmethod
    def cell_costs(self, means: Floats) -> Floats: ...

    def _totals(self, means: Floats, name: str) -> Floats:
        return self.part.counts * np.maximum(DIRECTIONS[name] * (means - self.part.intervals.means), 0)

    def _moved(self, moves: Moves, name: str) -> Bools:
        return np.bincount(moves.cell, moves.direction == DIRECTIONS[name], self.part.columns.cells) > 0

    def _add_limits(self, draft: Draft, moves: Moves, name: str, cells: Ints, limit: Floats | float) -> Ints:
        """Rows that bound the shift of each of these cells (sorted, perhaps repeated) in one direction."""
        rows, along = draft.add_rows(f"shift_{name}", cells, limit), moves.direction == DIRECTIONS[name]
        first, last = (np.searchsorted(cells, moves.cell[along], side) for side in ("left", "right"))
        repeats = last - first
        positions = np.arange(repeats.sum()) + np.repeat(last - repeats.cumsum(), repeats)
        draft.entries.append((rows[positions], np.repeat(moves.columns[along], repeats), 1.0))
        return rows


class L2(_WaterFilled):
    """The value is the squared norm."""

    quadratic = True

    @cached_property
    def _depths(self) -> dict[str, Floats]:
        return {name: np.zeros(self.part.columns.cells) for name in DIRECTIONS}

    def cell_costs(self, means: Floats) -> Floats:
        up, down = (rooms.squares_for(self._totals(means, name)) for name, rooms in self.rooms.items())
        return self.part.weights * (up + down)

    def value(self, means: Floats) -> float:
        return float(self.cell_costs(means).sum())

    @property
    def scale(self) -> float:
        return self._typical_price * self.part.unit**2

    @staticmethod
    def total(values: Sequence[float]) -> float:
        return sum(values) ** 0.5

    def reach(self, value: float) -> Floats:
        return np.sqrt(value / (np.maximum(self.part.counts, 1) * self.part.weights))

    def extend(self, draft: Draft, moves: Moves) -> None:
        """A column for each segment. The last one kept runs on, which understates the rest."""
        part = self.part
        for name, rooms in self.rooms.items():
            moved = self._moved(moves, name)
            kept = moved[rooms.cell] & (rooms.start <= self._depths[name][rooms.cell])
            cell, start, moving = rooms.cell[kept], rooms.start[kept], rooms.moving[kept]
            counts, price = (
                part.counts[cell],
                2 * part.counts[cell] * part.weights[cell] / self._typical_price,
            )
            farthest = np.bincount(
                moves.cell, moves.span * (moves.direction == DIRECTIONS[name]), len(moved)
            )[cell]
            width = np.minimum(moving * (rooms.end[kept] - start) / counts / part.unit, farthest)
            width = np.where(np.diff(cell, append=-1) != 0, farthest, width)
            segments = draft.add_columns(
                f"segment_{name}", cell, width, price * start / part.unit, price * counts / moving
            )
            rows = self._add_limits(draft, moves, name, np.flatnonzero(moved), 0.0)
            draft.entries.append((rows[moved.cumsum()[cell] - 1], segments, -1.0))

    def refine(self, means: Floats, value: float) -> bool:
        changed = False
        for name, rooms in self.rooms.items():
            levels, depths = rooms.level_for(self._totals(means, name)), self._depths[name]
            if ((rooms.start > depths[rooms.cell]) & (rooms.start < levels[rooms.cell] * (1 - 1e-9))).any():
                self._depths[name], changed = np.maximum(depths, 1.5 * levels), True
        return changed

    def make_exact(self) -> None:
        for depths in self._depths.values():
            depths[:] = np.inf

    def finish(self, means: Floats, value: float) -> Floats:
        return backward_pass(self.part, means, np.ones(len(means), bool))


class LInfinity(_WaterFilled):
    """A cell's shift is concave in the level, so programs bound it by its tangent at the last solution."""

    with_level = True
    _tangent_at: float | None = 0.0

    def cell_costs(self, means: Floats) -> Floats:
        up, down = (rooms.level_for(self._totals(means, name)) for name, rooms in self.rooms.items())
        return self.part.weights * (up + down)

    def value(self, means: Floats) -> float:
        return float(self.cell_costs(means).max())

    @property
    def scale(self) -> float:
        return float(self.part.weights.mean()) * self.part.unit

    def reach(self, value: float) -> Floats:
        return value / self.part.weights

    def _tangents(self, rooms: Rooms, value: float | None) -> Bools:
        if value is None:
            return np.ones(len(rooms.cell), bool)
        levels = value / self.part.weights[rooms.cell]
        return (rooms.start <= levels) & ((levels < rooms.end) | (np.diff(rooms.cell, append=-1) != 0))

    def extend(self, draft: Draft, moves: Moves) -> None:
        part, highest = self.part, 1.0
        for name, rooms in self.rooms.items():
            kept = self._moved(moves, name)[rooms.cell] & self._tangents(rooms, self._tangent_at)
            cell, moving = rooms.cell[kept], rooms.moving[kept]
            per_unit = part.counts[cell] * part.unit
            rows = self._add_limits(
                draft, moves, name, cell, (rooms.total[kept] - moving * rooms.start[kept]) / per_unit
            )
            slopes = moving * self.scale / part.weights[cell] / per_unit
            draft.use_level(rows, cell, -slopes)
            spans = np.bincount(moves.cell, moves.span, part.columns.cells)
            highest = max(highest, (spans[cell] / slopes).max(initial=0))
        draft.level_box, draft.level_cost = (0.0, 2 * highest), 1.0

    def refine(self, means: Floats, value: float) -> bool:
        before = self._tangent_at
        if before is None:
            return False
        self._tangent_at = value
        return any(
            (self._tangents(rooms, before) != self._tangents(rooms, value)).any()
            for rooms in self.rooms.values()
        )

    def make_exact(self) -> None:
        self._tangent_at = None

    def finish(self, means: Floats, value: float) -> Floats:
        """Among the many optima, take one that edits little."""
        part = self.part
        levels = max(value, self.value(means)) / part.weights
        up, down = (rooms.total_at(levels) / np.maximum(part.counts, 1) for rooms in self.rooms.values())
        return backward_pass(part.within(part.intervals.means - down, part.intervals.means + up), means)


class Margin(Objective):
    """The value is minus the margin. It is meant for a part whose one-way cells are at their extremes."""

    with_level = True
    at_margin = False
    least = -np.inf

    def value(self, means: Floats) -> float:
        return -self.part.problem.certificate.tightest(self.part.payee, means).gap

    @property
    def scale(self) -> float:
        return self.part.unit

    @property
    def rounding(self) -> float:
        return 1e-9 * self.scale

    @property
    def move_prices(self) -> Floats:
        return np.zeros(self.part.columns.cells)

    def extend(self, draft: Draft, moves: Moves) -> None:
        """The level takes the place of the problem's own margin."""
        part, rivals = draft.part, self.part.columns.rivals.ravel()
        draft.limits[0][: len(rivals)] += part.problem.margin / part.unit
        draft.use_level(np.arange(len(rivals)), rivals, 1.0)
        intervals = part.intervals
        rewards = intervals.high(intervals.ceiling).max() - intervals.low(intervals.floor).min()
        widest = (rewards + np.ptp(part.value_ranges, axis=1).max()) / part.unit + 1
        draft.level_box, draft.level_cost = (-widest, widest), -1.0

    def finish(self, means: Floats, value: float) -> Floats:
        return means


NORMS: dict[str, type[L1] | type[L2] | type[LInfinity]] = {"l1": L1, "l2": L2, "linf": LInfinity}
