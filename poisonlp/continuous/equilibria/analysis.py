"""The SUSA paper's analysis of one game and one shift, in its corrected form."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.equilibria.conditions import first_order_move, shift_gradient
from poisonlp.continuous.equilibria.monotonicity import local_weights
from poisonlp.continuous.equilibria.solving import (
    Convergence,
    Equilibrium,
    checked_point,
    described,
    equilibrium,
    is_strict_at,
)
from poisonlp.continuous.games.game import Game, UserGame, checked_start
from poisonlp.continuous.games.objectives import Objective, Welfare, objective_for
from poisonlp.continuous.games.quadratic import LinearCournot, QuadraticGame
from poisonlp.continuous.inputs import vector
from poisonlp.continuous.numerics.matrices import DENSE_SIZE, Dense, RankOne, Table
from poisonlp.continuous.numerics.newton import Point
from poisonlp.notebook import Columns, Tabular

MOST_PROBED = 20
MOST_DENSE_HESSIAN = 5_000


@dataclass(frozen=True)
class Constant:
    value: float
    exact: bool  # otherwise estimated, from sampled points or by iteration


@dataclass(frozen=True, eq=False)
class WelfareEffect:
    before: float
    after: float
    gradient: Floats  # (size,) dW/dδ at δ = 0
    ranking: Ints  # (players,) the victims with the steepest gradient first
    guarantee: float | None  # Corollary 1's ceiling on `after` for a small shift; None if δ points uphill

    @property
    def guarantee_holds(self) -> bool | None:
        return None if self.guarantee is None else self.after <= self.guarantee


@dataclass(frozen=True, eq=False)
class Analysis(Tabular):
    """The optional fields are None unless both equilibria were found and the game is strongly monotone."""

    shift: Floats  # (size,)
    clean: Equilibrium
    corrupted: Equilibrium
    beta: Constant | None = None  # of strong monotonicity
    smoothness: Constant | None = None  # L, the victims' largest; everyone's if there is no shift
    safe_shift: Constant | None = None  # β/L: a smaller shift keeps the game strongly monotone
    predicted_shift: Floats | None = None  # (size,) -H⁻¹Dδ, with coordinates on a bound held there
    shift_bound: Constant | None = None  # Theorem 1's least ‖x̃ - x*‖; None where the theorem does not apply
    welfare: WelfareEffect | None = None

    @property
    def solved(self) -> bool:
        return self.clean.status == self.corrupted.status == Convergence.SOLVED

    @property
    def true_shift(self) -> Floats:
        return self.corrupted.actions - self.clean.actions

    def table(self) -> Columns:
        if not self.solved:
            return self.corrupted.table()
        columns = self.clean.agents.columns() | {
            "equilibrium": self.clean.actions,
            "shift": self.shift,
            "corrupted_equilibrium": self.corrupted.actions,
            "true_shift": self.true_shift,
        }
        if self.predicted_shift is not None:
            columns["predicted_shift"] = self.predicted_shift
        if self.welfare is not None:
            columns["welfare_gradient"] = self.welfare.gradient
        return columns

    def facts(self) -> dict[str, object]:
        return {
            "status": "solved" if self.solved else "unconverged",
            "monotone": str(self.corrupted.monotone),
            "multipliers": self.clean.multipliers.tolist() or None,
            "corrupted_multipliers": self.corrupted.multipliers.tolist() or None,
            "beta": self.beta and self.beta.value,
            "smoothness": self.smoothness and self.smoothness.value,
            "welfare_before": self.welfare and self.welfare.before,
            "welfare": self.welfare and self.welfare.after,
        }


def hessian(game: Game, x: ArrayLike | None = None, shift: ArrayLike | None = None) -> Table:
    """The game Hessian H, the Jacobian of the players' marginal utilities.

    x: where to take it; by default, at the equilibrium.
    shift: one number per coordinate, for the corrupted game's.

    It is an array, or sparse for a sparse game, or a SciPy LinearOperator for a market of over 5,000 players.
    """
    at = equilibrium(game, shift).actions if x is None else vector("x", x, game.size)
    matrix = game.curvature(at, game.checked_shift(shift))
    if not isinstance(matrix, RankOne):
        return -matrix.entries
    if game.size <= MOST_DENSE_HESSIAN:
        return -matrix.toarray()
    from scipy.sparse.linalg import LinearOperator

    return -LinearOperator((game.size, game.size), matrix.__matmul__, matrix.T.__matmul__, dtype=float)


def analyze(
    game: Game,
    shift: ArrayLike | None = None,
    *,
    welfare: Welfare | None = "profit",
    start: ArrayLike | None = None,
) -> Analysis:
    """Both equilibria, the game's constants, and what the theory predicts for the shift.

    shift, start: as for `equilibrium`.
    welfare: as for `welfare`, or None to leave it out.
    """
    delta, first = game.checked_shift(shift), checked_start(start, game.lower, game.upper)
    if welfare is None or (welfare == "profit" and not game.has_utilities):
        measure = None
    else:
        measure = objective_for(game, welfare)
    point, standing = checked_point(game, np.zeros(game.size), first)
    clean = described(game, point, standing)
    corrupted = equilibrium(game, delta, start=first) if delta.any() else clean
    bare = Analysis(delta, clean, corrupted)
    if not bare.solved or not is_strict_at(game, point):
        return bare
    victims = game.victims_of(delta) if delta.any() else np.arange(game.players)
    beta, smoothness = _constants(game, point, victims)
    unlimited = np.inf if beta.value else 0.0
    safe = beta.value / smoothness.value if smoothness.value else unlimited
    bound = None
    if 0 < np.sqrt(game.per_player(delta**2).max()) < safe and clean.interior and corrupted.interior:
        bound = _least_move(game, bare, beta)
    return Analysis(
        delta,
        clean,
        corrupted,
        beta,
        smoothness,
        Constant(safe, smoothness.exact),
        first_order_move(game, point, delta),
        bound,
        None if measure is None else _welfare_effect(game, point, measure, delta, corrupted.actions),
    )


def _least_move(game: Game, both: Analysis, beta: Constant) -> Constant:
    x, moved = both.clean.actions, both.corrupted.actions
    segment = [x] if isinstance(game, QuadraticGame) else np.linspace(x, moved, 9)
    steepest = max(_spectral_norm(game, at) for at in segment)
    exact = beta.exact and (isinstance(game, LinearCournot) or game.size <= DENSE_SIZE)
    return Constant(beta.value * float(np.linalg.norm(both.shift)) / steepest, exact)


def _welfare_effect(
    game: Game, clean: Point, measure: Objective, shift: Floats, moved: Floats
) -> WelfareEffect:
    slope = shift_gradient(game, clean, measure.gradient(clean.x))
    before, change = measure.value(clean.x), float(slope @ shift)
    guarantee = before + change / 2 if change < 0 else None
    return WelfareEffect(before, measure.value(moved), slope, game.steepest_first(slope), guarantee)


def _spectral_norm(game: Game, x: Floats) -> float:
    return game.b * (game.size + 1) if isinstance(game, LinearCournot) else game.curvature(x).norm()


def _constants(game: Game, clean: Point, victims: Ints) -> tuple[Constant, Constant]:
    """β and L. Sampling can only overstate β and understate L."""
    if isinstance(game, QuadraticGame):
        exact = game.size <= DENSE_SIZE or isinstance(game.matrix, RankOne | Dense)
        return Constant(game.matrix.weighted(game.weights).least_eigenvalue(), exact), Constant(0.0, True)
    if isinstance(game, UserGame):  # each victim costs a call of its functions for every coordinate
        victims = victims[:: math.ceil(len(victims) / MOST_PROBED)]
    points, weights = [clean.x, *game.samples(clean.x)], local_weights(game, clean)
    with np.errstate(all="ignore"):
        beta = min(game.curvature(at).weighted(weights).least_eigenvalue() for at in points)
        smoothness = max(_own_curvature_slope(game, at, victims) for at in points)
    return Constant(max(beta, 0.0), False), Constant(smoothness, False)


def _own_curvature_slope(game: Game, x: Floats, victims: Ints) -> float:
    """How fast a victim's own Hessian changes with x.

    Mixed derivatives commute, so that is how fast its rows of H change with its own action.
    """
    typical = np.maximum(np.abs(x), 0.1 * game.differences.lengths)
    steps = 1e-3 * np.minimum(game.upper - game.lower, typical)
    here, slope = game.curvature(x), 0.0
    for turn in range(int(np.diff(game.starts)[victims].max())):
        # Each victim takes one step along one of its coordinates, seen by itself alone.
        moving = np.minimum(game.starts[victims] + turn, game.starts[victims + 1] - 1)
        probe = np.zeros(game.size)
        probe[moving] = np.where(x + steps <= game.upper, steps, -steps)[moving]
        there = game.curvature(x, probe)
        if isinstance(here, RankOne) and isinstance(there, RankOne):
            others = here.row @ here.row - here.row**2
            squares = (there.diagonal - here.diagonal) ** 2 + others * (there.column - here.column) ** 2
        else:
            squares = ((there.entries - here.entries) ** 2).sum(axis=1)
        slope = max(slope, float((np.sqrt(game.per_player(squares))[victims] / steps[moving]).max()))
    return slope
