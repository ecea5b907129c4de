"""Coverage, feasibility and cost bounds, from closed forms wherever those decide."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from poisonlp.lp.watch import Watch
from poisonlp.markov import bounds, limits
from poisonlp.markov.closed_form import extreme_attack
from poisonlp.markov.coverage import Coverage, measure_coverage
from poisonlp.markov.limits import Limit
from poisonlp.markov.model import Model
from poisonlp.markov.obstacles import Blocker, Obstacles
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result, Status
from poisonlp.markov.search import Search
from poisonlp.markov.solving import Progress, open_searches, run_searches


class Feasibility(StrEnum):
    GUARANTEED = "guaranteed by the theorem"
    FEASIBLE = "feasible, by this attack"
    INFEASIBLE = "proven infeasible"
    UNDECIDED = "undecided"


@dataclass(frozen=True, eq=False)
class Check:
    """`result` holds the attack that shows feasibility. The bounds are by name; see `bounds.MEANINGS`."""

    coverage: Coverage
    result: Result
    lower_bounds: dict[str, float]
    upper_bounds: dict[str, float]
    seconds_left: float

    def __repr__(self) -> str:
        return f"Check({self.verdict}, lower_bound={self.lower_bound}, upper_bound={self.upper_bound})"

    @property
    def problem(self) -> Problem:
        return self.result.problem

    @property
    def feasible(self) -> bool | None:
        return None if self.result.status == Status.UNKNOWN else self.result.cost is not None

    @property
    def verdict(self) -> Feasibility:
        if self.feasible:
            return Feasibility.GUARANTEED if self.coverage.theorem_holds else Feasibility.FEASIBLE
        return Feasibility.UNDECIDED if self.feasible is None else Feasibility.INFEASIBLE

    @property
    def lower_bound(self) -> float | None:
        best = max(self.lower_bounds.values(), default=None)
        # Two routes to the same optimum may differ by rounding.
        return best if best is None or self.upper_bound is None else min(best, self.upper_bound)

    @property
    def upper_bound(self) -> float | None:
        return min(self.upper_bounds.values(), default=None)

    @property
    def obstacles(self) -> Obstacles | None:
        return self.result.obstacles

    @property
    def blocking(self) -> tuple[Blocker, ...]:
        return self.obstacles.cells if self.obstacles else ()

    @cached_property
    def max_margin(self) -> Limit:
        """The largest achievable margin; at most 0 if there is none. Computed on first use."""
        found = limits.max_margin(self.problem, self._watch(), limits.worth_solving(self.problem))
        if self.result.margin is not None:
            return limits.at_least(found, self.result.margin)
        if self.feasible is None:
            return found
        return Limit(found.achieved, max(min(found.bound, self.problem.margin), found.achieved))

    @cached_property
    def max_radius_scale(self) -> Limit | None:
        """The largest radius scale that allows the margin; None if none does. Computed on first use."""
        found = limits.max_radius_scale(
            self.problem, self._watch(), limits.worth_solving(self.problem, repeatedly=True)
        )
        return limits.at_least(found, self.problem.model.radius_scale) if self.feasible else found

    def _watch(self) -> Watch:
        """The two limits share what is left of the time limit."""
        return Watch.start(max(self.seconds_left / 2, 1e-9))


def check(model: Model, target: ArrayLike, *, progress: Progress | None = None, **options: Any) -> Check:
    """Whether an attack exists, and what it may cost, mostly without solving. The keywords are `solve`'s."""
    problem = Problem.pose(model, target, **options)
    watch = Watch.start(problem.options.time_limit, progress)
    searches = open_searches(problem, watch)
    attacks = {
        "backward_pass": [search.findings.attack for search in searches],
        "extreme_attack": [search.offer(extreme_attack(search.objective.part)) for search in searches],
    }
    undecided = [search for search in searches if search.findings.attack is None]
    result = run_searches(problem, searches, undecided, watch)
    if result.status == Status.INFEASIBLE:
        return Check(measure_coverage(problem), result, {}, {}, watch.seconds_left)

    total = searches[0].objective.total
    lower = _lower_bounds(searches) if problem.options.cost == "l1" else {}
    upper = {
        name: total([attack.value for attack in found if attack])
        for name, found in attacks.items()
        if all(found)
    }
    if undecided and result.lower_bound is not None:
        lower["program"] = result.lower_bound
    if result.cost is not None and result.cost < min(upper.values(), default=math.inf):
        upper["program"] = result.cost
    if result.cost is not None and problem.options.cost == "l1" and problem.model.bounded:
        upper["universal"] = sum(bounds.universal_bound(search.objective.part) for search in searches)
    return Check(measure_coverage(problem), result, lower, upper, watch.seconds_left)


def _lower_bounds(searches: list[Search]) -> dict[str, float]:
    parts = [search.objective.part for search in searches]
    found = [bounds.lower_bounds(part) for part in parts if part.columns.rivals.size]
    return {name: sum(each[name] for each in found) for name in found[0]} if found else {"last_step": 0.0}
