"""Clean and corrupted equilibria, with every check."""

import logging
import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Bools, Floats
from poisonlp.continuous.equilibria.conditions import game_curvature
from poisonlp.continuous.equilibria.finding import find
from poisonlp.continuous.equilibria.monotonicity import (
    Monotone,
    Standing,
    brief,
    classify,
    local_weights,
    require_not_refuted,
)
from poisonlp.continuous.games.game import Game, checked_start
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.numerics.newton import Point
from poisonlp.continuous.numerics.weights import monotone_weights
from poisonlp.continuous.tables import Agents
from poisonlp.errors import InputError, NoSolutionError
from poisonlp.notebook import Columns, Tabular


class Convergence(StrEnum):
    SOLVED = "solved"
    UNCONVERGED = "unconverged"


@dataclass(frozen=True, eq=False)
class Equilibrium(Tabular):
    status: Convergence
    last_iterate: Floats  # (size,)
    residual: float  # ‖x - project(x + v(x))‖, with the prices among the coordinates
    relative_residual: float  # the worst coordinate's, beside its own terms; at most 1e-9 when solved
    free: Bools  # (size,) the coordinates at which no bound binds
    monotone: Monotone
    multipliers: Floats  # the price of each row: the constraints', then the equalities'
    binding: Bools  # the rows that bind
    agents: Agents

    @property
    def actions(self) -> Floats:
        if self.status != Convergence.SOLVED:
            raise _not_found(self.relative_residual)
        return self.last_iterate

    @property
    def interior(self) -> bool:
        return bool(self.free.all() and not self.binding.any())

    def table(self) -> Columns:
        name = "action" if self.status == Convergence.SOLVED else "last_iterate"
        return self.agents.columns() | {name: self.last_iterate, "on_bound": ~self.free}

    def facts(self) -> dict[str, object]:
        return {
            "status": str(self.status),
            "monotone": str(self.monotone),
            "relative_residual": self.relative_residual,
            "multipliers": self.multipliers.tolist() or None,
        }


def equilibrium(game: Game, shift: ArrayLike | None = None, *, start: ArrayLike | None = None) -> Equilibrium:
    """The Nash equilibrium; under shared constraints, the variational one.

    shift: one number per coordinate. Victim k acts on the utility of its own action plus its shift.
    start: where the search begins. By default the game chooses.

    A game, or a shift, is refused if a player gains by leaving the only stationary point found, if it is
    not monotone at the equilibrium, or if it has a second one.
    """
    first = checked_start(start, game.lower, game.upper)
    return described(game, *checked_point(game, game.checked_shift(shift), first))


def checked_point(game: Game, shift: Floats, start: Floats | None = None) -> tuple[Point, Standing]:
    require_not_refuted(game, shift)
    found = find(game, shift, start)
    if (deviation := found.deviation) is not None:
        x, block = found.point.x, game.block(deviation.player)
        raise InputError(
            f"no pure equilibrium was found, and the game may have none: every gradient is at rest at "
            f"x = {brief(x)}, but the player with index {deviation.player} gains {deviation.gain:.4g} by "
            f"playing {brief(deviation.actions[block])}. Its utility is not concave, so the game is not "
            "monotone"
        )
    return found.point, classify(game, shift, found.point)


def described(game: Game, point: Point, standing: Standing) -> Equilibrium:
    if standing.note:
        logging.getLogger("poisonlp").info(standing.note)
    return Equilibrium(
        status=Convergence.SOLVED if point.solved else Convergence.UNCONVERGED,
        last_iterate=point.x + 0.0,
        residual=_natural_residual(game, point),
        relative_residual=point.error,
        free=point.free[: game.size],
        monotone=standing.monotone,
        multipliers=point.prices + 0.0,
        binding=point.free[game.size :],
        agents=game.agents,
    )


def _natural_residual(game: Game, point: Point) -> float:
    lower, upper = game.priced_box
    step = np.minimum(np.maximum(point.z + point.field, lower), upper) - point.z
    return math.sqrt(step.dot(step))


def solved_point(game: Game, shift: Floats) -> Point:
    point = checked_point(game, shift)[0]
    if not point.solved:
        raise _not_found(point.error)
    return point


def strict_equilibrium(game: Game) -> Point:
    """The clean equilibrium of a game in which a shift has one well-defined effect."""
    point = solved_point(game, np.zeros(game.size))
    if is_strict_at(game, point):
        return point
    if game.has_shared_rows and monotone_weights(game_curvature(point), game.owner)[1] == 1:
        raise InputError(
            "this needs a strongly monotone game, and this one is so only once its utilities are rescaled. "
            "The players pay one price for a shared constraint, so state their utilities in one unit"
        )
    raise InputError(
        "this needs a strongly monotone game, and this one is only weakly monotone: "
        "give every player a strictly concave utility"
    )


def is_strict_at(game: Game, point: Point) -> bool:
    known = game.definiteness(np.zeros(game.size))
    if known is not None or isinstance(game, QuadraticGame):
        return known == 1
    matrix = game_curvature(point)
    if matrix.weighted(local_weights(game, point)).definiteness() == 1:
        return True
    return monotone_weights(matrix, game.owner)[1] == 1


def _not_found(relative_residual: float) -> NoSolutionError:
    return NoSolutionError(
        f"no equilibrium was found (relative residual {relative_residual:.1e}): "
        "the game may have none within its bounds, or its gradient may not be smooth"
    )
