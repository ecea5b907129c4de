"""Columns whose means, or whose costs, come in whole steps."""

from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.edits.domain import Domain
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.columns import Columns, Members

# The search along the targets stops when it holds this many rivals at once, and keeps a bound for the rest.
_MOST_RIVALS = 500_000
# A saving below this share of a column's cost is not searched for. Where other steps matter, the column's
# best is only a guess at the attack's, and a larger one is let go.
_NO_SAVING, _SMALL_SAVING = 1e-8, 1e-2


def columns_of(sub: Subproblem) -> list[Columns]:
    """The columns that respect the subproblem's domain."""
    families = Columns.of(sub)
    if sub.domain is None:
        return families
    lowest = {1: sub.floor, -1: -sub.ceiling}
    return [
        DiscreteColumns(**vars(each), domain=sub.domain, lowest=lowest[each.direction]) for each in families
    ]


@dataclass(frozen=True, eq=False)
class DiscreteColumns(Columns):
    """lowest: by cell, the least mean, multiplied by the direction."""

    domain: Domain
    lowest: Floats

    def _rounded(self, members: Members, means: Floats, way: int) -> Floats:
        return self.direction * self.domain.rounded(
            members.cell, self.direction * means, self.direction * way
        )

    def costs(self, members: Members, means: Floats) -> Floats:
        return self.domain.least_costs(members.cell, self.direction * means)

    def sufficient_targets(self, means: Floats, gaps: Floats) -> Floats:
        sufficient = super().sufficient_targets(means, gaps)
        return np.where(
            sufficient == means,
            means,
            np.minimum(self._rounded(self.targets, sufficient, 1), self.targets.limit),
        )

    def settled_rivals(self, targets: Floats, rivals: Floats, gaps: Floats) -> Floats:
        settled = super().settled_rivals(targets, rivals, gaps)
        return np.where(
            settled == rivals, rivals, np.maximum(self._rounded(self.rivals, settled, -1), self.rivals.limit)
        )

    def _worthwhile(self, means: Floats, highest: Floats) -> Floats:
        """The next valid mean of each target, raised as far as the same cost takes it."""
        valid = self._rounded(self.targets, means, 1)
        if self.domain.attacker.counts_edits:
            # The next rung of a target that is held below its logged mean lies further down.
            valid = np.maximum(valid, self._rungs(valid, 1))
        return np.minimum(valid, highest)

    def candidates(self, near: Floats, gaps: Floats) -> tuple[Ints, Floats]:
        """Columns, and valid means for their targets: near these, as logged, and enough for each rival."""
        targets, runs, every = self.targets, self.by_target, np.arange(len(near))
        near = np.clip(near, self.lowest[targets.cell], targets.limit)
        means = [self._rounded(targets, near, 1), self._rounded(targets, near, -1), targets.mean]
        if self.domain.attacker.counts_edits:
            means += [self._rungs(means[0], more) for more in (0, 1)]
        needed = np.r_[self.least_levels(gaps), self.estimate(self.rivals, self.rivals.mean) + gaps]
        owner = np.r_[np.tile(every, len(means) + 1), runs.owner]
        needing = targets.take(owner[-len(needed) :])
        means.append(self._rounded(needing, np.minimum(needed - needing.radius, needing.limit), 1))
        return owner, np.clip(np.concatenate(means), self.lowest[targets.cell[owner]], targets.limit[owner])

    def _rungs(self, means: Floats, more: int) -> Floats:
        return self.direction * self.domain.rungs(self.targets.cell, self.direction * means, more)

    def cheapest_targets(self, gaps: Floats) -> Floats:
        one_shot = self.domain.attacker.goal.model.one_shot
        return self._search(gaps, _NO_SAVING if one_shot else _SMALL_SAVING)[0]

    def least_costs(self, gaps: Floats) -> Floats:
        """They are proven unless the values are unevenly spaced, or the domain is coarse and not hopeful."""
        return np.where(self.possible(gaps), self._search(gaps, _NO_SAVING)[1], np.inf)

    def _search(self, gaps: Floats, least_saving: float) -> tuple[Floats, Floats]:
        """Each target's best mean, and a bound on its column's cost.

        The stretches that may hold that mean are halved. Within one, the target pays at least what it does at
        the bottom, and the rivals what they do at the top.
        """
        targets = self.targets
        lowest = self.sufficient_targets(targets.mean, gaps)
        sparing = self.by_target.max(self.estimate(self.rivals, self.rivals.mean) + gaps) - targets.radius
        highest = np.minimum(self._rounded(targets, np.maximum(sparing, lowest), 1), targets.limit)
        hair = 3 * self.domain.slack[targets.cell] + 4 * np.spacing(np.abs(highest))
        best, costs = lowest.copy(), np.full(len(lowest), np.inf)
        column: Ints = np.arange(len(best))
        bottom, top = lowest, np.maximum(highest, lowest)
        while column.size:
            columns, rows = self.take(column)
            bottom = columns._worthwhile(bottom, highest[column])
            paid = columns.costs(columns.targets, bottom)
            found = paid + columns.rivals_costs(bottom, gaps[rows])
            np.minimum.at(costs, column, found)
            best[column[found == costs[column]]] = bottom[found == costs[column]]
            floors = paid + columns.rivals_costs(top, gaps[rows])
            bottom = bottom + hair[column]
            live = (bottom <= top) & (floors < costs[column] * (1 - least_saving))
            column, bottom, top = column[live], bottom[live], top[live]
            if len(rows) > _MOST_RIVALS + 4 * len(gaps):
                np.minimum.at(costs, column, floors[live])
                break
            middle = (bottom + top) / 2
            column, bottom, top = np.r_[column, column], np.r_[bottom, middle], np.r_[middle, top]
        return best, costs
