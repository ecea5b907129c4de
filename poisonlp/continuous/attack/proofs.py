"""A lower bound on a quadratic objective in a quadratic game, and the shifts that are met on the way.

The bound is the first of these that closes the gap, or else the best of them: a closed form, if no bound or
row can start or stop binding; a mixed-integer program, for a linear objective; a list of all pieces, for a
few victims; a search on the total, for many in a market; branch and bound; and monotonicity alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from poisonlp.continuous.attack import closed_forms
from poisonlp.continuous.attack.branching import Tree
from poisonlp.continuous.attack.descent import improve
from poisonlp.continuous.attack.effort import DEFAULT_WORK
from poisonlp.continuous.attack.exploration import downhill, explore
from poisonlp.continuous.attack.pieces import Piece
from poisonlp.continuous.attack.presolve import MOST_OPEN, enclose
from poisonlp.continuous.attack.ranges import Ranges
from poisonlp.continuous.attack.regions import Region
from poisonlp.continuous.attack.relaxation import first_work
from poisonlp.continuous.attack.tiling import Tiling
from poisonlp.continuous.attack.totals import Totals
from poisonlp.continuous.attack.trials import Trials
from poisonlp.continuous.games.quadratic import LinearCournot
from poisonlp.continuous.tolerances import PROVEN, ROUNDING, SEAM

MOST_CLOSED_SIDES = 2_000
QUICK_SIDES = 200  # up to here, looking for a closed form pays even where no proof is wanted
MOST_UNKNOWNS = 800  # of a region that is relaxed
FEW_SIDES = 6  # with so few victims' coordinates, a few times the work nearly always ends in a proof
FEW_SIDES_FACTOR = 4
MANY_SIDES = 20  # from here on, a market's total gives a quicker bound than the tree does
LEAST_CUTS, MOST_CUTS = 300, 6_000  # that are spent on that bound
MOST_ASKED_CUTS = 100_000  # with a gap or a time limit; its own gap need never close
FEW_PAIRS = 20  # the tree often settles so small a region at once, so it goes before the tiles
FIRST_WORK = (0.01, 0.01, 0.03, 0.1, 0.3, 1.5)  # for that, by the number of coordinates
MOST_TILING_WORK = 120.0  # even with no limit, the tree gets its turn

MET = "the gap that was asked for is met"
STOPPED = "the search stopped early; asking for a gap or for more time would continue it"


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
        if not self.has_explored:
            return at_points
        # Where no shift helps, the gap has no fall to be a share of.
        negligible = max(at_points, PROVEN / 100 * self._natural_size)
        return negligible if trials.unshifted.value - trials.best.value <= negligible else at_points

    @cached_property
    def _natural_size(self) -> float:
        """The objective's least change under a move of the size that the game's own numbers suggest."""
        attacker, objective, budget = self.trials.attacker, self.trials.objective, self.trials.allowed.budget
        assert objective.hessian is not None
        # A coordinate whose terms are only the others' rounding has no size of its own.
        comparable = attacker.own_sizes * np.sqrt(self.ranges.game.matrix.row_scale)
        has_size = comparable > ROUNDING * comparable.max()
        lengths = np.where(has_size, np.minimum(attacker.own_sizes, budget), budget)
        slopes = np.abs(objective.gradient(attacker.clean.x)) + objective.hessian.size_times(lengths)
        sizes = lengths * slopes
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
        clean, sides, region = trials.attacker.clean, len(allowed.centre), None
        # In a small game, this test takes a fraction of the time of finding the region.
        piece = Piece(self.ranges.game, trials.attacker.movable, clean)
        stays = len(clean.z) <= QUICK_SIDES and piece.holds(allowed.change(piece.per_shift))
        if stays:
            self._closed_form(piece)
        elif prove and sides > MOST_UNKNOWNS:
            self._by_totals(0.5)
        if self.is_done:
            return MET
        if prove or sides <= QUICK_SIDES:
            region = enclose(
                self.ranges, allowed, clean, work=trials.effort.available, most_open=self._most_open
            )
        if not stays and region is not None and region.is_one_piece:
            self._closed_form(region.piece)
        if self.is_done:
            return MET
        improve(trials, downhill(trials), 20)
        doubt = STOPPED
        if prove:
            # These matrices are too small to share among threads.
            with threadpool_limits(1):
                doubt = self._search(region)
        self._explore()
        if prove and not self.is_done:
            self.bound = max(self.bound, self.ranges.bound(trials.objective, allowed))
        return MET if self.is_done else doubt

    @property
    def _most_open(self) -> int:
        """Too many victims for the tree leave a curved objective only the closed form, on one piece."""
        trials, hessian = self.trials, self.trials.objective.hessian
        assert hessian is not None
        if len(trials.attacker.movable) <= MOST_UNKNOWNS:
            return MOST_OPEN
        return 0 if hessian.size_times(np.ones(self.ranges.game.size)).any() else MOST_OPEN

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

    def _search(self, region: Region | None) -> str:
        trials, effort = self.trials, self.trials.effort
        tree, sides = None, len(trials.attacker.movable)
        if region is not None:
            self._mixed_integer(region)
            if len(region.box.low) <= MOST_UNKNOWNS:
                tree = Tree(trials, self.ranges, self.enough)
                tree.plant(region, self.bound)
        if MANY_SIDES <= sides <= MOST_UNKNOWNS:
            self._by_totals(0.25)
        if sides <= FEW_SIDES:
            effort.extend(FEW_SIDES_FACTOR * max(effort.work, 0))
            if tree is not None and region is not None and len(region.pairs) <= FEW_PAIRS:
                self._grow(tree, FIRST_WORK[sides - 1])
            self._by_tiles()
        if tree is None or region is None:
            return "too many bounds or rows can start or stop binding for the finer bounds to be tried"
        if effort.affords(first_work(region)):
            self._grow(tree, DEFAULT_WORK if np.isfinite(effort.work) else np.inf)
            if trials.best.value - self.bound < (trials.unshifted.value - self.bound) / 10:
                self._grow(tree, np.inf)
        return STOPPED if tree.is_open else "rounding errors left a gap between the value and its bound"

    def _grow(self, tree: Tree, work: float, margin: float = 0.0) -> None:
        effort = self.trials.effort
        end = effort.spent + work
        while tree.is_open and not self.is_done and not effort.is_spent() and effort.spent < end:
            tree.step()
            self.bound = max(self.bound, tree.bound - margin)
            if tree.is_open and not margin:
                self._explore()

    def _by_totals(self, share: float) -> None:
        """With up to this share of the effort."""
        trials, game, effort = self.trials, self.ranges.game, self.trials.effort
        assert trials.objective.hessian is not None
        form = trials.objective.hessian.through_total
        if not isinstance(game, LinearCournot) or game.rows.count or form is None:
            return
        totals = Totals(trials, game, form)
        cuts = MOST_CUTS if np.isfinite(effort.work) else MOST_ASKED_CUTS
        work = min(cuts * totals.cut_work, share * effort.available)
        if work >= LEAST_CUTS * totals.cut_work:
            self._explore()
            self.bound = max(self.bound, totals.bound(self.enough, work))

    def _by_tiles(self) -> None:
        trials, effort = self.trials, self.trials.effort
        if self.is_done or not trials.allowed.box.width.all():
            return
        tiling = Tiling(trials, self.ranges.game)
        if not tiling.complete(min(0.8 * effort.available, MOST_TILING_WORK)):
            return
        slopes = [trials.objective.gradient(tile.piece.point.x) for tile in tiling.tiles.values()]
        margin = SEAM * self.ranges.sensitivity(trials.allowed, np.abs(slopes).max(axis=0))
        tree = Tree(trials, self.ranges, lambda: min(self.enough() + margin, self._halfway()))
        tree.plant_tiles(tiling)
        self._grow(tree, DEFAULT_WORK, margin)
        self.bound = max(self.bound, tree.bound - margin)

    def _halfway(self) -> float:
        """No tree can reach the best value itself."""
        return (self.enough() + self.trials.best.value) / 2

    def _mixed_integer(self, region: Region) -> None:
        trials = self.trials
        if region.allowed.ball.norm == 2 and region.allowed.ball_cuts:
            return
        f = region.objective(trials.objective)
        if f.H.any():
            return
        from poisonlp.continuous.attack import mixed_integer

        solved = mixed_integer.minimise(region, f.g, trials.effort)
        if solved.w is not None:
            improve(trials, trials.at(region.shift_at(solved.w)), 20)
        self.bound = max(self.bound, trials.unshifted.value + solved.bound)
