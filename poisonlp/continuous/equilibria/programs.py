"""A quadratic game's equilibrium as a convex program in cvxpy."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.equilibria.monotonicity import require_not_refuted
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.numerics.matrices import Matrix, RankOne
from poisonlp.continuous.tolerances import FLAT
from poisonlp.errors import InputError, NoSolutionError

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True, eq=False)
class EquilibriumProgram:
    """Constraints belong to the game. One that is added to `problem` need not give an equilibrium."""

    problem: "cp.Problem"
    actions: "cp.Variable"  # (size,) the equilibrium, once the problem is solved
    rows: "list[cp.Constraint]"  # the game's constraints and its equalities, where it has them
    prices: "cp.Variable | None"  # of those rows, unless they are the rows' own duals
    price_units: Floats

    @property
    def multipliers(self) -> Floats:
        """The price of each row, once the problem is solved."""
        if self.actions.value is None:
            raise NoSolutionError("the program has no value: solve its problem first")
        if self.prices is not None:
            return np.asarray(self.prices.value, float) / self.price_units
        return (
            np.concatenate([np.zeros(0), *(np.ravel(row.dual_value) for row in self.rows)]) / self.price_units
        )


def to_cvxpy(game: Game, shift: "ArrayLike | cp.Expression | None" = None) -> EquilibriumProgram:
    """The potential of a symmetric game, or the complementarity gap of an asymmetric one.

    shift: an array, or a cvxpy Parameter for solving many shifts with one program.
    """
    import cvxpy as cp

    game = require_quadratic(game, "a cvxpy program")
    if game.definiteness(np.zeros(game.size)) is None:
        raise InputError("the game is not monotone in its own units, so its program would not be convex")
    if not isinstance(shift, cp.Expression):
        shift = cp.Constant(game.checked_shift(shift))
    elif shift.shape != (game.size,) or not shift.is_constant():
        raise InputError(f"shift must be an array or a cvxpy Parameter of shape ({game.size},)")
    weights = np.ones(game.size) if game.weights is None else game.weights
    x, matrix = cp.Variable(game.size, name="actions"), game.matrix.weighted(game.weights)
    q = cp.multiply(weights, game.linear - times(game.own, shift))
    if isinstance(matrix, RankOne):
        form = matrix.base @ cp.square(x) + matrix.column[0] * cp.square(cp.sum(x))
    else:
        form = cp.quad_form(x, cp.psd_wrap(matrix.symmetric_part().entries))
    rows, units = row_constraints(game, x), game.rows.per_row(weights)
    feasible = [*box_constraints(game, x), *rows]
    if matrix.is_symmetric():
        return EquilibriumProgram(cp.Problem(cp.Minimize(form / 2 - q @ x), feasible), x, rows, None, units)

    # Each bound and row has a price, and the gap is their sum times the slacks: zero only at an equilibrium.
    gap, balance, prices = form - q @ x, times(matrix, x) - q, None
    for sign, bound in ((1, game.upper), (-1, game.lower)):
        if (finite := np.isfinite(bound)).any():
            price = cp.multiply(finite, cp.Variable(game.size, nonneg=True))
            gap += sign * np.where(finite, bound, 0) @ price
            balance += sign * price
    if rows:
        prices = cp.Variable(game.rows.count, name="prices", bounds=[game.rows.price_floor, None])
        gap += game.rows.limits @ prices
        balance += game.rows.matrix.T @ prices
    return EquilibriumProgram(cp.Problem(cp.Minimize(gap), [balance == 0, *feasible]), x, rows, prices, units)


def require_quadratic(game: Game, wanted: str) -> QuadraticGame:
    if not isinstance(game, QuadraticGame):
        raise InputError(f"only quadratic games (linear Cournot, network and quadratic) have {wanted}")
    require_not_refuted(game, np.zeros(game.size))
    game.require_feasible()
    return game


def solve_closely(problem: "cp.Problem") -> None:
    """For callers that check the answer themselves, and find the variables empty if the solver fails."""
    import cvxpy as cp

    with suppress(cp.SolverError), warnings.catch_warnings(action="ignore"):
        problem.solve(cp.CLARABEL, tol_gap_abs=FLAT, tol_gap_rel=FLAT, tol_feas=FLAT)


def times(matrix: Matrix, x: "cp.Expression") -> "cp.Expression":
    import cvxpy as cp

    if not isinstance(matrix, RankOne):
        return matrix.entries @ x
    diagonal = cp.multiply(matrix.base, x)
    return diagonal + matrix.column * (matrix.row @ x) if matrix.column.any() else diagonal


def box_constraints(game: Game, x: "cp.Expression") -> "list[cp.Constraint]":
    low, high = np.isfinite(game.lower), np.isfinite(game.upper)
    above = [x[low] >= game.lower[low]] if low.any() else []
    below = [x[high] <= game.upper[high]] if high.any() else []
    return above + below


def row_constraints(game: Game, x: "cp.Expression") -> "list[cp.Constraint]":
    matrix, limits, first = game.rows.matrix, game.rows.limits, game.rows.inequalities
    at_most = [matrix[:first] @ x <= limits[:first]] if first else []
    equal = [matrix[first:] @ x == limits[first:]] if first < len(limits) else []
    return at_most + equal
