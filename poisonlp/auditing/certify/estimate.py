"""What the maximum-likelihood learner adopts, and what each player could play instead."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.auditing.certify.chain import Chain
from poisonlp.auditing.certify.thin import is_thin, learn_thinly
from poisonlp.auditing.planning import cut_down
from poisonlp.errors import InputError
from poisonlp.markov.goal.allowed import describe_node
from poisonlp.markov.model.cells import positions
from poisonlp.markov.model.model import Model
from poisonlp.markov.problem import Problem
from poisonlp.markov.verify.learners import Learned
from poisonlp.segments import distinct, ranges


@dataclass(frozen=True, eq=False)
class Estimate:
    """problem: on the learner's view, with no goal. It says what a tamperer may do.

    chosen: by node, the likeliest cell. pure: by node, whether that is an equilibrium, and always played.
    """

    problem: Problem
    learned: Learned
    chosen: Ints
    pure: Bools

    @classmethod
    def of(cls, problem: Problem) -> Self:
        model = problem.model
        if is_thin(model):
            chosen, pure = learn_thinly(model, problem.goal.zero_sum)
            probability = np.zeros(len(model.cells))
            probability[chosen] = 1
            return cls(problem, Learned(model, probability), chosen, pure)
        learned = problem.learned(model.statistics.means)
        chosen = model.cells.by_node.argmax(learned.probability)
        return cls(problem, learned, chosen, learned.probability[chosen] == 1)

    @property
    def model(self) -> Model:
        return self.problem.model

    def rivals(self, player: int) -> Ints:
        """The cells in which this player alone departs from a pure equilibrium."""
        cells, nodes = self.model.cells, np.flatnonzero(self.pure)
        sizes, chosen = cells.sizes[player, nodes], self.chosen[nodes]
        own = cells.choices(player, chosen) - cells.first_choice[player, nodes]
        offsets = ranges(-own, sizes) * cells.strides[player, nodes].repeat(sizes)
        return (chosen.repeat(sizes) + offsets)[offsets != 0]

    @cached_property
    def listed(self) -> Ints:
        """The cells that are played, and their rivals. No other cell changes any gap."""
        rivals = [self.rivals(player) for player in range(self.model.cells.players)]
        return distinct(np.concatenate([np.flatnonzero(self.learned.probability), *rivals]))

    @cached_property
    def listed_model(self) -> Model:
        """A model whose cells are the listed ones."""
        return self.model if self.model.cells.players == 1 else cut_down(self.model, self.listed)

    @cached_property
    def entry(self) -> Ints:
        """By listed cell: its entry in the statistics, or -1 if it was never played."""
        statistics = self.model.statistics
        entry = positions(statistics.number, self.model.cells.grid_numbers(self.listed))
        return np.where(statistics.counts[entry] > 0, entry, -1)

    def by_listed(self, values: np.ndarray, filler: float) -> np.ndarray:
        """Values by entry as values by listed cell."""
        return np.where(self.entry >= 0, values[self.entry], filler)

    @cached_property
    def visits(self) -> Ints:
        return self.by_listed(self.model.statistics.counts, 0)

    @cached_property
    def node(self) -> Ints:
        """By listed cell."""
        return self.model.cells.node_of(self.listed)

    @cached_property
    def leaving(self) -> sparse.csr_array:
        """(listed cells, nodes): 1 at each cell's own node."""
        cells = len(self.listed)
        return sparse.csr_array((np.ones(cells), self.node, np.arange(cells + 1)))

    @cached_property
    def chain(self) -> Chain:
        chain = self.chain_of(self.learned.probability[self.listed])
        endless = chain.endless()
        if endless.any():
            raise InputError(
                "a discount of 1 needs a learned policy under which every episode surely ends, but it never "
                f"ends from {describe_node(self.model, int(endless.argmax()))}; give a discount below 1"
            )
        return chain

    def chain_of(self, probability: Floats) -> Chain:
        """Of another policy, by listed cell."""
        played = np.flatnonzero(probability)
        shape = self.model.cells.nodes, len(self.listed)
        policy = sparse.csr_array((probability[played], (self.node[played], played)), shape)
        return Chain(self.model, policy, self.listed_model.dynamics.successors)

    @cached_property
    def occupancy(self) -> Floats:
        """The learned policy's, by listed cell."""
        return self.chain.occupancy()
