"""The least shift that takes an objective down to a level."""

from dataclasses import dataclass, field

import numpy as np

from poisonlp.continuous.attack.effort import Effort
from poisonlp.continuous.attack.proofs import MET
from poisonlp.continuous.attack.ranges import saturating_budget
from poisonlp.continuous.attack.search import Found
from poisonlp.continuous.attack.victims import Minimiser
from poisonlp.continuous.equilibria.conditions import shift_gradient
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.tolerances import FLAT, PROVEN, ROUNDING

QUICK_SHARES = 12  # a search that only looks for the budget gets this share of the effort
FIRST_SHARES = 2  # and the first proof this one
WIDEST = 1e4  # with no budget, how many times the actions' size is searched
MOST_IMPROVEMENTS = 2  # that a proof may turn up, before a wider gap is tried
FALLBACK_GAPS = (1e-4, 1e-2, 0.1, 0.3, 0.6, 0.9)


@dataclass(frozen=True, eq=False)
class Reached:
    found: Found
    least_norm: float | None  # no shorter shift reaches the level
    doubt: str  # why that bound is no higher


@dataclass(frozen=True, eq=False)
class Missed:
    found: Found  # the closest attempt, whose bound covers the shifts that were searched
    ceiling: float | None  # their greatest norm, if longer ones are allowed and may do more


@dataclass(eq=False)
class LevelSearch:
    """The minimum falls as the budget grows. Find where it crosses the level, and prove that less fails."""

    minimiser: Minimiser
    level: float
    effort: Effort
    _tried: dict[float, Found] = field(default_factory=dict)

    def run(self, limit: float) -> Reached | Missed:
        attacker = self.minimiser.attacker
        game = attacker.game
        if self._shortfall(0.0) <= 0:
            return Reached(self._tried[0.0], 0.0, "")
        if isinstance(game, QuadraticGame):
            box = Interval(game.lower, game.upper)
            limit = min(limit, saturating_budget(game, attacker.movable, attacker.ball, box))
        typical = float(np.abs(attacker.clean.x).max()) or 1.0
        ceiling = limit if np.isfinite(limit) else WIDEST * typical * len(attacker.movable)
        slope = shift_gradient(game, attacker.clean, self.minimiser.objective.gradient(attacker.clean.x))
        needed = self._shortfall(0.0)
        high = min(
            needed / max(float(attacker.ball.support(slope[attacker.movable])), needed / typical), ceiling
        )
        while self._shortfall(high) > 0 and high < ceiling:
            high = min(4 * high, ceiling)
        if self._shortfall(high) > 0:
            self._tried[high] = closest = self.minimiser(
                high, self.effort.share(1), starts=self._starts(high)
            )
            if self._shortfall(high) > 0:
                return Missed(closest, None if np.isfinite(limit) else ceiling)
        return self._proven()

    def _proven(self) -> Reached:
        gaps = [0.9 * self.effort.gap, *(gap for gap in FALLBACK_GAPS if gap > self.effort.gap)]
        found, share, improvements = self._crossing(), FIRST_SHARES, 0
        while gaps:
            less = self._norm(found) * (1 - gaps[0])
            below = self.minimiser(
                less, self.effort.share(share), starts=self._starts(less), level=self._goal
            )
            self._tried[less] = below
            if self._shortfall(less) <= 0:
                found, improvements = self._crossing(), improvements + 1
                if improvements <= MOST_IMPROVEMENTS:
                    continue
            elif below.bound == -np.inf:
                return Reached(found, None, below.doubt)
            elif below.bound > self._goal:
                return Reached(found, less, self._doubt(gaps[0]))
            if share == FIRST_SHARES and len(gaps) > 2 and self._is_hopeless(found):
                break
            gaps, share = gaps[1:], 2 * len(FALLBACK_GAPS)
        return Reached(found, 0.0, self._doubt(1.0))

    def _is_hopeless(self, found: Found) -> bool:
        """If the widest gap cannot be proven, the narrower ones are not worth their time."""
        least = self._norm(found) * (1 - FALLBACK_GAPS[-1])
        effort = self.effort.share(2 * len(FALLBACK_GAPS))
        below = self.minimiser(least, effort, starts=self._starts(least), level=self._goal)
        return below.bound <= self._goal < below.trial.value

    def _doubt(self, gap: float) -> str:
        if gap <= self.effort.gap:
            return MET
        return "a smaller shift is not ruled out; asking for a gap or for more time would continue the search"

    def _crossing(self) -> Found:
        """The shortest shift that quick searches find to reach the level."""
        from scipy.optimize import brentq

        high = self._norm(self._shortest())
        self._tried[high] = self._shortest()
        low = max(budget for budget in self._tried if budget < high and self._shortfall(budget) > 0)
        brentq(self._shortfall, low, high, xtol=1e-300, rtol=PROVEN / 1e4, maxiter=60, disp=False)
        return self._shortest()

    def _shortest(self) -> Found:
        return min(
            (found for found in self._tried.values() if found.trial.value <= self._goal), key=self._norm
        )

    def _norm(self, found: Found) -> float:
        return self.minimiser.attacker.ball.length(found.trial.shift)

    @property
    def _goal(self) -> float:
        """The level, and the rounding with which one that was printed is typed back."""
        before = self.minimiser.objective.value(self.minimiser.attacker.clean.x)
        return self.level + FLAT * (before - self.level) + ROUNDING * abs(self.level)

    def _starts(self, budget: float) -> list[np.ndarray]:
        """The answers for the nearest budgets on each side, stretched to this one."""
        below = max((other for other in self._tried if other <= budget), default=None)
        above = min((other for other in self._tried if other >= budget), default=None)
        nearest = [(other, self._tried[other].trial.shift) for other in (below, above) if other]
        return [shift * factor for other, shift in nearest for factor in (1.0, budget / other)]

    def _shortfall(self, budget: float) -> float:
        if budget not in self._tried:
            quick = Effort(thoroughness=1 / QUICK_SHARES)
            self._tried[budget] = self.minimiser(budget, quick, starts=self._starts(budget), prove=False)
        return self._tried[budget].trial.value - self._goal
