"""The SUSA paper's analysis of one game and one shift, in its corrected form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.shifts import first_order_move, shift_gradient
from poisonlp.continuous.equilibria.solving import (
    Convergence,
    Equilibrium,
    box_problem,
    equilibrium,
    is_strict_at,
)
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.objectives import Welfare, objective_for
from poisonlp.continuous.games.quadratic import LinearCournot, QuadraticGame
from poisonlp.continuous.inputs import vector
from poisonlp.continuous.numerics.matrices import DENSE_SIZE, Dense, RankOne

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
class Analysis:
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


def hessian(game: Game, x: ArrayLike | None = None, shift: ArrayLike | None = None) -> Any:
    """The game Hessian H at x, by default at the equilibrium.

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


def analyze(game: Game, shift: ArrayLike | None = None, *, welfare: Welfare | None = "profit") -> Analysis:
    """Both equilibria, the game's constants, and what the theory predicts for the shift."""
    delta = game.checked_shift(shift)
    if welfare is None or (welfare == "profit" and not game.has_utilities):
        measure = None
    else:
        measure = objective_for(game, welfare)
    clean = equilibrium(game)
    corrupted = equilibrium(game, delta) if delta.any() else clean
    bare = Analysis(delta, clean, corrupted)
    if not bare.solved or not is_strict_at(game, clean.actions):
        return bare
    x, moved = clean.actions, corrupted.actions
    point = box_problem(game, np.zeros(game.size)).at(x)
    beta, smoothness = _constants(game, x, game.victims_of(delta) if delta.any() else np.arange(game.players))
    safe = beta.value / smoothness.value if smoothness.value else np.inf if beta.value else 0.0
    largest = np.sqrt(game.per_player(delta**2).max())
    bound = None
    if 0 < largest < safe and clean.interior and corrupted.interior:
        segment = [x] if isinstance(game, QuadraticGame) else np.linspace(x, moved, 9)
        steepest = max(_spectral_norm(game, at) for at in segment)
        exact = beta.exact and (isinstance(game, LinearCournot) or game.size <= DENSE_SIZE)
        bound = Constant(beta.value * float(np.linalg.norm(delta)) / steepest, exact)
    effect = None
    if measure is not None:
        slope = shift_gradient(game, point, measure.gradient(x))
        before, change = measure.value(x), float(slope @ delta)
        steepness = np.sqrt(game.per_player(slope**2))
        # Rounding lets players who tie keep their order.
        ranking = np.argsort(-(steepness / (steepness.max() or 1.0)).round(9), kind="stable")
        effect = WelfareEffect(
            before, measure.value(moved), slope, ranking, before + change / 2 if change < 0 else None
        )
    safe_shift = Constant(safe, smoothness.exact)
    return Analysis(
        delta,
        clean,
        corrupted,
        beta,
        smoothness,
        safe_shift,
        first_order_move(game, point, delta),
        bound,
        effect,
    )


def _spectral_norm(game: Game, x: Floats) -> float:
    return game.b * (game.size + 1) if isinstance(game, LinearCournot) else game.curvature(x).norm()


def _constants(game: Game, x: Floats, victims: Ints) -> tuple[Constant, Constant]:
    """β and L. Sampling can only overstate β and understate L."""
    if isinstance(game, QuadraticGame):
        exact = game.size <= DENSE_SIZE or isinstance(game.matrix, RankOne | Dense)
        return Constant(game.matrix.least_eigenvalue(), exact), Constant(0.0, True)
    points = [x, *game.samples(x)]
    with np.errstate(all="ignore"):
        beta = min(game.weighted_curvature(at).least_eigenvalue() for at in points)
        smoothness = max(_own_curvature_slope(game, at, victims) for at in points)
    return Constant(max(beta, 0.0), False), Constant(smoothness, False)


def _own_curvature_slope(game: Game, x: Floats, victims: Ints) -> float:
    """How fast a victim's own Hessian changes with x.

    Mixed derivatives commute, so that is how fast its rows of H change with its own action.
    """
    typical = np.abs(x).max() or 1.0
    steps = 1e-3 * np.minimum(game.upper - game.lower, typical)
    here, slope = game.curvature(x), 0.0
    for turn in range(int(np.diff(game.starts)[victims].max())):
        # Each victim takes one step along one of its coordinates, seen by itself alone.
        moving = np.minimum(game.starts[victims] + turn, game.starts[victims + 1] - 1)
        probe = np.zeros(game.size)
        probe[moving] = np.where(x + steps <= game.upper, steps, -steps)[moving]
        there = game.curvature(x, probe)
        if isinstance(here, RankOne) and isinstance(there, RankOne):
            squares = (there.diagonal - here.diagonal) ** 2 + (game.size - 1) * (
                there.column - here.column
            ) ** 2
        else:
            squares = ((there.entries - here.entries) ** 2).sum(axis=1)
        slope = max(slope, float((np.sqrt(game.per_player(squares))[victims] / steps[moving]).max()))
    return slope
