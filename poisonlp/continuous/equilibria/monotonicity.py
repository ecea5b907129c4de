"""How much is known about an equilibrium being the only one, and when a game is refused."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.equilibria.conditions import game_curvature
from poisonlp.continuous.equilibria.finding import find
from poisonlp.continuous.games.game import Game, UserGame
from poisonlp.continuous.numerics.matrices import Dense, Matrix
from poisonlp.continuous.numerics.newton import Point
from poisonlp.continuous.numerics.weights import monotone_weights
from poisonlp.continuous.tolerances import DIFFERENCED, DISTINCT
from poisonlp.errors import InputError

OTHER_STARTS = 8


class Monotone(StrEnum):
    STRICT = "strict"  # known on the whole box, so the equilibrium is unique
    WEAK = "weak"  # known on the whole box, but there may be other equilibria
    SAMPLED = "sampled"  # holds at the equilibrium and at every sampled point
    LOCAL = "local"  # holds at the equilibrium and fails elsewhere; no other equilibrium was found
    NO = "no"  # a built-in market that fails at the equilibrium, or has others with less activity


@dataclass(frozen=True)
class Standing:
    monotone: Monotone
    note: str | None = None  # for whoever is given this equilibrium as an answer


def require_not_refuted(game: Game, shift: Floats) -> None:
    if game.definiteness(shift) == -1:
        least = game.curvature(game.centre).least_eigenvalue()
        raise InputError(
            f"the game is not monotone: the symmetric part of -H has the eigenvalue {least:.4g}, and no "
            "rescaling of the utilities was found to mend that. Its equilibrium need not be unique or "
            f"learnable. {game.monotonicity_advice()}"
        )


def classify(game: Game, shift: Floats, point: Point) -> Standing:
    known = game.definiteness(shift)
    if known == 1:
        return Standing(Monotone.STRICT)
    if known == 0:
        return Standing(
            Monotone.WEAK, "the game is monotone but not strictly, so it may have other equilibria"
        )
    with np.errstate(all="ignore"):
        return _by_sampling(game, shift, point)


def local_weights(game: Game, point: Point) -> Floats | None:
    """The game's own weights, or else some that make it monotone at this point."""
    matrix = game_curvature(point)
    if game.has_shared_rows or not _fails(matrix, game.weights):
        return game.weights
    return monotone_weights(_with_allowance(matrix), game.owner)[0]


def holds_at(game: Game, point: Point) -> bool:
    """Whether some weights make the game monotone among the coordinates that no bound holds."""
    free = point.free[: game.size]
    if not free.any():
        return True
    matrix = game_curvature(point).principal(free)
    if not _fails(matrix, None if game.weights is None else game.weights[free]):
        return True
    owner = np.unique(game.owner[free], return_inverse=True)[1]
    return monotone_weights(_with_allowance(matrix), owner)[1] >= 0


def _by_sampling(game: Game, shift: Floats, point: Point) -> Standing:
    subject = "the shift breaks monotonicity" if shift.any() else "the game is not monotone"
    advice = "Try a smaller shift" if shift.any() else "Its equilibrium need not be unique or learnable"
    samples = _samples(game, shift, point.x if np.isfinite(point.error) else game.centre)
    weights = local_weights(game, point)
    broken = next((x for x in samples if _fails(game.curvature(x, shift), weights)), None)
    listed = game.listed_equilibria(shift)
    if not point.solved:
        if broken is None or listed is not None:
            return Standing(Monotone.SAMPLED if broken is None else Monotone.NO)
        raise InputError(
            f"no equilibrium was found, and {subject}: -H is indefinite or negative at x = {brief(broken)}. "
            + (advice if shift.any() else "It may have none; if you know roughly where one is, give a start")
        )
    if listed is not None and len(listed) > 1:
        note = f"the shift leaves several equilibria; of the {len(listed)} found, this is the most active"
        return Standing(Monotone.NO, note)
    if not holds_at(game, point):
        if listed is None:
            raise InputError(f"{subject}: -H is indefinite or negative at x = {brief(point.x)}. {advice}")
        note = f"{subject} at the equilibrium, so learners may not reach it; no other was found"
        return Standing(Monotone.NO, note)
    if broken is None and not _fails(game_curvature(point), weights):
        return Standing(Monotone.SAMPLED)
    if listed is None and (other := _another(game, shift, point, samples)) is not None:
        raise InputError(f"{subject}: both {brief(point.x)} and {brief(other)} are equilibria")
    unsure = "the learners' convergence is" if listed else "uniqueness and the learners' convergence are"
    return Standing(
        Monotone.LOCAL,
        f"{subject} at x = {brief(point.x if broken is None else broken)}. Monotonicity holds around the "
        f"equilibrium and no other was found, but {unsure} not guaranteed",
    )


def _samples(game: Game, shift: Floats, around: Floats) -> list[Floats]:
    """Where a victim would see an action outside the box, a user's function need not mean anything."""
    samples = game.samples(around)
    if not isinstance(game, UserGame):
        return samples
    if not shift.any():
        for x in samples:
            if not np.isfinite(game.gradient(x)).all():
                raise InputError(
                    f"the box leaves the utility's domain: the gradient is not finite at x = {brief(x)}"
                )
    moved = (np.clip(x - shift, game.lower, game.upper) for x in samples)
    return [np.where(_sees_the_box(game, shift, x), x, y) for x, y in zip(samples, moved, strict=True)]


def _sees_the_box(game: Game, shift: Floats, x: Floats) -> np.ndarray:
    return (game.lower <= x + shift) & (x + shift <= game.upper)


def _another(game: Game, shift: Floats, point: Point, samples: list[Floats]) -> Floats | None:
    lengths = (point.terms / point.curvature.row_scale)[: game.size]
    lengths = np.minimum(lengths, np.abs(point.x) + game.differences.lengths)
    for start in samples[:OTHER_STARTS]:
        other = find(game, shift, start, patient=False)
        x = other.point.x
        meant = not isinstance(game, UserGame) or _sees_the_box(game, shift, x)[x != point.x].all()
        if other.is_equilibrium and meant and (np.abs(x - point.x) > DISTINCT * lengths).any():
            return x
    return None


def _fails(matrix: Matrix, weights: Floats | None) -> bool:
    if not np.isfinite(matrix @ np.ones(matrix.size)).all():
        return False
    return _with_allowance(matrix).weighted(weights).definiteness() < 0


def _with_allowance(matrix: Matrix) -> Matrix:
    """A larger diagonal covers the error of finite differences, in a way that no change of units affects."""
    coupling = 0.0
    if isinstance(matrix, Dense):
        sizes = np.sqrt(np.abs(matrix.balanced().entries))
        coupling = (sizes * sizes.T).sum(axis=1)
    return matrix.plus_diagonal(DIFFERENCED * matrix.row_scale * (1 + coupling))


def brief(x: Floats) -> str:
    return "(" + ", ".join(f"{value:.4g}" for value in x[:6]) + (", …)" if len(x) > 6 else ")")
