"""The longest move along a direction that a budget can buy.

Short of the wall where the ray leaves the feasible set, the same bounds and rows bind all along it. In a
quadratic game the lengths that leave the non-victims content are then an interval, and the least shift's
norm is convex on it. At the wall, more binds, and a shift can only get shorter.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.attack.goals import landing, snapped, tolerance_for
from poisonlp.continuous.attack.shifts import Goal, Least, least_shift
from poisonlp.continuous.attack.trials import Attacker
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.inputs import LARGEST
from poisonlp.continuous.numerics.matrices import dense, largest_entries, or_one
from poisonlp.continuous.tolerances import FLAT, POLISHED, PROVEN, SOLVED, TYPED


@dataclass(frozen=True, eq=False)
class Ray:
    """Lengths are multiples of `move`."""

    attacker: Attacker
    move: Floats
    budget: float

    def furthest(self) -> float | None:
        """None if no length above zero was found to work."""
        if self.budget == 0:
            return 0.0
        if 0 < self._wall < np.inf and self._lands(self._wall):
            return self._wall
        low, high = self._span
        if not 0 < high >= low:
            return None
        length = self._affordable(low, high)
        if length is None or self._lands(length):
            return length
        if not self._lands(short := max(1e-4 * length, low)):
            return None
        while length - short > SOLVED * length:
            middle = (short + length) / 2
            short, length = (middle, length) if self._lands(middle) else (short, middle)
        return short

    def bound(self, length: float) -> float:
        """In a quadratic game, a length that no shift within the budget passes, given one that works."""
        if length == 0 or length == self._wall:
            return length
        # By convexity, a length that costs too much rules out every longer one but the wall's own.
        at_wall = self._least(self._wall) if self._wall < np.inf else None
        if at_wall is not None and self._span[1] >= self._wall and (at_wall.bound or 0) <= self.budget:
            return self._wall
        for excess in np.geomspace(PROVEN / 10, 1e9, 17):
            longer = length * (1 + excess)
            if longer >= self._span[1]:
                break
            if (least := self._least(longer)) is not None and (least.bound or 0) > self.budget:
                return float(longer)
        return self._span[1]

    @cached_property
    def _wall(self) -> float:
        game, x, move = self.attacker.game, self.attacker.clean.x, self.move
        moving = move != 0
        room = (np.where(move > 0, game.upper, game.lower) - x)[moving] / move[moving]
        use = game.rows.matrix @ move
        used = np.abs(use) > TYPED * (abs(game.rows.matrix) @ np.abs(move))
        if (used & game.rows.is_equality).any():
            return 0.0
        tightening = used & (use > 0)
        slack = np.where(self.attacker.clean.free[game.size :], 0, game.rows.slack(x))
        return float(np.concatenate([room, slack[tightening] / use[tightening]]).min())

    @cached_property
    def _span(self) -> tuple[float, float]:
        """The lengths at which the non-victims can be content: exactly, or else up to the move's rounding."""
        if not isinstance(self.attacker.game, QuadraticGame) or self._wall <= 0:
            return 0.0, self._wall
        low, high = self._content_lengths(self.attacker.game, FLAT)
        # A span that rounding alone accounts for is none.
        moving = self.move != 0
        noise = 1e3 * POLISHED * np.abs(self.attacker.clean.x[moving] / self.move[moving]).max()
        if high < max(low, noise / TYPED):
            low, high = self._content_lengths(self.attacker.game, TYPED)
        return (low, high) if high > noise else (0.0, 0.0)

    def _content_lengths(self, game: QuadraticGame, share: float) -> tuple[float, float]:
        clean, goal = self.attacker.clean, self._midway
        rounding = POLISHED * clean.terms[: game.size]
        columns = np.column_stack([game.matrix @ self.move, dense(goal.binding.matrix).T])
        coordinates, rows, limits = goal.contentment(columns, game.gradient(clean.x), rounding)
        rows[:, 0] -= share * (abs(game.matrix) @ np.abs(self.move))[coordinates]
        if goal.binding.count and len(rows):
            return self._by_prices(goal, rows, limits)
        slope = rows[:, 0]
        if (limits[slope == 0] < 0).any():
            return 0.0, 0.0
        low = (limits[slope < 0] / slope[slope < 0]).max(initial=0)
        return float(low), float((limits[slope > 0] / slope[slope > 0]).min(initial=self._wall))

    def _by_prices(self, goal: Goal, rows: Floats, limits: Floats) -> tuple[float, float]:
        """The least and the most of the first unknown, the others being the prices."""
        from scipy.optimize import linprog

        sizes = or_one(np.abs(limits) + np.abs(rows[:, 0]) * self._typical)
        rows, limits = rows / sizes[:, None], limits / sizes
        units = 1 / largest_entries(rows, axis=0)
        bounds = [(0, self._wall / units[0]), *((floor, None) for floor in goal.binding.price_floor)]
        first, options = np.eye(1, len(units))[0], {"primal_feasibility_tolerance": FLAT}
        least, most = (
            linprog(sign * first, rows * units, limits, bounds=bounds, options=options).x for sign in (1, -1)
        )
        if least is None:
            return 0.0, 0.0
        return least[0] * units[0], (self._wall if most is None else most[0] * units[0])

    @property
    def _typical(self) -> float:
        return self.budget / np.abs(self.move).max()

    def _affordable(self, low: float, high: float) -> float | None:
        """The cost can fall at first, if a victim leaves a bound."""
        from scipy.optimize import brentq, minimize_scalar

        def excess(length: float) -> float:
            least = self._least(length)
            return LARGEST if least is None else self.attacker.ball.length(least.shift) / self.budget - 1

        length = min(high, max(low, self._typical))
        for _ in range(100):
            if length >= high or excess(length) > max(0, excess(0.999 * length)):
                break
            length = min(high, 4 * length)
        if excess(length) <= SOLVED:
            return length
        short = max(low, SOLVED * length)
        if excess(short) > 0:
            short = minimize_scalar(excess, bounds=(short, length), options={"xatol": short}).x
        return None if excess(short) > 0 else brentq(excess, short, length, xtol=1e-300, rtol=POLISHED)

    def _goal(self, length: float) -> Goal:
        move = length * self.move
        return snapped(self.attacker, self.attacker.clean.x + move, tolerance_for(self.attacker, move))

    @cached_property
    def _midway(self) -> Goal:
        """What binds here binds at every length short of the wall."""
        return self._goal(min(self._wall / 2, self._typical))

    def _least(self, length: float) -> Least | None:
        if length >= self._wall:
            return least_shift(self._goal(length))
        return least_shift(replace(self._midway, x=self.attacker.clean.x + length * self.move))

    def _lands(self, length: float) -> bool:
        move = length * self.move
        least = landing(self.attacker, self.attacker.clean.x + move, tolerance_for(self.attacker, move))
        return least is not None and self.attacker.ball.length(least.shift) <= self.budget * (1 + SOLVED)
