"""Price competition under logit demand.

    u_i = (x_i - costs[i]) · s_i,    s_i = e_i / (e_0 + Σ e_j),    e_i = exp((qualities[i] - x_i)/μ)

with e_0 = exp(outside/μ). A profit is not concave in its price, but it has one peak. Best responses are a
contraction, under any shift, so on a box there is exactly one equilibrium.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.games.constraints import Constraints, Rows
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.inputs import LARGEST, Bounds, box, moderate, player_count, vector
from poisonlp.continuous.numerics.matrices import Matrix, RankOne
from poisonlp.continuous.tolerances import POLISHED

LEAST_LOG_SHARE = -300.0  # a share that underflowed to zero would leave its firm content at any price


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LogitBertrand(Game):
    qualities: Floats
    costs: Floats
    mu: float
    outside: float

    def _appeal(self, x: Floats) -> tuple[Floats, Floats, float]:
        """The logs of each e_i, of the sum of all the others with e_0, and of the whole sum."""
        own = (self.qualities - x) / self.mu
        # Two running sums leave each firm out without subtracting it, which could cancel.
        before = np.logaddexp.accumulate(np.concatenate([[self.outside / self.mu], own]))
        after = np.logaddexp.accumulate(np.concatenate([[-np.inf], own[:0:-1]]))[::-1]
        return own, np.logaddexp(before[:-1], after), float(before[-1])

    def _view(self, x: Floats, shift: Floats | None) -> tuple[Floats, Floats, Floats]:
        """Each firm's share, what it leaves to the rest, and its markup over μ, as that firm sees them."""
        seen = x if shift is None else x + shift
        odds = (self.qualities - seen) / self.mu - self._appeal(x)[1]
        share = np.exp(np.maximum(-np.logaddexp(0, -odds), LEAST_LOG_SHARE))
        return share, np.exp(-np.logaddexp(0, odds)), (seen - self.costs) / self.mu

    def gradient(self, x: Floats, shift: Floats | None = None) -> Floats:
        share, rest, markup = self._view(x, shift)
        return share * (1 - markup * rest)

    def curvature(self, x: Floats, shift: Floats | None = None) -> Matrix:
        share, rest, markup = self._view(x, shift)
        own, others, whole = self._appeal(x)
        by_odds = share * rest * (1 - markup * (rest - share)) / self.mu
        # Firm j's price moves firm i's log odds by e_j over the sum of i's others.
        column = -by_odds * np.exp(np.minimum(whole - others, -LEAST_LOG_SHARE))
        row = np.exp(own - whole)
        return RankOne(by_odds + share * rest / self.mu - column * row, column, row)

    def gradient_terms(self, x: Floats, shift: Floats, curvature: Matrix) -> Floats:
        constants = np.abs(shift) + np.abs(self.costs)
        return self._view(x, shift)[0] + np.abs(curvature.diagonal) * constants

    def utilities(self, x: Floats) -> Floats:
        own, _, whole = self._appeal(x)
        return (x - self.costs) * np.exp(own - whole)

    def utility_gradient(self, x: Floats, shares: Floats) -> Floats:
        own, _, whole = self._appeal(x)
        markups = shares * (x - self.costs) - shares @ self.utilities(x)
        return np.exp(own - whole) * (shares - markups / self.mu)

    def consumer_surplus(self, x: Floats) -> tuple[float, Floats]:
        own, _, whole = self._appeal(x)
        return self.mu * whole - self.outside, -np.exp(own - whole)

    def listed_equilibria(self, shift: Floats) -> list[Floats] | None:
        return None if self.rows.count else [self.guess(shift)]

    def guess(self, shift: Floats) -> Floats:
        """Iterate the best responses, which Wright's omega function gives in closed form."""
        from scipy.special import wrightomega

        x = np.clip(self.costs + self.mu - shift, self.lower, self.upper)
        for _ in range(200):
            odds = wrightomega((self.qualities - self.costs) / self.mu - 1 - self._appeal(x)[1])
            last, x = x, np.clip(self.costs + self.mu * (1 + odds) - shift, self.lower, self.upper)
            if np.abs(x - last).max() <= POLISHED**0.5 * self.mu:
                break
        return x


def logit_bertrand(
    qualities: ArrayLike,
    costs: ArrayLike,
    mu: float,
    bounds: Bounds = (0, np.inf),
    *,
    outside: float = 0.0,
    players: int | None = None,
    constraints: Rows | None = None,
    equalities: Rows | None = None,
) -> Game:
    """Firms that choose prices, and sell to buyers who weigh quality against price with logit noise.

    qualities, costs: each firm's quality and marginal cost, or one number for all.
    mu: how different the products are. A small one means fierce competition.
    outside: the quality of not buying at all.
    The other parameters are those of `cournot`.
    """
    size = player_count(players, qualities=qualities, costs=costs)
    lower, upper = box(bounds, size)
    return LogitBertrand(
        lower=lower,
        upper=upper,
        starts=np.arange(size + 1),
        rows=Constraints.of(constraints, equalities, size),
        qualities=vector("qualities", qualities, size, spread=True),
        costs=vector("costs", costs, size, spread=True),
        mu=moderate("mu", mu, least=1 / LARGEST),
        outside=moderate("outside", outside),
    )
