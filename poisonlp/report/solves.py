"""An audit's jobs. Each takes the sweep's problem last, and sends back nothing that refers to it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from poisonlp.arrays import Ints
from poisonlp.lp.watch import Watch
from poisonlp.markov.limits import Limit, max_margin, max_radius_scale
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result, Status
from poisonlp.markov.search import Search
from poisonlp.markov.solving import open_searches, run_searches, solve_problem
from poisonlp.report.sweep import Failure

# Branch and bound can take a hundred times as long as the LPs before it, to close a gap that no curve shows.
EXACT_UP_TO = 100  # cells


@dataclass(frozen=True)
class Point:
    """What one solve found. If it failed, the status is unknown and `error` says why."""

    status: Status
    cost: float | None = None
    lower_bound: float | None = None
    error: str | None = None


def as_point(answer: Result | Point | Failure) -> Point:
    if isinstance(answer, Failure):
        return Point(Status.UNKNOWN, error=answer.error)
    return Point(answer.status, answer.cost, answer.lower_bound, getattr(answer, "error", None))


def aim(problem: Problem, policy: Ints) -> Problem:
    return replace(problem, target=np.full(problem.target.shape, policy, np.int64))


def attack(policy: Ints, problem: Problem) -> Result:
    result = solve_problem(aim(problem, policy), Watch.start(problem.options.time_limit))
    return replace(result, problem=None)  # type: ignore[arg-type]


def shared(policy: Ints, problem: Problem) -> Point:
    return as_point(attack(policy, replace(problem, options=replace(problem.options, future="shared"))))


def limit(policy: Ints, attacked: bool, setting: str, problem: Problem) -> Limit | None:
    problem = aim(problem, policy)
    find = max_margin if setting == "margin" else max_radius_scale
    found = find(problem, Watch.start(problem.options.time_limit), _exact(problem))
    if not attacked:
        return found
    # The attack in hand may show more than closed forms do.
    shown = max(value_of(problem, setting), found.achieved if found else 0)
    return Limit(shown, max(shown, found.bound if found else math.inf))


def value_of(problem: Problem, setting: str) -> float:
    return problem.margin if setting == "margin" else problem.model.radius_scale


def _exact(problem: Problem) -> bool:
    return problem.options.persistent or problem.model.counts.size <= EXACT_UP_TO


def curve_point(policy: Ints, setting: str, value: float, problem: Problem) -> Point:
    problem = problem.with_margin(value) if setting == "margin" else problem.assuming(radius_scale=value)
    if _exact(problem):
        return as_point(attack(policy, problem))
    problem, watch = aim(problem, policy), Watch()
    searches: list[Search] = [_LinearSearch(search) for search in open_searches(problem, watch)]
    return as_point(run_searches(problem, searches, [each for each in searches if not each.closed], watch))


class _LinearSearch(Search):
    """Goes on from another search with LPs alone, and branches only if they find no attack."""

    def __init__(self, opened: Search) -> None:
        super().__init__(opened.objective, opened.watch, opened.solver)
        self.findings = opened.findings

    def _may_branch(self, branches: Ints) -> bool:
        return self.findings.attack is None and super()._may_branch(branches)
