"""What monotonicity alone says about every corrupted equilibrium of a quadratic game.

Let S be the symmetric part of the weighted M, and P = weights·B. Two equilibria Δ apart, whose shifts are
ε apart, have ΔᵀSΔ <= -ΔᵀPε. So Δ lies within ρ/2 of -S⁻¹Pε/2 in the norm of S, where ρ² = (Pε)ᵀS⁻¹Pε.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.balls import Allowed, Ball
from poisonlp.continuous.equilibria.conditions import settle
from poisonlp.continuous.games.objectives import Hessian, Objective
from poisonlp.continuous.games.quadratic import LinearCournot, QuadraticGame
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.numerics.matrices import Matrix, dense, largest_entries
from poisonlp.continuous.numerics.newton import Point
from poisonlp.continuous.tolerances import ITERATED, POLISHED, ROUNDING, SOLVED

MOST_INVERTED = 1_000  # coordinates; above it, S is bounded below by a diagonal


def useful_shifts(game: QuadraticGame, movable: Ints, ball: Ball, actions: Interval) -> Interval:
    """A box that holds the least shift behind every equilibrium within `actions`.

    The shift that cancels a victim's priced gradient makes it content, so no longer one is needed.
    """
    prices = Interval(game.rows.price_floor, np.full(game.rows.count, np.inf))
    pull = (-actions.under(game.matrix) - prices.under(game.rows.matrix.T) + game.linear)[movable]
    box = pull.scaled(1 / game.own.diagonal[movable]).with_zero()
    for player in np.flatnonzero(np.diff(game.starts) > 1):
        own = game.owner[movable] == player
        if own.any():
            inverse = np.linalg.inv(game.own.principal(movable[own]).toarray())
            longest = ball.length(pull[own].under(inverse).magnitude)
            box.low[own], box.high[own] = -longest, longest
    return box


def saturating_budget(game: QuadraticGame, movable: Ints, ball: Ball, actions: Interval) -> float:
    """A budget that reaches every equilibrium within `actions` that any shift does; inf if none is known."""
    if np.isin(game.rows.matrix.nonzero()[1], movable).all():
        # Victims can be shown the prices, so no price is needed.
        game = replace(game, rows=game.rows.subset(np.zeros(0, int)))
    return ball.length(useful_shifts(game, movable, ball, actions).magnitude)


@dataclass(frozen=True, eq=False)
class Ranges:
    game: QuadraticGame
    clean: Point
    movable: Ints

    @cached_property
    def _weights(self) -> Floats:
        return np.ones(self.game.size) if self.game.weights is None else self.game.weights

    @cached_property
    def _symmetric(self) -> Matrix:
        return self.game.matrix.weighted(self.game.weights).symmetric_part()

    @cached_property
    def _root(self) -> Floats:
        """R with RᵀR = S⁻¹."""
        scale = self._symmetric.row_scale**-0.5
        return np.linalg.inv(np.linalg.cholesky(self._symmetric.balanced().toarray())) * scale

    @cached_property
    def _own(self) -> Floats:
        return self.game.own.toarray()[:, self.movable]

    @cached_property
    def _pull(self) -> Floats:
        """R·P, on the victims' coordinates."""
        return self._root @ (self._weights[:, None] * self._own)

    @cached_property
    def _floor(self) -> Floats:
        """A diagonal that S is at least."""
        if isinstance(self.game, LinearCournot):
            return np.full(self.game.size, self.game.b)
        balanced = self._symmetric.balanced()
        spread = (abs(balanced) @ np.ones(balanced.size)).max()
        least = 2 - spread
        if least < 0.5:
            estimate = balanced.least_eigenvalue()
            least = max(least, estimate - 10 * ITERATED, estimate / 10)
        return least * self._symmetric.diagonal

    def _radius(self, allowed: Allowed) -> float:
        """At least ρ, for every ε from the centre of the allowed shifts to another."""
        reach = (allowed.box - allowed.centre).magnitude
        longest = allowed.budget + allowed.ball.length(allowed.centre)
        if self.game.size <= MOST_INVERTED:
            gram = self._pull.T @ self._pull
            on_box = np.sqrt(reach @ np.abs(gram) @ reach)
            gain = np.sqrt(gram.diagonal().max() if allowed.ball.norm == 1 else np.linalg.eigvalsh(gram)[-1])
        else:
            size = abs(self.game.own).weighted(self._weights / np.sqrt(self._floor))
            spread = np.zeros(self.game.size)
            spread[self.movable] = reach
            on_box = np.sqrt(np.square(size @ spread).sum())
            ones = np.sign(spread)
            gain = np.sqrt((size @ ones).max() * (size.T @ ones).max())
        return float(on_box if allowed.ball.norm == np.inf else min(on_box, gain * longest))

    def sensitivity(self, allowed: Allowed, slope: Floats) -> float:
        """If each shift changes by at most a share of its range, slope·x does by that share of this."""
        radius = self._radius(replace(allowed, ball=Ball(np.inf)))
        return 2 * radius * float(np.linalg.norm(slope / np.sqrt(self._floor)))

    def actions(self, allowed: Allowed, centre: Point) -> Interval:
        """`centre` is the equilibrium under the centre of the allowed shifts."""
        if self.game.size <= MOST_INVERTED:
            change = self._change(self._root.T, 0.0, allowed)
        else:
            change = Interval.around(np.zeros(self.game.size), self._radius(allowed) / np.sqrt(self._floor))
        return (change + centre.x).widened(ROUNDING * np.abs(centre.x)) & self.game.box

    def _change(self, rooted: Floats, direct: Floats | float, allowed: Allowed) -> Interval:
        """What C·Δ + direct·ε can be, given C·Rᵀ."""
        spread = self._radius(allowed) / 2 * np.linalg.norm(rooted, axis=1)
        return allowed.change(direct - rooted @ self._pull / 2).widened(spread)

    def conditions(self, allowed: Allowed, centre: Point) -> tuple[Interval, Interval]:
        """The ranges of z, the actions and then the prices, and of the field there."""
        game, rows, x = self.game, self.game.rows, self.actions(allowed, centre)
        matrix = game.matrix.toarray()
        by_box = -(x - centre.x).under(matrix) - allowed.change(self._own)
        change = by_box & self._change(-matrix @ self._root.T, -self._own, allowed)
        gradient = change + (centre.field[: game.size] + rows.matrix.T @ centre.prices)
        gradient = gradient.widened(ROUNDING * centre.terms[: game.size])
        if not rows.count:
            return x, gradient
        prices = self._prices(x, gradient)
        more_use = self._change(dense(rows.matrix) @ self._root.T, 0.0, allowed)
        use = x.under(rows.matrix) & (more_use + rows.matrix @ centre.x)
        excess = (use - rows.limits).widened(ROUNDING * centre.terms[game.size :])
        return Interval.joined(x, prices), Interval.joined(gradient - prices.under(rows.matrix.T), excess)

    def _prices(self, x: Interval, gradient: Interval) -> Interval:
        """For any point y of the box, λ·(b - Ay) <= v·(x - y). So a y that frees one row bounds its price."""
        prices = Interval(self.game.rows.price_floor.copy(), np.full(self.game.rows.count, np.inf))
        for row, sign, y, room in self._slater_points:
            work = gradient.times(x - y).high
            if not self.game.has_shared_rows:
                held = dense(self.game.rows.matrix[[row]])[0].nonzero()[0]
                work = work[np.isin(self.game.owner, self.game.owner[held])]
            ends = prices.high if sign > 0 else prices.low
            ends[row] = sign * max(work.sum(), 0) / room * (1 + ITERATED)
        return prices

    @cached_property
    def _slater_points(self) -> list[tuple[int, int, Floats, float]]:
        """For each row and sign of its price: a point that keeps the other rows, and this one's room."""
        from scipy.optimize import linprog

        game, rows, x = self.game, self.game.rows, self.clean.x
        stiffness = np.sqrt(self._symmetric.diagonal)
        lengths = np.minimum(((np.abs(x) * stiffness).max() or 1.0) / stiffness, game.upper - game.lower)
        matrix, equal = dense(rows.matrix) * lengths, rows.is_equality
        sizes = largest_entries(matrix, axis=1)
        matrix = matrix / sizes[:, None]
        slack = np.where(equal, 0, np.maximum(rows.slack(x), 0)) / sizes
        limits = np.clip(np.column_stack([game.lower - x, game.upper - x]) / lengths[:, None], -1, 1)
        points = []
        for row in range(rows.count):
            others = np.arange(rows.count) != row
            kept = matrix[~equal], slack[~equal], matrix[equal & others], slack[equal & others]
            for sign in (1, -1) if equal[row] else (1,):
                move = linprog(sign * matrix[row], *kept, limits).x
                if move is None:
                    continue
                y = np.clip(x + lengths * move, game.lower, game.upper)
                tolerance = SOLVED * sizes
                room = sign * rows.slack(y)[row]
                if room > 1e3 * tolerance[row] and (rows.excess(y) <= tolerance)[others].all():
                    points.append((row, sign, y, room))
        return points

    def bound(self, objective: Objective, allowed: Allowed) -> float:
        """A lower bound on a quadratic objective, in a game of any size. The allowed shifts hold zero.

        With v the weighted clean gradient, every corrupted equilibrium has ΔᵀSΔ - 2v·Δ <= ρ². A large enough
        multiple of that makes the objective convex, and its minimum is then a symmetric game's equilibrium.
        """
        assert objective.hessian is not None
        game, x, radius = self.game, self.clean.x, self._radius(allowed)
        slope, gradient = objective.gradient(x), self._weights * game.gradient(x)
        bend = self._worst_bend(objective.hessian)
        if not radius or not (bend or slope.any()):
            return objective.value(x)
        potential = replace(game, matrix=self._symmetric, starts=np.arange(game.size + 1))
        typical = bend + np.linalg.norm(slope / np.sqrt(self._symmetric.diagonal)) / radius
        low, high, best = -12.0, 6.0, -np.inf
        for _ in range(14 if game.size <= 100_000 else 6):
            middle = (low + high) / 2
            stiffness = typical * np.exp(middle)
            price = (stiffness + bend) / 2
            linear = self._symmetric @ x - (slope - 2 * price * gradient) / stiffness
            point = settle(replace(potential, linear=linear), np.zeros(game.size))
            move = point.x - x
            spread = move @ (self._symmetric @ move)
            excess = spread - 2 * gradient @ move - radius**2
            if point.error <= POLISHED:
                rounding = POLISHED * price * (np.abs(gradient) @ np.abs(move) + radius**2)
                best = max(best, slope @ move - bend * spread / 2 + price * excess - rounding)
            low, high = (middle, high) if excess > 0 else (low, middle)
        plain = -np.linalg.norm(slope / np.sqrt(self._floor)) * radius - bend * radius**2 / 2
        return objective.value(x) + float(max(best, plain))

    def _worst_bend(self, hessian: Hessian) -> float:
        """A γ >= 0 with Hessian + γS positive semidefinite."""
        if self.game.size <= MOST_INVERTED:
            return max(-float(np.linalg.eigvalsh(self._root @ hessian.times(self._root.T))[0]), 0.0)
        scale = self._floor**-0.5
        return float((scale * hessian.size_times(scale)).max())
