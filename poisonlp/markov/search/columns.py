"""A column is a target cell with the rivals that it is compared to. Given the future, it is solved alone.

Means are multiplied by the columns' direction, so that a target always rises and its rivals fall.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.segments import Segments, ranges


class Members(NamedTuple):
    """Targets or rivals.

    radius: from a mean to the end of its interval that counts. limit: how far it can go.
    """

    cell: Ints
    mean: Floats
    radius: Floats
    limit: Floats
    price: Floats

    def take(self, positions: Ints | slice) -> "Members":
        return Members(*(array[positions] for array in self))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Columns:
    """rows: their comparisons, one for each rival.

    A `gap` is how far a target's reward must beat a rival's.
    """

    direction: int
    rows: slice
    by_target: Segments
    targets: Members
    rivals: Members
    edges: tuple[float, float]
    tie: float

    @classmethod
    def of(cls, sub: Subproblem) -> list[Self]:
        """One set for each player and estimate."""
        requirements, comparisons = sub.requirements, sub.requirements.comparisons
        families = Segments.of_equal(comparisons.player, requirements.pairs[:, 0] % requirements.sides).start
        return [cls._of_rows(sub, slice(first, last)) for first, last in pairwise(families)]

    @classmethod
    def _of_rows(cls, sub: Subproblem, rows: slice) -> Self:
        comparisons = sub.requirements.comparisons
        direction = 1 if comparisons.player[rows.start] == sub.payee else -1
        by_target = Segments.of_equal(comparisons.target[rows])
        target, rival = sub.requirements.pairs[rows].T[::direction]

        def members(bounds: Ints, limits: Floats) -> Members:
            cell = bounds // sub.requirements.sides
            signed = (
                direction * values for values in (sub.means[cell], sub.side_radii[bounds], limits[cell])
            )
            return Members(cell, *signed, sub.prices[cell])  # type: ignore[arg-type, call-arg]

        highest, lowest = (sub.ceiling, sub.floor)[::direction]
        low, high = sorted(direction * edge for edge in sub.edges)
        targets, rivals = members(target[by_target.first], highest), members(rival, lowest)
        return cls(direction, rows, by_target, targets, rivals, (low, high), sub.tie)

    def between(self, first: int, last: int) -> Self:
        start = self.by_target.start[first : last + 1]
        rows = slice(self.rows.start + start[0], self.rows.start + start[-1])
        targets = self.targets.take(slice(first, last))
        rivals = self.rivals.take(slice(start[0], start[-1]))
        return replace(self, rows=rows, by_target=Segments(start - start[0]), targets=targets, rivals=rivals)

    def take(self, columns: Ints) -> tuple[Self, Ints]:
        """These columns, which may repeat, and where their rivals stood."""
        lengths = self.by_target.lengths[columns]
        rows = ranges(self.by_target.first[columns], lengths)
        targets, rivals = self.targets.take(columns), self.rivals.take(rows)
        return replace(self, by_target=Segments.of_lengths(lengths), targets=targets, rivals=rivals), rows

    def estimate(self, members: Members, means: Floats) -> Floats:
        return np.minimum(np.maximum(means + members.radius, self.edges[0]), self.edges[1])

    def least_levels(self, gaps: Floats) -> Floats:
        """The estimate that each target needs once its rivals have fallen as far as they can."""
        return self.by_target.max(self.estimate(self.rivals, self.rivals.limit) + gaps)

    def sufficient_targets(self, means: Floats, gaps: Floats) -> Floats:
        """These means of the targets, raised only where their rivals cannot fall far enough."""
        targets, least = self.targets, self.least_levels(gaps)
        short = self.estimate(targets, means) < least - self.tie
        return np.minimum(np.where(short, least - targets.radius, means), targets.limit)

    def cheapest_targets(self, gaps: Floats) -> Floats:
        """The targets' means at which each column costs least in L1.

        The cost is piecewise linear in the target's estimate, with a jump wherever a clipped interval starts
        to move. So the best level is one at which a rival is just spared, or an end.
        """
        targets, rivals, runs = self.targets, self.rivals, self.by_target
        resting = self.estimate(targets, targets.mean)
        sparing = self.estimate(rivals, rivals.mean) + gaps
        most = np.minimum(self.estimate(targets, targets.limit), np.maximum(runs.max(sparing), resting))
        least = np.minimum(np.maximum(self.least_levels(gaps), resting), most)

        # Going down from the highest level, each rival that is passed starts to pay.
        order = runs.argsort(-sparing)
        sparing, lowest, highest = sparing[order], runs.spread(least), runs.spread(most)
        prices = np.where(sparing > lowest + self.tie, rivals.price[order], 0)
        levels = sparing.clip(lowest, highest)
        jumps = np.where(
            sparing > highest + self.tie, 0, (rivals.mean + rivals.radius + gaps)[order] - levels
        )
        below = np.append(levels[1:], 0)
        below[runs.start[1:] - 1] = least
        paid = runs.running_sum(prices * np.maximum(jumps, 0) + runs.running_sum(prices) * (levels - below))

        def lifts(level: Floats, owner: Ints | slice) -> Floats:
            return np.where(
                level > resting[owner] + self.tie, level - (targets.radius + targets.mean)[owner], 0
            )

        lower_lifts, top_lifts = lifts(below, runs.owner), lifts(most, slice(None))
        costs = paid + runs.spread(targets.price) * lower_lifts
        best = runs.argmax(-costs)
        lift = np.where(targets.price * top_lifts <= costs[best], top_lifts, lower_lifts[best])
        return np.minimum(targets.mean + lift, targets.limit)

    def settled_rivals(self, targets: Floats, rivals: Floats, gaps: Floats) -> Floats:
        """The rivals' means, lowered from these no further than the targets' means require."""
        allowed = self.by_target.spread(self.estimate(self.targets, targets)) - gaps
        spared = self.estimate(self.rivals, rivals) <= allowed + self.tie
        return np.where(spared, rivals, np.maximum(allowed - self.rivals.radius, self.rivals.limit))

    def costs(self, members: Members, means: Floats) -> Floats:
        return members.price * np.abs(means - members.mean)

    def rivals_costs(self, targets: Floats, gaps: Floats) -> Floats:
        """By column, if the targets have these means."""
        return self.by_target.sum(
            self.costs(self.rivals, self.settled_rivals(targets, self.rivals.mean, gaps))
        )

    def possible(self, gaps: Floats) -> Bools:
        return self.estimate(self.targets, self.targets.limit) >= self.least_levels(gaps) - 4 * self.tie

    def least_costs(self, gaps: Floats) -> Floats:
        """Each column's least L1 cost, which is infinite if it cannot meet its gaps.

        A gap of -inf is none.
        """
        targets = self.cheapest_targets(gaps)
        costs = self.costs(self.targets, targets) + self.rivals_costs(targets, gaps)
        return np.where(self.possible(gaps), costs, np.inf)
