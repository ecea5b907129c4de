"""The cheapest poisoning, and the largest margin that a budget buys."""

import math
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from poisonlp.checks import number
from poisonlp.errors import InputError
from poisonlp.lp.watch import Watch
from poisonlp.markov.explain.limits import PRECISION, Limit, last_good
from poisonlp.markov.goal.targets import Target
from poisonlp.markov.model.model import Model
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result
from poisonlp.markov.search.outcome import Status, solve_problem
from poisonlp.options.solving import Keywords

# A bound this far past a margin, relatively, still makes that limit exact.
_JUST_PAST = 90 * PRECISION


def solve(model: Model, target: Target = None, **keywords: Unpack[Keywords]) -> Result:
    """The least change to the logged rewards that makes every plausible learner meet the goal.

    Parameters
    ----------
    model : from `Model.from_arrays` or `poisonlp.load`.
    target : an action for each player, as labels or numbers, shaped (n,), (S, n) or (H, S, n). "*" or -1
        leaves a player free there. An array shaped like the counts gives the probabilities of a mixed target.
        It may be left out if `forbid` is given.
    keywords : see `poisonlp.options.solving`. Any of the model's settings may be overridden here.
    """
    problem = Problem.pose(model, target, **keywords)
    return Result.of(solve_problem(problem, _watch(problem, keywords)))


def _watch(problem: Problem, keywords: Keywords) -> Watch:
    return Watch.start(problem.options["time_limit"], keywords.get("progress"))


@dataclass(frozen=True, eq=False)
class Purchase:
    """The largest margin that a budget buys. `result` is the attack at that margin, or why there is none."""

    status: Status
    budget: float
    margin: float | None
    margin_bound: float
    result: Result


def largest_margin(
    model: Model, target: Target = None, *, budget: float, **keywords: Unpack[Keywords]
) -> Purchase:
    """The largest margin whose cheapest attack costs at most `budget`. The other parameters are `solve`'s."""
    budget = number("budget", budget, least=0)
    if keywords.get("margin") is not None:
        raise InputError("give a margin or a budget, not both: a budget asks for the largest margin")
    size = _typical_gap(model)
    problem = Problem.pose(model, target, **keywords | {"margin": size * PRECISION})
    watch = _watch(problem, keywords)
    results: dict[float, Result] = {}

    def spare(margin: float) -> float:
        if margin not in results:
            results[margin] = Result.of(solve_problem(problem.with_margin(margin), watch))
        cost = results[margin].cost
        return -budget - size if cost is None else budget - cost

    def ruled_out(result: Result) -> bool:
        return result.lower_bound is None or result.lower_bound > budget

    clean = problem.verify()
    start = clean.margin if clean.holds and problem.margin < clean.margin < math.inf else problem.margin
    if spare(start) < 0:
        if ruled_out(results[start]):
            return Purchase(Status.INFEASIBLE, budget, None, start, results[start])
        return Purchase(Status.UNKNOWN, budget, None, math.inf, results[start])
    if results[start].margin == math.inf:
        return Purchase(Status.OPTIMAL, budget, math.inf, math.inf, results[start])
    margin, _ = last_good(spare, start, max(size, 2 * start))
    # Just past the last margin that is bought, the lower bound too is over the budget.
    spare(margin * (1 + _JUST_PAST))
    bound = min((tried for tried, result in results.items() if ruled_out(result)), default=math.inf)
    status = Status.OPTIMAL if Limit(margin, bound).exact else Status.FEASIBLE
    return Purchase(status, budget, margin, bound, results[margin])


def _typical_gap(model: Model) -> float:
    """The median step between distinct means, which no outlier and no offset changes."""
    if not isinstance(model, Model):
        return 1.0
    means = np.unique(model.statistics.means[model.statistics.visited])
    width = float(np.ptp(model.reward_range, axis=1).min())
    if len(means) < 2:
        return width if width < math.inf else 1.0
    middle = (len(means) - 2) // 2
    return min(width, float(np.sort(np.diff(means))[middle] * (len(means) - 1)))
