"""Minimise a function of the corrupted equilibrium over a ball of shifts.

Every value comes from a true equilibrium. Only a quadratic objective in a quadratic game also has a bound.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.attack.balls import Allowed
from poisonlp.continuous.attack.effort import Effort
from poisonlp.continuous.attack.exploration import explore
from poisonlp.continuous.attack.proofs import Proof
from poisonlp.continuous.attack.ranges import Ranges, saturating_budget, useful_shifts
from poisonlp.continuous.attack.shifts import Goal, least_shift
from poisonlp.continuous.attack.trials import Attacker, Trial, Trials
from poisonlp.continuous.equilibria.solving import solved_point
from poisonlp.continuous.games.objectives import Objective
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.games.shares import ShareGame
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.tolerances import POLISHED, PROVEN
from poisonlp.errors import InputError, NoSolutionError

COLLAPSE = 1e-4  # of the clean total
SETUP_WORK = 0.002


@dataclass(frozen=True, eq=False)
class Found:
    """bound: no allowed shift gives less; -inf if nothing is known. rounding: a difference that is none."""

    trial: Trial
    before: float
    bound: float
    rounding: float
    doubt: str  # why the bound is no higher

    @property
    def gap(self) -> float | None:
        """The share of the greatest possible fall that may still be missing."""
        if self.bound == -np.inf:
            return None
        missing = self.trial.value - self.bound - self.rounding
        return missing / (self.before - self.bound) if missing > 0 else 0.0

    @property
    def is_proven(self) -> bool:
        return self.gap is not None and self.gap <= PROVEN


def minimise(
    attacker: Attacker,
    objective: Objective,
    budget: float,
    effort: Effort,
    *,
    starts: Iterable[Floats] = (),
    cutoff: float = np.inf,
    level: float | None = None,
    prove: bool = True,
) -> Found:
    """The best shift found within the budget.

    starts: shifts that the answer is no worse than.
    cutoff: a value that is known from elsewhere, so that only better ones matter.
    level: ask only whether the objective can fall to this.
    prove: spend work on the bound.
    """
    game = attacker.game
    trials = Trials(attacker, objective, _allowed(attacker, budget), effort)
    before = trials.unshifted.value
    effort.spend(SETUP_WORK * (1 + game.size / 500))
    if not trials.allowed.box.width.any():
        return Found(trials.unshifted, before, before, 0.0, "")
    for shift in starts:
        trials.at(shift[attacker.movable])
    if not isinstance(game, QuadraticGame):
        explore(trials)
        best = _checked(trials)
        return Found(best, before, -np.inf, 0.0, _why_unproven(attacker, best))
    if objective.hessian is None:
        explore(trials)
        return Found(
            _without_waste(trials), before, -np.inf, 0.0, "the welfare function is not known to be quadratic"
        )
    proof = Proof(trials, Ranges(game, attacker.clean, attacker.movable), cutoff, level, objective.floor)
    doubt = proof.run(prove)
    best, bound, rounding = _without_waste(trials), proof.bound, proof.rounding
    noise = 10 * POLISHED * (attacker.own_sizes + np.abs(best.shift))
    if (np.abs(best.point.x - attacker.clean.x) <= noise).all():
        # Rows can fix the equilibrium, and then a shift changes only its rounding.
        best, rounding = trials.unshifted, rounding + before - best.value
    if bound > best.value + rounding + PROVEN * (before - best.value):
        # A bound above a true value is no bound. Only the simplest one is kept.
        bound = proof.ranges.bound(objective, trials.allowed)
        doubt = "rounding errors spoilt the finer bounds"
    return Found(best, before, min(bound, best.value), rounding, doubt)


def _why_unproven(attacker: Attacker, best: Trial) -> str:
    game = attacker.game
    if isinstance(game, ShareGame) and 0 < game.a + best.point.x.sum() < COLLAPSE * attacker.clean.x.sum():
        return "play all but stops under this shift, and may have no best point short of stopping"
    return "the game is not quadratic"


def _allowed(attacker: Attacker, budget: float) -> Allowed:
    game, sides = attacker.game, len(attacker.movable)
    if not isinstance(game, QuadraticGame) or not budget:
        return Allowed(attacker.ball, budget, Interval.around(np.zeros(sides), np.full(sides, budget)))
    useful = useful_shifts(game, attacker.movable, attacker.ball, game.box)
    if game.rows.count:
        budget = min(budget, saturating_budget(game, attacker.movable, attacker.ball, game.box)) or budget
    box = useful & Interval.around(np.zeros(sides), np.full(sides, budget))
    return Allowed(attacker.ball, min(budget, attacker.ball.length(box.magnitude)) or budget, box)


def _checked(trials: Trials) -> Trial:
    """The best trial that passes every check of `equilibrium`, with the same answer."""
    for trial in [_without_waste(trials), *reversed(trials.records)]:
        try:
            point = solved_point(trials.attacker.game, trial.shift)
        except (InputError, NoSolutionError):
            continue
        value = trials.objective.value(point.x)
        if value <= trial.value + PROVEN * abs(trial.value):
            return Trial(trial.shift, point, value)
    return trials.unshifted


def _without_waste(trials: Trials) -> Trial:
    """A shift that pushes a victim into a bound or a row may be longer than its equilibrium needs."""
    attacker, best = trials.attacker, trials.best
    game, free = attacker.game, best.point.free
    is_trimmed = isinstance(game, QuadraticGame) and game.size == game.players
    into_bound = not is_trimmed and trials.values(best)[~free[attacker.movable]].any()
    into_row = best.shift.any() and free[game.size :].any()
    least = least_shift(Goal.at(attacker, best.point.x)) if into_bound or into_row else None
    if least is None or attacker.ball.length(least.shift) > attacker.ball.length(best.shift) * (1 - PROVEN):
        return best
    shorter = trials.at(least.shift[attacker.movable], best)
    allowance = PROVEN / 200 * (trials.unshifted.value - best.value) + trials.rounding(best) / 200
    return shorter if shorter.value <= best.value + allowance else best
