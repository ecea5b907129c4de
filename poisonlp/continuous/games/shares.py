"""Games in which a price falls as a power of the total: isoelastic Cournot, Tullock and Kelly.

    u_i = x_i · gains[i] · (a + Σx)^(-exponent) - costs[i] x_i - curvature[i] |x_i|^powers[i] / powers[i]

The absolute value extends the cost, still convex, to the negative actions that a victim may be shown.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.inputs import box, number, player_count, vector
from poisonlp.continuous.numerics.matrices import Matrix, RankOne
from poisonlp.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ShareGame(Game):
    a: float
    exponent: float
    gains: Floats
    costs: Floats
    cost_curvature: Floats
    powers: Floats
    has_consumers: bool = False

    def _view(self, x: Floats, shift: Floats | None) -> tuple[Floats, Floats, Floats]:
        """Each player's own action, total and price, as that player sees them."""
        shift = np.zeros(1) if shift is None else shift
        total = self.a + x.sum() + shift
        return x + shift, total, self.gains * total**-self.exponent

    def gradient(self, x: Floats, shift: Floats | None = None) -> Floats:
        own, total, price = self._view(x, shift)
        rising = self.cost_curvature * np.sign(own) * np.abs(own) ** (self.powers - 1)
        return price * (1 - self.exponent * own / total) - self.costs - rising

    def curvature(self, x: Floats, shift: Floats | None = None) -> Matrix:
        own, total, price = self._view(x, shift)
        fall = self.exponent * price / total
        # A power below 2 has infinite curvature at zero.
        bend = (
            self.cost_curvature
            * (self.powers - 1)
            * np.maximum(np.abs(own), 1e-12 * total) ** (self.powers - 2)
        )
        return RankOne(fall + bend, fall * (1 - (self.exponent + 1) * own / total), np.ones(self.size))

    def utilities(self, x: Floats) -> Floats:
        # Where nobody plays, nobody earns.
        price = self._view(x, None)[2] if self.a or x.any() else 0.0
        return x * (price - self.costs) - self.cost_curvature * np.abs(x) ** self.powers / self.powers

    @np.errstate(all="ignore")  # it has no value where nobody plays
    def utility_gradient(self, x: Floats, shares: Floats) -> Floats:
        _, total, price = self._view(x, None)
        harm = shares * self.exponent * x * price / total
        return shares * self.gradient(x) + harm - harm.sum()

    def definiteness(self, shift: Floats) -> int | None:
        # With weights 1/gains, M is a positive multiple of I + 11ᵀ - (exponent + 1)·s1ᵀ plus the costs'
        # diagonal. That is linear in the shares s, and semidefinite at each vertex of their simplex.
        return 1 if self.exponent <= 1 and not shift.any() else None

    def guess(self, shift: Floats) -> Floats:
        """The first point, on the line from the lower corner through the centre, where nobody wants more."""
        ray = self.centre - self.lower
        low, high = -40.0, 0.69 if np.isfinite(self.upper).any() else 40.0
        for _ in range(8):
            middle = (low + high) / 2
            rising = self.gradient(self.lower + np.exp(middle) * ray, shift).max() > 0
            low, high = (middle, high) if rising else (low, middle)
        return self.lower + np.exp(high) * ray

    @property
    def shift_floor(self) -> float:
        return -(self.a + float(self.lower.sum()))

    def consumer_surplus(self, total: float) -> tuple[float, float, float]:
        if not self.has_consumers or self.exponent >= 1:
            return super().consumer_surplus(total)
        slope = self.exponent * self.gains[0] * total**-self.exponent
        return slope * total / (1 - self.exponent), slope, -self.exponent * slope / total


def isoelastic_cournot(
    scale: float,
    elasticity: float,
    costs: ArrayLike,
    bounds: Any = (0, np.inf),
    *,
    curvature: ArrayLike = 0.0,
    powers: ArrayLike = 2.0,
    players: int | None = None,
) -> Game:
    """Firms that sell at (scale/Σx)^(1/elasticity), at marginal cost costs + curvature · x^(powers - 1)."""
    size = player_count(players, costs=costs, curvature=curvature, powers=powers)
    exponent = 1 / number("elasticity", elasticity, 0.1)
    gains = np.full(size, number("scale", scale, 0, 1e30 ** min(elasticity, 3), above=True) ** exponent)
    return replace(_share_game(0.0, exponent, gains, costs, curvature, powers, bounds), has_consumers=True)


def tullock(
    a: float = 1.0,
    bounds: Any = (0, 1),
    *,
    prizes: ArrayLike = 1.0,
    costs: ArrayLike = 0.0,
    curvature: ArrayLike = 1.0,
    powers: ArrayLike = 2.0,
    players: int | None = None,
) -> Game:
    """Contestants who earn prizes · x_i/(a + Σx) - costs · x_i - curvature · x_i^powers/powers."""
    size = player_count(players, prizes=prizes, costs=costs, curvature=curvature, powers=powers)
    return _share_game(a, 1.0, _positive("prizes", prizes, size), costs, curvature, powers, bounds)


def kelly(values: ArrayLike, bounds: Any = None, *, a: float = 0.0, players: int | None = None) -> Game:
    """Bidders who earn values[i] · x_i/(a + Σx) - x_i. By default a bid lies between 0 and its value."""
    gains = _positive("values", values, player_count(players, values=values))
    return _share_game(a, 1.0, gains, 1.0, 0.0, 2.0, (0, gains) if bounds is None else bounds)


def _positive(name: str, values: ArrayLike, size: int) -> Floats:
    numbers = vector(name, values, size, spread=True)
    if numbers.min() <= 0:
        raise InputError(f"{name} must be positive, not {numbers.min():g}")
    return numbers


def _share_game(
    a: float,
    exponent: float,
    gains: Floats,
    costs: ArrayLike,
    curvature: ArrayLike,
    powers: ArrayLike,
    bounds: Any,
) -> ShareGame:
    size = len(gains)
    lower, upper = box(bounds, size)
    game = ShareGame(
        lower=lower,
        upper=upper,
        starts=np.arange(size + 1),
        weights=gains.min() / gains,
        a=number("a", a, 0),
        exponent=exponent,
        gains=gains,
        costs=vector("costs", costs, size, spread=True),
        cost_curvature=vector("curvature", curvature, size, spread=True),
        powers=vector("powers", powers, size, spread=True),
    )
    number("bounds: lower", lower.min(), 0)
    number("curvature", game.cost_curvature.min(), 0)
    for power in (game.powers.min(), game.powers.max()):
        number("powers", power, 1, 20, above=True)
    if (np.isinf(upper) & (game.costs <= 0) & (game.cost_curvature == 0)).any():
        raise InputError("costs: a player with no cost and no upper bound has no best action")
    if size == 1 and exponent >= 1 and not game.shift_floor:
        raise InputError(
            "a lone player has no best action in this game; add players, or raise the lower bound"
        )
    return game
