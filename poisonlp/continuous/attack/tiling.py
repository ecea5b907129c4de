"""Every affine piece that a few victims' shifts can reach, as polytopes that tile the allowed shifts.

With few victims and many players, many pairs are open but only a few combinations of them occur, and listing
those beats any relaxation. The pieces meet facet to facet, so crossing every facet finds them all. Their
volumes must then add up to the whole, or the tiling is not used.
"""

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.pieces import MOST_ENTRIES, Piece
from poisonlp.continuous.attack.trials import Trials
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.numerics.newton import Point
from poisonlp.continuous.numerics.polytopes import Polytope
from poisonlp.continuous.tolerances import BINDING, POLISHED, PROVEN, SEAM

SAMPLE = 25  # tiles, after which their volume predicts how many there are


@dataclass(frozen=True, eq=False)
class Tile:
    """The polytope's coordinates are the shifts, each as a multiple of its range's width."""

    piece: Piece
    place: Floats  # of the piece's point
    polytope: Polytope
    wall_pairs: Ints  # the pair behind each wall, or -1 for a side of the allowed shifts
    wall_sides: Ints  # the pair's side beyond that wall

    @cached_property
    def sides(self) -> Ints:
        """-1 on a lower bound, 1 on an upper one, and 0 between."""
        on_upper = self.piece.point.z >= self.piece.bounds.high
        return np.select([self.piece.free, on_upper], [0, 1], -1).astype(np.int8)

    @cached_property
    def facet_pairs(self) -> Ints:
        pairs = np.unique([self.wall_pairs[walls[0]] for walls, _ in self.polytope.facets()])
        return pairs[pairs >= 0].astype(int)


@dataclass(eq=False)
class Tiling:
    trials: Trials
    game: QuadraticGame
    tiles: dict[bytes, Tile] = field(default_factory=dict)

    def complete(self, work: float) -> bool:
        """List the tiles, and say whether they are all there. Give up as soon as they look too many."""
        first = self._tile(self._whole.inside, self.trials.attacker.clean)
        whole = self._whole.volume()
        if first is None or not whole:
            return False
        waiting, covered, effort = deque([first]), 0.0, self.trials.effort
        self.tiles[first.sides.tobytes()], began = first, effort.spent
        while waiting:
            tile = waiting.popleft()
            covered += tile.polytope.volume() / whole
            effort.spend(self._work(tile))
            used, done = effort.spent - began, len(self.tiles) - len(waiting)
            is_hopeless = done >= SAMPLE and used > 20 * work * covered
            if (
                used > work
                or is_hopeless
                or effort.is_late()
                or done * tile.piece.per_shift.size > MOST_ENTRIES
            ):
                return False
            for walls, middle in tile.polytope.facets():
                if (tile.wall_pairs[walls] < 0).any() or self._is_known(tile, walls, middle):
                    continue
                beyond = self._across(tile, middle, tile.polytope.rows[walls[0]])
                if beyond is None:
                    return False
                if (key := beyond.sides.tobytes()) not in self.tiles:
                    self.tiles[key] = beyond
                    waiting.append(beyond)
        return abs(covered - 1) <= 10 * BINDING

    def shifts(self, tile: Tile) -> Interval:
        """The box around a tile."""
        corners = tile.polytope.corners
        return Interval(corners.min(axis=0), corners.max(axis=0)).widened(np.array(SEAM)).scaled(self._widths)

    def bound(self, tile: Tile) -> float:
        """On the objective over a tile. Less its convex part around one point, it is least at a corner."""
        trials, piece, allowed = self.trials, tile.piece, self.trials.allowed
        f = piece.objective(trials.objective, piece.levels_only(piece.per_shift) * self._widths)
        corners, costs = tile.polytope.corners, (self._widths / allowed.budget) ** 2
        middle = corners.mean(axis=0)
        prices = [0.0]
        if allowed.ball.norm == 2 and middle.any():
            # A price on the L2 ball, near the one at which the middle would be at rest.
            at_rest = -(f.g + f.H @ (middle - tile.place)) @ middle / (2 * costs @ middle**2)
            prices += [at_rest * factor for factor in (0.5, 1.0, 2.0) if at_rest > 0]
        best = -np.inf
        for price in prices:
            values, vectors = np.linalg.eigh(f.H + 2 * price * np.diag(costs))
            convex = ((corners - middle) @ vectors) ** 2 @ np.maximum(values, 0) / 2
            best = max(best, (f(corners - tile.place) + price * (corners**2 @ costs - 1) - convex).min())
        return trials.objective.value(piece.point.x) + best - POLISHED * f.scale

    @cached_property
    def _widths(self) -> Floats:
        return self.trials.allowed.box.width

    @cached_property
    def _box(self) -> Interval:
        return self.trials.allowed.box.scaled(1 / self._widths)

    @cached_property
    def _whole(self) -> Polytope:
        """The allowed shifts, with the L2 ball's tangents in its place."""
        allowed, sides = self.trials.allowed, len(self._widths)
        rows = np.vstack([np.eye(sides), -np.eye(sides)])
        limits = np.concatenate([self._box.high, -self._box.low])
        if allowed.ball_cuts and sides > 1:
            diagonals = np.array(list(product((-1.0, 1.0), repeat=sides))) * self._widths
            size = np.linalg.norm(self._widths)
            reach = allowed.budget * allowed.ball.support(np.ones(sides)) / size
            rows = np.vstack([rows, diagonals / size])
            limits = np.append(limits, np.full(len(diagonals), reach))
        # No wall passes through a random point.
        inside = (self._box.low + np.random.default_rng(0).uniform(0.3, 0.7, sides)) / (2 * sides)
        return Polytope(rows, limits, inside)

    def _tile(self, place: Floats, near: Point) -> Tile | None:
        attacker, whole = self.trials.attacker, self._whole
        point = attacker.settle(attacker.spread(place * self._widths), near)
        if point.error > POLISHED:
            return None
        piece = Piece(self.game, attacker.movable, point)
        walls = piece.walls(self._widths)
        rows = np.vstack([walls.rows, whole.rows])
        limits = np.append(walls.room + walls.rows @ place, whole.limits)
        polytope = Polytope(rows, limits, place)
        if not len(polytope.corners):
            return None
        pairs = np.pad(walls.pairs, (0, len(whole.limits)), constant_values=-1)
        beyond = np.where(piece.free[walls.pairs], walls.sides, 0)
        return Tile(piece, place, polytope, pairs, np.pad(beyond, (0, len(whole.limits))))

    def _is_known(self, tile: Tile, walls: Ints, point: Floats) -> bool:
        """Whether the tile that these walls lead to is listed, and does hold the point."""
        sides = tile.sides.copy()
        sides[tile.wall_pairs[walls]] = tile.wall_sides[walls]
        known = self.tiles.get(sides.tobytes())
        return known is not None and known.polytope.holds(point, SEAM)

    def _across(self, tile: Tile, point: Floats, normal: Floats) -> Tile | None:
        """The neighbour that touches the point. A step that jumps over a thin tile is shortened."""
        for step in (PROVEN, PROVEN / 30, PROVEN / 1000):
            found = self._tile(point + step * normal, tile.piece.point)
            if found and (found.sides != tile.sides).any() and found.polytope.holds(point, SEAM):
                return found
        return None

    def _work(self, tile: Tile) -> float:
        corners, sides = tile.polytope.corners.shape
        return 6e-4 + 2e-4 * self.trials.cost + 2e-7 * corners * 3**sides
