"""Games in which a price falls as a power of the total: isoelastic Cournot, Tullock and Kelly.

    u_i = x_i · gains[i] · (a + Σx)^(-exponent) - costs[i] x_i - curvature[i] |x_i|^powers[i] / powers[i]

A victim may be shown an action below its bounds, and the SUSA paper's footnote 2 allows any concave
extension there. The formula itself is one, with the absolute value in the cost, until the total that the
victim sees falls to zero. Just above that the price stops rising, so the victim always wants more.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.games.constraints import Constraints, Rows
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.inputs import LARGEST, Bounds, box, moderate, player_count, positive, vector
from poisonlp.continuous.numerics.matrices import Matrix, RankOne
from poisonlp.continuous.tolerances import POLISHED, RESPONSE
from poisonlp.errors import InputError

MOST_LISTED_PLAYERS = 2_000
HALVINGS = 20
SCANNED_TOTALS = np.geomspace(1e-9, 30, 160)  # as multiples of the clean total plus the shifts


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
        total = np.maximum(self.a + x.sum() + shift, _least_total(shift))
        return x + shift, total, self.gains * total**-self.exponent

    def gradient(self, x: Floats, shift: Floats | None = None) -> Floats:
        own, total, price = self._view(x, shift)
        rising = self.cost_curvature * np.sign(own) * np.abs(own) ** (self.powers - 1)
        return price * (1 - self.exponent * own / total) - self.costs - rising

    def curvature(self, x: Floats, shift: Floats | None = None) -> Matrix:
        own, total, price = self._view(x, shift)
        fall = self.exponent * price / total
        # A power below 2 has infinite curvature at zero.
        nonzero = np.where(own != 0, np.abs(own), POLISHED * total)
        bend = self.cost_curvature * (self.powers - 1) * nonzero ** (self.powers - 2)
        through_total = fall * (1 - (self.exponent + 1) * own / total)
        if shift is not None:
            through_total = np.where(total > 2 * _least_total(shift), through_total, 0.0)
        return RankOne(fall + bend, through_total, np.ones(self.size))

    def gradient_terms(self, x: Floats, shift: Floats, curvature: Matrix) -> Floats:
        return self._view(x, shift)[2] + np.abs(self.costs) + np.abs(curvature.diagonal * shift)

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
        weighted = not self.has_shared_rows or np.ptp(self.gains) == 0
        return 1 if weighted and self.exponent <= 1 and not shift.any() else None

    @np.errstate(all="ignore")
    def consumer_surplus(self, x: Floats) -> tuple[float, Floats]:
        if not self.has_consumers or self.exponent >= 1:
            return super().consumer_surplus(x)
        scale = self.exponent * self.gains[0]
        value = scale * x.sum() ** (1 - self.exponent) / (1 - self.exponent)
        return float(value), np.full(self.size, scale * x.sum() ** -self.exponent)

    def guess(self, shift: Floats) -> Floats:
        if not shift.any():
            return self._clean_guess
        if self.size > MOST_LISTED_PLAYERS:
            return self._bisected(shift)
        return self._root(*self._brackets(shift)[0], shift)

    def listed_equilibria(self, shift: Floats) -> list[Floats] | None:
        if not shift.any() or self.size > MOST_LISTED_PLAYERS or self.rows.count:
            return None
        return [self._root(low, high, shift) for low, high in self._brackets(shift)]

    @cached_property
    def _clean_guess(self) -> Floats:
        """The first point, on the line from the lower corner through the centre, where nobody wants more."""
        ray = self.centre - self.lower
        low, high = -80.0, (np.log(2) if np.isfinite(self.upper).all() else 80.0)
        for _ in range(9):
            middle = (low + high) / 2
            x = np.minimum(self.lower + np.exp(middle) * ray, self.upper)
            with np.errstate(all="ignore"):
                rising = ((self.gradient(x) > 0) & (x < self.upper)).any()
            low, high = (middle, high) if rising else (low, middle)
        return np.minimum(self.lower + np.exp(high) * ray, self.upper)

    @np.errstate(all="ignore")
    def _wanted(self, sums: Floats, shift: Floats) -> Floats:
        """(len(sums), size): the action with which each player is content, if all actions add up to that sum.

        The action y that it sees solves fall·y + curvature·y^(powers - 1) = price - cost.
        """
        total = np.maximum(self.a + sums[:, None] + shift, _least_total(shift))
        price = self.gains * total**-self.exponent
        margin, fall = price - self.costs, self.exponent * price / total
        seen = margin / (fall + self.cost_curvature)
        if ((self.powers != 2) & (self.cost_curvature > 0)).any():
            # In log y the left side is convex, so Newton's method descends to the root from above.
            size, power = np.abs(margin), self.powers - 1
            y = np.minimum(size / fall, (size / self.cost_curvature) ** (1 / power))
            for _ in range(6):
                linear, rising = fall * y, self.cost_curvature * y**power
                y *= (size / (linear + rising)) ** ((linear + rising) / (linear + power * rising))
            seen = np.sign(margin) * np.nan_to_num(y)
        return np.clip(np.nan_to_num(seen) - shift, self.lower, self.upper)

    def _crossings(self, sums: Floats, shift: Floats) -> tuple[Floats, list[int]]:
        """What is wanted beyond each sum, and the places after which that changes sign, the last first."""
        excess = self._wanted(sums, shift).sum(axis=1) - sums
        return excess, np.flatnonzero(np.diff(excess > 0))[::-1].tolist()

    def _brackets(self, shift: Floats) -> list[tuple[float, float]]:
        """An equilibrium is a sum that the players want. The largest continues the clean equilibrium."""
        least = float(self.lower.sum())
        sums = least + (self._clean_guess.sum() + np.abs(shift).sum()) * SCANNED_TOTALS
        excess, places = self._crossings(sums, shift)
        brackets = [(sums[at], sums[at + 1]) for at in places]
        if excess[0] <= 0:
            brackets.append((least, sums[0]))
        return brackets or [(sums[-1], 1e6 * sums[-1])]

    def _bisected(self, shift: Floats) -> Floats:
        """A large market cannot afford a scan. Its root is sought from above, one sum at a time."""
        low = float(self.lower.sum())
        high = 2 * float(self._clean_guess.sum() + np.abs(shift).sum())
        more, less = None, None
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            x = self._wanted(np.array([middle]), shift)[0]
            if x.sum() > middle:
                low, more = middle, x
            else:
                high, less = middle, x
        if more is None or less is None:
            return self._clean_guess
        # This mixture adds up to the same mixture of the two sums.
        surplus, shortfall = more.sum() - low, high - less.sum()
        return more + (less - more) * surplus / (surplus + shortfall)

    def _root(self, low: float, high: float, shift: Floats) -> Floats:
        for _ in range(3):
            sums = np.linspace(low, high, 33)
            excess, places = self._crossings(sums, shift)
            if not places:
                return self._wanted(sums[:1], shift)[0]
            at = places[0]
            low, high = sums[at], sums[at + 1]
        between = low + (high - low) * excess[at] / (excess[at] - excess[at + 1])
        x = self._wanted(np.array([between]), shift)[0]
        # A victim alone in a contest would bid next to nothing, so its action is just minus its shift.
        top = x.argmax()
        if self.exponent >= 1 and self.a + x.sum() == x[top] < -shift[top] * (1 + 1e3 * RESPONSE):
            x[top] = np.clip(-shift[top], self.lower[top], self.upper[top])
        return x


def _least_total(shift: Floats) -> Floats:
    """Where the price that a victim sees stops rising: zero, but for the rounding of that sum."""
    return POLISHED * np.abs(shift)


def isoelastic_cournot(
    scale: float,
    elasticity: float,
    costs: ArrayLike,
    bounds: Bounds = (0, np.inf),
    *,
    curvature: ArrayLike = 0.0,
    powers: ArrayLike = 2.0,
    players: int | None = None,
    constraints: Rows | None = None,
    equalities: Rows | None = None,
) -> Game:
    """Firms that choose quantities, and sell at the price (scale/Σx)^(1/elasticity).

    costs, curvature, powers: the marginal cost is costs + curvature · x^(powers - 1). Each is one number
        per firm, or one for all.
    The other parameters are those of `cournot`.
    """
    size = player_count(players, costs=costs, curvature=curvature, powers=powers)
    exponent = 1 / moderate("elasticity", elasticity, least=0.1)
    largest_scale = min(1e30 ** min(elasticity, 3), LARGEST)
    gains = np.full(size, moderate("scale", scale, above=0, most=largest_scale) ** exponent)
    rows = Constraints.of(constraints, equalities, size)
    game = _share_game(0, exponent, gains, costs, curvature, powers, bounds, rows)
    return replace(game, has_consumers=True)


def tullock(
    a: float = 1.0,
    bounds: Bounds = (0, 1),
    *,
    prizes: ArrayLike = 1.0,
    costs: ArrayLike = 0.0,
    curvature: ArrayLike = 1.0,
    powers: ArrayLike = 2.0,
    players: int | None = None,
    constraints: Rows | None = None,
    equalities: Rows | None = None,
) -> Game:
    """Contestants who choose efforts, and earn prizes · x_i/(a + Σx) less the cost of x_i.

    a: the effort that the contest itself puts up, so that the prize may go to nobody.
    prizes: each contestant's, or one for all.
    The other parameters are those of `isoelastic_cournot`.
    """
    size = player_count(players, prizes=prizes, costs=costs, curvature=curvature, powers=powers)
    rows = Constraints.of(constraints, equalities, size)
    return _share_game(a, 1.0, positive("prizes", prizes, size), costs, curvature, powers, bounds, rows)


def kelly(
    values: ArrayLike,
    bounds: Bounds | None = None,
    *,
    a: float = 0.0,
    players: int | None = None,
    constraints: Rows | None = None,
    equalities: Rows | None = None,
) -> Game:
    """Bidders who share a resource in proportion to their bids, and earn values[i] · x_i/(a + Σx) - x_i.

    values: what the whole resource is worth to each bidder, or one number for all.
    bounds: by default, a bid lies between 0 and its value.
    a: the seller's own bid.
    The other parameters are those of `cournot`.
    """
    gains = positive("values", values, player_count(players, values=values))
    rows = Constraints.of(constraints, equalities, len(gains))
    return _share_game(a, 1.0, gains, 1.0, 0.0, 2.0, (0, gains) if bounds is None else bounds, rows)


def _share_game(
    a: float,
    exponent: float,
    gains: Floats,
    costs: ArrayLike,
    curvature: ArrayLike,
    powers: ArrayLike,
    bounds: Bounds,
    rows: Constraints,
) -> ShareGame:
    size = len(gains)
    lower, upper = box(bounds, size)
    game = ShareGame(
        lower=lower,
        upper=upper,
        starts=np.arange(size + 1),
        rows=rows,
        given_weights=gains.min() / gains,
        a=moderate("a", a, least=0),
        exponent=exponent,
        gains=gains,
        costs=vector("costs", costs, size, spread=True),
        cost_curvature=vector("curvature", curvature, size, spread=True),
        powers=vector("powers", powers, size, spread=True),
    )
    moderate("bounds: lower", float(lower.min()), least=0)
    moderate("curvature", float(game.cost_curvature.min()), least=0)
    moderate("powers", float(game.powers.min()), above=1)
    moderate("powers", float(game.powers.max()), most=20)
    if rows.count:
        return game
    if (np.isinf(upper) & (game.costs <= 0) & (game.cost_curvature == 0)).any():
        raise InputError("costs: a player with no cost and no upper bound has no best action")
    if size == 1 and exponent >= 1 and game.a + lower[0] == 0:
        raise InputError(
            "a lone player has no best action in this game; add players, or raise the lower bound"
        )
    return game
