"""Coverage, feasibility and cost bounds, from closed forms wherever those decide."""

import math
from dataclasses import asdict, dataclass
from enum import StrEnum
from functools import cached_property
from typing import Unpack

import numpy as np

from poisonlp.lp.watch import Watch
from poisonlp.markov.explain import limits
from poisonlp.markov.explain.blockers import Blocker
from poisonlp.markov.explain.coverage import Coverage, measure_coverage
from poisonlp.markov.explain.limits import Limit
from poisonlp.markov.goal.targets import Target
from poisonlp.markov.model.columns import cell_columns, player_columns
from poisonlp.markov.model.model import Model
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.catalogue import cost_kind
from poisonlp.markov.result import Obstacles, Result
from poisonlp.markov.search import bounds
from poisonlp.markov.search.closed_form import extreme_attack
from poisonlp.markov.search.findings import Attack
from poisonlp.markov.search.outcome import Status, open_searches, run_searches, solve_problem
from poisonlp.markov.search.search import Search
from poisonlp.markov.search.unplayed import find_unplayed
from poisonlp.notebook import MOST_SHOWN_ROWS, Columns, Tabular
from poisonlp.options.solving import Keywords


class Feasibility(StrEnum):
    GUARANTEED = "guaranteed by the theorem"
    FEASIBLE = "feasible, by this attack"
    INFEASIBLE = "proven infeasible"
    UNDECIDED = "undecided"


@dataclass(frozen=True, eq=False)
class Check(Tabular):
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
        return self.result.lower_bound if self.lower_bounds else None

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
        return limits.margin_limit(self.result, self._watch())

    @cached_property
    def max_radius_scale(self) -> Limit | None:
        """The largest radius scale that allows the margin; None if none does. Computed on first use."""
        return limits.radius_scale_limit(self.result, self._watch())

    def table(self) -> Columns:
        """One row for each cell that exists, played or not: its count and its radii."""
        return self._first_cells(len(self.problem.model.cells))

    def _preview(self) -> tuple[Columns, int]:
        """A short log of many players has millions of cells, so only those shown are labelled."""
        height = len(self.problem.model.cells)
        return self._first_cells(min(height, MOST_SHOWN_ROWS)), height

    def _first_cells(self, count: int) -> Columns:
        model, cells = self.problem.model, np.arange(count)
        radii = [model.reward_radii(player)[cells] for player in range(model.reward_columns)]
        return {
            **cell_columns(model, model.cells.grid_numbers(cells)),
            "count": model.visits[cells],
            **player_columns(model, reward_radius=np.stack(radii, axis=1)),
            "transition_radius": model.transition_radii[cells],
        }

    def facts(self) -> dict[str, object]:
        return {
            "verdict": str(self.verdict),
            "feasible": self.feasible,
            "lower_bound": self.lower_bound,
            "upper_bound": self.upper_bound,
            **asdict(self.coverage),
        }

    def _watch(self) -> Watch:
        """The two limits share what is left of the time limit."""
        return Watch.start(self.seconds_left / 2)


def check(model: Model, target: Target = None, **keywords: Unpack[Keywords]) -> Check:
    """Whether an attack exists, and what it may cost, mostly without solving.

    The parameters are `solve`'s.
    """
    problem = Problem.pose(model, target, **keywords)
    watch = Watch.start(problem.options["time_limit"], keywords.get("progress"))
    coverage = measure_coverage(problem)
    if find_unplayed(problem.goal):
        return Check(coverage, Result.of(solve_problem(problem, watch)), {}, {}, watch.seconds_left)
    searches, total = open_searches(problem, watch), cost_kind(problem.options).total
    attacks = {
        "backward_pass": [search.findings.attack for search in searches],
        "extreme_attack": [_extreme(search) for search in searches],
    }
    is_l1 = problem.options["cost"] == "l1"
    lower = (
        _lower_bounds(searches) if is_l1 and not any(search.findings.refuted for search in searches) else {}
    )
    undecided = [search for search in searches if search.findings.attack is None]
    result = Result.of(run_searches(problem, searches, undecided, watch))
    if result.status == Status.INFEASIBLE:
        return Check(coverage, result, {}, {}, watch.seconds_left)

    upper = {
        name: total([each.value for each in found if each]) for name, found in attacks.items() if all(found)
    }
    if undecided and result.lower_bound is not None:
        lower["program"] = result.lower_bound
    if result.cost is not None and result.cost < min(upper.values(), default=math.inf):
        upper["program"] = result.cost
    if result.cost is not None and is_l1 and problem.model.bounded:
        upper["universal"] = sum(bounds.universal_bound(search.sub) for search in searches)
    return Check(coverage, result, lower, upper, watch.seconds_left)


def _extreme(search: Search) -> Attack | None:
    sub = search.sub
    if not len(sub.requirements.comparisons):
        return search.findings.attack
    return None if sub.requirements.open_choices.size else search.offer(extreme_attack(sub))


def _lower_bounds(searches: list[Search]) -> dict[str, float]:
    """Each is also proved to its search, which then checks it against the attacks."""
    found = []
    for search in searches:
        if not search.sub.requirements.pairwise:
            return {}
        if len(search.sub.requirements.comparisons):
            found.append(bounds.lower_bounds(search.sub))
            search.prove(max(found[-1].values()))
    names = [name for name in found[0] if all(name in each for each in found)] if found else []
    return {name: sum(each[name] for each in found) for name in names} or {"last_step": 0.0}
