"""One player's guaranteed value along the budget, for the learned policy and for the robust one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.auditing.certify.guarantee import Guarantee, Guarantor
from poisonlp.auditing.certify.player import Player
from poisonlp.lp.watch import Watch

# The default budgets are six neighbours among these shares of the whole log. The last of them is the first at
# which the learned policy has lost much of what it can.
_SHARES = [float(f"{digit}e{power}") for power in range(-12, 0) for digit in (1, 3)]
_BUDGETS, _MUCH = 6, 0.3
# A robust value is sought to within this share of the learned policy's loss, which no picture could show.
_GAP = 0.01
_DRAWN_POINTS = 200


@dataclass(frozen=True, eq=False)
class ValueCurves:
    """guarantees: at each of a few budgets. The arrays fill in between them, for drawing.

    learned, robust: at each of `budgets`, the guarantee of the learned policy, and of the best one found.
    """

    guarantees: tuple[Guarantee, ...]
    budgets: Floats
    learned: Floats
    robust: Floats

    @property
    def first(self) -> Guarantee:
        """That of the least budget above 0, if there is one."""
        return next((each for each in self.guarantees if each.budget), self.guarantees[0])


def trace_values(player: Player, budgets: Sequence[float]) -> ValueCurves:
    guarantor, options = Guarantor(player), player.estimate.problem.options
    gap = _GAP if options["gap"] is None else player.estimate.problem.relative_gap
    budgets = sorted(set(budgets or _default_budgets(guarantor)))
    guarantees = [guarantor.guarantee(budget, gap, Watch.start(options["time_limit"])) for budget in budgets]
    positive = [budget for budget in budgets if budget > 0]
    drawn = (
        np.union1d(np.geomspace(positive[0], positive[-1], _DRAWN_POINTS), positive)
        if positive
        else np.zeros(0)
    )
    values = np.array([each.value - each.losses.along(drawn) for each in guarantor.candidates])
    return ValueCurves(tuple(guarantees), drawn, player.sign * values[0], player.sign * values.max(axis=0))


def _default_budgets(guarantor: Guarantor) -> list[float]:
    """In an unbounded range, the spread of the means stands in for the range's width."""
    model, learned = guarantor.estimate.model, guarantor.candidates[0]
    whole = guarantor.whole_log
    if whole < math.inf:
        most = learned.losses.loss(whole)
    else:
        spread = float(np.ptp(guarantor.player.means)) or 1.0
        whole = float(f"{model.plays * spread:.1g}")
        most = min(learned.losses.loss(whole), spread * learned.occupancy.sum())
    enough = (
        place for place, share in enumerate(_SHARES) if learned.losses.loss(share * whole) > _MUCH * most
    )
    last = max(next(enough, len(_SHARES) - 1) + 1, _BUDGETS)
    return [float(f"{share * whole:.12g}") for share in _SHARES[last - _BUDGETS : last]]
