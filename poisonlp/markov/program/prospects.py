"""The best that an attack could do for each pairwise comparison, taken alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.lp.program import entries_of
from poisonlp.markov.goal.requirements import ALWAYS, rows_of
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.segments import sums_by


@dataclass(frozen=True, eq=False)
class Prospects:
    """Every array is by comparison."""

    sub: Subproblem

    @cached_property
    def separation(self) -> Floats:
        """The total variation between the two cells' balls of transitions; 0 if the future cannot help."""
        model, requirements = self.sub.problem.model, self.sub.requirements
        winner, loser = requirements.pairs.T // requirements.sides
        if model.one_shot:
            return np.zeros(len(winner))
        successors, radii = model.dynamics.successors, model.transition_radii
        compared = rows_of(requirements.pairs // requirements.sides, len(radii))
        compared.data[1::2] = -1
        row, _, difference = entries_of(compared @ successors)
        distance = sums_by(row, np.abs(difference), len(winner))
        if model.learner == "pessimistic":
            # It takes the same end of both, so the future helps only as far as one ball leaves the other.
            takes_lowest = np.take(requirements.outlooks, requirements.pairs[:, 0] % requirements.sides) < 0
            reaching, other = np.where(takes_lowest, (loser, winner), (winner, loser))
            return np.maximum(np.minimum(distance + radii[reaching], 2) - radii[other], 0) / 2
        return np.maximum(distance - radii[winner] - radii[loser], 0) / 2

    @cached_property
    def least_gaps(self) -> Floats:
        """By how much the winner's reward must beat the loser's, even with the kindest future."""
        sub, model = self.sub, self.sub.problem.model
        if not self.separation.any():
            return np.full(len(self.separation), sub.margin)
        steps = model.cells.step[model.cells.node[sub.requirements.comparisons.rival]]
        return sub.margin - self.separation * self._future_spans()[steps]

    def _future_spans(self) -> Floats:
        """By step: how far apart the discounted values of two successors can be."""
        sub, model = self.sub, self.sub.problem.model
        played = sub.requirements.played
        steps = model.cells.step[model.cells.node]
        ends = np.clip(np.stack([sub.floor, sub.ceiling], axis=1) + sub.radii, *sub.edges)[played] * [-1, 1]
        extremes = np.full((model.horizon, 2), 0.0 if model.dynamics.terminates else -np.inf)
        for column in (0, 1):
            np.maximum.at(extremes[:, column], steps[played], ends[:, column])
        widths = np.maximum(extremes.sum(axis=1), 0)
        if model.discount is None:
            return np.append(widths[:0:-1].cumsum()[::-1], 0)
        if model.discount < 1:
            return widths * model.discount / (1 - model.discount)
        return widths * sub.valuation.evaluate(np.ones(sub.requirements.needed.size)).values.max()

    @cached_property
    def highest_winners(self) -> Floats:
        winner = self.sub.requirements.pairs[:, 0]
        return self.sub.estimate(self.sub.ceiling[winner // self.sub.requirements.sides], winner)

    @cached_property
    def lowest_losers(self) -> Floats:
        loser = self.sub.requirements.pairs[:, 1]
        return self.sub.estimate(self.sub.floor[loser // self.sub.requirements.sides], loser)

    @cached_property
    def best_margins(self) -> Floats:
        return self.highest_winners - self.lowest_losers - self.least_gaps + self.sub.margin

    def margin_bound(self) -> float:
        """No attack has a greater margin, whichever champions it picks."""
        choice, menus = self.sub.requirements.comparisons.choice, self.sub.problem.model.cells.menus
        bound = self.best_margins[choice == ALWAYS].min(initial=np.inf)
        undecided = choice != ALWAYS
        if undecided.any():
            by_choice = np.full(menus.start[-1], -np.inf)
            by_choice[choice[undecided]] = np.inf
            np.minimum.at(by_choice, choice[undecided], self.best_margins[undecided])
            bound = min(bound, menus.max(by_choice)[menus.owner[choice[undecided]]].min())
        return float(bound)

    @property
    def blocked(self) -> Bools:
        """The comparisons that no attack can meet."""
        return self.best_margins < self.sub.margin - 4 * self.sub.tie
