"""Welfare functions W(x), as users name them and as the programs use them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.games.functions import differences
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.inputs import number, vector, whole
from poisonlp.continuous.numerics.matrices import as_matrix
from poisonlp.errors import InputError, require_choice


@dataclass(frozen=True)
class AgentUtility:
    """One player's true utility; players are indexed from 0."""

    player: int


class QuadraticWelfare:
    """W(x) = constant + linear·x + x·quadratic·x/2. The matrix is dense or sparse."""

    def __init__(self, linear: ArrayLike | None = None, quadratic: Any = None, constant: float = 0.0) -> None:
        if linear is None and quadratic is None:
            raise InputError("a welfare function needs linear or quadratic terms")
        self.linear = None if linear is None else vector("linear", linear)
        self.quadratic = None if quadratic is None else as_matrix("quadratic", quadratic)
        self.constant = number("constant", constant)


Welfare: TypeAlias = str | AgentUtility | QuadraticWelfare | Callable[[Floats], float]


@dataclass(frozen=True)
class Objective:
    value: Callable[[Floats], float]
    gradient: Callable[[Floats], Floats]
    hessian_times: Callable[[Floats], Floats] | None = None  # given only if the function is quadratic

    def negated(self) -> "Objective":
        times = self.hessian_times
        return Objective(
            lambda x: -self.value(x), lambda x: -self.gradient(x), times and (lambda x: -times(x))
        )


def squared_distance(point: Floats) -> Objective:
    return Objective(lambda x: float((x - point) @ (x - point)), lambda x: 2 * (x - point), lambda x: 2 * x)


def objective_for(game: Game, welfare: Welfare) -> Objective:
    if isinstance(welfare, AgentUtility):
        player = whole("the agent's index", welfare.player, 0, game.players - 1)
        return _utilities(game, 1.0 * (np.arange(game.players) == player))
    if isinstance(welfare, QuadraticWelfare):
        return _terms(game, welfare)
    if callable(welfare):
        return _function(game, welfare)
    require_choice("welfare", welfare, ("profit", "surplus"))
    profit = _utilities(game, np.ones(game.players))
    if welfare == "profit":
        return profit
    bend, times = game.consumer_surplus(1.0)[2], profit.hessian_times
    return Objective(
        lambda x: profit.value(x) + game.consumer_surplus(x.sum())[0],
        lambda x: profit.gradient(x) + game.consumer_surplus(x.sum())[1],
        times and (lambda x: times(x) + bend * x.sum(axis=0)),
    )


def _utilities(game: Game, shares: Floats) -> Objective:
    return Objective(
        lambda x: float(shares @ game.utilities(x)),
        lambda x: game.utility_gradient(x, shares),
        (lambda x: game.utility_hessian_times(x, shares)) if isinstance(game, QuadraticGame) else None,
    )


def _terms(game: Game, welfare: QuadraticWelfare) -> Objective:
    linear = vector(
        "welfare: linear", 0 if welfare.linear is None else welfare.linear, game.size, spread=True
    )
    matrix = welfare.quadratic
    if matrix is not None and matrix.size != game.size:
        raise InputError(
            f"welfare: quadratic must be {game.size}×{game.size}, not {matrix.size}×{matrix.size}"
        )

    def times(x: Floats) -> Floats:
        return np.zeros_like(x) if matrix is None else (matrix @ x + matrix.T @ x) / 2

    return Objective(
        lambda x: welfare.constant + float(x @ (linear + times(x) / 2)), lambda x: linear + times(x), times
    )


def _function(game: Game, function: Callable[[Floats], float]) -> Objective:
    def value(x: Floats) -> float:
        result = np.asarray(function(x.copy()), dtype=float)
        if result.size != 1 or not np.isfinite(result).all():
            raise InputError(f"welfare(x) must return one finite number, not {result}")
        return result.item()

    return Objective(value, lambda x: differences(value, x, game.lower, game.upper))
