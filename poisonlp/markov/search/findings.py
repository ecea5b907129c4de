"""What a search knows of one reward: its best verified attack, and its best proven bound."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.verify.judge import Assessment


class Prices(NamedTuple):
    """For each binding comparison, the slope of the value in its margin, and its player and cells."""

    price: Floats
    player: Ints
    target: Ints
    rival: Ints


@dataclass(frozen=True, eq=False)
class Attack:
    """Verified means by cell: `means` as the subproblem has them, and `logged` in the user's terms."""

    means: Floats
    logged: Floats
    value: float
    assessment: Assessment
    prices: Prices | None = None

    @property
    def champions(self) -> Bools:
        assert self.assessment.champions is not None
        return self.assessment.champions


@dataclass(eq=False)
class Findings:
    """An infinite bound means infeasible. blame: by cell, its weight in a proof of that.

    reason: why there is no attack, or why there is a gap, where the target itself is the cause.
    """

    bound: float
    attack: Attack | None = None
    blame: Floats | None = None
    reason: str | None = None
    solvers: list[str] = field(default_factory=list)

    @property
    def value(self) -> float:
        return math.inf if self.attack is None else self.attack.value

    @property
    def refuted(self) -> bool:
        return self.attack is None and self.bound == math.inf
