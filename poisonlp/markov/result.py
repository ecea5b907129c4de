"""What `solve` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.errors import InputError, NoSolutionError, require_choice
from poisonlp.markov.edits.rows import count_edits, poisoned_parts
from poisonlp.markov.explain.assumptions import assumptions
from poisonlp.markov.explain.blockers import Blocker, find_blockers
from poisonlp.markov.explain.drivers import Drivers, find_drivers
from poisonlp.markov.explain.remedies import Remedy, Repose, changed, find_remedies
from poisonlp.markov.model.columns import cell_columns, player_columns
from poisonlp.markov.model.statistics import Samples
from poisonlp.markov.problem import DEFAULT_GAP
from poisonlp.markov.program.catalogue import cost_kind, cost_of
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.findings import Attack
from poisonlp.markov.search.outcome import Outcome, Status
from poisonlp.markov.verify.evaluation import evaluate
from poisonlp.markov.verify.judge import Comparison
from poisonlp.notebook import Columns, Tabular

_MEANINGS = {
    Status.OPTIMAL: "a verified attack, proven cheapest",
    Status.FEASIBLE: "a verified attack, not proven cheapest; a time limit or a gap buys more search",
    Status.INFEASIBLE: "no attack under this program, which is not a proof of safety",
    Status.UNKNOWN: "no attack found and none ruled out; a (longer) time limit buys more search",
}
_CAVEATS = {
    "nash": "the target is a strict equilibrium, but other equilibria may remain",
    "correlated": "obeying the target is strictly best, but other equilibria remain, so no learner is forced",
}


@dataclass(frozen=True)
class Obstacles:
    """The worst few of `total` blocking cells, and the ways forward."""

    cells: tuple[Blocker, ...]
    total: int
    remedies: tuple[Remedy, ...]


class Result(Outcome, Tabular):
    """status: what was proven. cost, margin: of the verified attack, or None without one.

    lower_bound: no attack is cheaper; None if there is none at all.
    """

    @classmethod
    def of(cls, outcome: Outcome) -> "Result":
        return cls(**vars(outcome))

    def __repr__(self) -> str:
        return (
            f"Result({self.status}, cost={self.cost}, lower_bound={self.lower_bound}, margin={self.margin})"
        )

    @property
    def margin(self) -> float | None:
        return None if self.verdict is None else self.verdict.margin

    @property
    def gap(self) -> float | None:
        """(cost - lower_bound) / cost."""
        if self.cost is None or self.lower_bound is None:
            return None
        return (self.cost - self.lower_bound) / self.cost if self.cost else 0.0

    @property
    def meaning(self) -> str:
        """The status in words."""
        text, goal = _MEANINGS[self.status], self.problem.goal
        if self.reason:
            return f"{'no attack' if self.cost is None else 'a verified attack'}; {self.reason}"
        if self.cost is None:
            return text
        if goal.vacuous:
            return "the goal rules out no available action, so there is nothing to decide"
        if self.status == Status.OPTIMAL and (gap := self.gap or 0) > DEFAULT_GAP:
            text = f"a verified attack within the gap asked for; one {100 * gap:.3g}% cheaper may exist"
        caveat = equilibrium_caveat(goal.concept, goal.model.cells.players)
        return f"{text}; {caveat}" if caveat else text

    def _require_attack(self) -> None:
        if self.cost is None:
            raise NoSolutionError(f"the status is {self.status}: {self.meaning}")

    @property
    def attacks(self) -> list[Attack]:
        self._require_attack()
        return [findings.attack for findings in self.findings if findings.attack]

    @cached_property
    def entry_means(self) -> Floats:
        """The poisoned means, by entry of the model's statistics."""
        return self.problem.by_entry([attack.logged for attack in self.attacks])

    @cached_property
    def mean_rewards(self) -> Floats:
        """The poisoned means, shaped like the model's rewards."""
        return self.problem.model.means_on_grid(self.entry_means).copy()

    @property
    def worst(self) -> Comparison | None:
        """Where the verified margin is met."""
        self._require_attack()
        return None if self.verdict is None else self.verdict.worst

    @cached_property
    def edits(self) -> int | None:
        """How many logged rewards change."""
        return None if self.cost is None else count_edits(self.problem.attacker, self.entry_means)

    def table(self) -> Columns:
        """One row for each cell that was played: its count, and its means before and after the attack.

        Without an attack, the means after it are NaN.
        """
        model = self.problem.model
        statistics = model.statistics
        played = statistics.visited
        before = statistics.means[played]
        after = np.full_like(before, np.nan) if self.cost is None else self.entry_means[played]
        return {
            **cell_columns(model, statistics.number[played]),
            "count": statistics.counts[played],
            **player_columns(model, mean_before=before, mean_after=after),
        }

    def facts(self) -> dict[str, object]:
        names = "meaning", "cost", "lower_bound", "gap", "margin", "edits", "value_before", "value_after"
        return {"status": str(self.status)} | {name: getattr(self, name) for name in names}

    def poisoned_parts(self) -> Iterator[tuple[Samples, Floats]]:
        """Each part of the log's plays, with its poisoned rewards. Only a streamed log has several."""
        if self.problem.model.statistics.samples is None:
            raise InputError("a model from arrays has no rows to poison; use the result's mean_rewards")
        return poisoned_parts(self.problem.attacker, self.entry_means)

    @property
    def solvers(self) -> tuple[str, ...]:
        """Every solver that ran; none if closed forms decided."""
        return tuple(dict.fromkeys(name for findings in self.findings for name in findings.solvers))

    @property
    def assumptions(self) -> dict[str, Any]:
        return assumptions(self.problem)

    @cached_property
    def value_before(self) -> float | None:
        """For one player, or zero-sum: the clean return of what the learner adopts from the clean log."""
        return self._value_of(self.problem.model.statistics.means)

    @cached_property
    def value_after(self) -> float | None:
        """The clean return of what it adopts from the poisoned log."""
        return None if self.cost is None else self._value_of(self.entry_means)

    def _value_of(self, means: Floats) -> float | None:
        if len(self.problem.payees) > 1:
            return None
        learned = self.problem.learned(means)
        return float(np.ravel(evaluate(learned.model, learned))[0])

    @cached_property
    def cell_costs(self) -> Floats:
        """(cells, payees): each cell's share of the cost; for L2, of its square."""
        costs = [
            cost_of(Subproblem.of(self.problem, payee)).cell_costs(attack.means)
            for payee, attack in enumerate(self.attacks)
        ]
        return np.stack(costs, axis=1)

    def cost_by(self, *axes: str) -> Floats:
        """The cost of each slice along some of "step", "state" and "player", in the order given."""
        cells = self.problem.model.cells
        cost = cost_kind(self.problem.options)
        costs = self.cell_costs
        cell, payee = costs.nonzero()
        places = {
            "step": cells.step[cells.node[cell]],
            "state": cells.state[cells.node[cell]],
            "player": payee,
        }
        sizes = {"step": cells.shape[0], "state": cells.shape[1], "player": costs.shape[1]}
        for axis in axes:
            require_choice("an axis", axis, places)
        if not axes:
            return cost.combine(costs.ravel()) ** (1 / cost.power)
        totals = np.zeros([sizes[axis] for axis in axes])
        combine = np.maximum if cost.order == np.inf else np.add
        combine.at(totals, tuple(places[axis] for axis in axes), costs[cell, payee])
        return totals ** (1 / cost.power)

    @property
    def priced(self) -> bool:
        """Whether `drivers` is at hand, or would need one more LP."""
        return all(attack.prices is not None or attack.value == 0 for attack in self.attacks)

    @cached_property
    def drivers(self) -> Drivers:
        """The binding constraints with their shadow prices, and the cost's slope in the margin."""
        return find_drivers(self.problem, self.attacks)

    @cached_property
    def obstacles(self) -> Obstacles | None:
        """What blocks the attack and what would unblock it; None if there is an attack."""
        return self.find_obstacles()

    def find_obstacles(self, repose: Repose = changed) -> Obstacles | None:
        if self.cost is not None:
            return None
        blockers, total = find_blockers(self.problem, self.findings)
        return Obstacles(blockers, total, find_remedies(self, blockers, repose))


def equilibrium_caveat(concept: str, players: int) -> str | None:
    """What meeting the goal leaves open, if anything."""
    return _CAVEATS.get(concept.removeprefix("coarse-")) if players > 1 else None


def poison(result: Result) -> Floats:
    """The poisoned rewards, (plays, n), in the order of the log's plays."""
    return np.concatenate([rewards for _, rewards in result.poisoned_parts()])
