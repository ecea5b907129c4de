"""A bound for many victims in a linear Cournot market, by branching on the total Q alone.

Firm i makes x_i = clip(reach_i - Q - 2δ_i), and the usual objectives also tie the firms together only
through Q. So once Q is confined to a short span, a price on the budget and a price on Σx = Q leave each firm
a problem in one unknown. Their minima add up to a bound at any prices, and with many firms the best is close.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.attack.descent import improve
from poisonlp.continuous.attack.trials import Trials
from poisonlp.continuous.games.objectives import ThroughTotal
from poisonlp.continuous.games.quadratic import LinearCournot
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.tolerances import POLISHED, SOLVED

MOST_CUTS = 160  # of the ellipsoid method; every 18 gain a digit of the prices
PRICE_RANGE = 30.0  # times the prices that the objective's slopes suggest


@dataclass(frozen=True, eq=False)
class _Priced:
    bound: float
    slope: Floats  # of the bound, along the two prices
    shift: Floats  # (size,) what the firms choose at these prices


@dataclass(frozen=True, eq=False)
class _Span:
    """The market while Q - Q* lies between `low` and `high`. Its unknowns are the moves y = x - x*."""

    market: "Totals"
    low: float
    high: float

    @cached_property
    def _aims(self) -> Interval:
        """Each firm's move with no shift and no bounds. Each may pick its own Q, which only relaxes."""
        return Interval(self.market.aims - self.high, self.market.aims - self.low)

    @cached_property
    def _breaks(self) -> Floats:
        """(4, size): the ends of the moves that need a positive shift, no shift, and a negative one."""
        aims, most = self._aims, 2 * self.market.most_shift
        return self.market.room.nearest(np.array([aims.low - most, aims.low, aims.high, aims.high + most]))

    @cached_property
    def _linearised(self) -> tuple[Floats, float]:
        """Slopes and a constant that, with the diagonal terms, are at most the objective's change."""
        cross, middle, radius = self.market.form.cross, (self.low + self.high) / 2, (self.high - self.low) / 2
        # With e = Σy - middle, the term (cross·y)·Σy is linear but for usual·e² + e·(cross - usual)·y.
        usual = float(np.median(cross))
        unusual = np.abs(cross - usual) @ np.abs(self._breaks).max(axis=0)
        constant = min(usual, 0) * radius**2 - usual * middle**2 - radius * unusual
        return self.market.slopes + middle * (cross + usual), constant

    def _shifts(self, moves: Floats) -> Floats:
        """The least that cause these moves. A bound holds a firm that aims beyond it for nothing."""
        room, missing = self.market.room, self._aims.nearest(moves) - moves
        return np.where(moves == np.where(missing > 0, room.high, room.low), 0.0, missing / 2)

    def _priced(self, on_budget: float, on_total: float) -> _Priced:
        market, breaks, aims = self.market, self._breaks, self._aims
        budget, norm = market.trials.allowed.budget, market.trials.allowed.ball.norm
        slopes, constant = self._linearised
        slopes = slopes + on_total
        # Between two breaks a firm's cost is a parabola, which is least at an end or at its vertex.
        pulls, bends = np.tile(slopes, (3, 1)), np.tile(market.form.diagonal, (3, 1))
        if norm == 1:
            pulls[0] -= on_budget / (2 * budget)
            pulls[2] += on_budget / (2 * budget)
        elif norm == 2:
            stiffness = on_budget / (2 * budget**2)
            pulls[0] -= stiffness * aims.low
            pulls[2] -= stiffness * aims.high
            bends[::2] += stiffness
        vertices = Interval(breaks[:-1], breaks[1:]).nearest(-pulls / np.where(bends > 0, bends, np.inf))
        moves = np.concatenate([breaks, vertices])
        shifts = self._shifts(moves)
        spent = np.zeros_like(shifts) if norm == np.inf else np.abs(shifts / budget) ** norm
        costs = moves * (slopes + market.form.diagonal / 2 * moves) + on_budget * spent
        chosen = costs.argmin(axis=0), np.arange(len(slopes))
        least, total = costs[chosen], self.high if on_total > 0 else self.low
        rounding = POLISHED * (np.abs(least).sum() + on_budget + abs(on_total * total))
        bound = least.sum() + constant - on_budget - on_total * total - rounding
        slope = np.array([spent[chosen].sum() - 1, moves[chosen].sum() - total])
        return _Priced(float(bound), slope, shifts[chosen])

    def best(self, enough: float, accuracy: float) -> _Priced:
        """The bound is concave in the two prices, so the ellipsoid method finds its peak."""
        market = self.market
        steepest = np.abs(self._linearised[0] + market.form.diagonal * self._breaks).max(axis=0)
        moved = market.trials.allowed.budget * market.trials.allowed.ball.support(steepest)
        prices, axes = np.zeros(2), PRICE_RANGE * np.diag([2 * moved, steepest.max()])
        best = self._priced(0.0, 0.0)
        for _ in range(MOST_CUTS):
            slope = np.array([1.0, 0.0])  # which leads back to a price on the budget that is not negative
            if prices[0] >= 0:
                priced = self._priced(*prices)
                market.trials.effort.spend(market.cut_work)
                best, slope = max(best, priced, key=lambda one: one.bound), priced.slope
                if (
                    best.bound >= enough
                    or priced.bound + np.linalg.norm(slope @ axes) <= best.bound + accuracy
                ):
                    break
            if not (length := np.linalg.norm(slope @ axes)):
                break
            direction = slope @ axes / length
            prices = prices + axes @ direction / 3
            axes = 2 / 3**0.5 * axes + (2 / 3 - 2 / 3**0.5) * np.outer(axes @ direction, direction)
        return best


@dataclass(frozen=True, eq=False)
class Totals:
    trials: Trials
    game: LinearCournot
    form: ThroughTotal  # of the objective's Hessian

    @cached_property
    def aims(self) -> Floats:
        """Each firm's move, if it had no bounds and Q stayed as it is."""
        return self.trials.attacker.clean.field / self.game.b

    @cached_property
    def room(self) -> Interval:
        return self.game.box - self.trials.attacker.clean.x

    @cached_property
    def slopes(self) -> Floats:
        return self.trials.objective.gradient(self.trials.attacker.clean.x)

    @cached_property
    def most_shift(self) -> Floats:
        return self.trials.attacker.spread(self.trials.allowed.box.magnitude)

    @property
    def cut_work(self) -> float:
        return 6e-5 + 1.2e-7 * self.game.size

    def bound(self, enough: Callable[[], float], work: float) -> float:
        """Halve the span with the least bound, until that is enough or the work is done."""
        trials, effort, before = self.trials, self.trials.effort, self.trials.unshifted.value
        end, waiting = effort.spent + work, [(-np.inf, *self._whole())]
        while waiting[0][0] < enough() and effort.spent < end and not effort.is_late():
            bound, low, high = heapq.heappop(waiting)
            accuracy = (enough() - bound) / 30 if bound > -np.inf else 0.0
            for ends in ((low, (low + high) / 2), ((low + high) / 2, high)):
                priced = _Span(self, *ends).best(enough() - before, accuracy)
                heapq.heappush(waiting, (max(bound, before + priced.bound), *ends))
                trials.at(priced.shift[trials.attacker.movable])
        improve(trials, trials.best, 30)
        return waiting[0][0]

    def _whole(self) -> tuple[float, float]:
        """Q falls as any shift rises."""
        attacker, box = self.trials.attacker, self.trials.allowed.box
        low, high = (
            attacker.settle(attacker.spread(end)).x - attacker.clean.x for end in (box.high, box.low)
        )
        rounding = SOLVED * (np.abs(attacker.clean.x).sum() + np.abs(low).sum() + np.abs(high).sum())
        return float(low.sum() - rounding), float(high.sum() + rounding)
