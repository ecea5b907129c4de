"""Linear constraints on the actions: A x <= b in the first rows, and A x = b in the rest."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.checks import listing
from poisonlp.continuous.inputs import vector
from poisonlp.continuous.numerics.matrices import Table, as_table, or_one, rescaled
from poisonlp.continuous.tolerances import DEPENDENT, POLISHED, SOLVED
from poisonlp.errors import InputError

Rows: TypeAlias = tuple[Table, ArrayLike]
"""(matrix, limits), as a caller gives them."""

MOST_TRIMMED_ROWS = 50  # finding a least set of clashing rows takes an LP for each


@dataclass(frozen=True, eq=False)
class Constraints:
    matrix: Table  # (count, size)
    limits: Floats  # (count,)
    inequalities: int

    @staticmethod
    def of(constraints: Rows | None, equalities: Rows | None, size: int) -> "Constraints":
        given = {"constraints": constraints, "equalities": equalities}
        parts = {name: _checked(name, rows, size) for name, rows in given.items() if rows is not None}
        if not parts:
            return Constraints(np.zeros((0, size)), np.zeros(0), 0)
        inequalities = len(parts["constraints"][1]) if "constraints" in parts else 0
        matrices, limits = zip(*parts.values(), strict=True)
        if len(parts) == 1:
            return Constraints(matrices[0], limits[0], inequalities)
        if all(isinstance(matrix, np.ndarray) for matrix in matrices):
            return Constraints(np.vstack(matrices), np.concatenate(limits), inequalities)
        from scipy.sparse import csr_array, vstack

        return Constraints(vstack([*map(csr_array, matrices)], "csr"), np.concatenate(limits), inequalities)

    @property
    def count(self) -> int:
        return len(self.limits)

    @property
    def is_equality(self) -> Bools:
        return np.arange(self.count) >= self.inequalities

    @cached_property
    def price_floor(self) -> Floats:
        """An equality's price may have either sign."""
        floor = np.zeros(self.count)
        floor[self.inequalities :] = -np.inf
        floor.flags.writeable = False  # it is shared, and a change would alter the game
        return floor

    def subset(self, rows: Ints) -> "Constraints":
        """These rows, given in rising order."""
        return Constraints(self.matrix[rows], self.limits[rows], int((rows < self.inequalities).sum()))

    def name(self, row: int) -> str:
        if row < self.inequalities:
            return f"constraints row {row + 1}"
        return f"equalities row {row - self.inequalities + 1}"

    def names(self, rows: Ints) -> str:
        return listing([self.name(row) for row in rows], 10)

    def are_shared(self, owner: Ints) -> bool:
        """Whether some row ties two players together."""
        rows, columns = self.matrix.nonzero()
        return bool(((np.diff(rows) == 0) & (np.diff(owner[columns]) != 0)).any())

    def per_row(self, values: Floats) -> Floats:
        """The mean of one value a coordinate, over the coordinates that each row holds."""
        held = abs(self.matrix) @ np.ones(len(values))
        return np.divide(abs(self.matrix) @ values, held, out=np.ones(self.count), where=held > 0)

    def slack(self, x: Floats) -> Floats:
        return self.limits - self.matrix @ x

    def terms(self, x: Floats) -> Floats:
        """The size of the numbers that make up each slack."""
        return np.abs(self.limits) + abs(self.matrix) @ np.abs(x)

    def excess(self, x: Floats) -> Floats:
        """By how much x breaks each row."""
        slack = self.slack(x)
        return np.where(self.is_equality, np.abs(slack), np.maximum(-slack, 0))

    def cutting(self, lower: Floats, upper: Floats) -> Ints:
        """The rows that some point of the box breaks."""
        rows, columns = self.matrix.nonzero()
        values = np.ravel(self.matrix[rows, columns]) if rows.size else np.zeros(0)
        highest = np.bincount(rows, values * np.where(values > 0, upper[columns], lower[columns]), self.count)
        return np.flatnonzero(self.is_equality | (highest > self.limits))

    def require_feasible(self, lower: Floats, upper: Floats) -> None:
        """Refuse rows that are proven to leave no action, and name a set that does so alone."""
        if not self.excess(np.clip(0.0, lower, upper)).any():
            return
        clash = self.clash(np.arange(self.count), lower, upper)
        if clash is None:
            return
        if len(clash) <= MOST_TRIMMED_ROWS:
            for row in clash:
                fewer = self.clash(clash[clash != row], lower, upper)
                clash = clash if fewer is None else fewer
        together = "cannot hold" if len(clash) == 1 else "cannot all hold"
        raise InputError(
            f"no action is feasible: {self.names(clash)} {together} within the bounds (rows count from 1)"
        )

    def clash(self, rows: Ints, lower: Floats, upper: Floats) -> Ints | None:
        """Those of these rows that have a sum which no point of the box meets, by Farkas's lemma."""
        if not rows.size:
            return None
        matrix, limits = self.matrix[rows], self.limits[rows]
        prices = _least_excess_prices(matrix, limits, self.is_equality[rows], lower, upper)
        # The proof: the priced rows add up to one, and even the best corner of the box breaks it.
        slopes, sizes = matrix.T @ prices, abs(matrix).T @ np.abs(prices)
        slopes[np.abs(slopes) <= POLISHED * sizes] = 0
        corner = np.where(slopes == 0, 0, np.where(slopes > 0, lower, upper))
        rounding = POLISHED * (sizes @ np.abs(corner) + np.abs(prices) @ np.abs(limits))
        return rows[prices != 0] if slopes @ corner - prices @ limits > rounding else None


def independent_rows(matrix: Floats, columns: Bools, tolerance: float = DEPENDENT) -> Ints:
    """As many rows as are independent on these columns, beside their sizes on all of them."""
    from scipy.linalg import qr

    sizes = np.linalg.norm(matrix, axis=1, keepdims=True)
    if not columns.any() or not len(matrix):
        return np.zeros(0, int)
    triangle, order = qr((matrix / or_one(sizes))[:, columns].T, mode="r", pivoting=True)
    return np.sort(order[: np.count_nonzero(np.abs(triangle.diagonal()) > tolerance)])


def _checked(name: str, rows: Rows, size: int) -> tuple[Table, Floats]:
    try:
        given, limits = rows
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a pair (matrix, limits)") from error
    matrix = as_table(f"{name}: matrix", given)
    if matrix.ndim == 1:
        matrix = as_table(name, matrix.reshape(1, -1))
    if matrix.ndim != 2 or matrix.shape[1] != size:
        raise InputError(
            f"{name}: matrix needs rows of {size} numbers, one per coordinate, not the shape {matrix.shape}"
        )
    if not matrix.shape[0] and not np.size(limits):
        return matrix, np.zeros(0)
    return matrix, vector(f"{name}: limits", limits, matrix.shape[0], spread=True)


def _least_excess_prices(
    matrix: Table, limits: Floats, equality: Bools, lower: Floats, upper: Floats
) -> Floats:
    """The duals of the LP that breaks the rows least, in units that suit the solver's tolerances."""
    from scipy.optimize import linprog
    from scipy.sparse import csr_array, hstack, vstack

    row_scale, lengths = _equilibrated(csr_array(matrix), limits, lower, upper)
    scaled = rescaled(csr_array(matrix), row_scale, lengths)
    both = vstack([scaled, -scaled[equality]])
    sides = np.concatenate([row_scale * limits, -(row_scale * limits)[equality]])
    answer = linprog(
        np.append(np.zeros(len(lower)), 1),
        hstack([both, -np.ones((len(sides), 1))]),
        sides,
        bounds=np.column_stack([np.append(lower / lengths, 0), np.append(upper / lengths, np.inf)]),
        options={"primal_feasibility_tolerance": SOLVED / 10, "dual_feasibility_tolerance": SOLVED / 10},
    )
    if answer.x is None:
        return np.zeros(len(limits))
    duals = np.maximum(-answer.ineqlin.marginals, 0)
    prices = duals[: len(limits)]
    prices[equality] -= duals[len(limits) :]
    return row_scale * prices


def _equilibrated(matrix: Table, limits: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """A factor for each row and a length for each column that bring the numbers near 1, in least squares."""
    entries = matrix.tocoo()
    kept = entries.data != 0
    rows = entries.row[kept]
    columns = entries.col[kept]
    logs = np.log(np.abs(entries.data[kept]))
    # A limit is a number of its row, and a bound that keeps x away from zero is one of its column.
    nearest = np.abs(np.clip(0.0, lower, upper))
    limit_logs = np.log(or_one(np.abs(limits)))
    bound_logs = np.log(or_one(nearest))
    in_row = np.maximum(np.bincount(rows, minlength=len(limits)) + np.abs(np.sign(limits)), 1)
    in_column = np.maximum(np.bincount(columns, minlength=len(lower)) + np.sign(nearest), 1)
    row_logs, column_logs = np.zeros(len(limits)), np.zeros(len(lower))
    for _ in range(50):
        row_logs = -(np.bincount(rows, logs + column_logs[columns], len(limits)) + limit_logs) / in_row
        column_logs = (bound_logs - np.bincount(columns, logs + row_logs[rows], len(lower))) / in_column
    return np.exp(row_logs), np.exp(column_logs)
