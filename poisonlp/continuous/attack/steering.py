"""Shifts that move the equilibrium to a point, along a direction, or as far as possible."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.attack.balls import Norm
from poisonlp.continuous.attack.directions import Ray
from poisonlp.continuous.attack.effort import Effort
from poisonlp.continuous.attack.goals import landing, snapped, tolerance_for
from poisonlp.continuous.attack.ranges import saturating_budget
from poisonlp.continuous.attack.results import Attack, Status, Verdict, attack_fields
from poisonlp.continuous.attack.search import Found, minimise
from poisonlp.continuous.attack.shifts import Least, least_shift
from poisonlp.continuous.attack.trials import Attacker
from poisonlp.continuous.equilibria.conditions import game_curvature
from poisonlp.continuous.games.game import Game, UserGame
from poisonlp.continuous.games.objectives import squared_distance
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.inputs import moderate, vector
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.tolerances import CONTENT, SOLVED, TYPED
from poisonlp.errors import InputError
from poisonlp.notebook import Columns


@dataclass(frozen=True, eq=False, kw_only=True)
class Steering(Attack):
    """If the goal is out of reach, the shift leads to the nearest reachable point that was found."""

    goal: Floats | None  # (size,); None for the largest move

    @property
    def reached(self) -> bool:
        return self.status in (Status.OPTIMAL, Status.LOCAL)

    @property
    def moved(self) -> float:
        return float(np.linalg.norm(self.corrupted_equilibrium - self.equilibrium))

    @property
    def miss(self) -> float | None:
        return None if self.goal is None else float(np.linalg.norm(self.corrupted_equilibrium - self.goal))

    def table(self) -> Columns:
        return super().table() | ({} if self.goal is None else {"goal": self.goal})

    def facts(self) -> dict[str, object]:
        return {"status": str(self.status), "moved": self.moved, "miss": self.miss} | super().facts()


def steer(
    game: Game,
    *,
    to: ArrayLike | None = None,
    direction: ArrayLike | None = None,
    largest: bool = False,
    victims: Sequence[int] | None = None,
    budget: float | None = None,
    norm: Norm = 2,
    gap: float | None = None,
    time_limit: float | None = None,
) -> Steering:
    """Find a shift that moves the equilibrium. Give exactly one of the first three keywords.

    to: a point. The answer is the least shift that makes it the equilibrium.
    direction: a vector to move the equilibrium by or, with a budget, to move it as far as possible along.
    largest: move the equilibrium as far as the budget allows, in any direction.
    victims: the players who may be shifted, from 0; by default, everyone.
    budget, norm: the most that the shift's 1-, 2- or inf-norm may be.
    gap: search until no more than this share of the best possible result can be missing.
    time_limit: search for up to this many seconds. Without either, a fixed amount of work is done.
    """
    if [to is not None, direction is not None, bool(largest)].count(True) != 1:
        raise InputError("give exactly one of to, direction and largest")
    if largest and budget is None:
        raise InputError("the largest move needs a budget")
    limit = np.inf if budget is None else moderate("budget", budget, least=0)
    effort, attacker = Effort.asked(gap, time_limit), Attacker.on(game, victims, norm)
    clean, goal = attacker.clean.x, None
    if largest:
        verdict = _largest(attacker, limit, effort)
    elif to is not None:
        goal = vector("to", to, game.size, spread=True)
        tolerance = tolerance_for(attacker, np.maximum(np.abs(goal), np.abs(clean)))
        verdict = _towards(attacker, goal, limit, tolerance, effort)
    else:
        goal, verdict = _along(
            attacker, vector("direction", direction, game.size, spread=True), limit, effort
        )
    return Steering(**attack_fields(game, attacker, verdict), goal=goal)


def _largest(attacker: Attacker, limit: float, effort: Effort) -> Verdict:
    found = minimise(attacker, squared_distance(attacker.clean.x).negated(), limit, effort)
    if found.gap is None:
        return Verdict.reached(found.trial.shift, "moved", None, None, found.doubt)
    # The search is on the squared distance.
    gap = 1 - float(np.sqrt(1 - found.gap))
    return Verdict.reached(found.trial.shift, "moved", float(np.sqrt(abs(found.bound))), gap, found.doubt)


def _along(attacker: Attacker, move: Floats, limit: float, effort: Effort) -> tuple[Floats, Verdict]:
    if not move.any():
        raise InputError("direction must not be zero")
    ray = Ray(attacker, move, limit)
    length = ray.furthest() if np.isfinite(limit) else None
    step = move if length is None else length * move
    goal = attacker.clean.x + step
    verdict = _towards(attacker, goal, limit, tolerance_for(attacker, step), effort)
    if np.isinf(limit) or verdict.status in (Status.INFEASIBLE, Status.UNKNOWN):
        return goal, verdict
    if not isinstance(attacker.game, QuadraticGame):
        doubt = "the game is not quadratic, so a longer move may be possible"
        return goal, Verdict.reached(verdict.shift, "moved", None, None, doubt)
    length = 1.0 if length is None else length
    most = max(ray.bound(length), length)
    moved = float(np.linalg.norm(attacker.settle(verdict.shift).x - attacker.clean.x))
    bound, gap = (moved * most / length, 1 - length / most) if length else (0.0, 0.0)
    return goal, Verdict.reached(verdict.shift, "moved", bound, gap, "rounding errors may hide a longer move")


def _towards(attacker: Attacker, goal: Floats, limit: float, tolerance: Floats, effort: Effort) -> Verdict:
    game, ball = attacker.game, attacker.ball
    inside = np.clip(goal, game.lower, game.upper)
    least = landing(attacker, inside, tolerance)
    obstacle = _outside(game, goal, tolerance)
    if least is not None and ball.length(least.shift) <= limit * (1 + SOLVED):
        if obstacle is None:
            return Verdict.least(least.shift, ball.length(least.shift), least.bound, _why_not_least(game))
        return Verdict(
            least.shift, Status.INFEASIBLE, "miss", float(np.linalg.norm(inside - goal)), 0.0, obstacle
        )
    nearest = _nearest(attacker, goal, limit, effort, least)
    shift = nearest.trial.shift
    if (np.abs(nearest.trial.point.x - goal) <= tolerance).all():
        bound = None
        if isinstance(game, QuadraticGame):
            exact = least or least_shift(snapped(attacker, inside, tolerance))
            bound = 0.0 if exact is None else exact.bound
        return Verdict.least(shift, ball.length(shift), bound, "the goal is met only up to its rounding")
    obstacle = obstacle or _unreachable(attacker, inside, limit, tolerance, least)
    miss = float(np.sqrt(nearest.trial.value))
    bound, gap = None, None
    if nearest.gap is not None:
        bound = float(np.sqrt(max(nearest.bound, 0)))
        gap = 0.0 if nearest.is_proven else (miss - bound) / (float(np.sqrt(nearest.before)) - bound)
    is_proven = obstacle is not None or (bound or 0) > np.linalg.norm(tolerance)
    reason = obstacle or f"no allowed shift {'reaches' if is_proven else 'was found to reach'} the goal"
    if not nearest.is_proven:
        reason += f"; a nearer point may exist, since {nearest.doubt}"
    return Verdict(shift, Status.INFEASIBLE if is_proven else Status.UNKNOWN, "miss", bound, gap, reason)


def _why_not_least(game: Game) -> str:
    if isinstance(game, UserGame):
        return "a utility that is given as a function may have another peak, which a smaller shift reaches"
    return "a bound or a row binds at the goal, where a smaller shift may do as well"


def _outside(game: Game, goal: Floats, tolerance: Floats) -> str | None:
    if (np.abs(np.clip(goal, game.lower, game.upper) - goal) > tolerance).any():
        return "the goal lies outside the bounds"
    broken = np.flatnonzero(game.rows.excess(goal) > abs(game.rows.matrix) @ tolerance)
    return f"the goal breaks {game.rows.names(broken)}" if broken.size else None


def _unreachable(
    attacker: Attacker, x: Floats, limit: float, tolerance: Floats, least: Least | None
) -> str | None:
    """A proof that no allowed shift makes this feasible point the equilibrium."""
    if least is not None:
        needed = attacker.ball.length(least.shift)
        return f"the goal needs a budget of {needed:.7g}" if (least.bound or 0) > limit else None
    slack = CONTENT / TYPED * tolerance * game_curvature(attacker.clean).row_scale
    if count := len(snapped(attacker, x, tolerance).restless(slack)):
        at_any_price = ", at any prices" if attacker.game.rows.count else ""
        return f"the goal is not a best response for {count} of the agents who are not victims{at_any_price}"
    return None


def _nearest(attacker: Attacker, goal: Floats, limit: float, effort: Effort, least: Least | None) -> Found:
    game, objective = attacker.game, squared_distance(goal)
    # The nearest point is no further from the goal than the clean equilibrium is.
    distance = float(np.linalg.norm(goal - attacker.clean.x))
    starts, enough = [] if least is None else [least.shift], np.inf
    if isinstance(game, QuadraticGame):
        near = Interval.around(goal, np.full(game.size, distance)) & game.box
        enough = saturating_budget(game, attacker.movable, attacker.ball, near)
    if np.isfinite(budget := min(limit, enough)):
        return minimise(attacker, objective, budget, effort, starts=starts)
    budget = 2 * game.size * distance
    found = minimise(attacker, objective, budget, effort, starts=starts)
    if found.gap is None:
        return found
    outside = objective.value(np.clip(goal, game.lower, game.upper))
    doubt = f"only shifts up to a norm of {budget:.3g} were searched; give a budget"
    return Found(found.trial, found.before, min(outside, found.bound), found.rounding, doubt)
