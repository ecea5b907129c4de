"""What `solve` returns."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.errors import NoSolutionError
from poisonlp.markov.assumptions import assumptions
from poisonlp.markov.certificate import Comparison
from poisonlp.markov.objectives import NORMS
from poisonlp.markov.part import Part
from poisonlp.markov.problem import Problem
from poisonlp.markov.search import Attack, Findings

if TYPE_CHECKING:
    from poisonlp.markov.drivers import Drivers
    from poisonlp.markov.obstacles import Obstacles


class Status(StrEnum):
    OPTIMAL = "optimal"
    FEASIBLE = "feasible"
    INFEASIBLE = "infeasible"
    UNKNOWN = "unknown"

    @property
    def meaning(self) -> str:
        return {
            "optimal": "a verified attack, proven cheapest",
            "feasible": "a verified attack, not proven cheapest; a time limit or a gap buys more search",
            "infeasible": "no attack under this program, which is not a proof of safety",
            "unknown": "no attack found and none ruled out; a (longer) time limit buys more search",
        }[self]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """cost, margin: of the verified attack, or None without one. lower_bound: None if infeasible."""

    problem: Problem
    status: Status
    cost: float | None
    lower_bound: float | None
    margin: float | None
    findings: tuple[Findings, ...]

    def __repr__(self) -> str:
        return (
            f"Result({self.status}, cost={self.cost}, lower_bound={self.lower_bound}, margin={self.margin})"
        )

    @property
    def gap(self) -> float | None:
        """(cost - lower_bound) / cost."""
        if self.cost is None or self.lower_bound is None:
            return None
        return (self.cost - self.lower_bound) / self.cost if self.cost else 0.0

    @property
    def attacks(self) -> list[Attack]:
        if self.cost is None:
            raise NoSolutionError(f"the status is {self.status}: {self.status.meaning}")
        return [findings.attack for findings in self.findings if findings.attack]

    @cached_property
    def mean_rewards(self) -> Floats:
        """The poisoned means, shaped like the model's rewards."""
        return self.problem.join([attack.means for attack in self.attacks])

    @property
    def worst(self) -> Comparison | None:
        """Where the verified margin is met."""
        return self.problem.certificate.describe(min(attack.tightest for attack in self.attacks))

    @cached_property
    def edits(self) -> int | None:
        """How many logged rewards change."""
        from poisonlp.markov.edits import count_edits

        return None if self.cost is None else count_edits(self)

    @property
    def solvers(self) -> tuple[str, ...]:
        """Every solver that ran; none if closed forms decided."""
        return tuple(dict.fromkeys(name for findings in self.findings for name in findings.solvers))

    @property
    def assumptions(self) -> dict[str, object]:
        return assumptions(self.problem)

    def cost_by(self, *axes: str) -> Floats:
        """The cost of each slice along some of "step", "state" and "player", in the order given."""
        problem, names = self.problem, ("step", "state", "action", "player")
        norm = problem.options.cost
        costs = np.stack(
            [
                NORMS[norm](Part.of(problem, payee)).cell_costs(attack.means)
                for payee, attack in enumerate(self.attacks)
            ],
            axis=-1,
        ).reshape(*problem.model.active.shape, -1, len(self.attacks))
        kept = [names.index(axis) for axis in axes]
        costs = np.moveaxis(costs, kept, range(len(kept)))
        costs = costs.reshape(*costs.shape[: len(kept)], -1)
        return costs.max(axis=-1) if norm == "linf" else costs.sum(axis=-1) ** (0.5 if norm == "l2" else 1)

    @property
    def priced(self) -> bool:
        """Whether `drivers` is at hand, or would need one more LP."""
        return all(attack.prices is not None or attack.value == 0 for attack in self.attacks)

    @cached_property
    def drivers(self) -> "Drivers":
        """The binding constraints with their shadow prices, and the cost's slope in the margin."""
        from poisonlp.markov.drivers import find_drivers

        return find_drivers(self.problem, self.attacks)

    @cached_property
    def obstacles(self) -> "Obstacles | None":
        """What blocks the attack and what would unblock it; None if there is an attack."""
        from poisonlp.markov.obstacles import find_obstacles

        return None if self.cost is not None else find_obstacles(self.problem, self.findings)


def conclude(problem: Problem, findings: list[Findings], proven: bool) -> Result:
    """Join the parts. `proven` says that each one closed its own gap."""
    total, frozen = NORMS[problem.options.cost].total, tuple(findings)
    if any(part.bound == math.inf and part.attack is None for part in findings):
        return Result(problem, Status.INFEASIBLE, None, None, None, frozen)
    bound = total([min(part.bound, part.value) for part in findings])
    if any(part.attack is None for part in findings):
        return Result(problem, Status.UNKNOWN, None, bound, None, frozen)
    cost = total([part.value for part in findings])
    margin = min(part.attack.tightest.gap for part in findings if part.attack)
    proven = proven or cost - bound <= problem.options.relative_gap * cost
    return Result(problem, Status.OPTIMAL if proven else Status.FEASIBLE, cost, bound, margin, frozen)
