"""Find a point at which no player gains by deviating."""

from dataclasses import dataclass, replace

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.equilibria.conditions import (
    conditions,
    first_guess,
    game_curvature,
    settle,
    with_prices,
)
from poisonlp.continuous.equilibria.responses import Deviation, Scanner, peak_is_near
from poisonlp.continuous.games.game import Game, UserGame
from poisonlp.continuous.games.shares import ShareGame
from poisonlp.continuous.numerics.newton import Point, better, runaway_error
from poisonlp.continuous.tolerances import DIFFERENCED, EPSILON, POLISHED, RESPONSE, SOLVED

MOST_RESTARTS = 6


@dataclass(frozen=True, eq=False)
class Candidate:
    point: Point
    deviation: Deviation | None = None  # a gain that the point's gradient does not show

    @property
    def is_equilibrium(self) -> bool:
        return self.point.solved and self.deviation is None


def find(game: Game, shift: Floats, start: Floats | None = None, *, patient: bool = True) -> Candidate:
    """Without patience, the slow methods are left out."""
    problem = conditions(game, shift)
    first = first_guess(game, shift, start, may_compile=True)
    if isinstance(game, UserGame):
        return _restarted(game, shift, first, patient)
    point = problem.newton(first)
    if patient and not point.error <= POLISHED:
        game.require_feasible()
        if start is None:
            point = problem.polish(point, with_prices(game, game.guess(shift)))
        else:
            point = better(point, settle(game, shift))
    return Candidate(confirmed(game, shift, point))


def confirmed(game: Game, shift: Floats, point: Point) -> Point:
    """Only in a share game can the curvature blow up, which makes a far point look solved."""
    if isinstance(game, ShareGame) and point.solved and not peak_is_near(game, shift, point):
        return replace(point, error=RESPONSE)
    return point


def _ran_off(game: Game, shift: Floats, point: Point) -> bool:
    """Whether a user's gradient is small only beside actions that a nearly singular step made vast."""
    matrix, free = game_curvature(point), point.free[: game.size]
    origin = game.guess(shift)
    constants = np.nan_to_num(np.abs(game.gradient(origin, shift))) + abs(matrix) @ np.abs(origin)
    residual = np.where(free, np.abs(point.field)[: game.size] + EPSILON * point.terms[: game.size], 0)
    if runaway_error(matrix, constants, residual) <= SOLVED:
        return False
    return matrix.principal(free).balanced().least_eigenvalue() < DIFFERENCED


def _restarted(game: Game, shift: Floats, z: Floats, patient: bool) -> Candidate:
    """Newton's method finds stationary points of any kind. Best responses lead away from the wrong ones."""
    problem, start, closest, refuted = conditions(game, shift), z, None, None
    for attempt in range(MOST_RESTARTS if patient else 2):
        point = problem.newton(z)
        if patient and attempt == 2 and not point.solved:
            game.require_feasible()
            point = problem.polish(point, start)
        if point.solved and _ran_off(game, shift, point):
            point = replace(point, error=1.0)
        if point.solved:
            scanner = Scanner(game, shift, point.terms[: game.size])
            candidate = Candidate(point, scanner.first_deviation(point.x))
            if candidate.deviation is None:
                return candidate
            refuted, x = refuted or candidate, candidate.deviation.actions
        else:
            closest, x = better(closest or point, point), z[: game.size]
        z = with_prices(game, Scanner(game, shift, np.zeros(game.size)).sweep(x))
    if refuted is not None:
        return refuted
    assert closest is not None
    return Candidate(closest)
