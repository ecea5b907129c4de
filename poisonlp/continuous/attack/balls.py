"""Minima of f(u) = g·u + u·Hu/2 over a unit ball, perhaps cut by walls G u ≤ h, for any symmetric H."""

import math
from dataclasses import dataclass, replace
from itertools import chain, combinations, product

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.errors import InputError

MOST_FACES = 200_000
FEW_FACES = 3_000  # enumerating these is quicker than setting up a convex program
MOST_FACETS = 64  # of the ball
MOST_CUBE_SIDES = 20
SLACK = 1e-9


@dataclass(frozen=True)
class Ball:
    norm: float  # 1, 2 or inf

    @staticmethod
    def named(norm: float | str) -> "Ball":
        if norm not in (1, 2, np.inf, "1", "2", "inf"):
            raise InputError(f"norm must be 1, 2 or inf, not {norm!r}")
        return Ball(float(norm))

    def length(self, u: Floats) -> Floats:
        return np.linalg.norm(u, self.norm, axis=-1)

    def support(self, g: Floats) -> Floats:
        """The most that g·u reaches on the ball: the dual norm."""
        return np.linalg.norm(g, {1.0: np.inf, 2.0: 2, np.inf: 1}[self.norm], axis=-1)

    def steepest(self, g: Floats) -> Floats:
        """The point that minimises g·u."""
        if self.norm == 2:
            return -g / (np.linalg.norm(g) or 1.0)
        return -np.sign(g) * (self.norm == np.inf or np.arange(len(g)) == np.abs(g).argmax())

    def within(self, u: Floats) -> Floats:
        """Undo rounding that left a point just outside."""
        return u / max(float(self.length(u)), 1.0)

    @property
    def order(self) -> int | str:
        """The norm, as cvxpy names it."""
        return "inf" if self.norm == np.inf else int(self.norm)

    def project(self, u: Floats, floor: float = -np.inf) -> Floats:
        """The nearest point of the ball with no coordinate below `floor`, which is at most 0."""
        from scipy.optimize import brentq

        if self.norm == np.inf:
            return np.clip(u, max(floor, -1), 1)

        def shrunk(by: float) -> Floats:
            pulled = (
                u * (1 - by)
                if self.norm == 2
                else np.sign(u) * np.maximum(np.abs(u) - by * np.abs(u).max(), 0)
            )
            return np.maximum(pulled, floor)

        if self.length(shrunk(0)) <= 1:
            return shrunk(0)
        point = shrunk(brentq(lambda by: self.length(shrunk(by)) - 1, 0, 1, xtol=1e-15))
        return self.within(point)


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
    point: Floats | None  # None if no feasible point is known
    bound: float  # a proven lower bound; -inf if the problem is too large
    faces: int = 0  # how many were listed


def minimise(f: Quadratic, ball: Ball, G: Floats | None = None, h: Floats | None = None) -> Minimum:
    size, scale = len(f.g), f.scale or 1.0
    if G is None or h is None:
        G, h = np.zeros((0, size)), np.zeros(0)
    found = _minimise(Quadratic(f.g / scale, f.H / scale), ball, G, h)
    return replace(found, bound=found.bound * scale)


def _minimise(f: Quadratic, ball: Ball, G: Floats, h: Floats) -> Minimum:
    size = len(f.g)
    values, vectors = np.linalg.eigh(f.H)
    convex, concave = values[0] >= -1e-12, values[-1] <= 1e-12
    if not len(h) and size > 1:
        if convex and concave:
            return _best(f, ball, ball.steepest(f.g)[None])
        if ball.norm == 2:
            return _trust_region(f, values, vectors)
        if concave and (ball.norm == 1 or size <= MOST_CUBE_SIDES):
            return _best_vertex(f, ball)
    sides = {1.0: 2 ** min(size, 30), 2.0: 0, np.inf: 2 * size}[ball.norm]
    faces = sum(math.comb(len(h) + sides, count) for count in range(min(size, 30) + 1))
    if convex and (faces > FEW_FACES or (size > 1 and not len(h))):
        return _convex_program(f, ball, G, h)
    if sides > MOST_FACETS:
        return Minimum(None, -np.inf)
    if sides:
        facets = np.array(list(product((-1.0, 1.0), repeat=size))) if ball.norm == 1 else _axes(size)
        G, h = np.vstack([G, facets]), np.concatenate([h, np.ones(sides)])
        if concave and faces > FEW_FACES and size <= 6 and (corners := _corners(G, h)) is not None:
            return _best(f, ball, corners)
    if faces > MOST_FACES:
        return Minimum(None, -np.inf)
    points = np.vstack([_critical_points(f, ball, G, h, count) for count in range(min(size, len(h)) + 1)])
    points = points[ball.length(points) <= 1 + SLACK]
    return replace(_best(f, ball, points[(points @ G.T <= h + SLACK).all(axis=1)]), faces=faces)


def _corners(G: Floats, h: Floats) -> Floats | None:
    """The vertices of a polytope within the unit cube. None if it is too thin to tell."""
    from scipy.optimize import linprog
    from scipy.spatial import HalfspaceIntersection, QhullError

    size = G.shape[1]
    deepest = linprog([0] * size + [-1], np.column_stack([G, np.ones(len(h))]), h, bounds=(None, None))
    if deepest.x is None:
        return None
    prices = np.maximum(-deepest.ineqlin.marginals, 0)
    if prices @ h + np.abs(prices @ G).sum() < 0:
        return np.zeros((0, size))  # this sum of walls excludes the whole cube
    try:
        return HalfspaceIntersection(np.column_stack([G, -h]), deepest.x[:size]).intersections
    except QhullError:
        return None


def _axes(size: int) -> Floats:
    return np.vstack([np.eye(size), -np.eye(size)])


def _best(f: Quadratic, ball: Ball, points: Floats) -> Minimum:
    """The least of a list that is known to hold a minimum; of ties, the shortest."""
    if not len(points):
        return Minimum(None, np.inf)
    values = f(points)
    tied = points[values <= values.min() + 1e-14]
    return Minimum(tied[ball.length(tied).argmin()], float(values.min()))


def _best_vertex(f: Quadratic, ball: Ball) -> Minimum:
    size = len(f.g)
    if ball.norm == 1:
        return _best(f, ball, _axes(size))
    # Each vertex of the cube is a sum of two half-vertices, so all 2^m values are one matrix product.
    first, second = (
        np.array(list(product((-1.0, 1.0), repeat=count))) for count in (size // 2, (size + 1) // 2)
    )
    first, second = (
        np.pad(first, [(0, 0), (0, second.shape[1])]),
        np.pad(second, [(0, 0), (first.shape[1], 0)]),
    )
    i, j = divmod(int((f(first)[:, None] + f(second) + first @ f.H @ second.T).argmin()), len(second))
    return _best(f, ball, (first[i] + second[j])[None])


def _trust_region(f: Quadratic, values: Floats, vectors: Floats) -> Minimum:
    """Solve (H + μI)u = -g for the least μ ≥ max(0, -λ_min) that fits the ball; the bound is its dual."""
    from scipy.optimize import brentq

    g, least = vectors.T @ f.g, max(0.0, -values[0])
    gaps = values + least

    def overshoot(log_extra: float) -> float:
        return float(np.linalg.norm(g / (gaps + math.exp(log_extra)))) - 1

    tiny = math.log(1e-13)
    extra = math.exp(
        brentq(overshoot, tiny, math.log(2 * np.linalg.norm(g)), xtol=1e-14) if overshoot(tiny) > 0 else tiny
    )
    y = -g / (gaps + extra)
    bound = (g @ y - least - extra) / 2
    if least > 1e-12:
        # In the hard case g has no part along the lowest eigenvector, which then fills the rest of the ball.
        y[0] = math.copysign(math.sqrt(y[0] ** 2 + (spare if (spare := 1 - y @ y) > 1e-12 else 0)), y[0])
    return Minimum(vectors @ y, float(bound))


def _critical_points(f: Quadratic, ball: Ball, G: Floats, h: Floats, count: int) -> Floats:
    """Every stationary point of f, in the ball or on its sphere, on each face where `count` walls bind."""
    size = len(f.g)
    chosen = np.fromiter(chain.from_iterable(combinations(range(len(h)), count)), int)
    chosen = chosen.reshape(math.comb(len(h), count), count)
    left, singular, right = np.linalg.svd(G[chosen])
    independent = (singular > 1e-11).all(axis=1)
    left, singular, right, chosen = (array[independent] for array in (left, singular, right, chosen))
    # A face is foot + basis @ y, where its foot is its point nearest to the origin.
    foot = np.einsum("kc,kcm->km", np.einsum("kcd,kc->kd", left, h[chosen]) / singular, right[:, :count])
    if count == size or not len(foot):
        return foot
    values, turn = np.linalg.eigh(right[:, count:] @ f.H @ right[:, count:].mT)
    basis = right[:, count:].mT @ turn
    g = np.einsum("km,kmd->kd", f.g + foot @ f.H, basis)

    def stationary(multiplier: Floats) -> Floats:
        gaps = values[:, None] + multiplier[..., None]
        return -g[:, None] / np.where(np.abs(gaps) > 1e-13, gaps, np.inf)

    found = [stationary(np.zeros((len(foot), 1)))]
    if ball.norm == 2:
        radius = np.sqrt(np.maximum(1 - (foot**2).sum(axis=1), 1e-30))[:, None, None]
        unit = np.broadcast_to(np.eye(size - count), turn.shape)
        spectrum = -values[:, None] * unit
        # The multipliers μ with ‖g/(λ + μ)‖ = radius are the real eigenvalues of this matrix.
        pencil = np.block([[spectrum, unit], [g[:, None] * g[..., None] / radius**2, spectrum]])
        y = stationary(np.linalg.eigvals(pencil).real)
        found.append(y * radius / np.maximum(np.linalg.norm(y, axis=2, keepdims=True), 1e-300))
        # The hard cases: μ = -λ_i, and eigenvector i fills the rest of the sphere.
        y = stationary(-values)
        fill = np.sqrt(np.maximum(radius**2 - (y**2).sum(axis=2, keepdims=True), 0)) * unit
        found += [y + fill, y - fill]
    return (foot[:, None] + np.concatenate(found, axis=1) @ basis.mT).reshape(-1, size)


def _convex_program(f: Quadratic, ball: Ball, G: Floats, h: Floats) -> Minimum:
    """The solver proposes a point and multipliers; the bound is computed from them here."""
    import cvxpy as cp

    u, excess = cp.Variable(len(f.g)), cp.Variable(nonneg=True)
    # A priced excess keeps the program feasible, so walls that miss the ball give a high bound too.
    walls = [G @ u <= h + excess] if len(h) else []
    cost = f.g @ u + cp.quad_form(u, cp.psd_wrap(f.H)) / 2 + 1e3 * excess
    try:
        cp.Problem(cp.Minimize(cost), [cp.norm(u, ball.order) <= 1, *walls]).solve(
            cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10
        )
    except cp.SolverError:
        return Minimum(None, -np.inf)
    if u.value is None:
        return Minimum(None, -np.inf)
    prices = np.maximum(walls[0].dual_value, 0) if walls else h
    point = np.asarray(u.value, dtype=float)
    slope = f.g + f.H @ point + prices @ G
    bound = f(point) + prices @ (G @ point - h) - slope @ point - ball.support(slope)
    return Minimum(ball.project(np.where(np.abs(point) < 1e-8, 0, point)), float(bound))
