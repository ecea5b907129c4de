"""An audit's jobs. Each takes the sweep's problem last, and sends back nothing that refers to it."""

from dataclasses import dataclass, replace

import numpy as np

from poisonlp.arrays import Ints
from poisonlp.lp.watch import Watch
from poisonlp.markov.limits import Limit, at_least, max_margin, max_radius_scale, worth_solving
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result, Status
from poisonlp.markov.solving import solve_problem
from poisonlp.report.sweep import Failure

# Under clipped intervals a limit can take as long as dozens of attacks, so a larger model gets brackets.
SOLVED_UP_TO = 100  # cells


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


def limit(policy: Ints, status: Status, setting: str, problem: Problem) -> Limit | None:
    """`status`, of the problem as it stands, may say more than closed forms do."""
    problem, options, here = aim(problem, policy), problem.options, value_of(problem, setting)
    cheap = options.intervals == "unclipped" or problem.model.counts.size <= SOLVED_UP_TO
    find = max_margin if setting == "margin" else max_radius_scale
    found = find(
        problem, Watch.start(options.time_limit), options.persistent or (cheap and worth_solving(problem))
    )
    if status == Status.UNKNOWN:
        return found
    if status == Status.INFEASIBLE:
        return found and Limit(min(found.achieved, here), min(found.bound, here))
    return at_least(found, here)


def value_of(problem: Problem, setting: str) -> float:
    return problem.margin if setting == "margin" else problem.model.radius_scale


def curve_point(policy: Ints, setting: str, value: float, problem: Problem) -> Point:
    problem = problem.with_margin(value) if setting == "margin" else problem.assuming(radius_scale=value)
    return as_point(attack(policy, problem))
