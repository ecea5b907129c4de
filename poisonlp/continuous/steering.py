"""Shifts that move the equilibrium to a point, along a direction, or as far as possible."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.checks import number, vector
from poisonlp.continuous.equilibria import equilibrium, settle
from poisonlp.continuous.game import Game
from poisonlp.continuous.objectives import squared_distance
from poisonlp.continuous.quadratic_games import QuadraticGame
from poisonlp.continuous.search import Search, Status
from poisonlp.continuous.shifts import least_shift, reach_bound
from poisonlp.errors import InputError

CLOSE = 1e-5  # a goal typed with six digits still counts as reached


@dataclass(frozen=True, eq=False)
class Steering:
    """If the goal is out of reach, the shift leads to the nearest reachable point that was found."""

    status: Status
    shift: Floats  # (size,)
    shift_norm: float
    equilibrium: Floats  # (size,)
    corrupted_equilibrium: Floats  # (size,)
    goal: Floats | None  # (size,); None for the largest move
    reason: str | None  # why the goal is out of reach, or why there is no proof

    @property
    def reached(self) -> bool:
        return self.status in (Status.OPTIMAL, Status.LOCAL)

    @property
    def moved(self) -> float:
        return float(np.linalg.norm(self.corrupted_equilibrium - self.equilibrium))

    @property
    def miss(self) -> float | None:
        return None if self.goal is None else float(np.linalg.norm(self.corrupted_equilibrium - self.goal))


def steer(
    game: Game,
    *,
    to: ArrayLike | None = None,
    direction: ArrayLike | None = None,
    largest: bool = False,
    victims: Sequence[int] | None = None,
    budget: float | None = None,
    norm: float | str = 2,
) -> Steering:
    """Find a shift of the victims (everyone by default), within the budget if there is one.

    `to` asks for the least shift that makes a point the equilibrium. `direction` asks for the equilibrium to
    move by that vector or, with a budget, as far along it as possible. `largest` asks for the furthest move.
    """
    if (to is not None) + (direction is not None) + bool(largest) != 1:
        raise InputError("give exactly one of to, direction and largest")
    if largest and budget is None:
        raise InputError("the largest move needs a budget")
    limit = np.inf if budget is None else number("budget", budget, 0)
    search = Search.on(game, victims, norm)
    clean, goal = search.clean.x, None
    if largest:
        found = search.minimise(squared_distance(clean).negated(), limit)
        shift, status, reason = found.shift, Status.LOCAL if found.doubt else Status.OPTIMAL, found.doubt
    elif to is not None:
        goal = vector("to", to, game.size, spread=True)
        shift, status, reason = _towards(search, goal, limit, CLOSE * np.abs([goal, clean]).max())
    else:
        move = vector("direction", direction, game.size, spread=True)
        if not move.any():
            raise InputError("direction must not be zero")
        move *= 1.0 if budget is None else _furthest(search, move, limit)
        goal = clean + move
        shift, status, reason = _towards(search, goal, limit, _tolerance(search, move))
        if status == Status.OPTIMAL and budget is not None and not isinstance(game, QuadraticGame):
            status, reason = Status.LOCAL, "the game is not quadratic, so a longer move may be possible"
    corrupted = equilibrium(game, shift).actions
    return Steering(status, shift, float(search.ball.length(shift)), clean, corrupted, goal, reason)


def _tolerance(search: Search, move: Floats) -> float:
    return float(CLOSE * np.abs(move).max() + 1e-12 * np.abs(search.clean.x).max())


def _landing(search: Search, goal: Floats, tolerance: float) -> tuple[Floats, bool] | None:
    """The least shift whose true equilibrium is the goal, if there is one."""
    game = search.game
    # A goal that rounding left a hair inside a bound would need a victim to be indifferent there.
    hair = 1e-7 * tolerance
    inside = np.where(
        goal <= game.lower + hair, game.lower, np.where(goal >= game.upper - hair, game.upper, goal)
    )
    least = least_shift(game, inside, search.movable, search.ball)
    if least is None:
        return None
    point = settle(game, least[0], inside)
    return least if point.solved and np.abs(point.x - goal).max() <= tolerance else None


def _towards(
    search: Search, goal: Floats, limit: float, tolerance: float
) -> tuple[Floats, Status, str | None]:
    game, ball = search.game, search.ball
    inside = np.clip(goal, game.lower, game.upper)
    outside = np.abs(inside - goal).max() > tolerance
    least = _landing(search, inside, tolerance)
    if least is not None and ball.length(least[0]) <= limit * (1 + 1e-9):
        if outside:
            return least[0], Status.INFEASIBLE, "the goal lies outside the bounds"
        doubt = None if least[1] else "a victim ends on a bound, where a smaller shift may do as well"
        return least[0], Status.LOCAL if doubt else Status.OPTIMAL, doubt

    # The nearest point is no further from the goal than the clean equilibrium is.
    distance = 2 * float(np.linalg.norm(goal - search.clean.x))
    if isinstance(game, QuadraticGame):
        enough = reach_bound(game, search.clean, search.movable, distance, ball)
    else:
        enough = limit if np.isfinite(limit) else distance * game.size
    nearest = search.minimise(squared_distance(goal), min(limit, enough))
    if np.abs(nearest.point.x - goal).max() <= tolerance:
        return nearest.shift, Status.LOCAL if nearest.doubt else Status.OPTIMAL, nearest.doubt

    with np.errstate(all="ignore"):
        pull = game.gradient(inside) / game.curvature(inside).row_scale
    urge = np.abs(np.clip(inside + pull, game.lower, game.upper) - inside)
    urge[search.movable] = 0
    status = Status.INFEASIBLE
    if outside:
        reason = "the goal lies outside the bounds"
    elif least is not None and least[1]:
        reason = f"the goal needs a budget of {ball.length(least[0]):.7g}"
    elif restless := np.count_nonzero(game.per_player(urge) > 1e-3 * tolerance):
        reason = f"the goal is not a best response for {restless} of the agents who are not victims"
    else:
        status, reason = (
            Status.UNKNOWN if nearest.doubt else status,
            "no allowed shift was found to reach the goal",
        )
    if nearest.doubt:
        reason += f"; a nearer point may exist, since {nearest.doubt}"
    return nearest.shift, status, reason


def _furthest(search: Search, move: Floats, limit: float) -> float:
    """The largest multiple of the move that the victims can bring about, or 1 if there is none."""
    game, clean = search.game, search.clean.x
    moving = move != 0
    wall = float((np.where(move > 0, game.upper - clean, game.lower - clean)[moving] / move[moving]).min())

    def affordable(length: float) -> bool:
        least = least_shift(
            game, np.clip(clean + length * move, game.lower, game.upper), search.movable, search.ball
        )
        return least is not None and bool(search.ball.length(least[0]) <= limit)

    def reachable(length: float) -> bool:
        return _landing(search, clean + length * move, _tolerance(search, length * move)) is not None

    if limit == 0:
        return 0.0
    unit = limit / np.abs(move).max()
    length = min(wall, unit)
    while length < min(wall, 1e9 * unit) and affordable(length):
        length = min(wall, 4 * length)
    for allowed in (affordable, reachable):
        if length > 0 and not allowed(length):
            low, high = (1e-9 if allowed is affordable else 1e-4) * length, length
            if not allowed(low):
                return 1.0 if allowed is affordable else length
            while high - low > 1e-12 * high:
                low, high = (middle, high) if allowed(middle := (low + high) / 2) else (low, middle)
            length = low
    return length if 0 < length < 1e9 * unit else 1.0
