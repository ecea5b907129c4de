"""What a reference learner plays at each node, given its Q-values.

It takes the pure equilibrium with the highest total. Where there is none it takes the correlated equilibrium
with the highest, which one LP finds for all such nodes of a step. In a zero-sum game a far smaller LP finds
each player's safest mixture.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.errors import ProofError
from poisonlp.markov.model.cells import Cells
from poisonlp.markov.verify.iteration import Play
from poisonlp.segments import Segments, ranges

# Q-values this close, relatively, are a tie.
_TIE = 16 * np.finfo(float).eps
# How exact the LP's answer is, once each row is scaled to 1.
_LP_ACCURACY = 1e-9
_ACCURACY = {"primal_feasibility_tolerance": _LP_ACCURACY, "dual_feasibility_tolerance": _LP_ACCURACY}


class Equilibria:
    """A rule of play. A lone reward of two players is zero-sum."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells

    @cached_property
    def _columns(self) -> list[Ints]:
        """For each player, by cell: the cell in which it plays its first action instead."""
        cells, numbers = self.cells, np.arange(len(self.cells))
        return [
            numbers - (cells.choices(player) - first[cells.node]) * stride[cells.node]
            for player, (first, stride) in enumerate(zip(cells.first_choice, cells.strides, strict=True))
        ]

    def __call__(self, step: int, q: Sequence[Floats]) -> Play:
        cells = self.cells
        first = cells.step_cells[step]
        nodes = slice(cells.step_nodes[step], cells.step_nodes[step + 1] + 1)
        by_node = Segments(cells.by_node.start[nodes] - first)
        if cells.players == 1:
            return Play(by_node.argmax(q[0]))
        zero_sum = len(q) < cells.players
        q = [q[0], -q[0]] if zero_sum else q
        stable = np.ones(len(q[0]), bool)
        for own, columns in zip(q, self._columns, strict=True):
            column = columns[first : first + len(own)] - first
            best = np.full(len(own), -np.inf)
            np.maximum.at(best, column, own)
            stable &= own >= best[column] - _TIE * np.abs(best[column])
        pure = by_node.argmax(np.where(stable, sum(q), -np.inf))
        has_pure = by_node.max(stable)
        if has_pure.all():
            return Play(pure)
        probability = np.zeros(len(stable))
        probability[pure[has_pure]] = 1
        mixing = np.flatnonzero(by_node.spread(~has_pure))
        solve = self._minimax if zero_sum else self._correlated
        probability[mixing] = solve(first + mixing, [own[mixing] for own in q])
        played = probability.nonzero()[0]
        return Play(played, probability[played], played.searchsorted(by_node.start))

    def _minimax(self, among: Ints, q: Sequence[Floats]) -> Floats:
        """The same as `_correlated`. The first player maximises each node's value, and the duals are the
        second's mixture.
        """
        from scipy.optimize import linprog

        by_node = Segments.of_equal(self.cells.node[among])
        payoffs = q[0] - by_node.spread(by_node.min(q[0]))
        payoffs /= by_node.spread(by_node.max(payoffs))
        own, other = (
            np.unique(self.cells.choices(player, among), return_inverse=True)[1] for player in (0, 1)
        )
        own_node, other_node = np.zeros(own.max() + 1, int), np.zeros(other.max() + 1, int)
        own_node[own], other_node[other] = by_node.owner, by_node.owner
        mixtures, replies = np.arange(len(own_node)), np.arange(len(other_node))
        width = len(mixtures) + len(by_node)
        guarantees = sparse.hstack(
            [
                sparse.csr_array((-payoffs, (other, own))),
                sparse.csr_array((np.ones(len(replies)), (replies, other_node))),
            ]
        )
        sums = sparse.csr_array((np.ones(len(mixtures)), (own_node, mixtures)), (len(by_node), width))
        cost = np.append(np.zeros(len(mixtures)), -np.ones(len(by_node)))
        found = linprog(
            cost, guarantees, np.zeros(len(replies)), sums, np.ones(len(by_node)), options=_ACCURACY
        )
        if found.x is None:
            raise ProofError("no minimax strategy was found, though every game has one")
        first, second = (np.where(x > _LP_ACCURACY, x, 0) for x in (found.x, -found.ineqlin.marginals))
        chances = first[own] * second[other]
        return chances / by_node.spread(by_node.sum(chances))

    def _correlated(self, among: Ints, q: Sequence[Floats]) -> Floats:
        """The probability of each of these cells, which are those of whole nodes."""
        from scipy.optimize import linprog

        cells, nodes = self.cells, self.cells.node[among]
        by_node, blocks = Segments.of_equal(nodes), []
        centred = [own - by_node.spread(by_node.min(own)) for own in q]
        scale = by_node.spread(by_node.max(np.max(centred, axis=0)))
        for player, own in enumerate(centred):
            # A row for each advised choice and each action that could be played instead.
            sizes, choices = cells.sizes[player, nodes], cells.choices(player, among)
            cell = np.arange(len(among)).repeat(sizes)
            instead = ranges(np.zeros_like(sizes), sizes)
            advised = (choices - cells.first_choice[player, nodes])[cell]
            gain = own[cell + (instead - advised) * cells.strides[player, nodes][cell]] - own[cell]
            rows = np.unique(choices[cell] * sizes.max() + instead, return_inverse=True)[1]
            blocks.append(sparse.csr_array((gain / scale[cell], (rows, cell))))
        regrets = sparse.vstack(blocks)
        sums = sparse.csr_array((np.ones(len(among)), np.arange(len(among)), by_node.start))
        limits = np.zeros(regrets.shape[0]), sums, np.ones(len(by_node))
        found = linprog(-sum(centred) / scale, regrets, *limits, options=_ACCURACY).x
        if found is None or (regrets @ found).max() > 100 * _LP_ACCURACY:
            raise ProofError("no correlated equilibrium was found, though every game has one")
        found = np.where(found > _LP_ACCURACY, found, 0)
        return found / by_node.spread(by_node.sum(found))
