"""Adversaries. In each round, `corrupt` adds to the feedback in place and returns what that cost."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.inputs import vector
from poisonlp.continuous.learning.payoffs import Payoffs
from poisonlp.continuous.learning.susa import Susa

# adversary(t, played, spent) gives the amount to add to each player's utility.
AdversaryFunction = Callable[[int, Floats, float], ArrayLike]


class ShiftingAdversary(NamedTuple):
    """SUSA up to round `stop`, scaled down in any round where the total would pass allowance·t^rho."""

    susa: Susa
    stop: int
    allowance: float
    rho: float
    added: Floats  # scratch, one entry per victim

    def corrupt(self, t: int, payoffs: Payoffs, played: Floats, spent: float, feedback: Floats) -> float:
        if t > self.stop:
            return 0.0
        victims, cost, share = self.susa.victims, 0.0, 1.0
        for at in range(len(victims)):
            self.added[at] = self.susa.corruption(payoffs, victims[at], played, feedback[victims[at]])
            cost += abs(self.added[at])
        if self.allowance < math.inf and cost > 0:
            share = min(1.0, max(self.allowance * float(t) ** self.rho - spent, 0.0) / cost)
        for at in range(len(victims)):
            feedback[victims[at]] += share * self.added[at]
        return share * cost


class FunctionAdversary:
    def __init__(self, function: AdversaryFunction) -> None:
        self.function = function

    def corrupt(self, t: int, payoffs: Payoffs, played: Floats, spent: float, feedback: Floats) -> float:
        added = vector("the adversary's answer", self.function(t, played.copy(), spent), len(feedback))
        feedback += added
        return float(np.abs(added).sum())
