"""The attacks that one round of programs covers, and those programs' skeletons."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.program.branches import INNER, OPEN, active_at, in_question, signed_bounds
from poisonlp.markov.program.compiler import require_memory
from poisonlp.markov.program.costs import Objective
from poisonlp.markov.program.skeleton import Skeleton, build_skeleton, can_merge
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.tolerances import FAR

# In a program's objective, the known attack spends at most this much on the average cell.
_DEAREST_MOVE = 1e3


@dataclass(frozen=True, eq=False)
class Choice:
    """What is fixed to make a program convex. Champions of None, like OPEN branches, are left open.

    guide: means that fix the transitions of a pessimist's losers.
    relaxed: the branches as they are in truth, if this program's prices are to prove a bound for those.
    """

    branches: Ints
    champions: Bools | None = None
    guide: Floats | None = None
    relaxed: Ints | None = None

    @property
    def key(self) -> bytes:
        return self.branches.tobytes() + self.skeleton_key

    @property
    def skeleton_key(self) -> bytes:
        return b"".join(part.tobytes() for part in (self.champions, self.guide) if part is not None)


@dataclass(frozen=True, eq=False)
class Scope:
    """sub: the subproblem, cut down to the moves that can help and that stay within FAR units.

    unit, scale: what counts as 1 in a program's variables, and in its objective.
    beyond: no attack outside that has a lower value. known: the best value when the scope was set.
    """

    sub: Subproblem
    unit: float
    scale: float
    beyond: float
    known: float
    at_margin: bool
    _built: dict[tuple[bytes, bool], tuple[Subproblem, Skeleton]] = field(default_factory=dict)

    @classmethod
    def of(cls, objective: Objective, known: float, unit: float) -> Self:
        """An attack that beats the known value stays within its reach."""
        require_memory(objective.sub)
        sub = objective.sub.narrowed(2 * objective.reach(known))
        scale = objective.scale(unit)
        if objective.at_margin and known < math.inf:
            # Solvers' tolerances are absolute, so the objective must be neither tiny nor vast.
            scale = float(np.clip(scale, known / (_DEAREST_MOVE * len(sub.means)), known))
        cut = np.maximum(sub.ceiling - sub.means, sub.means - sub.floor) > FAR * unit
        beyond = math.inf
        if cut.any():
            sub = sub.narrowed(FAR * unit)
            beyond = objective.least_value_moving(cut, FAR * unit)
        return cls(sub, unit, scale, beyond, known, objective.at_margin)

    @cached_property
    def branches(self) -> Ints:
        """OPEN where they are in question."""
        return in_question(self.sub, self.at_margin)

    def choice_at(self, means: Floats, champions: Bools | None) -> Choice:
        """The one that these means make. They may be those of a neighbouring problem's attack."""
        sub, means = self.sub, np.clip(means, self.sub.floor, self.sub.ceiling)
        champions = champions if sub.requirements.open_choices.size else None
        return Choice(active_at(sub, self.branches, means), champions, None if self.relaxable else means)

    @property
    def relaxable(self) -> bool:
        """A pessimist's loser takes its worst transition, which no convex program can relax."""
        return self.sub.valuation.balls.spare is None or bool(self.sub.requirements.adverse.all())

    @property
    def convex(self) -> bool:
        """Whether one program covers all the attacks, but for whole numbers."""
        is_open = self.sub.requirements.open_choices.size or (self.branches == OPEN).any()
        return self.relaxable and not is_open

    def prepare(self, choice: Choice) -> tuple[Subproblem, Skeleton]:
        """The subproblem with these champions, and its skeleton."""
        key = choice.skeleton_key
        sub = next((sub for (known, _), (sub, _) in self._built.items() if known == key), None)
        if sub is None:
            self._built.clear()
            sub = self.sub
            if choice.champions is not None and sub.requirements.open_choices.size:
                sub = sub.requiring(sub.requirements.given(choice.champions).pruned()).narrowed()
        movable = sub.requirements.played & (sub.floor < sub.ceiling)
        branches = choice.branches if choice.relaxed is None else choice.relaxed
        merged = bool((branches[movable] == INNER).all()) and can_merge(sub)
        if (key, merged) not in self._built:
            resting = (
                signed_bounds(sub, choice.branches, sub.means) if merged else sub.signed_rewards(sub.means)
            )
            self._built[key, merged] = sub, build_skeleton(sub, self.unit, resting, merged, choice.guide)
        return self._built[key, merged]
