"""A plain sparse program, as general solvers take it."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.segments import sums_by

Entries = tuple[Ints, Ints | int, Floats | float]
"""Rows, columns and values. The last two broadcast to the first."""


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise cost·x + curvature·x²/2 subject to matrix @ x <= limit and lower <= x <= upper.

    The columns marked `integer` take whole values. The rows listed in `equalities` must meet their limit.
    """

    cost: Floats
    curvature: Floats
    matrix: sparse.csr_array
    limit: Floats
    lower: Floats
    upper: Floats
    integer: Bools
    equalities: Ints = field(default_factory=lambda: np.zeros(0, int), kw_only=True)


@dataclass(frozen=True, eq=False)
class Claim:
    """What a solver returned, which is not yet believed.

    duals: one for each row, >= 0 on inequalities. They may instead be a ray that shows infeasibility.
    bound: a branch-and-bound solver's own lower bound, which no duals can confirm.
    final: no other solver could do better in a time that anyone would wait.
    """

    point: Floats | None = None
    duals: Floats | None = None
    bound: float | None = None
    final: bool = False


def entries_of(matrix: sparse.csr_array, top: int = 0, left: int = 0) -> tuple[Ints, Ints, Floats]:
    """Its entries, as a block that starts at this row and column."""
    rows = np.arange(top, top + matrix.shape[0]).repeat(_lengths(matrix))
    return rows, matrix.indices + left, matrix.data


def weighted_rows(matrix: sparse.csr_array, weights: Floats) -> Floats:
    """weights @ matrix, without the transposed matrix that SciPy would build for it."""
    return sums_by(matrix.indices, matrix.data * weights.repeat(_lengths(matrix)), matrix.shape[1])


def _lengths(matrix: sparse.csr_array) -> Ints:
    return matrix.indptr[1:] - matrix.indptr[:-1]


def joined(*entries: Entries) -> tuple[Ints, Ints, Floats]:
    """As three flat arrays."""
    total = sum(triple[0].size for triple in entries)
    rows = np.empty(total, np.int32)
    columns = np.empty(total, np.int32)
    values = np.empty(total)
    start = 0
    for row, column, value in entries:
        span = slice(start, start + row.size)
        rows[span].reshape(row.shape)[...] = row
        columns[span].reshape(row.shape)[...] = column
        values[span].reshape(row.shape)[...] = value
        start = span.stop
    return rows, columns, values


def assemble(shape: tuple[int, int], *entries: Entries) -> sparse.csr_array:
    """A sparse matrix, without zeros. Entries at one position add up."""
    rows, columns, values = joined(*entries)
    # SciPy's own conversion from coordinates takes twice as long on a small matrix, in checks.
    order, starts = rows.argsort(kind="stable"), np.zeros(shape[0] + 1, np.int32)
    np.bincount(rows, minlength=shape[0]).cumsum(out=starts[1:])
    matrix = sparse.csr_array((values.take(order), columns.take(order), starts), shape)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
