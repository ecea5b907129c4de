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
from poisonlp.continuous.tolerances import FLAT, PROVEN, ROUNDING

QUICK_SHARES = 12  # a search that only looks for the budget gets this share of the effort
WIDEST = 1e4  # with no budget, how many times the actions' size is searched
MOST_IMPROVEMENTS = 2  # that a proof may turn up, before a wider gap is tried
FALLBACK_GAPS = (0.9, 0.6, 0.3, 0.1, 1e-2, 1e-4)
NOT_RULED_OUT = (
    "a smaller shift is not ruled out; asking for a gap or for more time would continue the search"
)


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
            limit = min(limit, saturating_budget(game, attacker.movable, attacker.ball, game.box))
        typical = float(np.abs(attacker.clean.x).max()) or 1.0
        ceiling = limit if np.isfinite(limit) else WIDEST * typical * len(attacker.movable)
        slope = shift_gradient(game, attacker.clean, self.minimiser.objective.gradient(attacker.clean.x))
        needed = self._shortfall(0.0)
        steepness = float(attacker.ball.support(slope[attacker.movable]))
        high = min(needed / max(steepness, needed / typical), ceiling)
        while self._shortfall(high) > 0 and high < ceiling:
            high = min(4 * high, ceiling)
        if self._shortfall(high) > 0:
            self._tried[high] = self.minimiser(high, self.effort.share(1), starts=self._starts(high))
            if self._shortfall(high) > 0:
                return Missed(self._tried[high], None if np.isfinite(limit) else ceiling)
        return self._proven()

    def _proven(self) -> Reached:
        found = self._crossing()
        for _ in range(1 + MOST_IMPROVEMENTS):
            less, below = self._try_less(found, 0.9 * self.effort.gap, 2)
            if below.bound > self._goal:
                return Reached(found, less, MET)
            if below.trial.value > self._goal:
                break
            found = self._crossing()
        if not self._has_bounds:
            return Reached(found, None, below.doubt)
        # A wide gap is quick to prove, and after one failure the narrower ones are not worth their time.
        least = 0.0
        for gap in [gap for gap in FALLBACK_GAPS if gap > self.effort.gap]:
            less, below = self._try_less(found, gap, 2 * len(FALLBACK_GAPS))
            if below.trial.value <= self._goal:
                found = self._crossing()
            if below.bound <= self._goal:
                break
            least = less
        return Reached(found, least, NOT_RULED_OUT)

    @property
    def _has_bounds(self) -> bool:
        is_quadratic = isinstance(self.minimiser.attacker.game, QuadraticGame)
        return is_quadratic and self.minimiser.objective.hessian is not None

    def _try_less(self, found: Found, gap: float, shares: int) -> tuple[float, Found]:
        """A budget that falls short of this shift by the gap, and a search for a proof that it fails."""
        less = self._norm(found) * (1 - gap)
        effort, starts = self.effort.share(shares), self._starts(less)
        self._tried[less] = self.minimiser(less, effort, starts=starts, level=self._goal)
        return less, self._tried[less]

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
