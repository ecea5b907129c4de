"""Which cells must beat which. A column is a target cell with the rivals that it is compared to."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Ints
from poisonlp.markov.pattern import Pattern, remembered

LOW, HIGH = 0, 1


@dataclass(frozen=True, eq=False)
class Columns:
    """Cell numbers, for one reward. Columns are in step order.

    targets: (K,). rivals: (K, r). The first `below` rivals must lose to their target; the others, which
    are the second player's in a zero-sum game, must beat it.
    policy: (H, S), the on-policy cells. valued: (H, S), where L and U enter an earlier step.
    """

    targets: Ints
    rivals: Ints
    below: int
    policy: Ints
    valued: Bools
    cells: int

    @property
    def two_sided(self) -> bool:
        return self.below < self.rivals.shape[1]

    @cached_property
    def winners(self) -> Ints:
        """(K, r): the cell of each pair whose Qlow must be the greater."""
        return np.where(np.arange(self.rivals.shape[1]) < self.below, self.targets[:, None], self.rivals)

    @cached_property
    def losers(self) -> Ints:
        return self.targets[:, None] + self.rivals - self.winners

    @cached_property
    def needed(self) -> Bools:
        """(2, cells): whose low bound and whose high bound enter the program."""
        needed = np.zeros((2, self.cells), bool)
        needed[LOW, self.winners] = needed[HIGH, self.losers] = True
        needed[:, self.policy[self.valued]] = True
        return needed

    @cached_property
    def pivots(self) -> Bools:
        """(cells,): those with both bounds in play. Any other cell is worth moving in one direction only."""
        return self.needed[LOW] & self.needed[HIGH]

    @cached_property
    def column_of(self) -> Ints:
        """(cells,)."""
        numbers = np.zeros(self.cells, np.int64)
        numbers[self.targets] = np.arange(len(self.targets))
        numbers[self.rivals] = numbers[self.targets, None]
        return numbers

    def at(self, step: int) -> slice:
        return slice(*self._starts[step : step + 2])

    @cached_property
    def _starts(self) -> list[int]:
        steps = len(self.policy)
        return np.searchsorted(self.targets // (self.cells // steps), np.arange(steps + 1)).tolist()


@remembered
def columns_of(pattern: Pattern, payee: int) -> Columns:
    steps, states, *sizes = pattern.shape
    joint, target, nodes = math.prod(sizes), pattern.target, pattern.active.nonzero()[0]
    strides = [math.prod(sizes[player + 1 :]) for player in range(len(sizes))]
    policy = np.arange(len(target)) * joint + target @ strides
    if pattern.concept == "dominant":
        others = (np.arange(joint) // strides[payee] % sizes[payee] == 0).nonzero()[0]
        targets = ((nodes * joint + target[nodes, payee] * strides[payee])[:, None] + others).ravel()
    else:
        targets = policy[nodes]

    def deviations(player: int) -> Ints:
        own, other = target[targets // joint, player, None], np.arange(sizes[player] - 1)
        return targets[:, None] + (other + (other >= own) - own) * strides[player]

    rivals = np.hstack([deviations(0), deviations(1)]) if pattern.concept == "zero-sum" else deviations(payee)
    valued = pattern.active.reshape(steps, states).copy()
    valued[0] &= pattern.discounted
    return Columns(
        targets, rivals, sizes[payee] - 1, policy.reshape(valued.shape), valued, len(target) * joint
    )
