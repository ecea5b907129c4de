"""The shift that lowers or raises welfare most, or the least one that takes it to a level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.balls import Norm
from poisonlp.continuous.attack.effort import Effort
from poisonlp.continuous.attack.levels import LevelSearch, Reached
from poisonlp.continuous.attack.results import Attack, Status, Verdict, attack_fields
from poisonlp.continuous.attack.trials import Attacker
from poisonlp.continuous.attack.victims import Minimiser, Progress
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.objectives import Objective, Welfare, objective_for
from poisonlp.continuous.inputs import moderate, whole
from poisonlp.errors import InputError
from poisonlp.notebook import Columns, Tabular

CURVE_BUDGETS = 17


@dataclass(frozen=True, eq=False, kw_only=True)
class WelfareResult(Attack):
    """If a level was out of reach, the fields describe the closest attempt."""

    victims: Ints  # the players with a shift
    welfare: float  # at the true corrupted equilibrium
    welfare_before: float

    def facts(self) -> dict[str, object]:
        values = {"status": str(self.status), "welfare_before": self.welfare_before, "welfare": self.welfare}
        return values | super().facts()


@dataclass(frozen=True, eq=False)
class WelfareCurve(Tabular):
    against: Literal["shift", "budget"]  # the shift of one scalar victim, or else the budget
    amounts: Floats
    welfare: Floats  # NaN where the game has no equilibrium

    def table(self) -> Columns:
        return {self.against: self.amounts, "welfare": self.welfare}


def welfare(
    game: Game,
    welfare: Welfare = "profit",
    *,
    budget: float | None = None,
    maximize: bool = False,
    victims: Sequence[int] | None = None,
    norm: Norm = 2,
    reach: float | None = None,
    best: int | None = None,
    gap: float | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> WelfareResult:
    """Lower (or raise) welfare as far as a shift within the budget can.

    welfare: "profit", "surplus", an `AgentUtility`, a `QuadraticWelfare` or a function of the actions.
    maximize: raise it.
    reach: find instead the least shift that takes welfare to this level, up or down.
    best: use only this many of the victims, chosen best.
    progress: called with how many sets of victims have been tried, and how many there are.
    The other keywords are those of `steer`.
    """
    measure = objective_for(game, welfare)
    if budget is None and reach is None:
        raise InputError("give a budget for the shift, or a welfare level to reach")
    limit = np.inf if budget is None else moderate("budget", budget, least=0)
    effort, attacker = Effort.asked(gap, time_limit), Attacker.on(game, victims, norm)
    before = measure.value(attacker.clean.x)
    if reach is not None:
        if moderate("reach", reach) < before and maximize:
            raise InputError(
                f"reach is below the present welfare, {before:g}; leave out maximize to lower it"
            )
        maximize = reach > before
    minimiser, sign = _minimiser(attacker, measure, maximize, best, progress), -1 if maximize else 1
    if reach is None:
        found = minimiser(limit, effort)
        bound = None if found.gap is None else sign * found.bound
        verdict = Verdict.reached(found.trial.shift, "welfare", bound, found.gap, found.doubt)
    else:
        verdict = _to_level(minimiser, sign, reach, limit, effort)
    fields = attack_fields(game, attacker, verdict)
    after = measure.value(fields["corrupted_equilibrium"])
    if verdict.bounded == "welfare" and verdict.bound is not None:
        # Solving afresh can change the last digit.
        fields["bound"] = sign * float(min(sign * verdict.bound, sign * after))
    return WelfareResult(
        **fields, victims=game.victims_of(verdict.shift), welfare=after, welfare_before=before
    )


def _to_level(minimiser: Minimiser, sign: int, level: float, limit: float, effort: Effort) -> Verdict:
    outcome = LevelSearch(minimiser, sign * level, effort).run(limit)
    found = outcome.found
    if isinstance(outcome, Reached):
        norm = minimiser.attacker.ball.length(found.trial.shift)
        return Verdict.least(found.trial.shift, norm, outcome.least_norm, outcome.doubt)
    if outcome.ceiling is not None and found.gap is not None:
        least = outcome.ceiling if found.bound > sign * level else 0.0
        doubt = f"no budget up to {outcome.ceiling:g} was found to reach the level"
        return Verdict(found.trial.shift, Status.UNKNOWN, "shift_norm", least, 1.0, doubt)
    status = Status.INFEASIBLE if found.bound > sign * level else Status.UNKNOWN
    bound = None if found.gap is None else sign * found.bound
    reason = None if found.is_proven and status == Status.INFEASIBLE else found.doubt
    return Verdict(found.trial.shift, status, "welfare", bound, found.gap, reason)


def welfare_curve(
    game: Game,
    welfare: Welfare = "profit",
    *,
    budget: float,
    maximize: bool = False,
    victims: Sequence[int] | None = None,
    norm: Norm = 2,
    best: int | None = None,
    progress: Progress | None = None,
) -> WelfareCurve:
    """Welfare against the shift of one scalar victim; otherwise the best welfare found against the budget.

    The parameters are those of `welfare`.
    """
    measure, attacker = objective_for(game, welfare), Attacker.on(game, victims, norm)
    budget = moderate("budget", budget, least=0)
    minimiser, by_shift = _minimiser(attacker, measure, maximize, best, None), len(attacker.movable) == 1
    amounts = np.linspace(-budget, budget, 201) if by_shift else np.linspace(0, budget, CURVE_BUDGETS)
    values, shift, point = [], np.zeros(game.size), attacker.clean
    for done, amount in enumerate(amounts, 1):
        if by_shift:
            point = attacker.settle(attacker.spread(amount), point if point.solved else None)
        else:
            # Each budget starts from the last answer, so the curve never turns back.
            trial = minimiser(amount, Effort().share(4), starts=[shift], prove=False).trial
            point, shift = trial.point, trial.shift
        values.append(measure.value(point.x) if point.solved else np.nan)
        if progress:
            progress(done, len(amounts))
    return WelfareCurve("shift" if by_shift else "budget", amounts, np.array(values))


def _minimiser(
    attacker: Attacker, measure: Objective, maximize: bool, best: int | None, progress: Progress | None
) -> Minimiser:
    candidates = len(np.unique(attacker.game.owner[attacker.movable]))
    count = None if best is None else whole("best", best, 1, candidates)
    return Minimiser(attacker, measure.negated() if maximize else measure, count, progress)
