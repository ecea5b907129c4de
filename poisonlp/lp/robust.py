"""A convex program whose rows hold worst-case expectations, and the proofs about it.

The variables x = (v, z) are boxed. The shared ones, v, may enter any row; a local one, z, enters few:

    minimise cost·x + curvature·x²/2   subject to   direct @ v + local @ z + uses @ F(v) <= limit.

A term F_t(v) is the most that q·(v + level_t) can be when q is the row mass_t with spare_t taken out of it,
less that most at v = 0. Levels are measured from the one at which the removal ends when v = 0. By duality,
with p that row and w⁰ = max(-level, 0),

    F_t(v) = min over θ, w >= 0 of  p·(v + w - w⁰) - spare_t·θ,   where θ - v_j - w_j <= level_j.

These last rows are the hinges. Only the soft ones, with p_j < spare_t, need a w.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.lp.program import Program, assemble, entries_of, weighted_rows
from poisonlp.lp.tolerances import PROOF_ROUNDING
from poisonlp.segments import sums_by


@dataclass(frozen=True, eq=False)
class Terms:
    """mass: (terms, shared variables). level: by hinge. spare: by term, above 0 and below its whole mass."""

    mass: sparse.csr_array
    level: Floats
    spare: Floats

    @cached_property
    def owner(self) -> Ints:
        """The term of each hinge."""
        return np.repeat(np.arange(len(self.spare), dtype=np.int32), np.diff(self.mass.indptr))

    @cached_property
    def soft(self) -> Ints:
        """The hinges that have a w."""
        return np.flatnonzero(self.mass.data < self.spare[self.owner])

    @cached_property
    def resting(self) -> Floats:
        """p·w⁰, by term."""
        below = np.flatnonzero(self.level < 0)
        return sums_by(self.owner[below], -self.mass.data[below] * self.level[below], len(self.spare))


@dataclass(frozen=True, eq=False)
class RobustProgram:
    """See the module's text.

    equalities: the rows that must meet their limit. They use no term.
    uses: never negative.
    dual_guess: about how large each row's dual will be, at least 1. It only sets a starting point.
    defines: by row, the shared variable that it bounds from below, with a factor of -1. If none, -1.
    averaging: its rows average many local variables. They may tie many rows together, and the caller has no
    way to finish a point that is not yet exact.
    cyclic: the defined variables may depend on each other in circles.
    """

    cost: Floats
    curvature: Floats
    lower: Floats
    upper: Floats
    integer: Bools
    direct: sparse.csr_array
    local: sparse.csr_array
    uses: sparse.csr_array
    limit: Floats
    equalities: Ints
    dual_guess: Floats
    defines: Ints
    terms: Terms
    averaging: bool = False
    cyclic: bool = False

    @property
    def shared(self) -> int:
        return self.direct.shape[1]

    @property
    def determined(self) -> bool:
        """Whether an equality defines each shared variable. A box holds all that definitions can give."""
        return bool(np.bincount(self.defines[self.equalities] + 1, minlength=self.shared + 1)[1:].all())

    @property
    def size(self) -> int:
        """About the number of nonzeros in the flat form."""
        return self.direct.nnz + self.local.nnz + 4 * self.terms.mass.nnz

    @cached_property
    def flat_limit(self) -> Floats:
        """The rows' limits once the terms' constants have moved to that side."""
        return self.limit + self.uses @ self.terms.resting

    def flatten(self) -> Program:
        """The plain form. Its columns are x, θ and w; its rows are these rows, then the hinges."""
        terms, mass, soft = self.terms, self.terms.mass, self.terms.soft
        hinges, numbers = len(self.limit) + np.arange(mass.nnz), np.arange(len(terms.spare))
        theta = len(self.cost) + numbers
        w = len(self.cost) + len(theta) + np.arange(len(soft))
        added = np.zeros(len(theta) + len(w))
        width = len(self.cost) + len(added)
        expanded = assemble(
            (len(theta), width),
            entries_of(mass),
            (numbers, theta, -terms.spare),
            (terms.owner[soft], w, mass.data[soft]),
        )
        matrix = assemble(
            (len(self.limit) + len(hinges), width),
            entries_of(self.direct),
            entries_of(self.local, left=self.shared),
            entries_of(self.uses @ expanded),
            (hinges, theta[terms.owner], 1.0),
            (hinges, mass.indices, -1.0),
            (hinges[soft], w, -1.0),
        )
        return Program(
            cost=np.concatenate([self.cost, added]),
            curvature=np.concatenate([self.curvature, added]),
            matrix=matrix,
            limit=np.concatenate([self.flat_limit, terms.level]),
            lower=np.concatenate([self.lower, np.full(len(theta), -np.inf), np.zeros(len(w))]),
            upper=np.concatenate([self.upper, added + np.inf]),
            integer=np.concatenate([self.integer, added > 0]),
            equalities=self.equalities,
        )

    def highest_rows(self) -> Floats:
        """At least the most that each row's left side can be within the box."""
        centre, radius = (self.upper + self.lower) / 2, (self.upper - self.lower) / 2
        shared, mass = self.shared, self.terms.mass
        highest = self.uses @ (mass @ np.maximum(self.upper[: mass.shape[1]], 0))
        for matrix, part in ((self.direct, slice(shared)), (self.local, slice(shared, None))):
            # The matrix's own `abs` would sort it first.
            sizes = sparse.csr_array((np.abs(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
            highest += matrix @ centre[part] + sizes @ radius[part]
        return highest

    def objective(self, point: Floats) -> float:
        x = point[: len(self.cost)]
        return float(((self.cost + self.curvature * x / 2) * x).sum())

    def violation(self, point: Floats) -> float:
        """By how much a point of the flat form breaks a row or a bound, at worst."""
        terms, x = self.terms, point[: len(self.cost)]
        theta = point[len(x) : len(x) + len(terms.spare)]
        raised = terms.mass.data * np.maximum(x[terms.mass.indices], theta[terms.owner] - terms.level)
        values = sums_by(terms.owner, raised, len(theta)) - terms.spare * theta
        linear = self.direct @ x[: self.shared] + self.local @ x[self.shared :]
        rows = linear + self.uses @ values - self.flat_limit
        excesses = rows, -rows[self.equalities], self.lower - x, x - self.upper
        return float(max(excess.max(initial=0) for excess in excesses))

    def lower_bound(self, duals: Floats) -> float:
        """The Lagrangian's minimum over the box, which is a proof whatever the duals' accuracy."""
        constant, slopes = self.combine_rows(duals)
        return constant + self._box_minimum(self.cost + slopes, self.curvature)

    def refutes(self, duals: Floats) -> bool:
        """Whether the duals combine the rows into one that no point of the box meets."""
        constant, slopes = self.combine_rows(duals)
        sizes = np.abs(duals[: len(self.limit)]) @ (1 + np.abs(self.flat_limit))
        return bool(constant + self._box_minimum(slopes, np.zeros_like(slopes)) > PROOF_ROUNDING * sizes)

    def row_prices(self, duals: Floats) -> Floats:
        """The rows' duals, with the signs that a proof needs."""
        prices = np.maximum(duals[: len(self.limit)], 0)
        prices[self.equalities] = duals[self.equalities]
        return prices

    def combine_rows(self, duals: Floats) -> tuple[float, Floats]:
        """A constant and slopes such that constant + slopes·x <= 0 for every feasible x."""
        terms, prices = self.terms, self.row_prices(duals)
        weights = weighted_rows(self.uses, prices)
        mass = weights[terms.owner] * terms.mass.data
        taken = np.clip(duals[len(self.limit) :], 0, mass)
        shared = weighted_rows(self.direct, prices) + sums_by(terms.mass.indices, mass - taken, self.shared)
        # The best θ is a quantile of v + level, which is 0 at v = 0, so the box of v holds it.
        imbalance = sums_by(terms.owner, taken, len(weights)) - weights * terms.spare
        reach = np.maximum(-self.lower, self.upper)[: self.shared].max(initial=0)
        constant = -prices @ self.flat_limit - taken @ terms.level - reach * np.abs(imbalance).sum()
        return float(constant), np.concatenate([shared, weighted_rows(self.local, prices)])

    def _box_minimum(self, slopes: Floats, curvature: Floats) -> float:
        best = np.where(slopes > 0, self.lower, self.upper)
        np.divide(-slopes, curvature, out=best, where=curvature > 0)
        best = np.clip(best, self.lower, self.upper)
        return float(((slopes + curvature * best / 2) * best).sum())
