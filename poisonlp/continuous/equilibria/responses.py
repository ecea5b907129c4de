"""Whether a player gains by deviating, where the first-order conditions do not settle it.

They do settle it for a utility that is concave or has one peak, as in every built-in game. A user's function
may have many, so its values are scanned along lines through the player's feasible actions.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.numerics.matrices import dense, largest_entries
from poisonlp.continuous.numerics.newton import Point
from poisonlp.continuous.tolerances import POLISHED, RESPONSE, SOLVED

MOST_SCANNED = 1_000  # coordinates; in a larger game, evenly spaced players stand for the rest
MOST_CORNERS = 16
ZOOMED_PEAKS = 3
_EVEN = np.linspace(0, 1, 33)[1:]
_NEAR_ENDS = np.geomspace(1e-9, 1e-2, 8)
_NEARBY = np.geomspace(1e-6, 1e-1, 11)
_FURTHER = np.concatenate([np.geomspace(0.15, 10, 20), np.geomspace(20, 1e12, 23)])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)


@dataclass(frozen=True, eq=False)
class Deviation:
    player: int
    actions: Floats  # (size,) with the player's own changed
    gain: float


def peak_is_near(game: Game, shift: Floats, point: Point) -> bool:
    """Whether each scalar player's gradient turns round within a short step, as at the top of its utility.

    A curvature that blows up makes the Newton step look short when the peak is far away.
    """
    x, field = point.x, point.field[: game.size]
    priced = game.gradient(x, shift) - field
    ahead = np.sign(field) * RESPONSE * (point.terms / point.curvature.row_scale)[: game.size]
    inside = (game.lower < x + ahead) & (x + ahead < game.upper)
    # A shift is a move that only its victim sees.
    there = game.gradient(x, shift + np.where(inside, ahead, 0)) - priced
    return bool((np.sign(field) * there <= SOLVED * np.abs(priced))[inside].all())


@dataclass(frozen=True, eq=False)
class Scanner:
    """terms: the size of the terms of each coordinate's gradient, which says how small a gain is noise."""

    game: Game
    shift: Floats
    terms: Floats

    def first_deviation(self, x: Floats) -> Deviation | None:
        found = (self.best_response(x, player) for player in self._players())
        return next((deviation for deviation in found if deviation), None)

    def sweep(self, x: Floats) -> Floats:
        """Let each player in turn play its best response."""
        for player in self._players():
            if deviation := self.best_response(x, player):
                x = deviation.actions
        return x

    @np.errstate(all="ignore")
    def best_response(self, x: Floats, player: int) -> Deviation | None:
        """The best action found, if it beats x."""
        found = (self._along(x, player, direction) for direction in self._directions(x, player))
        return max(filter(None, found), key=lambda deviation: deviation.gain, default=None)

    def _players(self) -> Ints:
        game = self.game
        count = game.players if game.size <= MOST_SCANNED else max(MOST_SCANNED**2 // game.size, 20)
        return np.unique(np.linspace(0, game.players - 1, min(count, game.players)).round().astype(int))

    def _lengths(self, x: Floats, block: slice) -> Floats:
        return np.where(x != 0, np.abs(x), self.game.differences.lengths)[block]

    def _directions(self, x: Floats, player: int) -> Iterator[Floats]:
        """Each axis, both ways; for a vector action, also towards corners and inner points of its set."""
        game, block = self.game, self.game.block(player)
        lengths = self._lengths(x, block)
        yield from np.diag(lengths)
        yield from np.diag(-lengths)
        if len(lengths) == 1:
            return
        random = np.random.default_rng(0)
        low = np.where(np.isfinite(game.lower[block]), game.lower[block] - x[block], -10 * lengths)
        high = np.where(np.isfinite(game.upper[block]), game.upper[block] - x[block], 10 * lengths)
        slopes = random.standard_normal((min(4 * len(lengths), MOST_CORNERS), len(lengths)))
        corners = np.unique([self._corner(x, block, low, high, slope) for slope in slopes], axis=0)
        yield from corners
        yield from random.dirichlet(np.full(len(corners), 0.5), len(slopes)) @ corners

    def _corner(self, x: Floats, block: slice, low: Floats, high: Floats, slope: Floats) -> Floats:
        """The feasible move that goes furthest down the slope."""
        rows = self.game.rows
        if not rows.count:
            return np.where(slope > 0, low, high)
        from scipy.optimize import linprog

        width, equal = high - low, rows.is_equality
        matrix = dense(rows.matrix[:, block]) * width
        sizes = largest_entries(matrix, axis=1)
        matrix, room = matrix / sizes[:, None], np.maximum(rows.slack(x), 0) / sizes
        limits = np.column_stack([low / width, high / width])
        move = linprog(slope, matrix[~equal], room[~equal], matrix[equal], np.zeros(equal.sum()), limits).x
        return np.zeros(len(low)) if move is None else move * width

    def _reach(self, x: Floats, block: slice, direction: Floats) -> float:
        """How far the player may go."""
        rows, low, high = self.game.rows, self.game.lower[block], self.game.upper[block]
        room = (np.where(direction > 0, high, low) - x[block]) / direction
        reach = room.min(where=direction != 0, initial=np.inf)
        use = rows.matrix[:, block] @ direction
        used = np.abs(use) > SOLVED * (abs(rows.matrix[:, block]) @ np.abs(direction))
        if (used & rows.is_equality).any() or not direction.any():
            return 0.0
        return float((rows.slack(x) / use).min(where=used & (use > 0), initial=reach))

    def _along(self, x: Floats, player: int, direction: Floats) -> Deviation | None:
        game, block = self.game, self.game.block(player)
        reach = self._reach(x, block, direction)
        if not reach > POLISHED:
            return None

        def played(step: float) -> Floats:
            moved = x.copy()
            moved[block] = np.clip(x[block] + step * direction, game.lower[block], game.upper[block])
            return moved

        def seen(step: float) -> Floats:
            moved = played(step)
            moved[block] += self.shift[block]
            return moved

        def utility(step: float) -> float:
            return float(game.utilities(seen(step))[player])

        steps = _steps(reach, from_zero=not x[block].any())
        noise = float(self.terms[block] @ np.abs(direction))
        if game.has_utilities:
            steps, values = _zoomed(steps, utility)
            # Outside the box, a formula such as x/Σx can pass a pole, and means nothing beyond it.
            top = seen(steps[values.argmax()])[block]
            if ((top < game.lower[block]) | (top > game.upper[block])).any():
                values[steps >= _pole(steps, values, utility)] = -np.inf
        else:
            values = _integrated(steps, lambda step: float(game.gradient(seen(step))[block] @ direction))
        best = int(np.argmax(values - SOLVED * noise * steps))
        size = np.abs(values).max(where=np.isfinite(values) & (steps <= 1), initial=0)
        gain = values[best] - values[0]
        if not gain > SOLVED * noise * steps[best] + POLISHED * size:
            return None
        return Deviation(player, played(steps[best]), float(gain))


def _steps(reach: float, from_zero: bool) -> Floats:
    """Multiples of the action's own size, even shares of the way, and points close to the far end."""
    parts = [np.zeros(1), _NEARBY, _FURTHER]
    if from_zero:  # an action of zero says nothing about the units
        parts.append(np.geomspace(1e-15, 1e-6, 19))
    if np.isfinite(reach):
        parts += [reach * _EVEN, reach * (1 - _NEAR_ENDS)]
    steps = np.unique(np.concatenate(parts))
    return steps[steps <= reach]


def _zoomed(steps: Floats, utility: Callable[[float], float]) -> tuple[Floats, Floats]:
    """The steps with more around the highest peaks, and the utility at each; -inf outside its domain."""

    def values_at(steps: Floats) -> Floats:
        values = np.array([utility(step) for step in steps])
        return np.where(np.isnan(values), -np.inf, values)

    values = values_at(steps)
    after = np.append(values[2:], -np.inf)
    peaks = 1 + np.flatnonzero((values[1:] > values[:-1]) & (values[1:] >= after))
    every_step, every_value = [steps], [values]
    for peak in peaks[np.argsort(-values[peaks])[:ZOOMED_PEAKS]]:
        around, top = steps, int(peak)
        for _ in range(5):
            around = np.linspace(around[max(top - 1, 0)], around[min(top + 1, len(around) - 1)], 9)
            every_step.append(around)
            every_value.append(values_at(around))
            top = int(every_value[-1].argmax())
    return np.concatenate(every_step), np.concatenate(every_value)


def _pole(steps: Floats, values: Floats, utility: Callable[[float], float]) -> float:
    """The step after the steepest climb to the highest value, if that climb is infinite; else inf."""
    order = np.argsort(steps, kind="stable")
    steps, values = steps[order], values[order]
    top = int(values.argmax())
    if not top:
        return np.inf
    at = int(np.nan_to_num(np.diff(values[: top + 1])).argmax())
    low, high, first = steps[at], steps[at + 1], values[at + 1] - values[at]
    for _ in range(40):
        middle = (low + high) / 2
        if utility(middle) - utility(low) > utility(high) - utility(middle):
            high = middle
        else:
            low = middle
    return np.inf if utility(high) - utility(low) < 10 * first < np.inf else steps[at + 1]


def _integrated(steps: Floats, slope: Callable[[float], float]) -> Floats:
    """The utility gained by each step. One that never rises needs no integral."""
    if not any(slope(step) > 0 for step in steps[1:]):
        return np.zeros(len(steps))
    half = np.diff(steps) / 2
    nodes = (steps[:-1] + half)[:, None] + half[:, None] * _NODES
    gains = np.cumsum(half * (np.vectorize(slope)(nodes) @ _WEIGHTS))
    return np.append(0.0, np.where(np.isnan(gains), -np.inf, gains))
