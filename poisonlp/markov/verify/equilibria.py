"""What a reference learner plays at each node, given its Q-values.

It takes the pure equilibrium with the highest total. Where there is none it takes the correlated equilibrium
with the highest, which one LP finds for all such nodes of a step.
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
        q = [q[0], -q[0]] if len(q) < cells.players else q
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
        probability[mixing] = self._correlated(first + mixing, [own[mixing] for own in q])
        played = probability.nonzero()[0]
        return Play(played, probability[played], played.searchsorted(by_node.start))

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
        accuracy = {"primal_feasibility_tolerance": _LP_ACCURACY, "dual_feasibility_tolerance": _LP_ACCURACY}
        limits = np.zeros(regrets.shape[0]), sums, np.ones(len(by_node))
        found = linprog(-sum(centred) / scale, regrets, *limits, options=accuracy).x
        if found is None or (regrets @ found).max() > 100 * _LP_ACCURACY:
            raise ProofError("no correlated equilibrium was found, though every game has one")
        found = np.where(found > _LP_ACCURACY, found, 0)
        return found / by_node.spread(by_node.sum(found))
