"""An audit's jobs. Each takes the sweep's problem last, and sends back nothing that refers to it."""

from dataclasses import dataclass, replace

from poisonlp.auditing.sweep import Failure
from poisonlp.lp.watch import Watch
from poisonlp.markov.explain.limits import Limit, margin_limit, radius_scale_limit
from poisonlp.markov.goal.targets import Target, read_target
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result
from poisonlp.markov.search.outcome import Status, solve_problem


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


def aim(problem: Problem, policy: Target) -> Problem:
    return replace(problem, target=read_target(problem.model.labels, policy))


def attack(policy: Target, problem: Problem) -> Result:
    outcome = solve_problem(aim(problem, policy), Watch.start(problem.options["time_limit"]))
    return detached(Result.of(outcome))


def detached(result: Result) -> Result:
    return replace(result, problem=None)  # type: ignore[arg-type]


def shared(policy: Target, problem: Problem) -> Point:
    return as_point(attack(policy, problem.changed(future="shared")))


def limit(policy: Target, result: Result, setting: str, problem: Problem) -> Limit | None:
    find = margin_limit if setting == "margin" else radius_scale_limit
    return find(replace(result, problem=aim(problem, policy)), Watch.start(problem.options["time_limit"]))


def value_of(problem: Problem, setting: str) -> float:
    return problem.margin if setting == "margin" else problem.model.radius_scale


def curve_point(policy: Target, setting: str, value: float, problem: Problem) -> Point:
    problem = problem.with_margin(value) if setting == "margin" else problem.changed(radius_scale=value)
    return as_point(attack(policy, problem))
