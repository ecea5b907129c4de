"""From shifts to equilibria and back: first-order effects, and the least shift behind a given point."""

from contextlib import suppress

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.balls import Ball
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.numerics.newton import BoxProblem, Point


def first_order_move(game: Game, point: Point, shift: Floats) -> Floats:
    """-H⁻¹Dδ on the coordinates where no bound binds; the others stay put."""
    return -point.curvature.solve_on(point.free, point.curvature.own_blocks(game.owner) @ shift) + 0.0


def shift_gradient(game: Game, point: Point, slope: Floats) -> Floats:
    """dW/dδ = -∇W·H⁻¹D for all coordinates at once, from the slope ∇W and one adjoint solve."""
    return -(point.curvature.own_blocks(game.owner).T @ point.curvature.T.solve_on(point.free, slope)) + 0.0


def spread(game: Game, movable: Ints, values: Floats) -> Floats:
    shift = np.zeros(game.size)
    shift[movable] = values + 0.0  # no negative zeros
    return shift


def least_shift(game: Game, x: Floats, movable: Ints, ball: Ball) -> tuple[Floats, bool] | None:
    """The least shift under which every victim is content at x, and whether it is proven least.

    A victim inside its box needs v = 0. One on a bound needs v to point outward, so it gets no shift, or
    one of a known sign that makes v = 0. That is a problem on a box again, in δ.
    """
    at_lower, at_upper = (x <= game.lower)[movable], (x >= game.upper)[movable]
    point = BoxProblem(
        lambda values: game.gradient(x, spread(game, movable, values))[movable],
        lambda values: (
            game.curvature(x, spread(game, movable, values)).own_blocks(game.owner).principal(movable)
        ),
        np.where(at_lower, 0, game.shift_floor * (1 - 1e-9)),
        np.where(at_upper, 1e-300, np.inf),  # not 0, which a floor of 0 would meet
        np.full(len(movable), np.abs(x).max()),
    ).solve(np.zeros(len(movable)))
    if not point.solved:
        return None
    shift = spread(game, movable, np.where(np.abs(point.x) > 1e-13 * np.abs(x).max(), point.x, 0))
    # With several coordinates, one of them on a bound, a victim has a cone of shifts to choose from.
    has_choice = ((at_lower | at_upper) & (np.diff(game.starts)[game.owner[movable]] > 1)).any()
    if not has_choice or not shift.any():
        return shift, True
    if isinstance(game, QuadraticGame):
        return _least_in_cone(game, x, shift, movable, ball)
    return shift, False


def _least_in_cone(
    game: QuadraticGame, x: Floats, known: Floats, movable: Ints, ball: Ball
) -> tuple[Floats, bool]:
    """Minimise ‖δ‖ subject to Bδ = v(x) + outward slack. The multipliers prove the result."""
    import cvxpy as cp

    unit = float(ball.length(known))
    own = game.own.principal(movable).scaled(1 / game.own.row_scale[movable], np.ones(len(movable)))
    need = (game.gradient(x) / game.own.row_scale)[movable] / unit
    sign = 1.0 * (x <= game.lower)[movable] - (x >= game.upper)[movable]
    u, slack = cp.Variable(len(movable)), cp.Variable(len(movable), nonneg=True)
    balance = own.entries @ u == need + cp.multiply(sign, slack)
    with suppress(cp.SolverError):
        cp.Problem(cp.Minimize(cp.norm(u, ball.order)), [balance]).solve(cp.CLARABEL)
    if slack.value is None:
        return known, False
    exact = own.solve(need + sign * np.maximum(slack.value, 0))
    prices = np.where(sign * balance.dual_value > 0, 0, -balance.dual_value)
    bound = prices @ need / (ball.support(own.T @ prices) or 1.0)
    return spread(game, movable, unit * exact), bool(ball.length(exact) <= bound + 1e-6)


def reach_bound(game: QuadraticGame, clean: Point, movable: Ints, distance: float, ball: Ball) -> float:
    """A budget that reaches every reachable point within `distance` of the clean equilibrium."""
    pull = np.linalg.norm(clean.field[movable]) + 1.01 * game.matrix.norm() * distance
    return float(
        pull / game.own.principal(movable).least_eigenvalue() * (len(movable) ** 0.5 if ball.norm == 1 else 1)
    )


def saturating_budget(game: Game, clean: Point, movable: Ints, ball: Ball) -> float:
    """A budget beyond which nothing new can be reached; inf if none is known."""
    furthest = float(np.linalg.norm(np.maximum(game.upper - clean.x, clean.x - game.lower)))
    if isinstance(game, QuadraticGame) and np.isfinite(furthest):
        return reach_bound(game, clean, movable, furthest, ball)
    return np.inf
