"""The judge: worst-case backward induction, straight from the definition.

It shares no code with the compiler, and every attack must pass it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.model import Cell, Model
from poisonlp.markov.options import Options
from poisonlp.markov.pattern import Pattern, remembered
from poisonlp.markov.worst_case import highest_discounted_value, highest_expectation, surely_shared

TOLERANCE = 1e-9
_HUGE = 1e200


@dataclass(frozen=True)
class Comparison:
    """One dominance constraint: `player` must prefer the cell `target` to the cell `rival`."""

    player: str
    target: Cell
    rival: Cell

    def __str__(self) -> str:
        return f"player {self.player} at {self.target}, against {','.join(self.rival.actions)}"


@dataclass(frozen=True)
class Verdict:
    """`margin` is the least worst-case gap, met at `worst`; it is infinite if nobody has a choice."""

    holds: bool
    margin: float
    worst: Comparison | None


class Tightest(NamedTuple):
    """The least gap in one reward, and the numbers of the player and cells that meet it."""

    gap: float = math.inf
    player: int = -1
    target: int = -1
    rival: int = -1


class Certificate:
    """Judges means against one model, target and margin."""

    def __init__(
        self, model: Model, pattern: Pattern, reward_range: Floats, margin: float, options: Options
    ) -> None:
        self.model, self.reward_range, self.margin, self.options = model, reward_range, margin, options
        self.played, self.favourites, self.is_rival = _comparisons(pattern)
        # A generous range must not loosen the test, and a tiny margin must still exclude ties.
        self.tolerances = [
            min(TOLERANCE * min(high - low, 2 * max(magnitude, margin)), margin / 2)
            for (low, high), magnitude in zip(reward_range.tolist(), model.magnitudes, strict=True)
        ]

    def verdict(self, means: Floats) -> Verdict:
        payees = 1 if self.options.concept == "zero-sum" else means.shape[-1]
        gaps = self.tightest_of(slice(0, payees), means.reshape(-1, means.shape[-1]).T[:payees])
        holds = all(gap.gap >= self.margin - self.tolerances[payee] for payee, gap in enumerate(gaps))
        return Verdict(holds, min(gaps).gap, self.describe(min(gaps)))

    def describe(self, tightest: Tightest) -> Comparison | None:
        if tightest.player < 0:
            return None
        model = self.model
        return Comparison(
            model.labels.players[tightest.player], model.cell(tightest.target), model.cell(tightest.rival)
        )

    def tightest(self, payee: int, means: Floats) -> Tightest:
        """The constraint with the least gap, given one reward's means (cells,)."""
        return self.tightest_of(slice(payee, payee + 1), means[None])[0]

    def tightest_of(self, payees: slice, means: Floats) -> list[Tightest]:
        """The same for several rewards at once; `means` is (rewards, cells)."""
        low, high, spreads = self._extreme_values(payees, means)
        zero_sum, players = self.options.concept == "zero-sum", payees
        if zero_sum:
            low, high, players = np.concatenate([low, -high]), np.concatenate([high, -low]), slice(0, 2)
        favourites = self.favourites[players]
        gaps = low.take(favourites - players.start * low.shape[1]) - high
        if self.options.future == "shared":
            self._add_shared_future(gaps, favourites % low.shape[1], spreads)
        gaps = np.where(self.is_rival[players], gaps, np.inf)
        found = []
        for row, rival in enumerate(gaps.argmin(axis=1).tolist()):
            gap, target = gaps.item(row, rival), favourites.item(row, rival) % low.shape[1]
            # Written so that NaN fails too.
            gap = gap if gap > -1e-30 * _HUGE else -math.inf
            found.append(Tightest() if gap == math.inf else Tightest(gap, players.start + row, target, rival))
        return [min(found)] if zero_sum else found

    def _extreme_values(self, payees: slice, means: Floats) -> tuple[Floats, Floats, Floats]:
        """Qlow and Qhigh, and (linked steps, rewards, S + 1): the discounted U - L after each step."""
        model, ranges = self.model, self.reward_range[payees]
        rho = model.rho.reshape(means.shape[1], -1).T[payees]
        low, high = np.maximum(means - rho, ranges[:, :1]), np.minimum(means + rho, ranges[:, 1:])
        if self.options.intervals == "unclipped":
            visited = model.counts.ravel() > 0
            low, high = np.where(visited, means - rho, low), np.where(visited, means + rho, high)
        spreads = np.empty((model.linked_steps, len(means), model.counts.shape[1] + 1))
        if not model.linked_steps:
            return low, high, spreads
        # Both bounds as maxima. Infinity, at unvisited cells of an unbounded range, is held finite.
        highest = np.minimum(np.concatenate([-low, high]), _HUGE).reshape(2 * len(means), model.horizon, -1)
        for step in reversed(range(model.linked_steps)):
            values = model.next_weight * self._next_values(model.next_step(step), highest)
            highest[:, step] += highest_expectation(*model.balls[step], values)
            spreads[step] = values[: len(means)] + values[len(means) :]
        return -highest[: len(means)].reshape(low.shape), highest[len(means) :].reshape(low.shape), spreads

    def _next_values(self, step: int, highest: Floats) -> Floats:
        """-L and U at this step, from its Q or, if discounted, from the rewards' bounds."""
        model, played = self.model, self.played[step]
        values = np.zeros((len(highest), len(played) + 1))
        values[:, :-1] = highest[:, step, played] * model.active[step]
        if model.discount is None:
            return values
        centres, tau, successors = model.balls[0]
        balls = centres[played], tau[played], successors
        return np.array(
            [highest_discounted_value(*balls, rewards[:-1], model.discount) for rewards in values]
        )

    def _add_shared_future(self, gaps: Floats, favourites: Ints, spreads: Floats) -> None:
        per_step = self.model.counts[0].size
        for step, (centres, tau, _) in enumerate(self.model.balls):
            cells = slice(step * per_step, (step + 1) * per_step)
            for row, other in enumerate(favourites[:, cells] % per_step):
                shared = surely_shared(centres, tau, centres[other], tau[other])
                gaps[row, cells] += shared @ spreads[step, row % spreads.shape[1]]


@remembered
def _comparisons(pattern: Pattern) -> tuple[Ints, Ints, Bools]:
    """(H, S): the on-policy cells, counted within their step. (n, cells): each cell's favourite, in which the
    player plays its target instead, as a position in such an array; and whether the cell is a rival of it.
    """
    steps, states, *sizes = pattern.shape
    joint, target = math.prod(sizes), pattern.target
    cells = np.arange(steps * states * joint).reshape(-1, joint)
    strides = np.array([math.prod(sizes[player + 1 :]) for player in range(len(sizes))])
    actions = np.array(np.unravel_index(np.arange(joint), sizes))
    favourites = cells + (target.T[:, :, None] - actions[:, None]) * strides[:, None, None]
    played = cells[:, 0] + target @ strides
    is_rival = (favourites != cells) & pattern.active[:, None]
    if pattern.concept != "dominant":
        is_rival &= favourites == played[:, None]
    positions = favourites.reshape(len(sizes), -1) + cells.size * np.arange(len(sizes))[:, None]
    return played.reshape(steps, states) % (states * joint), positions, is_rival.reshape(positions.shape)
