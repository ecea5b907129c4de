"""Find x = clip(x + v(x)) on a box, for a monotone field v with Jacobian -M.

Semismooth Newton steps guess which bounds bind, and usually finish in a few solves. They can cycle, so
an interior-point path, which cannot, supplies better and better starts until they do finish.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.continuous.games.game import inner_point
from poisonlp.continuous.numerics.matrices import Matrix

TOLERANCE = 1e-9
ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Point:
    """`error` is the step to clip(x + v/diag M), relative to the terms that make up that step."""

    x: Floats
    field: Floats
    curvature: Matrix
    target: Floats  # clip(x + v/diag M)
    free: Bools  # no bound binds
    error: float

    @property
    def solved(self) -> bool:
        return self.error <= TOLERANCE


@dataclass(frozen=True, eq=False)
class BoxProblem:
    field: Callable[[Floats], Floats]
    curvature: Callable[[Floats], Matrix]
    lower: Floats
    upper: Floats
    scale: Floats  # the size of other terms in each coordinate's field, in units of x

    def solve(self, start: Floats) -> Point:
        with np.errstate(all="ignore"):
            best = self._newton(start)
            if best.error > 1e-3 * TOLERANCE:
                inside = (self.lower < start) & (start < self.upper)
                for x in self._central_path(start if inside.all() else inner_point(self.lower, self.upper)):
                    best = min(best, self._newton(x), key=lambda point: point.error)
                    if best.solved:
                        break
        return best

    def at(self, x: Floats) -> Point:
        v, matrix = self.field(x), self.curvature(x)
        aim = x + v / matrix.row_scale
        target = np.minimum(np.maximum(aim, self.lower), self.upper)
        error, free = np.abs(target - x).max(), (self.lower < aim) & (aim < self.upper)
        if error > 0:
            # The last term lets an answer of exactly zero count as reached.
            floor = 1e-12 * min((self.upper - self.lower).min(), 1.0)
            size, terms = np.abs(x).max(), np.abs(matrix @ x)
            # A curvature that blows up at a bound makes the step look small when the gradient is not.
            stiffness = np.minimum(matrix.row_scale, 1e3 * terms.max() / size if terms.any() else np.inf)
            error = np.abs(np.minimum(np.maximum(x + v / stiffness, self.lower), self.upper) - x).max()
            # However large, a term that only pins its coordinate to a bound adds no rounding error.
            error /= max(size, (terms / matrix.row_scale).max(), (self.scale * free).max(), floor)
        sound = np.isfinite(error) and np.isfinite(matrix.diagonal).all() and np.isfinite(v).all()
        return Point(x, v, matrix, target, free, error if sound else np.inf)

    def _newton(self, x: Floats) -> Point:
        best = point = self.at(x)
        stalls = 0
        for _ in range(60):
            snapped = (point.free | (point.x == point.target)).all()
            if (point.error <= ROUNDING and snapped) or point.error == np.inf:
                return point if point.error <= ROUNDING else best
            x = np.where(point.free, point.x, point.target)
            try:
                x += point.curvature.solve_on(point.free, point.field - point.curvature @ (x - point.x))
            except np.linalg.LinAlgError:
                break
            if not np.isfinite(x).all():
                break
            point = self.at(np.clip(x, self.lower, self.upper))
            stalled = not point.error < 0.9 * best.error
            stalls += stalled
            best = min(point, best, key=lambda point: point.error)
            if stalls > 4 or (stalled and best.solved):
                break
        return best

    def _central_path(self, x: Floats) -> Iterator[Floats]:
        """Yield a point each time the primal-dual gap has fallen a hundredfold."""
        bounds, sign = np.stack([self.lower, self.upper]), np.array([[1.0], [-1.0]])
        finite = np.isfinite(bounds)

        def slack(x: Floats) -> Floats:
            return np.where(finite, sign * (x - bounds), 1.0)

        def imbalance(v: Floats, prices: Floats) -> Floats:
            return v + prices[0] - prices[1]

        v = self.field(x)
        prices = finite * (np.abs(v) * slack(x).min(axis=0)).max() / slack(x)
        reported = np.inf
        for _ in range(400):
            room = slack(x)
            gap = (prices * room).sum() / max(finite.sum(), 1)
            if gap < reported / 100:
                reported = gap
                yield x
            goal = 0.2 * gap * finite / room
            matrix = self.curvature(x).plus_diagonal((prices / room).sum(axis=0))
            try:
                move = matrix.solve(imbalance(v, goal))
            except np.linalg.LinAlgError:
                break
            price_move = goal - prices - prices / room * sign * move
            shrink = np.where(finite, np.maximum(-sign * move / room, -price_move / prices), 0).max()
            step = min(1.0, 0.95 / shrink) if shrink > 0 else 1.0
            before = np.linalg.norm(imbalance(v, prices))
            allowed = max(before, np.linalg.norm(goal))
            while step > 1e-12:
                ahead = self.field(x + step * move)
                if (
                    np.linalg.norm(imbalance(ahead, prices + step * price_move))
                    <= (1 - 1e-4 * step) * allowed
                ):
                    break
                step /= 2
            if not step > 1e-12 or (x + step * move == x).all():
                break
            x, v, prices = x + step * move, ahead, prices + step * price_move
        yield x
