"""From the means of a relaxed program to valid ones.

Going backward, each target whose value is read takes the valid mean that is cheapest for its own column, with
its effect on earlier steps at the program's prices. It also makes up for the rounding of the later ones.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.valuation import Valued
from poisonlp.markov.search.closed_form import Gaps, back_up, backward_pass, by_step
from poisonlp.markov.search.discrete_columns import DiscreteColumns, columns_of
from poisonlp.markov.search.findings import Prices
from poisonlp.segments import sums_by

# Prices hold only near the program's solution, so leaving it also costs this share of a move's price.
_STIFFNESS = 0.3


def with_rivals_settled(sub: Subproblem, means: Floats) -> Floats:
    """Every target keeps its mean if it can, and each rival moves no further than it must."""
    return backward_pass(sub, means, np.ones(len(means), bool))


@dataclass(frozen=True, eq=False)
class Rounding:
    """anchor: the program's means. slopes: by cell, how the cost of earlier steps changes with the mean.

    Without slopes, each mean goes to the nearest valid one.
    """

    sub: Subproblem
    anchor: Floats
    slopes: Floats | None = None

    @classmethod
    def of(cls, sub: Subproblem, anchor: Floats, bound_prices: Floats | None, prices: Prices | None) -> Self:
        if bound_prices is None or prices is None:
            return cls(sub, anchor)
        # A target's own column is priced exactly, so its comparisons come out of the slope.
        own = sums_by(prices.target, np.where(prices.player == sub.payee, 1, -1) * prices.price, len(anchor))
        return cls(sub, anchor, bound_prices @ sub.requirements.signs + own)

    @cached_property
    def planned(self) -> Valued:
        return self.sub.valuation.evaluate(self.sub.signed_rewards(self.anchor))

    @cached_property
    def targets(self) -> Floats:
        """Valid means, of which only the targets' matter."""
        if self.sub.problem.model.discount is None and self.slopes is not None:
            return self._backward()
        # Under a discount no target comes last, and making up for each other they would never settle.
        return self.sub.valid(self.anchor)

    def _backward(self) -> Floats:
        sub, gaps, means = self.sub, Gaps(self.sub), self.sub.valid(self.anchor)
        valued = Valued(self.planned.values.copy(), self.planned.futures.copy())
        for step, families in by_step(sub, columns_of(sub)):
            sub.valuation.look_ahead(step, valued)
            for columns in families:
                assert isinstance(columns, DiscreteColumns)
                pairs = sub.requirements.pairs[columns.rows][columns.by_target.first]
                bounds, cells = pairs[:, 0 if columns.direction > 0 else 1], columns.targets.cell
                wanted = (
                    columns.direction * self.anchor[cells]
                    + valued.futures[bounds]
                    - self.planned.futures[bounds]
                )
                means[cells] = columns.direction * self._best(columns, wanted, gaps(columns.rows, valued))
            back_up(sub, step, means, valued)
        return means

    def _best(self, columns: DiscreteColumns, wanted: Floats, gaps: Floats) -> Floats:
        assert self.slopes is not None
        owner, candidates = columns.candidates(wanted, gaps)
        tried, rows = columns.take(owner)
        slopes, away = columns.direction * self.slopes[tried.targets.cell], candidates - wanted[owner]
        prices = np.maximum(columns.domain.move_prices[tried.targets.cell], np.abs(slopes))
        costs = tried.costs(tried.targets, candidates) + tried.rivals_costs(candidates, gaps[rows])
        costs += slopes * away + _STIFFNESS * prices * np.abs(away)
        reached = tried.estimate(tried.targets, candidates) + columns.tie
        shortfalls = np.maximum(tried.least_levels(gaps[rows]) - reached, 0)
        order = np.lexsort((costs, shortfalls, owner))
        return candidates[order[owner[order].searchsorted(np.arange(len(wanted)))]]
