"""Find a point of a box at which a monotone field v, with Jacobian -M, is zero or points outward.

Semismooth Newton steps guess which bounds bind, and usually finish in a few solves. They can cycle, so
an interior-point path, which cannot, supplies better and better starts until they do finish.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.continuous.numerics.bordered import Bordered
from poisonlp.continuous.numerics.matrices import Matrix
from poisonlp.continuous.tolerances import EPSILON, FLAT, GROWTH, POLISHED, ROUNDING, SOLVED

MOST_NEWTON_STEPS = 60
MOST_STALLS = 4
MOST_PATH_STEPS = 400


@dataclass(frozen=True, eq=False)
class Point:
    """A point, judged from the field alone, whichever method found it."""

    z: Floats
    field: Floats
    curvature: Matrix
    terms: Floats  # the size of the terms that add up to each entry of the field
    target: Floats  # clip(z + v/diag M)
    free: Bools  # no bound binds
    error: float  # the largest entry of the field that no bound holds back, as a share of its own terms

    @property
    def solved(self) -> bool:
        return self.error <= SOLVED

    @property
    def x(self) -> Floats:
        """z without the prices that a bordered matrix adds."""
        return self.z[: self.curvature.inner.size] if isinstance(self.curvature, Bordered) else self.z

    @property
    def prices(self) -> Floats:
        return self.z[len(self.x) :]

    @property
    def distance(self) -> float:
        """To the target. Unlike the error, it keeps falling while the point is still far off."""
        return float(np.linalg.norm((self.target - self.z) * np.sqrt(self.curvature.row_scale)))


@np.errstate(all="ignore")
def runaway_error(matrix: Matrix, constants: Floats, residual: Floats) -> float:
    """The residual beside the problem's constants.

    A singular problem without a solution lets the iterate run off, until any residual is small beside it.
    """
    near = constants + abs(matrix) @ (constants / matrix.row_scale)
    stiffness = np.sqrt(matrix.row_scale)
    near = np.maximum(near, stiffness * (near / stiffness).max() * np.where(near > 0, SOLVED, 1))
    return float((residual / near).max(where=near > 0, initial=0)) / GROWTH


def better(one: Point, other: Point) -> Point:
    return other if other.error < one.error else one


@dataclass(frozen=True, eq=False)
class BoxProblem:
    field: Callable[[Floats], Floats]
    curvature: Callable[[Floats], Matrix]
    lower: Floats
    upper: Floats
    other_terms: Callable[[Floats, Matrix], Floats]  # the size of the field's terms, apart from those of Mz
    weights: Floats | None = None  # one for each entry of the field, which put them all in the same units
    may_be_singular: bool = False
    enough: float = ROUNDING  # the error at which Newton's steps stop

    def solve(self, start: Floats) -> Point:
        return self.polish(self.newton(start), start)

    @np.errstate(all="ignore")
    def polish(self, best: Point, start: Floats) -> Point:
        """Follow the central path, unless the point is as good as rounding allows."""
        if best.error <= POLISHED:
            return best
        for z in self._central_path(self._interior(start)):
            solved_before = best.solved
            # The damping lets a step be taken where the solution is not unique.
            best = better(best, self.newton(z, damping=FLAT))
            if best.error <= POLISHED or solved_before:
                break
        return best

    def at(self, z: Floats) -> Point:
        v, matrix = self.field(z), self.curvature(z)
        aim = z + v / matrix.row_scale
        target = np.minimum(np.maximum(aim, self.lower), self.upper)
        free = (self.lower < aim) & (aim < self.upper)
        residual = np.abs(v)
        residual[z == np.where(v > 0, self.upper, self.lower)] = 0
        sizes, other_terms = np.abs(z), self.other_terms(z, matrix)
        terms = matrix.size_times(sizes) + other_terms
        if np.count_nonzero(terms) < len(z) or (error := (residual / terms).max()) > POLISHED:
            # A coordinate whose terms are all zero still meets the rounding of the others in a solve.
            stiffness = np.sqrt(matrix.row_scale)
            terms += ROUNDING**2 / POLISHED * stiffness * (stiffness * sizes).max(where=free, initial=0)
            error = (residual / terms).max(where=residual != 0, initial=0)
        if self.may_be_singular and error <= SOLVED and self._may_have_run_off(error, terms, other_terms):
            on_bound = (z == self.lower) | (z == self.upper)
            constants = other_terms + matrix.size_times(np.where(on_bound, sizes, 0))
            error = max(
                error, runaway_error(matrix, constants, residual + np.where(free, EPSILON * terms, 0))
            )
        if not math.isfinite(error + v.sum() + terms.sum()):
            error = np.inf
        return Point(z, v, matrix, terms, target, free, float(error))

    def _may_have_run_off(self, error: float, terms: Floats, other_terms: Floats) -> bool:
        """Unless the terms outgrow the constants by this much, `runaway_error` is too small to matter."""
        growth = GROWTH * max(self.enough / (error + EPSILON), 1.0)
        return bool(np.count_nonzero(terms > growth * other_terms))

    @np.errstate(all="ignore")
    def newton(self, z: Floats, damping: float = 0.0) -> Point:
        best = point = self.at(z)
        nearest, fewest, stalls = np.inf, len(z), 0
        for _ in range(MOST_NEWTON_STEPS):
            if point.error <= self.enough or (ahead := self._step(point, damping)) is None:
                break
            point, distance, free = ahead, ahead.distance, int(np.count_nonzero(ahead.free))
            if not point.error < 0.9 * best.error:
                if best.solved:
                    return better(best, point)
                # In a large market, players drop out for many steps before anything else improves.
                if not distance < 0.9 * nearest and not 0 < free < fewest:
                    stalls += 1
            best, nearest = better(best, point), min(nearest, distance)
            fewest = min(fewest, free)
            if stalls > MOST_STALLS:
                break
        return best

    def _step(self, point: Point, damping: float) -> Point | None:
        if not np.isfinite(point.field).all():
            return None
        matrix = point.curvature
        z = np.where(point.free, point.z, point.target)
        rhs = point.field - matrix @ (z - point.z)
        if damping:
            matrix = matrix.plus_diagonal(damping * matrix.row_scale)
        try:
            z += matrix.solve_on(point.free, rhs)
        except np.linalg.LinAlgError:
            return None
        if not np.isfinite(z).all():
            return None
        # An answer of zero has no digits to get right, so it must be hit exactly.
        z[point.free & (np.abs(z) < SOLVED * np.abs(point.z))] = 0
        ahead = self.at(np.clip(z, self.lower, self.upper))
        if ahead.error == np.inf:
            # The step left the field's domain, whose edge is often a bound.
            return self.at(point.z + 0.9 * (ahead.z - point.z))
        return ahead

    def _interior(self, start: Floats) -> Floats:
        """The start, with each coordinate that is on a bound moved in by a length of the problem's own."""
        inside = (self.lower < start) & (start < self.upper)
        point = self.at(start)
        stiffness = np.sqrt(point.curvature.row_scale * self._weights)
        pull = np.abs(start) + np.abs(point.field) / point.curvature.row_scale
        length = (np.median(pull * stiffness) or (pull * stiffness).max()) / stiffness
        length = np.where(length > 0, length, 1 + np.abs(start))
        length = np.minimum(np.maximum(length, SOLVED * np.abs(start)), (self.upper - self.lower) / 2)
        return np.where(inside, start, np.where(start <= self.lower, start + length, start - length))

    @property
    def _weights(self) -> Floats:
        return np.ones(len(self.lower)) if self.weights is None else self.weights

    def _central_path(self, z: Floats) -> Iterator[Floats]:
        """Yield a point each time the primal-dual gap has fallen a hundredfold."""
        bounds, sign = np.stack([self.lower, self.upper]), np.array([[1.0], [-1.0]])
        finite, weights = np.isfinite(bounds), self._weights
        units = np.sqrt(weights / self.curvature(z).row_scale)

        def slack(z: Floats) -> Floats:
            return np.where(finite, sign * (z - bounds), np.inf)

        def mean_gap(prices: Floats, room: Floats) -> float:
            return float((weights * prices * room).sum(where=finite) / max(finite.sum(), 1))

        def imbalance(v: Floats, prices: Floats) -> float:
            return float(np.linalg.norm(units * (v + prices[0] - prices[1])))

        v = self.field(z)
        work = (weights * np.abs(v) * slack(z).min(axis=0)).max(where=finite.any(axis=0), initial=0)
        prices, reported = (work or 1.0) / weights / slack(z), np.inf
        for _ in range(MOST_PATH_STEPS):
            room = slack(z)
            gap = mean_gap(prices, room)
            if gap < reported / 100:
                reported = gap
                yield z
            goal = 0.2 * gap / weights / room
            matrix = self.curvature(z).plus_diagonal((prices / room).sum(axis=0))
            try:
                move = matrix.solve(v + goal[0] - goal[1])
            except np.linalg.LinAlgError:
                break
            price_move = goal - prices - prices / room * sign * move
            shrink = np.maximum(-sign * move / room, -price_move / prices).max(where=finite, initial=0)
            step = min(1.0, 0.95 / shrink) if shrink > 0 else 1.0
            allowed = max(imbalance(v, prices), float(np.linalg.norm(units * goal)))
            while step > POLISHED:
                ahead = self.field(z + step * move)
                if imbalance(ahead, prices + step * price_move) <= (1 - 1e-4 * step) * allowed:
                    break
                step /= 2
            if not step > POLISHED or (z + step * move == z).all():
                break
            z, v, prices = z + step * move, ahead, prices + step * price_move
        yield z
