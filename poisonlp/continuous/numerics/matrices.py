"""Square matrices that keep their structure, so that a large game never needs a dense n×n array."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.checks import floats
from poisonlp.continuous.inputs import require_moderate
from poisonlp.continuous.tolerances import DIFFERENCED, FLAT, ITERATED, POLISHED, ROUNDING, SOLVED
from poisonlp.errors import InputError

DENSE_SIZE = 400  # up to here, dense factorisations beat iterating

Table: TypeAlias = Any
"""A NumPy array or a SciPy sparse matrix; from a caller, also a list of rows. SciPy has no type for that."""


def by_row(values: Floats, like: Floats) -> Floats:
    """Shape one value per row to multiply a vector or a matrix."""
    return values if like.ndim == 1 else values[:, None]


def or_one(sizes: Floats) -> Floats:
    """Sizes that can be divided by: 1 stands in where there is none."""
    return np.where(sizes > 0, sizes, 1.0)


def largest_entries(table: Floats, axis: int) -> Floats:
    """A unit for each row (axis 1) or column (axis 0)."""
    return or_one(np.abs(table).max(axis=axis))


class Matrix(ABC):
    @property
    @abstractmethod
    def diagonal(self) -> Floats: ...

    @property
    @abstractmethod
    def T(self) -> "Matrix": ...

    @abstractmethod
    def __matmul__(self, x: Floats) -> Floats: ...

    @abstractmethod
    def __abs__(self) -> "Matrix":
        """At least the size of each entry."""

    @abstractmethod
    def toarray(self) -> Floats: ...

    @abstractmethod
    def scaled(self, rows: Floats, columns: Floats) -> "Matrix": ...

    @abstractmethod
    def plus_diagonal(self, extra: Floats) -> "Matrix": ...

    @abstractmethod
    def principal(self, keep: Bools | Ints) -> "Matrix": ...

    @abstractmethod
    def solve(self, rhs: Floats) -> Floats:
        """Raises LinAlgError, or returns values that are not finite, if the matrix is singular."""

    @property
    def entries(self) -> Table:
        """A NumPy or SciPy matrix."""
        return self.toarray()

    @property
    @abstractmethod
    def size(self) -> int: ...

    @cached_property
    def row_scale(self) -> Floats:
        """A positive number per row that turns a gradient into a distance."""
        size = np.abs(self.diagonal)
        if np.count_nonzero(size) == len(size):
            return size
        # A row without curvature borrows the units of those that it meets.
        meets = abs(self) @ np.where(size > 0, size, np.inf) ** -0.5
        borrowed = np.where(meets > 0, meets**2, abs(self) @ np.ones(self.size))
        return np.where(size > 0, size, or_one(borrowed))

    def size_times(self, x: Floats) -> Floats:
        """abs(self) @ x, for a vector."""
        return self._sizes @ x

    @cached_property
    def _sizes(self) -> "Matrix":
        return abs(self)

    def solve_on(self, free: Bools, rhs: Floats) -> Floats:
        """Solve on the free rows and columns, and leave zeros elsewhere."""
        if free.all():
            return self.solve(rhs)
        solution = np.zeros_like(rhs)
        if free.any():
            solution[free] = self.principal(free).solve(rhs[free])
        return solution

    def refined_solve_on(self, free: Bools, rhs: Floats) -> Floats:
        """One step of refinement makes each row accurate on its own scale, whatever the others' units."""
        solution = self.solve_on(free, rhs)
        return solution + self.solve_on(free, rhs - self @ solution)

    def weighted(self, weights: Floats | None) -> "Matrix":
        """Each row times its weight."""
        return self if weights is None else self.scaled(weights, np.ones(self.size))

    def is_symmetric(self) -> bool:
        entries = self.balanced().entries
        return bool(abs(entries - entries.T).max() <= POLISHED * abs(entries).max())

    def symmetric_part(self) -> "Matrix":
        return Dense((self.entries + self.entries.T) / 2)

    def own_blocks(self, owner: Ints) -> "Matrix":
        """The entries whose row and column belong to the same player."""
        if owner[-1] == self.size - 1:
            return RankOne(self.diagonal, np.zeros(self.size), np.zeros(self.size))
        return self.masked(owner)

    def masked(self, owner: Ints) -> "Matrix":
        return Dense(np.where(owner[:, None] == owner, self.toarray(), 0.0))

    def balanced(self) -> "Matrix":
        """The congruent matrix with a unit diagonal, whose eigenvalues do not depend on units."""
        scale = self.row_scale**-0.5
        return self.scaled(scale, scale)

    def least_eigenvalue(self) -> float:
        """Of the symmetric part."""
        entries = self.toarray()
        return float(np.linalg.eigvalsh(entries + entries.T)[0] / 2)

    def definiteness(self) -> int:
        """1 if the symmetric part is positive definite, 0 if only semidefinite, else -1."""
        least = self.balanced().least_eigenvalue()
        if abs(least) <= FLAT:
            return 0
        return 1 if least > 0 else -1

    def norm(self) -> float:
        """The spectral norm; to about four digits above DENSE_SIZE."""
        if self.size <= DENSE_SIZE:
            return float(np.linalg.norm(self.toarray(), 2))
        unit, transpose = self.row_scale.max(), self.T
        return float(unit * _top_eigenvalue(lambda x: transpose @ (self @ x / unit) / unit, self.size) ** 0.5)


@dataclass(frozen=True, eq=False)
class RankOne(Matrix):
    """diag(base) + outer(column, row): players who meet only through a total."""

    base: Floats
    column: Floats
    row: Floats

    @property
    def size(self) -> int:
        return len(self.base)

    @cached_property
    def diagonal(self) -> Floats:
        return self.base + self.column * self.row

    @property
    def T(self) -> Matrix:
        return RankOne(self.base, self.row, self.column)

    def __matmul__(self, x: Floats) -> Floats:
        if x.ndim == 1 and len(x) <= DENSE_SIZE:
            return self.base * x + self.column * self.row.dot(x)
        # Pairwise summation keeps a total over millions of players accurate.
        return by_row(self.base, x) * x + by_row(self.column, x) * (by_row(self.row, x) * x).sum(axis=0)

    def __abs__(self) -> Matrix:
        return RankOne(np.abs(self.base), np.abs(self.column), np.abs(self.row))

    def size_times(self, x: Floats) -> Floats:
        return np.abs(self.base) * x + np.abs(self.column) * np.abs(self.row).dot(x)

    def toarray(self) -> Floats:
        return np.diag(self.base) + np.outer(self.column, self.row)

    def scaled(self, rows: Floats, columns: Floats) -> Matrix:
        return RankOne(rows * self.base * columns, rows * self.column, self.row * columns)

    def plus_diagonal(self, extra: Floats) -> Matrix:
        return RankOne(self.base + extra, self.column, self.row)

    def principal(self, keep: Bools | Ints) -> Matrix:
        return RankOne(self.base[keep], self.column[keep], self.row[keep])

    def solve(self, rhs: Floats) -> Floats:
        plain, spread = rhs / by_row(self.base, rhs), self.column / self.base
        return plain - by_row(spread, rhs) * (self.row @ plain / (1 + self.row @ spread))

    def is_symmetric(self) -> bool:
        # Then the column is a multiple of the row.
        mismatch = self.column * (self.row @ self.row) - self.row * (self.column @ self.row)
        return bool((np.abs(mismatch) <= POLISHED * np.abs(self.column) * (self.row @ self.row)).all())

    def symmetric_part(self) -> Matrix:
        return self if self.is_symmetric() else super().symmetric_part()

    def least_eigenvalue(self) -> float:
        """Above DENSE_SIZE, the answer is capped at the least entry of `base`."""
        if self.size <= DENSE_SIZE:
            return super().least_eigenvalue()
        high = float(self.base.min())
        spread = np.linalg.norm(self.column) * np.linalg.norm(self.row) - self.column @ self.row
        low = high - float(spread) / 2
        while high - low > DIFFERENCED * max(abs(high), abs(low)):
            middle = (low + high) / 2
            if not low < middle < high:
                break
            # I + (abᵀ + baᵀ)/2 is definite exactly when 2 + a·b > |a||b|.
            root = np.sqrt(self.base - middle)
            a, b = self.column / root, self.row / root
            low, high = (middle, high) if 2 + a @ b > np.sqrt((a @ a) * (b @ b)) else (low, middle)
        return float(high)


@dataclass(frozen=True, eq=False)
class _Stored(Matrix):
    stored: Table

    @property
    def entries(self) -> Table:
        return self.stored

    @property
    def size(self) -> int:
        return self.stored.shape[0]

    @cached_property
    def diagonal(self) -> Floats:
        return self.entries.diagonal()

    @property
    def T(self) -> Matrix:
        return type(self)(self.entries.T)

    def __matmul__(self, x: Floats) -> Floats:
        return self.entries @ x

    def __abs__(self) -> Matrix:
        return type(self)(abs(self.entries))

    def principal(self, keep: Bools | Ints) -> Matrix:
        return type(self)(self.entries[keep][:, keep])


class Dense(_Stored):
    def toarray(self) -> Floats:
        return self.entries

    def scaled(self, rows: Floats, columns: Floats) -> Matrix:
        return Dense(rescaled(self.entries, rows, columns))

    def plus_diagonal(self, extra: Floats) -> Matrix:
        return Dense(self.entries + np.diag(extra))

    def solve(self, rhs: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self.entries, rhs), float)

    def definiteness(self) -> int:
        symmetric = np.add(self.entries, self.entries.T, order="C")
        symmetric.ravel()[:: self.size + 1] -= 2 * FLAT * self.row_scale
        try:
            np.linalg.cholesky(symmetric.T)  # LAPACK's own order
        except np.linalg.LinAlgError:
            return super().definiteness()
        return 1


class Sparse(_Stored):
    def toarray(self) -> Floats:
        return self.entries.toarray()

    def scaled(self, rows: Floats, columns: Floats) -> Matrix:
        return Sparse(rescaled(self.entries, rows, columns))

    def plus_diagonal(self, extra: Floats) -> Matrix:
        from scipy.sparse import diags_array

        return Sparse((self.entries + diags_array(extra)).tocsr())

    def symmetric_part(self) -> Matrix:
        return Sparse((self.entries + self.entries.T).tocsr() / 2)

    def masked(self, owner: Ints) -> Matrix:
        blocks = self.entries.tocoo(copy=True)
        blocks.data[owner[blocks.row] != owner[blocks.col]] = 0
        blocks.eliminate_zeros()
        return Sparse(blocks.tocsr())

    def solve(self, rhs: Floats) -> Floats:
        # One factorisation serves all columns, so many of them justify a larger one.
        if self.size <= DENSE_SIZE * min(rhs[0].size, 500) ** (1 / 3):
            return Dense(self.toarray()).solve(rhs)
        # Factors of a graph with no small cuts are dense, so iterate.
        balanced, scale = self.balanced(), by_row(self.row_scale**-0.5, rhs)
        return scale * np.apply_along_axis(_iterate, 0, scale * rhs, balanced)

    def least_eigenvalue(self) -> float:
        """To about four digits of the matrix's norm above DENSE_SIZE."""
        if self.size <= DENSE_SIZE:
            return super().least_eigenvalue()
        unit = self.row_scale.max()
        symmetric = (self.entries + self.entries.T).tocsr() / (2 * unit)
        return float(unit * (2 - _top_eigenvalue(lambda x: 2 * x - symmetric @ x, self.size)))

    def definiteness(self) -> int:
        reach = abs(self.entries + self.entries.T).sum(axis=1)
        return 1 if (reach < (4 - FLAT) * self.diagonal).all() else super().definiteness()


def _iterate(rhs: Floats, matrix: Matrix) -> Floats:
    from scipy.sparse.linalg import bicgstab, gcrotmk

    unit = np.abs(rhs).max() or 1.0
    solution, failed = bicgstab(matrix.entries, rhs / unit, rtol=10 * ROUNDING, maxiter=2000)
    if failed or not np.linalg.norm(matrix @ solution - rhs / unit) <= SOLVED * np.linalg.norm(rhs / unit):
        # BiCGSTAB is quick but breaks down on strongly asymmetric games.
        solution, failed = gcrotmk(matrix.entries, rhs / unit, rtol=10 * POLISHED, maxiter=300)
    if failed:
        raise np.linalg.LinAlgError("the iterative solver did not converge")
    return unit * solution


def _top_eigenvalue(product: Callable[[Floats], Floats], size: int) -> float:
    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

    operator = LinearOperator((size, size), product, dtype=float)
    start = 0.5 + np.random.default_rng(0).random(size)
    try:
        return float(eigsh(operator, 1, which="LA", v0=start, tol=ITERATED, return_eigenvectors=False)[0])
    except ArpackNoConvergence as error:
        raise InputError("the game's extreme eigenvalue could not be computed") from error


def as_table(name: str, values: Table) -> Table:
    """A private copy of a NumPy or SciPy matrix."""
    if not hasattr(values, "tocsr"):
        try:
            table = floats(name, values)
        except InputError as error:
            raise InputError(f"{name} must be a table of numbers, with rows of one length") from error
        require_moderate(name, table)
        return table
    from scipy.sparse import csr_array

    table = csr_array(values, dtype=float, copy=True)
    require_moderate(f"{name}.data", table.data)
    return table


def as_matrix(name: str, values: Table) -> Dense | Sparse:
    """The same, of a square one."""
    table = as_table(name, values)
    if table.ndim != 2 or table.shape[0] != table.shape[1] or not table.shape[0]:
        raise InputError(f"{name} must be a square table of numbers, but its shape is {table.shape}")
    return Dense(table) if isinstance(table, np.ndarray) else Sparse(table)


def dense(table: Table) -> Floats:
    return table if isinstance(table, np.ndarray) else table.toarray()


def rescaled(table: Table, rows: Floats, columns: Floats) -> Table:
    """diag(rows) @ table @ diag(columns), as sparse as it was."""
    if isinstance(table, np.ndarray):
        return rows[:, None] * table * columns
    scaled = table.tocsr(copy=True)
    scaled.data = np.repeat(rows, np.diff(scaled.indptr)) * scaled.data * columns[scaled.indices]
    return scaled
