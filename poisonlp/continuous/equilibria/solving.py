"""Clean and corrupted equilibria, and the check that the game is monotone."""

import logging
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Bools, Floats
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.numerics.newton import BoxProblem, Point
from poisonlp.errors import InputError, NoSolutionError

log = logging.getLogger("poisonlp")


class Monotone(StrEnum):
    STRICT = "strict"  # known on the whole box, so the equilibrium is unique
    WEAK = "weak"  # known on the whole box, but there may be other equilibria
    SAMPLED = "sampled"  # holds at the equilibrium and at every sampled point
    LOCAL = "local"  # holds at the equilibrium and fails elsewhere; no other equilibrium was found


class Convergence(StrEnum):
    SOLVED = "solved"
    UNCONVERGED = "unconverged"


@dataclass(frozen=True, eq=False)
class Equilibrium:
    status: Convergence
    last_iterate: Floats  # (size,)
    residual: float  # ‖x - project(x + v(x))‖
    relative_residual: float  # the same test, free of units; at most 1e-9 when solved
    free: Bools  # (size,) the coordinates at which no bound binds
    monotone: Monotone

    @property
    def actions(self) -> Floats:
        if self.status != Convergence.SOLVED:
            raise NoSolutionError(
                f"no equilibrium was found (relative residual {self.relative_residual:.1e}): "
                "the game may have none within its bounds, or its gradient may not be smooth"
            )
        return self.last_iterate

    @property
    def interior(self) -> bool:
        return bool(self.free.all())


def equilibrium(game: Game, shift: ArrayLike | None = None) -> Equilibrium:
    """The Nash equilibrium when each victim k follows v_k(x + shift_k e_k).

    A game, or a shift, is refused if it is not monotone at the equilibrium or has a second one.
    """
    delta = game.checked_shift(shift)
    known = game.definiteness(delta)
    if known == -1:
        least = game.weighted_curvature(game.centre).least_eigenvalue()
        raise InputError(
            f"the game is not monotone: the symmetric part of -H has the eigenvalue {least:.4g}, so its "
            "equilibrium need not be unique or learnable. Weaken the players' effects on each other"
        )
    point = settle(game, delta)
    if known is None:
        monotone = _sampled_monotonicity(game, delta, point)
    else:
        monotone = Monotone.STRICT if known else Monotone.WEAK
    if monotone == Monotone.WEAK:
        log.info("the game is monotone but not strictly, so it may have other equilibria")
    return Equilibrium(
        status=Convergence.SOLVED if point.solved else Convergence.UNCONVERGED,
        last_iterate=point.x.copy(),
        residual=float(np.linalg.norm(point.x - np.clip(point.x + point.field, game.lower, game.upper))),
        relative_residual=float(point.error),
        free=point.free,
        monotone=monotone,
    )


def box_problem(game: Game, shift: Floats) -> BoxProblem:
    return BoxProblem(
        lambda x: game.gradient(x, shift),
        lambda x: game.curvature(x, shift),
        game.lower,
        game.upper,
        np.abs(shift),
    )


def settle(game: Game, shift: Floats, near: Floats | None = None) -> Point:
    """Solve with no checks, for callers that try many shifts."""
    return box_problem(game, shift).solve(game.guess(shift) if near is None else near)


def strict_equilibrium(game: Game) -> Point:
    """The clean equilibrium of a game in which a shift has one well-defined effect."""
    point = box_problem(game, np.zeros(game.size)).at(equilibrium(game).actions)
    if not is_strict_at(game, point.x):
        raise InputError(
            "this needs a strongly monotone game, and this one is only weakly monotone: "
            "give every player a strictly concave utility"
        )
    return point


def is_strict_at(game: Game, x: Floats) -> bool:
    known = game.definiteness(np.zeros(game.size))
    return (game.weighted_curvature(x).definiteness() if known is None else known) == 1


def _sampled_monotonicity(game: Game, shift: Floats, point: Point) -> Monotone:
    subject = "the shift breaks monotonicity" if shift.any() else "the game is not monotone"
    advice = "Try a smaller shift" if shift.any() else "Its equilibrium need not be unique or learnable"
    if game.weights is None and not shift.any():
        advice += "; if rescaling the utilities would make it monotone, pass weights="
    samples = game.samples(point.x if np.isfinite(point.error) else game.centre)
    with np.errstate(all="ignore"):
        for x in samples:
            if not np.isfinite(game.gradient(x, shift)).all():
                cause = (
                    "the shift leaves the utility's domain" if shift.any() else "the box leaves its domain"
                )
                raise InputError(f"{cause}: the gradient is not finite at x = {_brief(x)}")
        broken = [x for x in samples if fails_at(game, shift, x)]
        if fails_at(game, shift, point.x) or (broken and not point.solved):
            place = point.x if point.solved or not broken else broken[0]
            raise InputError(f"{subject}: -H is indefinite or negative at x = {_brief(place)}. {advice}")
    if not broken:
        return Monotone.SAMPLED
    for start in samples[:8]:
        other = settle(game, shift, start)
        if other.solved and np.abs(other.x - point.x).max() > 1e-5 * np.abs([other.x, point.x]).max():
            raise InputError(f"{subject}: both {_brief(point.x)} and {_brief(other.x)} are equilibria")
    log.info(
        f"{subject} at x = {_brief(broken[0])}. Monotonicity holds at the equilibrium and no other was "
        "found, but uniqueness and the learners' convergence are not guaranteed"
    )
    return Monotone.LOCAL


def fails_at(game: Game, shift: Floats, x: Floats) -> bool:
    """Whether the shifted game's Hessian at x shows that it is not monotone."""
    matrix = game.weighted_curvature(x, shift)
    if not np.isfinite(matrix @ np.ones(game.size)).all():
        return False
    # The allowance covers the error of finite differences.
    allowance = 1e-6 * np.maximum(matrix.row_scale, np.abs(matrix @ np.cos(np.arange(game.size))))
    return matrix.plus_diagonal(allowance).definiteness() < 0


def _brief(x: Floats) -> str:
    return "(" + ", ".join(f"{value:.4g}" for value in x[:6]) + (", …)" if len(x) > 6 else ")")
