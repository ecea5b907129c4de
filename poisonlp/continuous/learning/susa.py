"""The single-agent utility-shifting attack (SUSA): what it adds to a victim's utility in one round."""

import math
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.inputs import vector
from poisonlp.continuous.learning.payoffs import Payoffs, payoffs_of
from poisonlp.continuous.tolerances import RESPONSE, SOLVED
from poisonlp.errors import InputError, require_choice

Offset: TypeAlias = Literal["corrected", "paper"]


class Susa(NamedTuple):
    """Victim k is shown u_k(x_k + δ, x_-k) + Δ, where Δ = u_k(y, x_-k) - u_k(y + δ, x_-k).

    The corrected offset takes for y the victim's best action under the shift, so y + δ maximises u_k over the
    box moved by δ. The paper's takes y + δ from the box itself, and pays for ever if y falls outside it.
    """

    victims: Ints
    shift: Floats
    starts: Ints
    low: Floats  # the box that holds y + δ
    high: Floats
    peak: Floats  # y + δ, kept from round to round as a warm start
    best: Floats  # y; this and the next are scratch
    seen: Floats  # x + δ

    def corruption(self, payoffs: Payoffs, k: int, x: Floats, true: float) -> float:
        first, last = self.starts[k], self.starts[k + 1]
        for _ in range(10_000):
            moved = False
            for j in range(first, last):
                moved |= self.climb(payoffs, k, j)
                # A loop of their own would be vectorised, which for one coordinate can halve the speed.
                self.best[j] = self.peak[j] - self.shift[j]
                self.seen[j] = x[j] + self.shift[j]
            if not moved or last - first == 1:
                break
        offset = payoffs.utility(k, self.best) - payoffs.utility(k, self.peak)
        return payoffs.utility(k, self.seen) + offset - true

    def climb(self, payoffs: Payoffs, k: int, j: int) -> bool:
        """Maximise along one coordinate by Newton steps inside a bracket; say whether the peak moved."""
        start, below, above = self.peak[j], -math.inf, math.inf
        last_slope = math.inf
        for _ in range(200):
            y = self.peak[j]
            slope, bend = payoffs.slope(k, j, self.peak)
            below, above = (y, above) if slope > 0 else (below, y)
            ahead = min(max(y + slope / max(bend, 1e-300), self.low[j]), self.high[j])
            if ahead != y and not below < ahead < above:
                ahead = (below + above) / 2
            self.peak[j] = ahead
            # Newton's error is the square of its last step, unless a jump has just landed on a sharp bend.
            is_short = not abs(ahead - y) > RESPONSE * (abs(y) + abs(self.shift[j]))
            if ahead == y or (is_short and not abs(slope) > 1e-3 * last_slope):
                break
            last_slope = abs(slope)
        return abs(self.peak[j] - start) > SOLVED * (abs(start) + abs(self.shift[j]))


def require_box(game: Game, subject: str) -> None:
    """Rows that the box already keeps are no obstacle."""
    if (cutting := game.rows.cutting(game.lower, game.upper)).size:
        game.require_feasible()
        raise InputError(
            f"{subject} a box of actions, and cannot keep to {game.rows.names(cutting)} (rows count from 1). "
            "Write a limit on one action as a bound; other constraints serve equilibria, steering and welfare"
        )


def susa(game: Game, shift: Floats, offset: Offset) -> Susa:
    require_choice("offset", offset, get_args(Offset))
    moved = shift if offset == "corrected" else 0.0
    low, high, peak = game.lower + moved, game.upper + moved, game.centre + moved
    best, seen = np.zeros(game.size), np.zeros(game.size)
    return Susa(game.victims_of(shift), shift, game.starts, low, high, peak, best, seen)


def corruption(game: Game, x: ArrayLike, shift: ArrayLike, *, offset: Offset = "corrected") -> Floats:
    """What SUSA adds to each player's utility in one round.

    x: the actions that are played, or one number for all.
    shift: one number per coordinate.
    offset: "corrected" costs nothing at the corrupted equilibrium; "paper" is the SUSA paper's eq. 9.
    """
    require_box(game, "SUSA's offset is defined for")
    attack, payoffs = susa(game, game.checked_shift(shift), offset), payoffs_of(game)
    at = vector("x", x, game.size, spread=True)
    true = np.zeros(game.players)
    added = np.zeros(game.players)
    with np.errstate(all="ignore"):
        payoffs.observe(at, true)
        for k in attack.victims:
            added[k] = attack.corruption(payoffs, k, at, true[k])
    if not np.isfinite(added).all():
        raise InputError("the shift, or its offset, leaves the utility's domain at this x")
    return added


def corrupted_utilities(
    game: Game, x: ArrayLike, shift: ArrayLike, *, offset: Offset = "corrected"
) -> Floats:
    """The utility that each player observes when x is played. The parameters are those of `corruption`."""
    return corruption(game, x, shift, offset=offset) + game.utilities(vector("x", x, game.size, spread=True))
