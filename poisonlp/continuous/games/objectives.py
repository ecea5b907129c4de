"""Welfare functions W(x), as users name them and as the programs use them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.quadratic import LinearCournot, QuadraticGame
from poisonlp.continuous.inputs import moderate, vector, whole
from poisonlp.continuous.numerics.matrices import Table, as_matrix
from poisonlp.errors import InputError, require_choice


@dataclass(frozen=True)
class AgentUtility:
    """One player's true utility; players are indexed from 0."""

    player: int


class QuadraticWelfare:
    """W(x) = constant + linear·x + x·quadratic·x/2. The matrix is dense or sparse."""

    def __init__(
        self, linear: ArrayLike | None = None, quadratic: Table | None = None, constant: float = 0.0
    ) -> None:
        if linear is None and quadratic is None:
            raise InputError("a welfare function needs linear or quadratic terms")
        self.linear = None if linear is None else vector("linear", linear)
        self.quadratic = None if quadratic is None else as_matrix("quadratic", quadratic)
        self.constant = moderate("constant", constant)


Welfare: TypeAlias = (
    Literal["profit", "surplus"] | AgentUtility | QuadraticWelfare | Callable[[Floats], float]
)


@dataclass(frozen=True, eq=False)
class ThroughTotal:
    """The Hessian of Σ diagonal·x²/2 + (cross·x)·Σx."""

    diagonal: Floats
    cross: Floats


@dataclass(frozen=True)
class Hessian:
    """A quadratic function's, as products with a vector or a matrix."""

    times: Callable[[Floats], Floats]
    size_times: Callable[[Floats], Floats]  # at least |Hessian| @ x, for a vector x >= 0
    through_total: ThroughTotal | None = None  # given only if it has that form

    def negated(self) -> "Hessian":
        form = self.through_total
        return Hessian(
            lambda x: -self.times(x), self.size_times, form and ThroughTotal(-form.diagonal, -form.cross)
        )


@dataclass(frozen=True)
class Objective:
    value: Callable[[Floats], float]
    gradient: Callable[[Floats], Floats]
    hessian: Hessian | None = None  # given only if the function is quadratic
    floor: float = -np.inf  # it is never lower

    def negated(self) -> "Objective":
        opposite = self.hessian and self.hessian.negated()
        return Objective(lambda x: -self.value(x), lambda x: -self.gradient(x), opposite)


def squared_distance(point: Floats) -> Objective:
    form = ThroughTotal(np.full(len(point), 2.0), np.zeros(len(point)))
    twice = Hessian(lambda x: 2 * x, lambda x: 2 * x, form)
    return Objective(lambda x: float((x - point) @ (x - point)), lambda x: 2 * (x - point), twice, floor=0.0)


def objective_for(game: Game, welfare: Welfare) -> Objective:
    if isinstance(welfare, AgentUtility):
        shares = np.zeros(game.players)
        shares[whole("the agent's index", welfare.player, 0, game.players - 1)] = 1
        return _utilities(game, shares)
    if isinstance(welfare, QuadraticWelfare):
        return _terms(game, welfare)
    if callable(welfare):
        return _function(game, welfare)
    require_choice("welfare", welfare, ("profit", "surplus"))
    profit = _utilities(game, np.ones(game.players))
    return profit if welfare == "profit" else _with_consumers(game, profit)


def _utilities(game: Game, shares: Floats) -> Objective:
    hessian = None
    if isinstance(game, QuadraticGame):
        hessian = Hessian(
            lambda x: game.utility_hessian_times(x, shares),
            lambda x: game.utility_hessian_size_times(x, shares),
            ThroughTotal(np.zeros(game.size), -game.b * shares) if isinstance(game, LinearCournot) else None,
        )
    return Objective(
        lambda x: float(shares @ game.utilities(x)), lambda x: game.utility_gradient(x, shares), hessian
    )


def _with_consumers(game: Game, profit: Objective) -> Objective:
    game.consumer_surplus(game.centre)  # a game without consumers is refused at once
    hessian = None
    if isinstance(game, LinearCournot) and (firms := profit.hessian):
        form = ThroughTotal(np.zeros(game.size), np.full(game.size, -game.b / 2))
        hessian = Hessian(lambda x: firms.times(x) + game.b * x.sum(axis=0), firms.size_times, form)
    return Objective(
        lambda x: profit.value(x) + game.consumer_surplus(x)[0],
        lambda x: profit.gradient(x) + game.consumer_surplus(x)[1],
        hessian,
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

    def size_times(x: Floats) -> Floats:
        return np.zeros_like(x) if matrix is None else (abs(matrix) @ x + abs(matrix).T @ x) / 2

    return Objective(
        lambda x: welfare.constant + float(x @ (linear + times(x) / 2)),
        lambda x: linear + times(x),
        Hessian(times, size_times, ThroughTotal(*np.zeros((2, game.size))) if matrix is None else None),
    )


def _function(game: Game, function: Callable[[Floats], float]) -> Objective:
    def value(x: Floats) -> float:
        result = np.asarray(function(x.copy()), dtype=float)
        if result.size != 1 or not np.isfinite(result).all():
            raise InputError(f"welfare(x) must return one finite number, not {result}")
        return result.item()

    return Objective(value, lambda x: game.differences.gradient(value, x))
