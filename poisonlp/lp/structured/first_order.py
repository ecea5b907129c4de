"""A first-order method for linear programs whose successors are scattered, so that every factor is dense.

Each term is replaced by its tangent, which relaxes the program. The variables that one row defines are then
eliminated, and what is left is well conditioned where transitions mix fast. It is solved by the primal-dual
hybrid gradient method, with Halpern's anchor and restarts. That gives two digits quickly, and few more.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from poisonlp.arrays import Floats
from poisonlp.lp.balls import Balls
from poisonlp.lp.program import Claim
from poisonlp.lp.robust import RobustProgram, Terms
from poisonlp.lp.watch import Watch
from poisonlp.resolvent import Resolvent
from poisonlp.segments import Segments, sums_by

# Steps between restarts.
PERIOD, MAX_PERIODS = 40, 25
# It gives up once this many periods have not cut the error by a fifth.
PATIENCE = 4
# Where transitions mix fast, the error is far below this after so many periods.
_TRIAL_PERIODS, _TRIAL_ERROR = 2, 0.25
# Shorter steps for the rows that bound a greatest value let that value take longer ones.
_RIVALLING_WEIGHT = 0.2
# Where no such row has a price yet, they share alike.
_TINY = 1e-12
_POWER_STEPS, _SAFETY = 10, 0.9


class _Point(NamedTuple):
    """x: the variables that are not eliminated. y: the duals of the other rows."""

    x: Floats
    y: Floats


class _Tangent:
    """The program with its terms made linear: rows(x) <= 0, over the variables that remain.

    kept: by hinge, the mass that each term keeps.
    """

    def __init__(self, program: RobustProgram, kept: Floats) -> None:
        terms, mass = program.terms, program.terms.mass
        self.program, bounding = program, np.flatnonzero(program.defines >= 0)
        alone = np.bincount(program.defines[bounding])[program.defines[bounding]] == 1
        self.defining = bounding[alone | np.isin(bounding, program.equalities)]
        # The rows that bound some other variable, which is the greatest of them.
        self.rivalling = bounding[~np.isin(program.defines[bounding], program.defines[self.defining])]
        self.defined = program.defines[self.defining]
        self.kept = kept
        slopes = sparse.csr_array((self.kept, mass.indices, mass.indptr), (len(terms.spare), program.shared))
        self.on_shared = program.direct + program.uses @ slopes
        heights = sums_by(terms.owner, (kept - mass.data) * terms.level, len(terms.spare))
        self.limit = program.flat_limit - program.uses @ heights
        self.of_defining = self.on_shared[self.defining], program.local[self.defining]
        self.solve, self.solve_transposed = _solvers(-self.of_defining[0][:, self.defined])

    def completed(self, x: Floats, limit: Floats | None) -> Floats:
        """With the defined variables that meet their rows at this limit, or at none."""
        x, (on_shared, local), shared = x.copy(), self.of_defining, self.program.shared
        x[self.defined] = 0
        left = on_shared @ x[:shared] + local @ x[shared:]
        x[self.defined] = self.solve(left if limit is None else left - limit[self.defining])
        return x

    def rows(self, x: Floats, limit: Floats | None) -> Floats:
        x, shared = self.completed(x, limit), self.program.shared
        rows = self.on_shared @ x[:shared] + self.program.local @ x[shared:]
        rows[self.defining] = 0 if limit is None else limit[self.defining]
        return rows if limit is None else rows - limit

    def slopes(self, y: Floats) -> Floats:
        """Of y·rows(x)."""
        on_shared, y = y @ self.on_shared, y.copy()
        y[self.defining] = self.solve_transposed(on_shared[self.defined])
        on_shared += y[self.defining] @ self.of_defining[0]
        on_shared[self.defined] = 0
        return np.concatenate([on_shared, y @ self.program.local])

    def step_sizes(self) -> tuple[Floats, Floats]:
        """By variable and by row. A variable's follows the size of its column, taken one step deep."""
        program = self.program
        squares, local = (matrix.power(2) for matrix in (self.on_shared, program.local))
        of_rows = np.ones(len(program.limit))
        of_rows[self.defining], of_rows[self.rivalling] = 0, _RIVALLING_WEIGHT
        of_shared, weights = of_rows @ squares, of_rows.copy()
        weights[self.defining] = of_shared[self.defined]
        sizes = 1 / np.maximum(np.concatenate([of_shared, weights @ local]), 1)
        probe = np.random.default_rng(0).standard_normal(len(sizes))
        for _ in range(_POWER_STEPS):
            probe /= np.linalg.norm(probe)
            probe = np.sqrt(sizes) * self.slopes(of_rows * self.rows(np.sqrt(sizes) * probe, None))
        step = _SAFETY / np.sqrt(np.linalg.norm(probe))
        return step * sizes, step * of_rows

    def _balanced(self, y: Floats) -> Floats:
        """Duals whose slope in every bounded variable is 0, since a proof pays for it across the box."""
        rows, duals = np.r_[self.defining, self.rivalling], y.copy()
        variable = self.program.defines[rows]
        shares = np.r_[np.ones(len(self.defining)), y[self.rivalling] + _TINY]
        shares /= np.bincount(variable, shares)[variable]
        sharing = sparse.csr_array((shares, (rows, variable)), self.on_shared.shape)
        bounded = np.isin(np.arange(self.program.shared), variable)
        preceding = (sharing.T @ self.on_shared).T.tocsr() + sparse.diags_array(1.0 * bounded)
        duals[rows] = 0
        return duals + sharing @ Resolvent().solve(preceding, duals @ self.on_shared)

    def claim(self, point: _Point) -> Claim:
        program, terms = self.program, self.program.terms
        x, duals = self.completed(point.x, self.limit), self._balanced(point.y)
        taken = (duals @ program.uses)[terms.owner] * (terms.mass.data - self.kept)
        theta = _balls(terms).thresholds(x[terms.mass.indices] + terms.level)
        return Claim(np.concatenate([x, theta]), np.concatenate([duals, taken]))


def _balls(terms: Terms) -> Balls:
    return Balls(Segments(terms.mass.indptr), terms.mass.indices, terms.mass.data, terms.spare)


def _kept_mass(terms: Terms, x: Floats) -> Floats:
    return _balls(terms).kept_mass(x[terms.mass.indices] + terms.level)


def _solvers(matrix: sparse.csr_array) -> tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]:
    """For the matrix and its transpose. It is the identity less some transitions."""
    if not sparse.tril(matrix, -1).nnz:
        factor = splu(matrix.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)
        return factor.solve, lambda right: factor.solve(right, "T")
    following = sparse.eye_array(matrix.shape[0], format="csr") - matrix
    preceding, forward, backward = following.T.tocsr(), Resolvent(), Resolvent()
    return lambda right: forward.solve(following, right), lambda right: backward.solve(preceding, right)


def solve(program: RobustProgram, watch: Watch, gap: float, on_trial: bool = False) -> Iterator[Claim]:
    """Ever better claims from about this gap on. The last is where progress or time ended.

    on_trial: another method can take over, so after a poor start there is no claim.
    """
    tangent = _Tangent(program, _kept_mass(program.terms, np.zeros(program.shared)))
    point = _Point(np.clip(0, program.lower, program.upper), np.zeros(len(program.limit)))
    sizes, errors, wanted = tangent.step_sizes(), [np.inf] * PATIENCE, 2.5 * gap
    for period in range(1, MAX_PERIODS + 1):
        point = _run_period(tangent, point, *sizes, watch)
        claim = tangent.claim(point)
        assert claim.point is not None and claim.duals is not None
        # A broken comparison is mended at about the price of a typical move, and any other row at its own.
        prices = np.where(program.defines < 0, 1, point.y)
        value = program.objective(claim.point) + prices @ np.maximum(tangent.rows(point.x, tangent.limit), 0)
        errors.append(min(abs(1 - program.lower_bound(claim.duals) / value), 1, errors[-1]))
        watch.report(f"first-order method, step {period * PERIOD}, gap {errors[-1]:.0e}")
        if on_trial and period == _TRIAL_PERIODS and errors[-1] > _TRIAL_ERROR and not watch.expired:
            return
        last = watch.expired or period == MAX_PERIODS or errors[-1] > 0.8 * errors[-1 - PATIENCE]
        if last or errors[-1] <= wanted:
            yield claim
            wanted = 0.85 * errors[-1]
        if last:
            return
        if len(tangent.kept):
            # Tangents that jumped to each new point would go round in circles.
            kept = tangent.kept + min(2 / period, 1) * (_kept_mass(program.terms, claim.point) - tangent.kept)
            del tangent, claim
            tangent = _Tangent(program, kept)


def _run_period(
    tangent: _Tangent, anchor: _Point, primal_step: Floats, dual_step: Floats, watch: Watch
) -> _Point:
    program, (x, y), stepped = tangent.program, anchor, anchor
    least_dual = np.zeros(len(y))
    least_dual[program.equalities] = -np.inf
    for step in range(PERIOD):
        if watch.expired:
            break
        new_x = np.clip(x - primal_step * (program.cost + tangent.slopes(y)), program.lower, program.upper)
        reflected = 2 * new_x - x
        stepped = _Point(
            new_x, np.maximum(y + dual_step * tangent.rows(reflected, tangent.limit), least_dual)
        )
        pull = 1 / (step + 2)
        x, y = reflected + pull * (anchor.x - reflected), (1 - pull) * (2 * stepped.y - y) + pull * anchor.y
    return stepped
