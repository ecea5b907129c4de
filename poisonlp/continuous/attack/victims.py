"""Choosing the best few victims."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import TypeAlias

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.effort import Effort
from poisonlp.continuous.attack.search import Found, minimise
from poisonlp.continuous.attack.trials import Attacker, is_better
from poisonlp.continuous.equilibria.conditions import shift_gradient
from poisonlp.continuous.games.objectives import Objective
from poisonlp.continuous.games.quadratic import QuadraticGame

MOST_VICTIM_SETS = 2_000
SHORTLIST = 30
EXTRA_WORK = 8.0  # the work that the sets may take beyond the default, since each needs some

Progress: TypeAlias = Callable[[int, int], object]
"""Called with how much is done, and how much there is in all."""


@dataclass(frozen=True, eq=False)
class Minimiser:
    """An objective's minimum as a function of the budget, over all the victims or over the best `count`."""

    attacker: Attacker
    objective: Objective
    count: int | None = None
    progress: Progress | None = None

    def __call__(
        self,
        budget: float,
        effort: Effort,
        *,
        starts: Sequence[Floats] = (),
        level: float | None = None,
        prove: bool = True,
    ) -> Found:
        """The keywords are those of `minimise`."""
        if self.count is None or self.count == len(self._ranked):
            return minimise(
                self.attacker, self.objective, budget, effort, starts=starts, level=level, prove=prove
            )
        game, count = self.attacker.game, self.count
        known = [self._around(shift) for shift in starts]
        sets = math.comb(len(self._ranked), min(count, len(self._ranked) - count, 20))
        if sets <= min(MOST_VICTIM_SETS, max(1, 5_000_000 // game.size)):
            groups = [*known, *combinations(self._ranked, count)]
            found, is_complete = self._least(groups, budget, effort, starts, level, prove)
            doubt = "the search stopped before every set of victims was tried"
        else:
            found, is_complete = self._greedy(known, budget, effort, starts), False
            doubt = "the sets of victims are too many to try, so they were chosen greedily"
        if is_complete:
            return found
        if not prove or not isinstance(game, QuadraticGame):
            return replace(found, bound=-np.inf, doubt=doubt)
        # What all the victims together cannot do, no few of them can.
        everyone = minimise(
            self.attacker, self.objective, budget, effort.share(2), cutoff=found.trial.value, level=level
        )
        return replace(found, bound=min(everyone.bound, found.trial.value), doubt=doubt)

    @cached_property
    def _ranked(self) -> Ints:
        """The victims, with the steepest first."""
        game, clean = self.attacker.game, self.attacker.clean
        ranked = game.steepest_first(shift_gradient(game, clean, self.objective.gradient(clean.x)))
        return ranked[np.isin(ranked, game.owner[self.attacker.movable])]

    def _around(self, shift: Floats) -> tuple[int, ...]:
        """A shift's victims, made up to the count with the steepest others."""
        used = self.attacker.game.victims_of(shift)
        return (*used, *self._ranked[~np.isin(self._ranked, used)])[: self.count]

    def _least(
        self,
        groups: Iterable[tuple[int, ...]],
        budget: float,
        effort: Effort,
        starts: Sequence[Floats] = (),
        level: float | None = None,
        prove: bool = False,
    ) -> tuple[Found, bool]:
        """The best of these sets with a bound on them all, and whether each one was tried."""
        groups, winner, weakest = list(groups), None, None
        for done, group in enumerate(groups, 1):
            few = replace(self.attacker, movable=self.attacker.game.coordinates(group))
            share = effort.share(len(groups) - done + 1)
            cutoff = np.inf if winner is None else winner.trial.value
            found = minimise(
                few, self.objective, budget, share, starts=starts, cutoff=cutoff, level=level, prove=prove
            )
            effort.spend(share.spent)
            if winner is None or is_better(found.trial, winner.trial, few.ball):
                winner = found
            if weakest is None or found.bound < weakest.bound:
                weakest = found
            if self.progress:
                self.progress(done, len(groups))
            if effort.is_late() or effort.work < -EXTRA_WORK:
                break
        assert winner is not None and weakest is not None
        return replace(winner, bound=weakest.bound, doubt=weakest.doubt), done == len(groups)

    def _greedy(
        self, known: list[tuple[int, ...]], budget: float, effort: Effort, starts: Sequence[Floats]
    ) -> Found:
        assert self.count is not None
        game = self.attacker.game
        group = tuple(self._ranked[: max(0, self.count - 5)])
        shortlist = self._ranked[: self.count + int(np.clip(20_000 // game.size, 2, SHORTLIST))]
        shifts = list(starts)
        while len(group) < self.count:
            larger = [(*group, player) for player in shortlist if player not in group]
            found = self._least(larger, budget, effort.share(2 * (self.count - len(group))), shifts[-1:])[0]
            shifts.append(found.trial.shift)
            used = set(game.victims_of(found.trial.shift))
            group = next(one for one in larger if used <= set(one))
        return self._least(
            [group, tuple(self._ranked[: self.count]), *known], budget, effort.share(2), shifts
        )[0]
