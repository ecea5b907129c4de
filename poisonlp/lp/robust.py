"""A convex program whose rows hold worst-case expectations, and the proofs about it.

The variables x = (v, z) are boxed. The shared ones, v, come in blocks; the local ones, z, do not:

    minimise cost·x + curvature·x²/2   subject to   local @ z + uses @ F(v) <= limit.

A term F_t(v) is linear_t·v plus the most that q·v can be when q is the row hinged_t with a mass of
spare_t taken out of it. By duality, with p that row,

    F_t(v) = linear_t·v + min over θ, w >= 0 of  p·(v + w) - spare_t·θ,   where θ - v_j - w_j <= 0.

These last rows are the hinges. Only the soft ones, with p_j < spare_t, need a w.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.lp.program import Program


@dataclass(frozen=True, eq=False)
class Terms:
    """linear, hinged: (terms, shared variables). spare: (terms,), below the sum of its hinged row."""

    linear: sparse.csr_array
    hinged: sparse.csr_array
    spare: Floats

    @cached_property
    def owner(self) -> Ints:
        """The term of each hinge."""
        return np.repeat(np.arange(len(self.spare)), np.diff(self.hinged.indptr))

    @cached_property
    def curved(self) -> Ints:
        """The terms that have hinges, and so a θ."""
        return np.flatnonzero(np.diff(self.hinged.indptr))

    @cached_property
    def soft(self) -> Ints:
        """The hinges that have a w."""
        return np.flatnonzero(self.hinged.data < self.spare[self.owner])


@dataclass(frozen=True, eq=False)
class RobustProgram:
    """See the module's text.

    blocks: where each block of v starts, and where the last one ends.
    groups: a number for each row. A local variable or a curved term stays within one group's rows, and a
    group touches at most two blocks, which are neighbours. Curved terms have uses >= 0.
    pressure: about how large each row's dual will be, at least 1. It is only a starting hint.
    """

    cost: Floats
    curvature: Floats
    lower: Floats
    upper: Floats
    integer: Bools
    blocks: Ints
    local: sparse.csr_array
    uses: sparse.csr_array
    limit: Floats
    groups: Ints
    pressure: Floats
    terms: Terms

    @property
    def shared(self) -> int:
        return int(self.blocks[-1])

    @property
    def size(self) -> int:
        """About the number of nonzeros in the flat form."""
        return self.local.nnz + 2 * self.terms.linear.nnz + 4 * self.terms.hinged.nnz

    def flatten(self) -> Program:
        """The plain form. Its columns are x, θ and w; its rows are these rows, then the hinges."""
        terms, hinged = self.terms, self.terms.hinged
        hinges, curved, soft = np.arange(hinged.nnz), terms.curved, terms.soft
        theta = len(self.cost) + np.arange(len(curved))
        w = len(self.cost) + len(curved) + np.arange(len(soft))
        width, added = len(self.cost) + len(curved) + len(soft), len(curved) + len(soft)
        linear, local = terms.linear.tocoo(), self.local.tocoo()
        expanded = assemble(
            (len(terms.spare), width),
            (linear.row, linear.col, linear.data),
            (terms.owner, hinged.indices, hinged.data),
            (curved, theta, -terms.spare[curved]),
            (terms.owner[soft], w, hinged.data[soft]),
        )
        rows = self.uses @ expanded + assemble(
            (len(self.limit), width), (local.row, local.col + self.shared, local.data)
        )
        hinge_rows = assemble(
            (len(hinges), width),
            (hinges, np.repeat(theta, np.diff(hinged.indptr)[curved]), 1.0),
            (hinges, hinged.indices, -1.0),
            (soft, w, -1.0),
        )
        return Program(
            cost=np.pad(self.cost, (0, added)),
            curvature=np.pad(self.curvature, (0, added)),
            matrix=sparse.vstack([rows, hinge_rows], format="csr"),
            limit=np.pad(self.limit, (0, len(hinges))),
            lower=np.r_[self.lower, np.full(len(curved), -np.inf), np.zeros(len(soft))],
            upper=np.pad(self.upper, (0, added), constant_values=np.inf),
            integer=np.pad(self.integer, (0, added)),
        )

    def objective(self, point: Floats) -> float:
        x = point[: len(self.cost)]
        return float(((self.cost + self.curvature * x / 2) * x).sum())

    def violation(self, point: Floats) -> float:
        """By how much a point of the flat form breaks a row or a bound, at worst."""
        terms, x = self.terms, point[: len(self.cost)]
        theta = np.zeros(len(terms.spare))
        theta[terms.curved] = point[len(x) : len(x) + len(terms.curved)]
        raised = terms.hinged.data * np.maximum(x[terms.hinged.indices], theta[terms.owner])
        values = terms.linear @ x[: self.shared] + np.bincount(terms.owner, raised, len(theta))
        rows = self.local @ x[self.shared :] + self.uses @ (values - terms.spare * theta)
        return float(np.concatenate([rows - self.limit, self.lower - x, x - self.upper]).max(initial=0))

    def lower_bound(self, duals: Floats) -> float:
        """The Lagrangian's minimum over the box, which is a proof whatever the duals' accuracy."""
        constant, slopes = self.combine_rows(duals)
        return constant + self._box_minimum(self.cost + slopes, self.curvature)

    def refutes(self, duals: Floats) -> bool:
        """Whether the duals combine the rows into one that no point of the box meets."""
        constant, slopes = self.combine_rows(duals)
        rounding = 1e-11 * (np.abs(duals[: len(self.limit)]) * (1 + np.abs(self.limit))).sum()
        return bool(constant + self._box_minimum(slopes, np.zeros_like(slopes)) > rounding)

    def combine_rows(self, duals: Floats) -> tuple[float, Floats]:
        """A constant and slopes such that constant + slopes·x <= 0 for every feasible x."""
        terms, hinged = self.terms, self.terms.hinged
        prices = np.maximum(duals[: len(self.limit)], 0)
        weights = _transposed_product(self.uses, prices)
        mass = weights[terms.owner] * hinged.data
        taken = np.clip(duals[len(self.limit) :], 0, mass)
        shared = _transposed_product(terms.linear, weights) + np.bincount(
            hinged.indices, mass - taken, self.shared
        )
        # The best θ is one of the v, so the box of v holds it.
        imbalance = np.bincount(terms.owner, taken, len(weights)) - weights * terms.spare
        reach = np.maximum(-self.lower, self.upper)[: self.shared].max(initial=0)
        constant = -(prices * self.limit).sum() - reach * np.abs(imbalance).sum()
        return float(constant), np.concatenate([shared, _transposed_product(self.local, prices)])

    def _box_minimum(self, slopes: Floats, curvature: Floats) -> float:
        best = np.where(slopes > 0, self.lower, self.upper)
        np.divide(-slopes, curvature, out=best, where=curvature > 0)
        best = np.clip(best, self.lower, self.upper)
        return float(((slopes + curvature * best / 2) * best).sum())


def _transposed_product(matrix: sparse.csr_array, vector: Floats) -> Floats:
    weights = matrix.data * vector.repeat(matrix.indptr[1:] - matrix.indptr[:-1])
    return np.bincount(matrix.indices, weights, matrix.shape[1]).astype(float, copy=False)


Entries = tuple[Ints, Ints | int, Floats | float]


def assemble(shape: tuple[int, int], *entries: Entries) -> sparse.csr_array:
    """A sparse matrix from (rows, columns, values) triples, whose last two broadcast to the first.

    No position may repeat. Within a row, entries keep the order given.
    """
    total = sum(triple[0].size for triple in entries)
    rows, columns, values = np.empty(total, np.int32), np.empty(total, np.int32), np.empty(total)
    wholes: tuple[np.ndarray, ...] = rows, columns, values
    start = 0
    for triple in entries:
        end = start + triple[0].size
        for whole, piece in zip(wholes, triple, strict=True):
            whole[start:end].reshape(triple[0].shape)[...] = piece
        start = end
    kept = values.nonzero()[0]
    kept = kept[rows[kept].argsort(kind="stable")]
    starts = np.zeros(shape[0] + 1, np.int32)
    starts[1:] = np.bincount(rows[kept], minlength=shape[0]).cumsum()
    return sparse.csr_array((values[kept], columns[kept], starts), shape)
