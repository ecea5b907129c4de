"""The maximum-likelihood learner on a game with vastly more cells than the log has rows.

Twenty players with two actions each make a million cells at a node. The reference learner visits them all.
An unvisited cell always has the same value, so the same equilibrium can be found from the visited ones alone.
"""

from collections.abc import Sequence

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.auditing.planning import cut_down
from poisonlp.markov.model.model import Model
from poisonlp.markov.verify.learners import GAME_SWEEPS
from poisonlp.segments import Segments

# Below this many rewards, or with fewer than this many cells for each visited one, visiting all is quick.
MANY_REWARDS, _CELLS_PER_VISITED = 2_000_000, 3
# A discount of 0.999 settles to rounding within this many sweeps.
_MOST_SWEEPS = 40_000


def is_thin(model: Model) -> bool:
    cells = model.cells
    visited = int(np.count_nonzero(model.statistics.counts))
    return len(cells) * cells.players > MANY_REWARDS and len(cells) > _CELLS_PER_VISITED * visited


def learn_thinly(model: Model, zero_sum: bool) -> tuple[Ints, Bools]:
    """By node: the pure equilibrium with the highest total, and whether a logged play is one.

    Where none is, or where an unplayed joint action would have a higher total, an unplayed one stands in.
    """
    stage = _Stage(model, zero_sum)
    values = np.zeros((model.cells.nodes + 1, model.cells.players))
    chosen, changes = np.zeros(0, np.int64), 0
    for _ in range(model.horizon + 1 if model.discount is None else _MOST_SWEEPS):
        before, earlier = values.copy(), chosen
        chosen, found = stage.back_up(values)
        if not np.array_equal(chosen, earlier):
            changes += 1
        # Value iteration can cycle in a game.
        if np.array_equal(values, before) or changes > GAME_SWEEPS + model.horizon:
            break
    return chosen, found


class _Stage:
    """Arrays are by visited cell, with a column for each player."""

    def __init__(self, model: Model, zero_sum: bool) -> None:
        cells, visited = model.cells, model.statistics.counts > 0
        payees, signs = ([0, 0], [1, -1]) if zero_sum else (list(range(cells.players)), [1])
        self.cells, self.zero_sum = cells, zero_sum
        self.cell = model.dynamics.cell_of_entry[visited]
        self.gains = model.sign * model.statistics.means[visited][:, payees] * signs
        self.unvisited_gains = model.sign * np.array([model.unvisited_mean(each) for each in payees]) * signs
        dynamics = cut_down(model, self.cell).dynamics
        self.onward = model.next_weight * dynamics.successors[dynamics.cell_of_entry]
        node = cells.node_of(self.cell)
        self.by_node = Segments.of_equal(node)
        self.nodes = node[self.by_node.first]
        self.columns = [self._columns(player, node) for player in range(cells.players)]
        in_place = self.cell - cells.by_node.first[node] == self.by_node.position
        self.first_unvisited = np.zeros(cells.nodes, np.int64)
        self.first_unvisited[self.nodes] = self.by_node.sum(in_place.astype(np.int64))

    def _columns(self, player: int, node: Ints) -> tuple[Ints, Floats]:
        """Each cell's column, in which only this player's action varies; and what its holes are worth."""
        cells = self.cells
        place = cells.choices(player, self.cell) - cells.first_choice[player, node]
        keys = self.cell - place * cells.strides[player, node]
        _, first, column, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        has_hole = counts < cells.sizes[player, node[first]]
        return column, np.where(has_hole, self.unvisited_gains[player], -np.inf)

    def _stable(self, q: Sequence[Floats]) -> Bools:
        stable = np.ones(len(self.cell), bool)
        for own, (column, holes) in zip(q, self.columns, strict=True):
            best = holes.copy()
            np.maximum.at(best, column, own)
            stable &= own >= best[column]
        return stable

    def back_up(self, values: Floats) -> tuple[Ints, Bools]:
        """One sweep over every node, which updates the values in place."""
        q, sizes = self.gains + self.onward @ values, self.cells.by_node.lengths
        totals = np.where(self._stable(list(q.T)), q.sum(axis=1), -np.inf)
        best = self.by_node.argmax(totals)
        complete = (self.by_node.lengths == sizes[self.nodes]) | self.zero_sum
        kept = totals[best] > np.where(complete, -np.inf, self.unvisited_gains.sum())

        chosen = self.cells.by_node.first + np.minimum(self.first_unvisited, sizes - 1)
        found = sizes == 1
        values[:-1] = self.unvisited_gains
        nodes = self.nodes[kept]
        chosen[nodes], found[nodes], values[nodes] = self.cell[best[kept]], True, q[best[kept]]
        return chosen, found
