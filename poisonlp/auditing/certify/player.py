"""One player's side of an estimate: its gaps, its contrasts, and how its rewards can be changed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.auditing.certify.estimate import Estimate
from poisonlp.auditing.certify.knapsack import Moves
from poisonlp.auditing.certify.tolerances import NEGLIGIBLE_VISITS, TIE
from poisonlp.markov.edits.tally import tally
from poisonlp.markov.model.cells import positions
from poisonlp.segments import Segments


@dataclass(frozen=True, eq=False)
class Player:
    """Arrays are by listed cell, unless they say otherwise."""

    estimate: Estimate
    number: int

    @property
    def payee(self) -> int:
        """Whose reward decides for this player."""
        return 0 if self.estimate.problem.goal.zero_sum else self.number

    @property
    def sign(self) -> int:
        """What turns that reward into this player's gain."""
        sign = self.estimate.model.sign
        return sign if self.payee == self.number else -sign

    @cached_property
    def means(self) -> Floats:
        return self.listed_means(self.estimate.model.statistics.means)

    def listed_means(self, means: Floats) -> Floats:
        """This player's among the means by entry."""
        return self.estimate.by_listed(means[:, self.payee], self.estimate.model.unvisited_mean(self.payee))

    @property
    def gains(self) -> Floats:
        return self.sign * self.means

    @cached_property
    def values(self) -> Floats:
        """By node."""
        return self.estimate.chain.values(self.gains)

    @cached_property
    def rivals(self) -> Ints:
        """Their places in the list."""
        return self.estimate.listed.searchsorted(self.estimate.rivals(self.number))

    @cached_property
    def incumbents(self) -> Ints:
        """By rival: the place of the cell that is played instead."""
        estimate = self.estimate
        return estimate.listed.searchsorted(estimate.chosen[estimate.node[self.rivals]])

    @cached_property
    def divergence(self) -> sparse.csr_array:
        """(rivals, nodes): where the incumbent leads, less where the rival does."""
        onward = self.estimate.chain.onward
        return onward[self.incumbents] - onward[self.rivals]

    @cached_property
    def gaps(self) -> Floats:
        """By rival."""
        return self.gains[self.incumbents] - self.gains[self.rivals] + self.divergence @ self.values

    @cached_property
    def rounding(self) -> Floats:
        """By rival: how much of its gap may be rounding."""
        sizes = np.abs(self.gains)
        futures = abs(self.divergence) @ np.abs(self.estimate.chain.values(sizes))
        return TIE * (sizes[self.incumbents] + sizes[self.rivals] + futures)

    def contrasts(self, rows: Ints) -> sparse.csr_array:
        """(rows, listed cells): the contrasts of these rivals."""
        chain, count = self.estimate.chain, len(rows)
        visits = chain.visits(self.divergence[rows].toarray())
        visits[np.abs(visits) < NEGLIGIBLE_VISITS] = 0
        first_cells = np.c_[self.incumbents[rows], self.rivals[rows]].ravel()
        first_step = np.tile([1.0, -1.0], count), first_cells, 2 * np.arange(count + 1)
        return sparse.csr_array(visits) @ chain.policy + sparse.csr_array(
            first_step, (count, len(self.means))
        )

    @cached_property
    def amounts(self) -> Moves:
        """The changes that cost their size, times their weight."""
        estimate, attacker = self.estimate, self.estimate.problem.attacker
        visits = estimate.visits
        if attacker.restricted:
            rooms = attacker.mean_rooms(self.payee)[:: self.sign, estimate.listed]
        else:
            rooms = np.array([attacker.rooms(self.payee, self.means, way) for way in self._ways])
        prices = np.maximum(visits, 1.0)
        if estimate.problem.options["weights"] is not None:
            prices *= attacker.weights(self.payee)[estimate.listed]
        capacity = np.where(visits > 0, rooms * prices, 0).ravel()
        return Moves(np.arange(len(capacity) + 1), np.tile(1 / prices, 2), capacity, whole=False)

    @cached_property
    def edits(self) -> Moves:
        """The changes that cost 1 for each reward, however far it moves."""
        estimate, attacker = self.estimate, self.estimate.problem.attacker
        cell, reward, copies = tally(attacker.free_rewards(self.payee))
        place = positions(estimate.listed, cell)
        place, reward, copies = place[place >= 0], reward[place >= 0], copies[place >= 0]
        by_cell = Segments.of_equal(place)
        rising = np.arange(len(place))
        falling = by_cell.spread(by_cell.start[1:] - 1) - by_cell.position
        effects, capacities = [], []
        for way in self._ways:
            # The lowest rewards have the most room to rise, and the highest to fall.
            order = rising if way > 0 else falling
            effects.append(attacker.rooms(self.payee, reward[order], way) / estimate.visits[place])
            capacities.append(copies[order])
        lengths = np.tile(np.bincount(place, minlength=len(estimate.listed)), 2)
        start = np.append(0, lengths.cumsum())
        return Moves(start, np.concatenate(effects), np.concatenate(capacities), whole=True)

    @property
    def _ways(self) -> tuple[int, int]:
        """The direction of the reward in which the gain falls, and that in which it rises."""
        return -self.sign, self.sign

    def tampered(self, shifts: Floats) -> Floats:
        """The means by entry of the statistics, once the listed cells' gains have shifted so."""
        estimate, model = self.estimate, self.estimate.model
        moved = (estimate.entry >= 0) & (shifts != 0)
        entries, means = estimate.entry[moved], model.statistics.means.copy()
        own = self.means[moved] + self.sign * shifts[moved]
        means[entries, self.payee] = np.clip(own, *estimate.problem.goal.reward_range[self.payee])
        if estimate.problem.goal.zero_sum and model.reward_columns == 2:
            means[entries, 1] = -means[entries, 0]
        return means


def players_of(estimate: Estimate) -> list[Player]:
    return [Player(estimate, number) for number in range(estimate.model.cells.players)]
