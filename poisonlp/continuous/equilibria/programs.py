"""A quadratic game's equilibrium as a convex program in cvxpy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.quadratic import QuadraticGame, is_symmetric
from poisonlp.continuous.numerics.matrices import Matrix, RankOne
from poisonlp.errors import InputError

if TYPE_CHECKING:
    import cvxpy


@dataclass(frozen=True, eq=False)
class EquilibriumProgram:
    problem: "cvxpy.Problem"
    actions: "cvxpy.Variable"  # (size,) the equilibrium, once the problem is solved


def to_cvxpy(game: Game, shift: Any = None) -> EquilibriumProgram:
    """The potential of a symmetric game, or the complementarity gap of an asymmetric one.

    `shift` is an array, or a cvxpy Parameter for solving many shifts with one program.
    """
    import cvxpy as cp

    if not isinstance(game, QuadraticGame):
        raise InputError("only quadratic games (linear Cournot, network and quadratic) have a cvxpy program")
    if game.definiteness(np.zeros(game.size)) < 0:
        raise InputError("the game is not monotone, so its program would not be convex")
    if not isinstance(shift, cp.Expression):
        shift = game.checked_shift(shift)
    elif shift.shape != (game.size,) or not shift.is_constant():
        raise InputError(f"shift must be an array or a cvxpy Parameter of shape ({game.size},)")
    x, matrix = cp.Variable(game.size, name="actions"), game.matrix
    q = game.linear - _times(game.own, shift)
    low, high = np.isfinite(game.lower), np.isfinite(game.upper)
    box = [x[low] >= game.lower[low]] * bool(low.any()) + [x[high] <= game.upper[high]] * bool(high.any())
    if isinstance(matrix, RankOne):
        form = matrix.base @ cp.square(x) + matrix.column[0] * cp.square(cp.sum(x))
    else:
        entries = matrix.entries
        form = cp.quad_form(x, cp.psd_wrap((entries + entries.T) / 2))
    if isinstance(matrix, RankOne) or is_symmetric(matrix):
        return EquilibriumProgram(cp.Problem(cp.Minimize(form / 2 - q @ x), box), x)
    # μ and λ price the upper and lower bounds; the gap is zero exactly at an equilibrium.
    mu, lam = (cp.multiply(finite, cp.Variable(game.size, nonneg=True)) for finite in (high, low))
    gap = form - q @ x + np.where(high, game.upper, 0) @ mu - np.where(low, game.lower, 0) @ lam
    return EquilibriumProgram(cp.Problem(cp.Minimize(gap), [_times(matrix, x) - q + mu - lam == 0, *box]), x)


def _times(matrix: Matrix, x: Any) -> Any:
    import cvxpy as cp

    # Only a diagonal reaches here in the rank-one form.
    return cp.multiply(matrix.diagonal, x) if isinstance(matrix, RankOne) else matrix.entries @ x
