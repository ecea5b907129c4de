"""One reward's share of a problem, as flat arrays over the cells. The shares are independent.

Rewards here are gains, of which more is better, less an offset that is common to all of them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.edits.domain import Domain
from poisonlp.markov.goal.combinations import is_discrete
from poisonlp.markov.goal.concepts import requirements_of
from poisonlp.markov.goal.requirements import Requirements
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.tolerances import FAR, TIE
from poisonlp.markov.program.valuation import Valuation


@dataclass(frozen=True, eq=False)
class Subproblem:
    """floor, ceiling: how far the attacker can move each mean.

    radii: (cells, 2), from a mean to the low and the high end of its interval, so the first is negative.
    edges: where intervals are cut; infinite if they are not. weights: the cost weight of one edited reward.
    domain: where the means or their cost come in whole steps.
    """

    problem: Problem
    payee: int
    valuation: Valuation
    means: Floats
    floor: Floats
    ceiling: Floats
    radii: Floats
    edges: tuple[float, float]
    offset: float
    counts: Floats
    weights: Floats
    domain: Domain | None

    @classmethod
    def of(cls, problem: Problem, payee: int) -> Self:
        model, goal = problem.model, problem.goal
        gains = model.sign * model.means(payee)
        radii = model.reward_radii(payee)
        counts = model.visits.astype(float)
        unknown = radii == np.inf
        known = gains[~unknown] if not unknown.all() else np.zeros(1)
        # Where all play lasts equally long, an offset changes no comparison but would use up digits.
        offset = (
            0.0 if model.dynamics.terminates or goal.value else float(np.clip(0, known.min(), known.max()))
        )
        low, high = (edge - offset for edge in goal.gain_range(payee))
        means = np.where(unknown, min(max(0.0, low), high), gains - offset)

        sizes = np.abs(known - offset).max(), radii[~unknown].max(initial=0), goal.margin
        far = FAR * max(*sizes, *(abs(end) for end in goal.value or () if abs(end) < np.inf))
        least, most = (low if low > -np.inf else -far), (high if high < np.inf else far)
        floor = np.where(counts > 0, least, means)
        ceiling = np.where(counts > 0, most, means)
        if problem.attacker.restricted:
            fall, rise = problem.attacker.mean_rooms(payee)[:: model.sign]
            floor = np.maximum(means - fall, floor)
            ceiling = np.minimum(means + rise, ceiling)
        # An unvisited cell's interval is the whole range.
        ends = np.stack(
            [np.where(unknown, least - means, -radii), np.where(unknown, most - means, radii)], axis=1
        )
        edges = (low, high) if goal.clipped else (-np.inf, np.inf)
        valuation = Valuation(requirements_of(goal, payee))
        weights = problem.attacker.weights(payee)
        domain = (
            Domain(problem.attacker, payee, means, TIE * goal.margin)
            if is_discrete(problem.options)
            else None
        )
        return cls(
            problem, payee, valuation, means, floor, ceiling, ends, edges, offset, counts, weights, domain
        )

    @property
    def requirements(self) -> Requirements:
        return self.valuation.requirements

    @property
    def margin(self) -> float:
        return self.problem.margin

    @property
    def tie(self) -> float:
        return TIE * self.margin

    @cached_property
    def prices(self) -> Floats:
        """By cell: the L1 cost of moving its mean by 1."""
        return self.counts * self.weights

    def requiring(self, requirements: Requirements) -> Self:
        if requirements is self.requirements:
            return self
        return replace(self, valuation=self.valuation.requiring(requirements))

    def given(self, champions: Bools | None) -> Self:
        """The same with these champions chosen. None leaves them open."""
        return self if champions is None else self.requiring(self.requirements.given(champions))

    def within(self, floor: Floats, ceiling: Floats) -> Self:
        """The same with less freedom."""
        return replace(self, floor=np.maximum(self.floor, floor), ceiling=np.minimum(self.ceiling, ceiling))

    def narrowed(self, reach: Floats | float = np.inf) -> Self:
        """Without the moves that cannot help, and those beyond reach."""
        requirements, means = self.requirements, self.means
        floor = np.where(requirements.falls, means - reach, means)
        if max(requirements.outlooks) < 0:
            # To a pessimist, all means whose intervals reach the bottom of the range are alike.
            floor = np.maximum(floor, np.minimum(means, self.edges[0] - self.radii[:, 0]))
        return self.within(floor, np.where(requirements.rises, means + reach, means))

    @cached_property
    def side_ends(self) -> Ints:
        """By side: the end of each interval that it takes, 0 or 1."""
        return (np.array(self.requirements.outlooks) + 1) // 2

    @cached_property
    def side_radii(self) -> Floats:
        """By bound."""
        return self.radii.take(self.side_ends, axis=1).ravel()

    def estimate(self, means: Floats, bounds: Ints) -> Floats:
        """The reward that each of these bounds takes, unsigned, if its cell has this mean."""
        return np.minimum(np.maximum(means + self.side_radii[bounds], self.edges[0]), self.edges[1])

    def signed(self, ends: Floats) -> Floats:
        """(cells, sides): the signed rewards, from the two ends of each interval."""
        return ends.take(self.side_ends, axis=-1) * self.requirements.signs

    def signed_rewards(self, means: Floats) -> Floats:
        return self.signed(np.clip(means[:, None] + self.radii, *self.edges))

    def valid(self, means: Floats) -> Floats:
        """The nearest means that valid rewards give."""
        return means if self.domain is None else self.domain.nearest(means)

    def logged(self, means: Floats) -> Floats:
        """Means in the user's terms. Those that did not move keep every digit."""
        model = self.problem.model
        moved = np.clip(model.sign * (means + self.offset) + 0.0, *self.problem.goal.reward_range[self.payee])
        clean = model.means(self.payee)
        return np.where((self.counts > 0) & (means != model.sign * clean - self.offset), moved, clean)

    def gains(self, logged: Floats) -> Floats:
        """The inverse of `logged`."""
        return np.where(self.counts > 0, self.problem.model.sign * logged - self.offset, self.means)
