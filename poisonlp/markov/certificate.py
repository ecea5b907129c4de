"""The judge: worst-case backward induction, straight from the definition.

It shares no code with the compiler, and every attack must pass it.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.model import Cell, Model
from poisonlp.markov.options import Options
from poisonlp.markov.worst_case import highest_discounted_value, highest_expectation, surely_shared

TOLERANCE = 1e-9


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


@dataclass(frozen=True, order=True)
class Tightest:
    """The least gap in one reward, and the numbers of the player and cells that meet it."""

    gap: float = math.inf
    player: int = -1
    target: int = -1
    rival: int = -1


@dataclass(frozen=True, eq=False)
class Certificate:
    model: Model
    target: Ints
    reward_range: Floats
    margin: float
    options: Options

    def verdict(self, means: Floats) -> Verdict:
        payees = range(1 if self.options.concept == "zero-sum" else means.shape[-1])
        gaps = [self.tightest(payee, means[..., payee]) for payee in payees]
        holds = all(gap.gap >= self.margin - self.tolerance(payee) for payee, gap in enumerate(gaps))
        return Verdict(holds, min(gaps).gap, self.describe(min(gaps)))

    def describe(self, tightest: Tightest) -> Comparison | None:
        if tightest.player < 0:
            return None
        model = self.model
        return Comparison(
            model.labels.players[tightest.player], model.cell(tightest.target), model.cell(tightest.rival)
        )

    def tolerance(self, payee: int) -> float:
        """A generous range must not loosen the test, and a tiny margin must still exclude ties."""
        low, high = self.reward_range[payee].tolist()
        scale = min(high - low, 2 * max(self.model.magnitudes[payee], self.margin))
        return min(TOLERANCE * scale, self.margin / 2)

    def tightest(self, payee: int, means: Floats) -> Tightest:
        """The constraint on one reward that has the least gap."""
        return min(self._tightest_for(player, gaps) for player, gaps in self.gaps(payee, means).items())

    def gaps(self, payee: int, means: Floats) -> dict[int, Floats]:
        """For each player who follows this reward: the gap over each rival cell, (H·S, joint actions).

        It is infinite at cells that are no rivals.
        """
        with np.errstate(invalid="ignore"):
            low, high, spread = self._extreme_values(payee, means)
            if self.options.concept == "zero-sum":
                return {0: self._gaps(0, low, high, spread), 1: self._gaps(1, -high, -low, spread)}
            return {payee: self._gaps(payee, low, high, spread)}

    def _extreme_values(self, payee: int, means: Floats) -> tuple[Floats, Floats, list[Floats]]:
        """Qlow and Qhigh as (H, cells of a step), and U - L after each linked step."""
        model, (floor, ceiling) = self.model, self.reward_range[payee]
        means, rho = means.reshape(model.horizon, -1), model.rho[..., payee].reshape(model.horizon, -1)
        low, high = means - rho, means + rho
        cut = True if self.options.intervals == "clipped" else model.counts.reshape(low.shape) == 0
        np.maximum(low, floor, out=low, where=cut)
        np.minimum(high, ceiling, out=high, where=cut)
        if not model.linked_steps:
            return low, high, []
        # Unvisited cells of an unbounded range would turn sums into NaN, so infinity is held finite.
        low, high = np.maximum(low, -_HUGE), np.minimum(high, _HUGE)
        spread = []
        for step in reversed(range(model.linked_steps)):
            upper, minus_lower = self._next_values(step, high), self._next_values(step, -low)
            balls = model.step_centres[step], model.tau[step].ravel(), model.successors[step]
            factor = 1.0 if model.discount is None else model.discount
            high[step] += factor * highest_expectation(*balls, upper)
            low[step] -= factor * highest_expectation(*balls, minus_lower)
            spread.append(factor * (upper + minus_lower))
        return low, high, spread[::-1]

    def _next_values(self, step: int, highest: Floats) -> Floats:
        """U after this step, from the next step's Qhigh or, if discounted, from the highest rewards."""
        model = self.model
        following = model.next_step(step)
        played = self._played[following]
        values = np.where(model.active[following], highest[following, played], 0.0)
        if model.discount is None:
            return np.append(values, 0.0)
        balls = model.step_centres[0][played], model.tau.ravel()[played], model.successors[0]
        return highest_discounted_value(*balls, values, model.discount)

    @cached_property
    def _played(self) -> Ints:
        """(H, S): each state's on-policy cell, counted within its step."""
        states = np.arange(self.target.shape[1])
        return np.ravel_multi_index((states, *np.moveaxis(self.target, 2, 0)), self.model.counts.shape[1:])

    def _favourites(self, player: int) -> Ints:
        """(H·S, joint actions): the cell in which the player plays its target instead."""
        sizes = self.model.action_counts
        stride = math.prod(sizes[player + 1 :])
        cells = np.arange(self.model.counts.size).reshape(-1, math.prod(sizes))
        return cells + (self.target[..., player].reshape(-1, 1) - cells // stride % sizes[player]) * stride

    def _gaps(self, player: int, low: Floats, high: Floats, spread: list[Floats]) -> Floats:
        model, favourites = self.model, self._favourites(player)
        gaps = low.ravel()[favourites] - high.reshape(favourites.shape)
        if self.options.future == "shared":
            by_step = gaps.reshape(model.horizon, -1)
            for step, width in enumerate(spread):
                centres, tau = model.step_centres[step], model.tau[step].ravel()
                other = favourites.reshape(by_step.shape)[step] % by_step.shape[1]
                by_step[step] += surely_shared(centres, tau, centres[other], tau[other]) @ width
        rival = (favourites.ravel() != np.arange(favourites.size)) & model.active_cells
        if self.options.concept != "dominant":
            on_policy = self._played + np.arange(model.horizon)[:, None] * model.counts[0].size
            rival &= (favourites == on_policy.reshape(-1, 1)).ravel()
        return np.where(rival.reshape(gaps.shape), gaps, np.inf)

    def _tightest_for(self, player: int, gaps: Floats) -> Tightest:
        rival = int(gaps.argmin())
        gap = gaps.item(rival)
        if gap == math.inf:
            return Tightest()
        # Written so that NaN fails too.
        gap = gap if gap > -_HUGE * 1e-30 else -math.inf
        return Tightest(gap, player, self._favourites(player).item(rival), rival)


_HUGE = 1e200
