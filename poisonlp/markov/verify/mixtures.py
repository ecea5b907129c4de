"""What a mixed target asks of the Q-values, worked out on each node's own table of payoffs.

A table is (nodes, the player's actions, the others' joint actions), for the nodes of one shape.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.verify.iteration import ROUNDING, Play, Rule

# A block of payoffs counts as singular below these shares of its own size, and of the margin. The equations
# hold a thousand times more closely, so that the game's equilibrium cannot be far from the target.
SINGULAR_IN_SIZE, SINGULAR_IN_MARGIN = 1e-6, 1e-5
_SINGULAR_IN_ROUNDING = 1e3 * ROUNDING


class Departures(NamedTuple):
    """For each way to depart from the target: who departs, and from which cell to which at the likeliest.

    tie: it is a supported action of a zero-sum game, so it must neither gain nor lose.
    """

    player: Ints
    target: Ints
    rival: Ints
    tie: Bools


class Blocks(NamedTuple):
    """The supported cells of zero-sum nodes that mix k actions each.

    cells, centred: (nodes, k, k), the second being Q less the node's value. floor: by node, the least that a
    singular value must be to count.
    """

    nodes: Ints
    cells: Ints
    centred: Floats
    floor: Floats

    @property
    def singular(self) -> Bools:
        """The target itself makes one singular value 0. It is the only equilibrium if no other is."""
        return np.linalg.svd(self.centred, compute_uv=False)[:, -2] < self.floor


class _Table(NamedTuple):
    """asked: the departures that count, by node, advice and action. Where advice is not heard, by node, 1 and
    action.
    """

    player: int
    cells: Ints
    chances: Floats
    asked: Bools


class Mixture:
    def __init__(self, goal: Goal) -> None:
        self.goal, self.cells = goal, goal.model.cells
        self._tables: dict[int, list[_Table]] = {}

    @cached_property
    def rule(self) -> Rule:
        """Everyone plays the target."""
        cells, plays = self.cells, []
        for step, first in enumerate(cells.step_cells[:-1]):
            chances = self.goal.policy[first : cells.step_cells[step + 1]]
            played = chances.nonzero()[0]
            starts = cells.by_node.start[cells.step_nodes[step] : cells.step_nodes[step + 1] + 1] - first
            plays.append(Play(played, chances[played], played.searchsorted(starts)))
        return lambda step, q: plays[step]

    def tables(self, payee: int) -> list[_Table]:
        if payee not in self._tables:
            self._tables[payee] = [each for player in self.goal.choosers(payee) for each in self._of(player)]
        return self._tables[payee]

    def _of(self, player: int) -> Iterator[_Table]:
        for _, table in self.cells.tables(player, np.flatnonzero(self.cells.sizes[player] > 1)):
            chances = self.goal.policy[table]
            advised = chances.sum(axis=2) > 0
            asked = advised[:, :, None] & ~np.eye(table.shape[1], dtype=bool)
            if self.goal.concept != "correlated":
                asked = asked.any(axis=1, keepdims=True)
            yield _Table(player, table, chances, asked)

    def losses(self, payee: int, low: Floats, minus_high: Floats) -> Floats:
        """By departure: the least that the player loses by it, given Qlow and -Qhigh."""
        found = []
        for player, table, chances, asked in self.tables(payee):
            # What a zero-sum game's first player gets at most, the second loses at most.
            floor, ceiling = (low, minus_high) if player == payee else (minus_high, low)
            obeying, departing = (chances * floor[table]).sum(axis=2), ceiling[table]
            if self.goal.zero_sum:
                against = departing @ chances.sum(axis=1)[:, :, None]
                found.append((obeying.sum(axis=1)[:, None] + against[:, :, 0])[asked[:, 0]])
                continue
            totals = obeying[:, :, None] + chances @ departing.transpose(0, 2, 1)
            weights = np.broadcast_to(chances.sum(axis=2)[:, :, None], totals.shape)
            if self.goal.concept == "coarse-correlated":
                differs = ~np.eye(table.shape[1], dtype=bool)
                totals, weights = (
                    each.sum(axis=1, keepdims=True, where=differs) for each in (totals, weights)
                )
            found.append(totals[asked] / weights[asked])
        return np.concatenate(found)

    def departures(self, payee: int) -> Departures:
        """In the order of `losses`."""
        found = []
        for player, table, chances, asked in self.tables(payee):
            node, advice, action = asked.nonzero()
            if self.goal.concept != "correlated":
                # The likeliest advice that is not this action.
                ranked = (-chances.max(axis=2)).argsort(axis=1, kind="stable")[node, :2]
                advice = np.where(ranked[:, 0] == action, ranked[:, 1], ranked[:, 0])
            others = chances.argmax(axis=2)[node, advice]
            tie = (chances.sum(axis=2)[node, action] > 0) & self.goal.zero_sum
            found.append(
                (np.full(len(node), player), table[node, advice, others], table[node, action, others], tie)
            )
        return Departures(*map(np.concatenate, zip(*found, strict=True)))

    def blocks(self, q: Floats) -> Iterator[Blocks]:
        """Of a zero-sum game with these Q-values."""
        goal, cells = self.goal, self.cells
        played = goal.policy.nonzero()[0]
        sizes = goal.allowed_counts[0]
        for size in np.unique(sizes[sizes > 1]).tolist():
            block = played[sizes[cells.node[played]] == size].reshape(-1, size, size)
            chances, payoffs = goal.policy[block], q[block]
            values = (chances * payoffs).sum(axis=(1, 2))
            centred = payoffs - values[:, None, None]
            floor = SINGULAR_IN_SIZE * (chances * np.abs(centred)).sum(axis=(1, 2))
            floor += SINGULAR_IN_MARGIN * goal.margin + _SINGULAR_IN_ROUNDING * np.abs(values)
            yield Blocks(cells.node[block[:, 0, 0]], block, centred, floor)


def least_singular_value(payoffs: Floats) -> float:
    """Of [[Q, -1], [1', 0]], over these blocks Q."""
    bordered = np.pad(payoffs, ((0, 0), (0, 1), (0, 1)))
    bordered[:, :-1, -1], bordered[:, -1, :-1] = -1, 1
    return float(np.linalg.svd(bordered, compute_uv=False).min())
