"""A lower bound on a quadratic form zᵀCz, for z = (1, w) with |w| <= 1 and some quadratics kept >= 0.

Each constraint is a sum of products of two affine forms, zᵀA_i z >= 0. For any t and any y >= 0,

    zᵀCz  >=  t + zᵀ(C - t·e₀e₀ᵀ - Σ y_i A_i)z  >=  t + len(z)·min(0, that matrix's least eigenvalue).

That is the whole proof, and it holds however the multipliers were found. The best ones solve a semidefinite
program. A general solver factorises a matrix of order len(z)²/2; products of forms need only one of the
order of the constraints, so this is the usual predictor-corrector method on that one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.tolerances import PROVEN, ROUNDING

MOST_STEPS = 50


@dataclass(frozen=True, eq=False)
class Products:
    """Constraint i adds up forms[left[t]]·forms[right[t]] over t from starts[i] to the next start.

    The first form is the constant 1. The first constraint is its square, which equals 1.
    """

    forms: Floats  # (count, len(z)), each of about unit length
    left: Ints
    right: Ints
    starts: Ints

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.starts, append=len(self.left))

    def values(self, moments: Floats) -> Floats:
        """Each constraint, with the matrix in place of zzᵀ."""
        pairs = self.forms @ (moments + moments.T) @ self.forms.T
        return np.add.reduceat(pairs[self.left, self.right], self.starts) / 2

    def combined(self, multipliers: Floats) -> Floats:
        """Σ y_i A_i."""
        half = (self.forms[self.left].T * np.repeat(multipliers, self.sizes)) @ self.forms[self.right]
        return (half + half.T) / 2

    def schur(self, moments: Floats, inverse: Floats) -> Floats:
        """The matrix of trace(A_i X A_j Z⁻¹)."""
        x, z = (self.forms @ matrix @ self.forms.T for matrix in (moments, inverse))
        a, b = self.left, self.right
        xa, xb, za, zb = x[a], x[b], z[a], z[b]
        crossed = xa.take(b, 1) * zb.take(a, 1)
        terms = xa.take(a, 1) * zb.take(b, 1) + xb.take(b, 1) * za.take(a, 1) + crossed + crossed.T
        # Sums come last and are few, so only their rows and columns need adding up.
        first = int(np.argmax(self.sizes > 1)) if len(a) > len(self.starts) else len(a)
        if first < len(a):
            tails = self.starts[first:] - first
            terms = np.vstack([terms[:first], np.add.reduceat(terms[first:], tails)])
            terms = np.hstack([terms[:, :first], np.add.reduceat(terms[:, first:], tails, axis=1)])
        return terms / 4


@dataclass(frozen=True, eq=False)
class Relaxed:
    bound: float
    moments: Floats  # stands for zzᵀ at the minimum
    multipliers: Floats


@dataclass(frozen=True, eq=False)
class _Iterate:
    """The primal matrix X and slacks s, and the dual matrix Z and multipliers y; or a step in them."""

    X: Floats
    s: Floats
    Z: Floats
    y: Floats

    def moved(self, step: "_Iterate", primal: float, dual: float) -> "_Iterate":
        X, Z = self.X + primal * step.X, self.Z + dual * step.Z
        return _Iterate(X, self.s + primal * step.s, Z, self.y + dual * step.y)

    @property
    def mean_gap(self) -> float:
        return float((self.X * self.Z).sum() + self.s @ self.y[1:]) / (len(self.X) + len(self.s))


def relax(
    cost: Floats, products: Products, enough: float, accuracy: float, may_step: Callable[[], bool]
) -> Relaxed:
    """Stop at a bound of `enough`, within `accuracy` of the best one, or when `may_step` refuses."""
    unit = np.abs(cost).max() or 1.0
    order, count = len(cost), len(products.starts)
    at = _Iterate(np.eye(order), np.ones(count - 1), np.eye(order), np.append(-1.0, np.ones(count - 1)))
    best, steps, idle = Relaxed(-np.inf, at.X, at.y), 0, 0
    while steps < MOST_STEPS and idle < 4 and best.bound < enough and may_step():
        try:
            at = _advance(cost / unit, products, at)
        except np.linalg.LinAlgError:
            break
        steps += 1
        bound = unit * certified(cost / unit, products, at.y)
        if bound > best.bound:
            best, idle = Relaxed(bound, at.X, at.y), 0
        elif at.mean_gap < PROVEN:
            idle += 1
        remaining = max(at.mean_gap * (order + count), abs((cost / unit * at.X).sum() - bound / unit))
        if remaining < max(accuracy / unit, 10 * ROUNDING):
            break
    return best


def certified(cost: Floats, products: Products, multipliers: Floats) -> float:
    """The bound in the module's text, less what rounding can add to it."""
    y = np.append(multipliers[0], np.maximum(multipliers[1:], 0))
    least = np.linalg.eigvalsh(cost - products.combined(y))[0]
    rounding = ROUNDING * (np.abs(cost).sum() + np.abs(y) @ products.sizes)
    return float(y[0] + len(cost) * min(least, 0.0) - rounding)


def _advance(cost: Floats, products: Products, at: _Iterate) -> _Iterate:
    from scipy.linalg import cho_solve

    X, s, Z, y = at.X, at.s, at.Z, at.y
    x_root, z_root = _inverse_root(X), _inverse_root(Z)
    inverse = z_root.T @ z_root
    schur = products.schur(X, inverse)
    schur[np.diag_indices(len(y))] *= 1 + 10 * ROUNDING
    schur[np.diag_indices(len(y))] += np.append(0.0, s / y[1:])
    factor = np.linalg.cholesky(schur)
    residual = cost - products.combined(y) - Z

    def direction(target: Floats, slack_target: Floats) -> _Iterate:
        """Newton's step towards XZ = target and s·y = slack_target."""
        rhs = np.append(1.0, slack_target / y[1:]) - products.values((target - X @ residual) @ inverse)
        dy = cho_solve((factor.T, False), rhs, check_finite=False)
        dZ = residual - products.combined(dy)
        dX = (target - X @ dZ) @ inverse - X
        return _Iterate((dX + dX.T) / 2, (slack_target - s * dy[1:]) / y[1:] - s, dZ, dy)

    def lengths(step: _Iterate, share: float) -> tuple[float, float]:
        return _length(x_root, step.X, s, step.s, share), _length(z_root, step.Z, y[1:], step.y[1:], share)

    first = direction(np.zeros_like(X), np.zeros_like(s))
    reach = lengths(first, 1.0)
    goal = at.mean_gap * min(max(at.moved(first, *reach).mean_gap / at.mean_gap, 0.03), 1.0) ** 2
    second = direction(goal * np.eye(len(X)) - first.X @ first.Z, goal - first.s * first.y[1:])
    return at.moved(second, *lengths(second, 0.9 + 0.08 * min(reach)))


def _inverse_root(matrix: Floats) -> Floats:
    from scipy.linalg import solve_triangular

    return solve_triangular(np.linalg.cholesky(matrix), np.eye(len(matrix)), lower=True, check_finite=False)


def _length(root: Floats, step: Floats, values: Floats, change: Floats, share: float) -> float:
    """That share of the longest step that keeps a matrix and a vector positive; at most 1."""
    shrink = max(-np.linalg.eigvalsh(root @ step @ root.T)[0], (-change / values).max(initial=0))
    if not np.isfinite(shrink):
        raise np.linalg.LinAlgError("the step is not finite")
    return min(1.0, share / shrink) if shrink > 0 else 1.0
