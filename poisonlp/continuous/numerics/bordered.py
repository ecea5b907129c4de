"""A game's matrix with a row and a column for the price of each linear constraint."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.continuous.numerics.matrices import Dense, Matrix, RankOne, Table, by_row, dense, rescaled
from poisonlp.continuous.tolerances import POLISHED

FEW_ROWS = 50  # up to here, a solve for each row beats one sparse factorisation
SMALL = 150  # up to here, one dense factorisation beats both


@dataclass(frozen=True, eq=False)
class Bordered(Matrix):
    """[[inner, aboveᵀ], [below, diag(corner)]]. `above` and `below` are (rows, inner.size).

    price_scale: about how far a unit of each price moves its row, which stands in for the zero diagonal.
    """

    inner: Matrix
    above: Table
    below: Table
    corner: Floats
    price_scale: Floats

    @staticmethod
    def around(inner: Matrix, rows: Table) -> "Bordered":
        """The curvature of the field (v - Aᵀλ, Ax - b), for the rows A."""
        moved = (rows * rows) @ (1 / inner.row_scale)
        moved[moved == 0] = 1
        return Bordered(inner, rows, -rows, np.zeros(len(moved)), moved)

    def _halves(self, values: Floats) -> tuple[Floats, Floats]:
        first = self.inner.size
        return values[:first], values[first:]

    @property
    def size(self) -> int:
        return self.inner.size + len(self.corner)

    @cached_property
    def diagonal(self) -> Floats:
        return np.concatenate([self.inner.diagonal, self.corner])

    @cached_property
    def row_scale(self) -> Floats:
        return np.concatenate([self.inner.row_scale, self.price_scale])

    @property
    def T(self) -> Matrix:
        return Bordered(self.inner.T, self.below, self.above, self.corner, self.price_scale)

    @cached_property
    def entries(self) -> Floats:
        return self.toarray()

    @property
    def _is_small_and_dense(self) -> bool:
        """Then one product with the whole is quicker than one with each part."""
        return isinstance(self.inner, Dense) and self.size <= SMALL

    def __matmul__(self, z: Floats) -> Floats:
        if self._is_small_and_dense:
            return self.entries @ z
        x, prices = self._halves(z)
        top = self.inner @ x + self.above.T @ prices
        return np.concatenate([top, self.below @ x + by_row(self.corner, z) * prices])

    def __abs__(self) -> Matrix:
        return Bordered(abs(self.inner), abs(self.above), abs(self.below), abs(self.corner), self.price_scale)

    def size_times(self, z: Floats) -> Floats:
        if self._is_small_and_dense:
            return np.abs(self.entries) @ z
        x, prices = self._halves(z)
        top = self.inner.size_times(x) + prices @ abs(self.above)
        return np.concatenate([top, abs(self.below) @ x + np.abs(self.corner) * prices])

    def toarray(self) -> Floats:
        first = self.inner.size
        entries = np.empty((self.size, self.size))
        entries[:first, :first] = self.inner.toarray()
        entries[:first, first:] = dense(self.above).T
        entries[first:, :first] = dense(self.below)
        entries[first:, first:] = np.diag(self.corner)
        return entries

    def scaled(self, rows: Floats, columns: Floats) -> Matrix:
        (x_rows, price_rows) = self._halves(rows)
        (x_columns, price_columns) = self._halves(columns)
        return Bordered(
            self.inner.scaled(x_rows, x_columns),
            rescaled(self.above, price_columns, x_rows),
            rescaled(self.below, price_rows, x_columns),
            price_rows * self.corner * price_columns,
            np.abs(price_rows * self.price_scale * price_columns),
        )

    def plus_diagonal(self, extra: Floats) -> Matrix:
        on_x, on_prices = self._halves(extra)
        inner = self.inner.plus_diagonal(on_x)
        # Stiffer actions answer less to a price.
        price_scale = Bordered.around(inner, self.above).price_scale
        return Bordered(inner, self.above, self.below, self.corner + on_prices, price_scale)

    def principal(self, keep: Bools | Ints) -> Matrix:
        kept = np.arange(self.size)[keep]
        x = kept[kept < self.inner.size]
        rows = kept[kept >= self.inner.size] - self.inner.size
        inner = self.inner.principal(x)
        if not rows.size:
            return inner
        above, below = self.above[rows][:, x], self.below[rows][:, x]
        return Bordered(inner, above, below, self.corner[rows], self.price_scale[rows])

    def solve(self, rhs: Floats) -> Floats:
        """Rows may repeat each other, so the corner is regularised. Refinement removes that error."""
        corner = self.corner + POLISHED * self.price_scale
        if self.size <= SMALL or isinstance(self.inner, Dense):
            entries = Bordered(self.inner, self.above, self.below, corner, self.price_scale).toarray()
            scale = self.row_scale**-0.5
            balanced = rescaled(entries, scale, scale)
            return by_row(scale, rhs) * np.linalg.solve(balanced, by_row(scale, rhs) * rhs)
        if len(corner) <= FEW_ROWS:
            return self._eliminate(corner, rhs)
        return self._factorise(corner, rhs)

    def _eliminate(self, corner: Floats, rhs: Floats) -> Floats:
        """Solve for the prices first, by the Schur complement."""
        top, bottom = self._halves(rhs)
        plain, per_price = self.inner.solve(top), self.inner.solve(dense(self.above).T)
        prices = np.linalg.solve(np.diag(corner) - self.below @ per_price, bottom - self.below @ plain)
        return np.concatenate([plain - per_price @ prices, prices])

    def _factorise(self, corner: Floats, rhs: Floats) -> Floats:
        from scipy.sparse import block_array, csr_array, diags_array
        from scipy.sparse.linalg import splu

        inner, above, below = self.inner, csr_array(self.above), csr_array(self.below)
        if isinstance(inner, RankOne):
            # The total is one more unknown, which keeps the matrix sparse.
            blocks = [
                [diags_array(inner.base), above.T, csr_array(inner.column[:, None])],
                [below, diags_array(corner), None],
                [csr_array(inner.row[None]), None, csr_array([[-1.0]])],
            ]
            rhs = np.concatenate([rhs, np.zeros_like(rhs[:1])])
        else:
            blocks = [[inner.entries, above.T], [below, diags_array(corner)]]
        try:
            return splu(block_array(blocks, format="csc")).solve(rhs)[: self.size]
        except RuntimeError as error:
            raise np.linalg.LinAlgError(str(error)) from error
