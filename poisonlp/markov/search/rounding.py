"""From the means of a relaxed program to valid ones.

Going backward, each target whose value is read takes the valid mean that is cheapest for its own column, with
its effect on earlier steps at the program's prices. It also makes up for the rounding of the later ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.program.skeleton import Skeleton
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.valuation import Valued
from poisonlp.markov.search.closed_form import Gaps, back_up, backward_pass, by_step
from poisonlp.markov.search.discrete_columns import DiscreteColumns, columns_of
from poisonlp.markov.search.findings import Prices
from poisonlp.segments import sums_by

# Prices hold only near the program's solution, so leaving it also costs this share of a move's price.
_LOOSE, _FIRM, _STIFF = 0.3, 1.0, 3.0
# Influence is followed back over this many steps.
_SWEEPS = 20


def with_reserve(sub: Subproblem, skeleton: Skeleton, share: float) -> Skeleton:
    """Each comparison must hold by this share of what rounding every mean to the nearest could take."""
    assert sub.domain is not None and sub.domain.values is not None
    errors = (sub.floor < sub.ceiling) * sub.domain.values.widest_step / (2 * sub.domain.counts)
    bounds = (errors[:, None] * sub.requirements.valued).ravel()
    losses = sub.requirements.comparisons.reads @ (bounds + sub.valuation.evaluate(bounds).futures)
    limit = skeleton.limit.copy()
    limit[: len(losses)] -= share * losses
    return replace(skeleton, limit=limit)


@dataclass(frozen=True, eq=False)
class Rounding:
    """anchor: the program's means. slopes: by cell, how the cost of earlier steps changes with the mean."""

    sub: Subproblem
    anchor: Floats
    slopes: Floats

    @classmethod
    def of(cls, sub: Subproblem, anchor: Floats, bound_prices: Floats | None, prices: Prices | None) -> Self:
        if bound_prices is None or prices is None:
            return cls(sub, anchor, np.zeros(len(anchor)))
        # A target's own column is priced exactly, so its comparisons come out of the slope.
        own = sums_by(prices.target, np.where(prices.player == sub.payee, 1, -1) * prices.price, len(anchor))
        return cls(sub, anchor, bound_prices @ sub.requirements.signs + own)

    @cached_property
    def planned(self) -> Valued:
        return self.sub.valuation.evaluate(self.sub.signed_rewards(self.anchor))

    def attacks(self) -> Iterator[Floats]:
        """Valid means, which may fail the margin."""
        if self.sub.problem.model.discount is None:
            for stiffness in (_LOOSE, _STIFF):
                yield backward_pass(self.sub, self.targets(stiffness))
        else:
            # No target comes last, and making up for each other they would never settle.
            yield backward_pass(self.sub, self.anchor)

    def targets(self, stiffness: float = _FIRM) -> Floats:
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
                means[cells] = columns.direction * self._best(
                    columns, wanted, gaps(columns.rows, valued), stiffness
                )
            back_up(sub, step, means, valued)
        return means

    def _best(self, columns: DiscreteColumns, wanted: Floats, gaps: Floats, stiffness: float) -> Floats:
        owner, candidates = columns.candidates(wanted, gaps)
        tried, rows = columns.take(owner)
        slopes, away = columns.direction * self.slopes[tried.targets.cell], candidates - wanted[owner]
        prices = np.maximum(columns.domain.move_prices[tried.targets.cell], np.abs(slopes))
        costs = tried.costs(tried.targets, candidates) + tried.rivals_costs(candidates, gaps[rows])
        costs += slopes * away + stiffness * prices * np.abs(away)
        reached = tried.estimate(tried.targets, candidates) + columns.tie
        shortfalls = np.maximum(tried.least_levels(gaps[rows]) - reached, 0)
        order = np.lexsort((costs, shortfalls, owner))
        return candidates[order[owner[order].searchsorted(np.arange(len(wanted)))]]

    def by_influence(self) -> Ints:
        """The cells whose rounding reaches other columns, those that move the most comparisons first."""
        valuation, requirements = self.sub.valuation, self.sub.requirements
        following = self.sub.problem.model.next_weight * valuation.transitions(self.planned.values)
        definitions, flows = requirements.definitions, np.zeros(requirements.needed.size)
        compared = requirements.comparisons.reads.sum(axis=0)
        shares = 1 / np.bincount(definitions.defines)[definitions.defines]
        for _ in range(_SWEEPS):
            arriving = (compared + flows)[valuation.bounds] @ following
            flows = (shares * arriving[definitions.defines]) @ definitions.reads
        influence = flows.reshape(len(self.anchor), -1).sum(axis=1) / np.maximum(self.sub.counts, 1)
        return (-influence).argsort(kind="stable")[: np.count_nonzero(influence)]
