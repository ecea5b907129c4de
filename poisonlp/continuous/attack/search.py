"""Minimise a function of the corrupted equilibrium over a ball of shifts.

A quadratic function of a quadratic game is minimised exactly, piece by piece. Anything else, and anything
too large for that, gets projected gradient steps from several starts, which prove nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack import balls
from poisonlp.continuous.attack.balls import Ball, Quadratic
from poisonlp.continuous.attack.pieces import MOST_PIECES, MOST_SIDES, Pieces
from poisonlp.continuous.attack.shifts import least_shift, saturating_budget, shift_gradient, spread
from poisonlp.continuous.equilibria.solving import equilibrium, fails_at, settle, strict_equilibrium
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.objectives import Objective
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.numerics.newton import Point
from poisonlp.errors import InputError

MOST_EXACT_SIDES = 2_000
MOST_FACES = 1_000_000  # in all pieces together
GAP = 1e-6  # of the change in the objective
VAST = 1e3  # a budget this many times the game's own scale can hide small shifts in rounding errors


class Status(StrEnum):
    OPTIMAL = "optimal"  # proven
    LOCAL = "local"  # the best found
    INFEASIBLE = "infeasible"  # the goal is proven out of reach
    UNKNOWN = "unknown"  # the goal was not reached, and may be reachable


@dataclass(frozen=True, eq=False)
class Found:
    shift: Floats
    point: Point
    value: float
    doubt: str | None = None  # why this is not proven to be the minimum


@dataclass(frozen=True, eq=False)
class Search:
    game: Game
    clean: Point
    movable: Ints  # the victims' coordinates
    ball: Ball

    @staticmethod
    def on(game: Game, victims: Sequence[int] | Ints | None, norm: float | str) -> "Search":
        movable = game.coordinates(game.checked_victims(victims))
        return Search(game, strict_equilibrium(game), movable, Ball.named(norm))

    @cached_property
    def saturation(self) -> float:
        return saturating_budget(self.game, self.clean, self.movable, self.ball)

    @cached_property
    def vast_budget(self) -> float:
        clean = self.clean
        return VAST * float(np.abs([clean.x, clean.field / clean.curvature.row_scale]).max()) or np.inf

    def outcome(self, shift: Floats) -> Floats:
        """The corrupted equilibrium, solved afresh and with every check."""
        try:
            return equilibrium(self.game, shift).actions
        except InputError as error:
            raise InputError(
                f"the best shift found, of norm {self.ball.length(shift):.4g}, cannot be used, so lower the "
                f"budget or choose fewer victims: {error}"
            ) from error

    def minimise(self, objective: Objective, budget: float) -> Found:
        best = Found(np.zeros(self.game.size), self.clean, objective.value(self.clean.x))
        if budget == 0:
            return best
        if budget > 100 * (self.game.upper - self.game.lower).min():
            budget = min(budget, self.saturation)
        before = best.value
        if budget > self.vast_budget:
            best = self.minimise(objective, self.vast_budget)
        if not isinstance(self.game, QuadraticGame):
            doubt: str | None = "the game is not quadratic"
        elif objective.hessian_times is None:
            doubt = "the welfare function is not known to be quadratic"
        else:
            best, doubt = self._exact(self.game, objective, budget, before, best)
        if self.game.shift_floor > -budget:
            doubt = f"{doubt}, and its domain allows no shift below {self.game.shift_floor + 0.0:g}"
        if doubt:
            for start in self._starts(objective, budget, best):
                best = self.better(best, self._descend(objective, budget, start))
        if not best.point.free[self.movable].all():
            best = self._without_waste(objective, best)
        return replace(best, doubt=doubt)

    def _at(self, objective: Objective, shift: Floats, near: Floats | None = None) -> Found:
        """The objective at the true corrupted equilibrium; inf where there is no sound one."""
        point = settle(self.game, shift, near)
        sound = point.solved and (self.game.definiteness(shift) or not fails_at(self.game, shift, point.x))
        return Found(shift, point, objective.value(point.x) if sound else np.inf)

    def better(self, best: Found, other: Found) -> Found:
        """The lower value; of a tie, the smaller shift."""
        if abs(other.value - best.value) <= 1e-12 * abs(best.value):
            return min(best, other, key=lambda found: float(self.ball.length(found.shift)))
        return other if other.value < best.value else best

    def _exact(
        self, game: QuadraticGame, objective: Objective, budget: float, before: float, best: Found
    ) -> tuple[Found, str | None]:
        assert objective.hessian_times is not None
        sides = len(self.movable)
        if sides > MOST_EXACT_SIDES:
            return best, f"the victims have more than {MOST_EXACT_SIDES:,} coordinates"
        pieces = Pieces(game, self.movable, budget, self.ball)
        bound, rounding, faces = np.inf, 1e-11 * abs(before), 0
        for piece in pieces:
            level = objective.value(piece.origin)
            f = Quadratic(
                objective.gradient(piece.origin) @ piece.S, piece.S.T @ objective.hessian_times(piece.S)
            )
            rounding = max(rounding, 1e-12 * f.scale)
            if sides > MOST_SIDES:
                least = balls.minimise(f, self.ball)
            elif self.ball.norm == 2 and level + balls.minimise(f, self.ball).bound > best.value + rounding:
                continue
            else:
                least = balls.minimise(f, self.ball, piece.G, piece.h)
            bound = min(bound, level + least.bound)
            if least.point is not None and level + f(least.point) <= best.value + rounding:
                u = self.ball.within(least.point)
                best = self.better(best, self._at(objective, spread(game, self.movable, budget * u)))
            if bound == -np.inf or (faces := faces + least.faces) > MOST_FACES:
                return best, "the problem is not convex, and it has too many faces to list"
        if not pieces.complete:
            if sides > MOST_SIDES:
                return (
                    best,
                    f"bounds can bind within the budget, and the victims have over {MOST_SIDES} coordinates",
                )
            return (
                best,
                f"the sets of binding bounds are too many (the limit is {MOST_PIECES:,}) or too thin to list",
            )
        if budget > self.vast_budget and rounding > GAP * max(abs(before), abs(best.value)):
            return best, "the budget is so far above the game's scale that rounding errors swamp the proof"
        # The bound must also not exceed the value: that would mean the pieces misjudged the true equilibrium.
        if not abs(best.value - min(bound, before)) <= GAP * (before - best.value) + rounding:
            return best, "rounding errors left a gap between the value and its bound"
        return best, None

    def _starts(self, objective: Objective, budget: float, best: Found) -> Iterator[Floats]:
        sides = len(self.movable)
        yield best.shift[self.movable] / budget
        slope = shift_gradient(self.game, self.clean, objective.gradient(self.clean.x))[self.movable]
        yield from (sign * self.ball.steepest(slope) for sign in (1, -1))
        if sides == 1:
            yield from np.linspace(-1, 1, 9)[1:-1, None] if self.game.size <= 500 else ()
            return
        random = np.random.default_rng(0)
        for _ in range(min(500 // self.game.size, 12)):
            yield self.ball.steepest(random.standard_normal(sides))

    def _descend(self, objective: Objective, budget: float, u: Floats) -> Found:
        """Projected gradient steps: each minimises a convex model, with the exact gradient, over the ball."""
        floor = self.game.shift_floor * (1 - 1e-6) / budget
        u = self.ball.project(u, floor)
        here = self._at(objective, spread(self.game, self.movable, budget * u))
        step, last = 0.5, None
        for _ in range(int(np.clip(200_000 // self.game.size, 15, 300)) if here.value < np.inf else 0):
            try:
                slope = shift_gradient(self.game, here.point, objective.gradient(here.point.x))[self.movable]
            except np.linalg.LinAlgError:
                break
            if not 0 < (steepness := np.linalg.norm(slope)) < np.inf:
                break
            if last is not None:
                # Barzilai and Borwein's step, as a distance in the unit ball.
                moved, bend = u - last[0], float((u - last[0]) @ (slope - last[1]))
                ideal = float(steepness * (moved @ moved)) / bend if bend > 0 else np.inf
                step = min(ideal, 8 * step, 100.0 * len(u))
            while step > 1e-9:
                ahead = self.ball.project(u - step * slope / steepness, floor)
                if budget * (slope @ (u - ahead)) <= 1e-13 * abs(here.value):
                    return here
                there = self._at(objective, spread(self.game, self.movable, budget * ahead), here.point.x)
                if there.value < here.value:
                    break
                step /= 4
            else:
                break
            last, u, here = (u, slope), ahead, there
        return here

    def _without_waste(self, objective: Objective, best: Found) -> Found:
        """Once a victim sits on a bound, pushing it further changes nothing."""
        least = least_shift(self.game, best.point.x, self.movable, self.ball)
        if least is None or self.ball.length(least[0]) >= self.ball.length(best.shift) * (1 - 1e-9):
            return best
        return self.better(best, self._at(objective, least[0]))
