"""One affine piece of a quadratic game's equilibrium, as a simplex tableau would show it.

Each entry of z (an action or a price) has a level and a field, which are a complementary pair: the field is
zero, or the level is on a bound. At an equilibrium, one of the two is basic and the other nonbasic. The basic
values are affine in the shift and in changes of the nonbasic ones. While no nonbasic value changes, the same
bounds and rows bind.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.continuous.attack.closed_forms import Quadratic
from poisonlp.continuous.equilibria.conditions import with_prices
from poisonlp.continuous.games.constraints import independent_rows
from poisonlp.continuous.games.objectives import Objective
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.numerics.matrices import dense
from poisonlp.continuous.numerics.newton import Point
from poisonlp.continuous.tolerances import POLISHED, ROUNDING

MOST_ENTRIES = 30_000_000  # of the tableau's dense columns


@dataclass(frozen=True, eq=False)
class Walls:
    """rows @ u <= room. Each is the low (-1) or the high (1) limit of one pair's basic value."""

    rows: Floats
    room: Floats
    pairs: Ints
    sides: Ints


@dataclass(frozen=True, eq=False)
class Piece:
    game: QuadraticGame
    movable: Ints
    point: Point
    _columns: dict[int, Floats] = field(default_factory=dict)

    @cached_property
    def bounds(self) -> Interval:
        return Interval(*self.game.priced_box)

    @cached_property
    def free(self) -> Bools:
        """The pairs whose level is basic. Of binding rows that repeat each other, only one price can be."""
        free, size = self.point.free.copy(), self.game.size
        if (binding := np.flatnonzero(free[size:])).size:
            rows = dense(self.game.rows.matrix[binding]) * self.game.matrix.row_scale**-0.5
            free[size + binding] = False
            free[size + binding[independent_rows(rows, free[:size])]] = True
        return free

    @property
    def basic(self) -> Floats:
        return np.where(self.free, self.point.z, self.point.field)

    @cached_property
    def limits(self) -> Interval:
        """A basic level stays within its bounds, and a basic field keeps pointing through its bound."""
        z, bounds = self.point.z, self.bounds
        outward = Interval(np.where(z > bounds.low, 0, -np.inf), np.where(z < bounds.high, 0, np.inf))
        return Interval.where(self.free, bounds, outward)

    def holds(self, changes: Interval) -> bool:
        """Whether these changes of the basic values stay clear of every limit."""
        reached = (changes + self.basic).widened(
            POLISHED / ROUNDING * self.rounding + POLISHED * changes.width
        )
        return bool(((self.limits.low < reached.low) & (reached.high < self.limits.high)).all())

    def in_basic_units(self, fields: Floats) -> Floats:
        return fields / np.where(self.free, self.point.curvature.row_scale, 1)

    @cached_property
    def rounding(self) -> Floats:
        """Of each basic value."""
        return ROUNDING * self.in_basic_units(self.point.terms)

    @cached_property
    def per_shift(self) -> Floats:
        """(len(z), victims' coordinates): how the basic values change."""
        spread = np.zeros((self.game.size, len(self.movable)))
        spread[self.movable, np.arange(len(self.movable))] = 1
        pull = with_prices(self.game, self.game.own @ spread)
        return self._response(np.zeros_like(pull), pull)

    def per_nonbasic(self, pairs: Ints) -> Floats:
        """(len(z), len(pairs)): the same, for the nonbasic values of these pairs."""
        new = np.array([pair for pair in pairs if pair not in self._columns], int)
        if new.size:
            units = np.zeros((len(self.free), len(new)))
            units[new, np.arange(len(new))] = 1
            fields = self.levels_only(units)
            self._columns.update(zip(new.tolist(), self._response(units - fields, fields).T, strict=True))
        return np.array([self._columns[pair] for pair in pairs]).reshape(-1, len(self.free)).T

    def _response(self, moved: Floats, pull: Floats) -> Floats:
        """Of the basic values, to these moves of the nonbasic levels and these falls in the fields."""
        matrix = self.point.curvature
        moved = moved - matrix.refined_solve_on(self.free, matrix @ moved + pull)
        return np.where(self.free[:, None], moved, -(matrix @ moved) - pull)

    def levels_only(self, columns: Floats) -> Floats:
        """Changes in the basic values, as changes in z."""
        return np.where(self.free[:, None], columns, 0.0)

    def walls(self, lengths: Floats) -> Walls:
        """Those that a change of lengths·u in the shift can meet, for |u| <= 1."""
        changes = self.per_shift * lengths
        rows = np.vstack([-changes, changes])
        room = np.concatenate([self.basic - self.limits.low, self.limits.high - self.basic])
        reach = np.abs(rows).sum(axis=1)
        near = np.flatnonzero((reach > np.tile(self.rounding, 2)) & (reach > room))
        sizes = np.linalg.norm(rows[near], axis=1)
        is_high, pairs = np.divmod(near, len(changes))
        return Walls(
            rows[near] / sizes[:, None], np.maximum(room[near], 0) / sizes, pairs, np.where(is_high, 1, -1)
        )

    def moved(self, change: Floats) -> "Piece":
        """The same piece, seen from where this change in the shift leads. That may be outside it."""
        basic, point = self.basic + self.per_shift @ change, self.point
        z, fields = np.where(self.free, basic, point.z), np.where(self.free, 0.0, basic)
        return Piece(self.game, self.movable, replace(point, z=z, field=fields), self._columns)

    def objective(self, objective: Objective, moves: Floats) -> Quadratic:
        """Its change, where z changes by `moves` @ w."""
        assert objective.hessian is not None
        actions = moves[: self.game.size]
        bend = actions.T @ objective.hessian.times(actions)
        return Quadratic(objective.gradient(self.point.x) @ actions, (bend + bend.T) / 2)
