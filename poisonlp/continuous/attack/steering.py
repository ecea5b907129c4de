"""Shifts that move the equilibrium to a point, along a direction, or as far as possible."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.attack.search import Search, Status
from poisonlp.continuous.attack.shifts import least_shift, reach_bound
from poisonlp.continuous.equilibria.solving import settle
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.objectives import squared_distance
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.inputs import LARGEST, number, vector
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
        shift, status, reason = _towards(
            search, goal, limit, _tolerance(search, np.abs([goal, clean]).max(axis=0))
        )
    else:
        move = vector("direction", direction, game.size, spread=True)
        if not move.any():
            raise InputError("direction must not be zero")
        move *= 1.0 if budget is None else _furthest(search, move, limit)
        goal = clean + move
        shift, status, reason = _towards(search, goal, limit, _tolerance(search, move))
        if status == Status.OPTIMAL and budget is not None and not isinstance(game, QuadraticGame):
            status, reason = Status.LOCAL, "the game is not quadratic, so a longer move may be possible"
    corrupted = search.outcome(shift)
    return Steering(status, shift, float(search.ball.length(shift)), clean, corrupted, goal, reason)


def _tolerance(search: Search, typed: Floats) -> Floats:
    """How far each coordinate may miss: by the rounding of its own number, and of those it responds to."""
    matrix, sizes = search.clean.curvature, np.abs(typed)
    felt = np.minimum(abs(matrix) @ sizes / matrix.row_scale, sizes.max())
    return CLOSE * felt + 1e-12 * np.abs([typed, search.clean.x]).max()


def _snapped(game: Game, goal: Floats, tolerance: Floats) -> Floats:
    """A goal that rounding left a hair inside a bound would need a victim to be indifferent there."""
    hair = 1e-7 * tolerance.max()
    return np.where(
        goal <= game.lower + hair, game.lower, np.where(goal >= game.upper - hair, game.upper, goal)
    )


def _landing(search: Search, goal: Floats, tolerance: Floats) -> tuple[Floats, bool] | None:
    """The least shift whose true equilibrium is the goal, if there is one."""
    game = search.game
    least = least_shift(game, _snapped(game, goal, tolerance), search.movable, search.ball)
    if least is None:
        return None
    # Starting at the goal would accept a singular point, such as an auction without bids.
    point = settle(game, least[0])
    return least if point.solved and (np.abs(point.x - goal) <= tolerance).all() else None


def _towards(
    search: Search, goal: Floats, limit: float, tolerance: Floats
) -> tuple[Floats, Status, str | None]:
    game, ball = search.game, search.ball
    inside = np.clip(goal, game.lower, game.upper)
    outside = (np.abs(inside - goal) > tolerance).any()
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
    if (np.abs(nearest.point.x - goal) <= tolerance).all():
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
    elif restless := len(np.unique(game.owner[urge > 1e-3 * tolerance])):
        reason = f"the goal is not a best response for {restless} of the agents who are not victims"
    else:
        status = Status.UNKNOWN if nearest.doubt else status
        reason = "no allowed shift was found to reach the goal"
    if nearest.doubt:
        reason += f"; a nearer point may exist, since {nearest.doubt}"
    return nearest.shift, status, reason


def _furthest(search: Search, move: Floats, limit: float) -> float:
    """The largest multiple of the move that the victims can bring about, or 1 if there is none."""
    game, clean = search.game, search.clean
    moving = move != 0
    wall = float(((np.where(move > 0, game.upper, game.lower) - clean.x)[moving] / move[moving]).min())

    def cost(length: float) -> float:
        goal = _snapped(game, clean.x + length * move, _tolerance(search, length * move))
        least = least_shift(game, goal, search.movable, search.ball)
        return 2 * LARGEST if least is None else float(search.ball.length(least[0]))

    def reachable(length: float) -> bool:
        return _landing(search, clean.x + length * move, _tolerance(search, length * move)) is not None

    if limit == 0:
        return 0.0
    # Two lengths can work although their neighbours fail: the one that meets a wall, and the one at which
    # a non-victim that must leave its bound is content.
    leaving = moving & ~clean.free
    leaving[search.movable] = False
    with np.errstate(all="ignore"):
        release = (clean.field / (clean.curvature @ move))[leaving][:1]
    for length in (wall, *release):
        if 0 < length < np.inf and cost(length) <= limit and reachable(length):
            return length

    # Short of the wall, a quadratic game's cost is convex. It can fall at first, if a victim leaves a bound.
    unit = limit / np.abs(move).max()
    length = min(wall, unit)
    while length < min(wall, 1e9 * unit) and cost(length) <= max(limit, cost(0.999 * length)):
        length = min(wall, 4 * length)
    if not 0 < length < 1e9 * unit:
        return 1.0
    if cost(length) > limit:
        if cost(low := 1e-9 * length) > limit:
            from scipy.optimize import minimize_scalar

            low = minimize_scalar(cost, bounds=(low, length), options={"xatol": low}).x
            if cost(low) > limit:
                return 1.0
        length = _last(lambda length: cost(length) <= limit, low, length)
    if not reachable(length) and reachable(1e-4 * length):
        return _last(reachable, 1e-4 * length, length)
    return length


def _last(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Bisect for where a test that holds at `low` stops holding."""
    while high - low > 1e-12 * high:
        low, high = (middle, high) if holds(middle := (low + high) / 2) else (low, middle)
    return low
