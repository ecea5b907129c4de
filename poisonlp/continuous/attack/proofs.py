"""A lower bound on a quadratic objective in a quadratic game, and the shifts that are met on the way.

The bound is the first of these that closes the gap, or else the best of them: a closed form, if no bound or
row can start or stop binding; a mixed-integer program, for a linear objective; branch and bound; and
monotonicity alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from poisonlp.arrays import Floats
from poisonlp.continuous.attack import closed_forms
from poisonlp.continuous.attack.branching import Tree
from poisonlp.continuous.attack.descent import improve
from poisonlp.continuous.attack.exploration import downhill, explore
from poisonlp.continuous.attack.pieces import Piece
from poisonlp.continuous.attack.presolve import enclose
from poisonlp.continuous.attack.ranges import Ranges
from poisonlp.continuous.attack.regions import Region
from poisonlp.continuous.attack.relaxation import first_work
from poisonlp.continuous.attack.trials import Trials
from poisonlp.continuous.tolerances import SOLVED

MOST_CLOSED_SIDES = 2_000
MOST_UNKNOWNS = 800  # of a region that is relaxed
FEW_SIDES = 6  # with so few victims' coordinates, a few times the work nearly always ends in a proof
FEW_SIDES_FACTOR = 4

MET = "the gap that was asked for is met"
STOPPED = "the search stopped early; asking for a gap or a time limit would continue it"


@dataclass(eq=False)
class Proof:
    """cutoff, level: as for `minimise`."""

    trials: Trials
    ranges: Ranges
    cutoff: float
    level: float | None
    bound: float
    has_explored: bool = False

    @property
    def rounding(self) -> float:
        trials = self.trials
        at_points = max(trials.rounding(trials.unshifted), trials.rounding(trials.best))
        # An objective that stays at zero has no size of its own to be measured against.
        return at_points or (SOLVED * self._natural_size if self.has_explored else 0.0)

    @cached_property
    def _natural_size(self) -> float:
        """The objective's least change under a move of the size that the game's own numbers suggest."""
        attacker, objective, budget = self.trials.attacker, self.trials.objective, self.trials.allowed.budget
        assert objective.hessian is not None
        lengths = np.where(attacker.own_sizes > 0, np.minimum(attacker.own_sizes, budget), budget)
        sizes = lengths * (
            np.abs(objective.gradient(attacker.clean.x)) + objective.hessian.size_times(lengths)
        )
        return float(sizes[sizes > 0].min()) if sizes.any() else 0.0

    def enough(self) -> float:
        """The bound at which the search is done."""
        trials, gap = self.trials, 0.99 * self.trials.effort.gap
        value = min(trials.best.value, self.cutoff)
        if self.level is not None:
            return -np.inf if value <= self.level else float(np.nextafter(self.level, np.inf))
        return value - gap * (trials.unshifted.value - value) / (1 - gap) - 0.99 * self.rounding

    @property
    def is_done(self) -> bool:
        return self.bound >= self.enough()

    def run(self, prove: bool) -> str:
        """Raise the bound as far as the effort allows, and say what stopped it."""
        trials, allowed = self.trials, self.trials.allowed
        region = enclose(self.ranges, allowed, trials.attacker.clean, work=trials.effort.available)
        if region is not None and region.is_one_piece:
            self._closed_form(region.piece)
        if self.is_done:
            return MET
        improve(trials, downhill(trials), 20)
        doubt = "too many bounds or rows can start or stop binding, so only monotonicity bounds the answer"
        if region is not None and prove:
            # These matrices are too small to share among threads.
            with threadpool_limits(1):
                doubt = self._search(region) or doubt
        self._explore()
        if prove and not self.is_done:
            self.bound = max(self.bound, self.ranges.bound(trials.objective, allowed))
        return MET if self.is_done else doubt

    def _explore(self) -> None:
        if not self.is_done and not self.has_explored:
            explore(self.trials)
            self.has_explored = True

    def _closed_form(self, piece: Piece) -> None:
        """Over the whole ball, which holds the allowed shifts."""
        trials, budget = self.trials, self.trials.allowed.budget
        if len(piece.movable) > MOST_CLOSED_SIDES:
            return
        f = piece.objective(trials.objective, piece.levels_only(piece.per_shift) * budget)
        if (least := closed_forms.on_ball(f, trials.allowed.ball)) is not None:
            trials.at(budget * least.point)
            self.bound = max(self.bound, trials.unshifted.value + least.bound)

    def _search(self, region: Region) -> str | None:
        trials, effort = self.trials, self.trials.effort
        f = region.objective(trials.objective)
        is_polyhedral = region.allowed.ball.norm != 2 or not region.allowed.ball_cuts
        if is_polyhedral and not f.H.any():
            self._mixed_integer(region, f.g)
        if len(f.g) > MOST_UNKNOWNS:
            return None
        if self.is_done or not effort.affords(first_work(region)):
            return STOPPED
        tree = Tree(trials, self.ranges, self.enough)
        tree.plant(region, self.bound)
        self._grow(tree)
        is_close = trials.best.value - self.bound < (trials.unshifted.value - self.bound) / 2
        if is_close and len(region.shift) <= FEW_SIDES:
            effort.extend(FEW_SIDES_FACTOR * effort.spent)
            self._grow(tree)
        return STOPPED if tree.is_open else "rounding errors left a gap between the value and its bound"

    def _grow(self, tree: Tree) -> None:
        while tree.is_open and not self.trials.effort.is_spent():
            tree.step()
            self.bound = max(self.bound, tree.bound)
            self._explore()

    def _mixed_integer(self, region: Region, cost: Floats) -> None:
        from poisonlp.continuous.attack import mixed_integer

        trials = self.trials
        solved = mixed_integer.minimise(region, cost, trials.effort)
        if solved.w is not None:
            improve(trials, trials.at(region.shift_at(solved.w)), 20)
        self.bound = max(self.bound, trials.unshifted.value + solved.bound)
