"""Minima of f(u) = g·u + u·Hu/2 over a whole unit ball, for the shapes of f that need no search."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.attack.balls import Ball
from poisonlp.continuous.equilibria.programs import solve_closely
from poisonlp.continuous.tolerances import POLISHED, ROUNDING

MOST_CUBE_SIDES = 20
FEW_SIDES = 60  # up to here, the general search on a convex problem is quicker than loading cvxpy


@dataclass(frozen=True, eq=False)
class Quadratic:
    g: Floats
    H: Floats

    def __call__(self, u: Floats) -> Floats:
        return ((self.g + u @ self.H / 2) * u).sum(axis=-1)

    @property
    def scale(self) -> float:
        return float(max(np.abs(self.g).max(), np.abs(self.H).max()))


@dataclass(frozen=True, eq=False)
class Minimum:
    point: Floats
    bound: float


def on_ball(f: Quadratic, ball: Ball) -> Minimum | None:
    scale, size = f.scale, len(f.g)
    if not f.H.any():
        return Minimum(ball.steepest(f.g), -float(ball.support(f.g)))
    f = Quadratic(f.g / scale, f.H / scale)
    values, vectors = np.linalg.eigh(f.H)
    # A bend of the wrong sign, if it is only rounding, can lower f by at most this times itself.
    farthest = size if ball.norm == np.inf else 1
    if ball.norm == 2 or size == 1:
        found, slack = _trust_region(f, values, vectors), 0.0
    elif values[-1] <= POLISHED and (ball.norm == 1 or size <= MOST_CUBE_SIDES):
        found, slack = _best_vertex(f, ball), max(values[-1], 0) * farthest
    elif values[0] >= -POLISHED and size > FEW_SIDES and (convex := _convex(f, ball)):
        found, slack = convex, 2 * max(-values[0], 0) * farthest
    else:
        return None
    return Minimum(found.point, scale * (found.bound - slack - ROUNDING))


def _best_vertex(f: Quadratic, ball: Ball) -> Minimum:
    size = len(f.g)
    if ball.norm == 1:
        axis = int((np.diag(f.H) / 2 - np.abs(f.g)).argmin())
        point = np.zeros(size)
        point[axis] = -1.0 if f.g[axis] > 0 else 1.0
        return Minimum(point, float(f(point)))
    # Each vertex of the cube is a sum of two half-vertices, so all 2^m values are one matrix product.
    half = size // 2
    first = np.pad(list(product((-1.0, 1.0), repeat=half)), [(0, 0), (0, size - half)])
    second = np.pad(list(product((-1.0, 1.0), repeat=size - half)), [(0, 0), (half, 0)])
    values = f(first)[:, None] + f(second) + first @ f.H @ second.T
    i, j = np.unravel_index(values.argmin(), values.shape)
    return Minimum(first[i] + second[j], float(values[i, j]))


def _trust_region(f: Quadratic, values: Floats, vectors: Floats) -> Minimum:
    """Solve (H + μI)u = -g for the least μ ≥ max(0, -λ_min) that fits the ball; the bound is its dual."""
    g, least = vectors.T @ f.g, max(0.0, -values[0])
    gaps, extra = values + least, ROUNDING
    for _ in range(100):
        y = -g / (gaps + extra)
        length = float(np.linalg.norm(y))
        if length <= 1 + ROUNDING:
            break
        # 1/‖y‖ is concave in μ and nearly linear, so Newton's steps rise to the root.
        extra += (length - 1) * length**2 / float(y @ (y / (gaps + extra)))
    bound = -(g @ (g / (gaps + extra)) + least + extra) / 2
    spare = 1 - y @ y
    if least > POLISHED and spare > POLISHED:
        # In the hard case g has no part along the lowest eigenvector, which then fills the rest of the ball.
        y[0] = math.copysign(math.sqrt(y[0] ** 2 + spare), y[0])
    return Minimum(vectors @ y, float(bound))


def _convex(f: Quadratic, ball: Ball) -> Minimum | None:
    """The solver proposes a point, and the tangent there is the proof."""
    import cvxpy as cp

    u = cp.Variable(len(f.g))
    cost = f.g @ u + cp.quad_form(u, cp.psd_wrap(f.H)) / 2
    solve_closely(cp.Problem(cp.Minimize(cost), [cp.norm(u, ball.order) <= 1]))
    if u.value is None:
        return None
    point = np.asarray(u.value, float)
    slope = f.g + f.H @ point
    return Minimum(point, float(f(point) - slope @ point - ball.support(slope)))
