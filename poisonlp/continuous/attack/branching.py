"""Branch and bound over a quadratic game's shifts. A node is a box of shifts, and a side for some pairs."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.attack.balls import Allowed
from poisonlp.continuous.attack.descent import improve
from poisonlp.continuous.attack.presolve import enclose
from poisonlp.continuous.attack.ranges import Ranges
from poisonlp.continuous.attack.regions import Region
from poisonlp.continuous.attack.relaxation import Side, lower_bound
from poisonlp.continuous.attack.tiling import Tile, Tiling
from poisonlp.continuous.attack.trials import Trials
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.tolerances import POLISHED

LEAST_CLASH = 1e-3
NODE_WORK = 0.003  # besides its relaxations


@dataclass(frozen=True, eq=False)
class _Node:
    bound: float
    allowed: Allowed
    sides: dict[int, Side]
    region: Region | None = None  # its parent's, if that had the same shifts
    tile: Tile | None = None  # if it is confined to one


@dataclass(eq=False)
class Tree:
    """enough: the bound above which a node holds nothing that matters. It falls as better shifts turn up."""

    trials: Trials
    ranges: Ranges
    enough: Callable[[], float]
    _waiting: list[tuple[float, int, _Node]] = field(default_factory=list)
    _settled: float = np.inf  # the least bound of the nodes that are done with
    _order: Iterator[int] = field(default_factory=count)

    def plant(self, root: Region, bound: float) -> None:
        self._add(_Node(bound, root.allowed, {}, root))

    def plant_tiles(self, tiling: Tiling) -> None:
        allowed = self.trials.allowed
        for tile in tiling.tiles.values():
            self._add(_Node(tiling.bound(tile), allowed.within(tiling.shifts(tile)), {}, tile=tile))

    @property
    def bound(self) -> float:
        return min(self._settled, self._waiting[0][0] if self._waiting else np.inf)

    @property
    def is_open(self) -> bool:
        return bool(self._waiting) and self._waiting[0][0] < self.enough()

    def step(self) -> None:
        """Bound the node with the least bound, try its shift, and split it."""
        node, trials = heapq.heappop(self._waiting)[2], self.trials
        region = node.region or self._region(node)
        if region is None:
            self._settled = min(self._settled, node.bound)
            return
        level = trials.objective.value(region.piece.point.x)
        f = region.objective(trials.objective)
        trials.effort.spend(NODE_WORK + 2e-9 * region.moves.size * len(f.g) + 2e-8 * region.moves.size)
        if not len(f.g) or not f.scale:
            trials.at(region.allowed.centre)
            self._settled = min(self._settled, level)
            return
        accuracy = (trials.best.value - self.enough()) / 20
        bounded = lower_bound(region, f, node.sides, self.enough() - level, accuracy, trials.effort)
        node = replace(node, bound=max(node.bound, level + bounded.bound), region=region)
        if node.bound < self.enough():
            self._try(region, bounded.moments)
        children = [] if node.bound >= self.enough() else self._children(node, region, bounded.moments)
        if not children:
            self._settled = min(self._settled, node.bound)
        for child in children:
            self._add(child)

    def _add(self, node: _Node) -> None:
        if not node.allowed.is_empty:
            heapq.heappush(self._waiting, (node.bound, next(self._order), node))

    def _region(self, node: _Node) -> Region | None:
        attacker, tile = self.trials.attacker, node.tile
        if tile is not None:
            piece = tile.piece.moved(node.allowed.centre - tile.place * self.trials.allowed.box.width)
            return Region.on_piece(piece, node.allowed, tile.facet_pairs)
        centre = attacker.settle(attacker.spread(node.allowed.centre), attacker.clean)
        if centre.error > POLISHED:
            return None
        return enclose(self.ranges, node.allowed, centre, kept=np.array(sorted(node.sides), int))

    def _try(self, region: Region, moments: Floats) -> None:
        """The relaxed solution is a cloud of points. Try its mean, and both ways along its main axis."""
        trials, mean = self.trials, moments[0, 1:]
        values, vectors = np.linalg.eigh(moments[1:, 1:] - np.outer(mean, mean))
        spread = np.sqrt(max(values[-1], 0)) * vectors[:, -1]
        before, counted = trials.best, trials.count
        tried = [trials.at(region.shift_at(w), before) for w in (mean, mean + spread, mean - spread)]
        best = min(tried, key=lambda trial: trial.value)
        if best.value <= before.value + 0.02 * (trials.unshifted.value - before.value):
            improve(trials, best, 30)
        trials.effort.spend((trials.count - counted) * 1.5e-4 * trials.cost)

    def _children(self, node: _Node, region: Region, moments: Floats) -> list[_Node]:
        clashes = _clashes(region, moments[0])
        clashes[np.isin(region.pairs, list(node.sides))] = 0
        # Where many pairs follow few shifts, splitting a shift settles many pairs at once.
        few_victims = len(region.pairs) - len(node.sides) > 4 * len(region.shift) + 4
        if clashes.max(initial=0) > LEAST_CLASH and not few_victims:
            return self._by_side(node, region, int(clashes.argmax()))
        side, box = int(_spreads(region, moments).argmax()), region.allowed.box
        if box.width[side] <= POLISHED * box.magnitude[side]:
            return []
        return self._by_shift(node, side, float(region.shift[side] @ moments[0]))

    def _by_side(self, node: _Node, region: Region, place: int) -> list[_Node]:
        sides = [Side.BETWEEN]
        if region.field_range.low[place] < 0:
            sides.append(Side.LOWER)
        if region.field_range.high[place] > 0:
            sides.append(Side.UPPER)
        return [replace(node, sides=node.sides | {int(region.pairs[place]): side}) for side in sides]

    def _by_shift(self, node: _Node, side: int, at: float) -> list[_Node]:
        box = node.allowed.box
        margin = 0.15 * box.width[side]
        cut = float(np.clip(at, box.low[side] + margin, box.high[side] - margin))
        if box.low[side] + margin < 0 < box.high[side] - margin and node.allowed.ball.norm == 1:
            cut = 0.0
        is_cut = np.arange(len(box.low)) == side
        halves = (
            Interval(box.low, np.where(is_cut, cut, box.high)),
            Interval(np.where(is_cut, cut, box.low), box.high),
        )
        return [replace(node, allowed=node.allowed.within(half), region=None) for half in halves]


def _clashes(region: Region, mean: Floats) -> Floats:
    """How far each pair is from complementary at the relaxed solution, as a share of its ranges."""
    levels, fields, bounds = region.levels @ mean, region.fields @ mean, region.bounds
    off_bound = np.minimum(
        np.where(fields < 0, levels - bounds.low, bounds.high - levels), region.level_range.width
    )
    ranges = region.level_range.width * region.field_range.width
    return np.divide(np.abs(fields) * off_bound, ranges, out=np.zeros(len(ranges)), where=ranges > 0)


def _spreads(region: Region, moments: Floats) -> Floats:
    """The variance of each shift in the relaxed solution. Where none has any, the widest range leads."""
    game, shift = region.piece.game, region.shift
    variance = np.maximum(((shift @ moments) * shift).sum(axis=1) - (shift @ moments[0]) ** 2, 0)
    # Times its curvature, a squared shift is in units of utility, whatever those of the action.
    curvature = game.own.weighted(game.weights).diagonal[region.piece.movable]
    return (variance + 1e-4 * region.allowed.box.width**2) * curvature
