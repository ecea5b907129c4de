"""An equilibrium's first-order conditions, as one problem on a box in the actions x and the prices λ.

    v(x) - Aᵀλ  is zero, or points out of the box        A x - b  is zero, or negative with λ = 0

A solution is the variational equilibrium: every player pays the same price for a shared row.
"""

import math

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.games.game import Game, UserGame
from poisonlp.continuous.games.quadratic import LinearCournot, QuadraticGame
from poisonlp.continuous.numerics.active_set import SWEEPS, Guess, dense_guess, market_guess, when_repeated
from poisonlp.continuous.numerics.bordered import FEW_ROWS, Bordered
from poisonlp.continuous.numerics.matrices import DENSE_SIZE, Matrix, Sparse, dense
from poisonlp.continuous.numerics.newton import BoxProblem, Point
from poisonlp.continuous.tolerances import POLISHED, ROUNDING, SOLVED


def conditions(game: Game, shift: Floats) -> BoxProblem:
    if isinstance(game, QuadraticGame):
        return _affine_conditions(game, shift)
    rows, size = game.rows, game.size
    if not rows.count:
        return BoxProblem(
            lambda x: game.gradient(x, shift),
            lambda x: game.curvature(x, shift),
            game.lower,
            game.upper,
            lambda x, curvature: game.gradient_terms(x, shift, curvature),
            game.weights,
        )

    def field(z: Floats) -> Floats:
        x, prices = z[:size], z[size:]
        return np.concatenate([game.gradient(x, shift) - rows.matrix.T @ prices, -rows.slack(x)])

    def curvature(z: Floats) -> Matrix:
        return Bordered.around(game.curvature(z[:size], shift), rows.matrix)

    def other_terms(z: Floats, matrix: Matrix) -> Floats:
        assert isinstance(matrix, Bordered)
        terms = game.gradient_terms(z[:size], shift, matrix.inner)
        if isinstance(game, UserGame):  # its constants are unseen, so the terms that balance them stand in
            terms = terms + matrix.inner.size_times(np.abs(z[:size]))
        return np.concatenate([terms, np.abs(rows.limits)])

    # Rows can repeat each other, which makes the matrix singular.
    return BoxProblem(field, curvature, *game.priced_box, other_terms, _weights(game), may_be_singular=True)


def _affine_conditions(game: QuadraticGame, shift: Floats) -> BoxProblem:
    has_rows, constants = game.rows.count > 0, _constants(game, shift)
    matrix, sizes = game.bordered if has_rows else game.matrix, np.abs(constants)
    return BoxProblem(
        lambda z: constants - matrix @ z,
        lambda z: matrix,
        *game.priced_box,
        lambda z, curvature: sizes,
        _weights(game),
        may_be_singular=has_rows or game.definiteness(shift) != 1,
        enough=POLISHED if has_rows else ROUNDING,
    )


def _constants(game: QuadraticGame, shift: Floats) -> Floats:
    """The field where every action and price is zero."""
    linear = game.shifted_linear(shift)
    return np.concatenate([linear, -game.rows.limits]) if game.rows.count else linear


def _weights(game: Game) -> Floats | None:
    weights = game.weights
    if weights is None or not game.rows.count:
        return weights
    return np.concatenate([weights, game.rows.per_row(weights)])


def with_prices(game: Game, values: Floats) -> Floats:
    """Values for the actions, and zeros for the prices unless those are there already."""
    missing = game.size + game.rows.count - len(values)
    return np.concatenate([values, np.zeros((missing, *values.shape[1:]))]) if missing else values


def first_guess(
    game: Game, shift: Floats, near: Floats | None = None, *, may_compile: bool = False
) -> Floats:
    """Actions and prices to start from. A search under a time limit must not stop to compile."""
    rows, z = game.rows, with_prices(game, game.guess(shift) if near is None else near)
    if not isinstance(game, QuadraticGame) or not 0 < rows.count <= FEW_ROWS or game.definiteness(shift) != 1:
        return z
    if isinstance(game.matrix, Sparse) and game.size > DENSE_SIZE:
        return z
    method, data = _guesser(game, shift, z, is_cold=near is None)
    if may_compile and game.size <= DENSE_SIZE:
        method = when_repeated(method)
    try:
        with np.errstate(all="ignore"):
            guess = method(*data)
    except np.linalg.LinAlgError:
        return z
    return guess if math.isfinite(guess.sum()) else z


def _guesser(
    game: QuadraticGame, shift: Floats, z: Floats, is_cold: bool
) -> tuple[Guess, tuple[object, ...]]:
    """The function that suits the game's matrix, and its arguments."""
    if isinstance(game, LinearCournot):
        rows = dense(game.rows.matrix), game.rows.limits, game.rows.price_floor
        return market_guess, (game.b, game.shifted_linear(shift), game.lower, game.upper, *rows, z)
    matrix, sweeps = game.bordered, SWEEPS if is_cold else 0
    field = matrix.entries, matrix.row_scale, _constants(game, shift)
    return dense_guess, (*field, *game.priced_box, z, game.size, sweeps)


def settle(game: Game, shift: Floats, near: Floats | None = None) -> Point:
    """Solve the conditions with no other check, for callers that try many shifts."""
    problem = conditions(game, shift)
    start = first_guess(game, shift, near)
    point = problem.newton(start)
    # A user's gradient may be too noisy to polish.
    if point.error <= (SOLVED if isinstance(game, UserGame) else POLISHED):
        return point
    return problem.polish(point, with_prices(game, game.guess(shift)))


def first_order_move(game: Game, point: Point, shift: Floats) -> Floats:
    """-H⁻¹Dδ, with the bounds and rows that bind held as they are."""
    pull = with_prices(game, own_curvature(game, point) @ shift)
    return -point.curvature.refined_solve_on(point.free, pull)[: game.size] + 0.0


def shift_gradient(game: Game, point: Point, slope: Floats) -> Floats:
    """dW/dδ = -∇W·H⁻¹D for all coordinates at once, from the slope ∇W and one adjoint solve."""
    adjoint = point.curvature.T.refined_solve_on(point.free, with_prices(game, slope))[: game.size]
    return -(own_curvature(game, point).T @ adjoint) + 0.0


def game_curvature(point: Point) -> Matrix:
    """M at the point, without the prices' rows."""
    return point.curvature.inner if isinstance(point.curvature, Bordered) else point.curvature


def own_curvature(game: Game, point: Point) -> Matrix:
    return game_curvature(point).own_blocks(game.owner)
