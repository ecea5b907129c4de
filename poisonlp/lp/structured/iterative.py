"""The reduced system of a program with large, sparse blocks: conjugate gradients on an incomplete factor.

An exact factor of a grid's matrix is dense within each block, whatever the ordering. The incomplete one
is Kaporin's second-order form: small entries go to a remainder R that is used in updates, except as R·R',
and tiny ones move to the diagonal, so it cannot break down. Weights span twenty orders of magnitude, so
"small" is judged against each variable's spread, the root of the inverse's diagonal, which is sampled.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.jit import kernel, unsigned
from poisonlp.lp.structured.addresses import Panels, find_addresses
from poisonlp.lp.structured.elimination import Factors
from poisonlp.lp.structured.layout import Indices, Layout, Lists, sort_few
from poisonlp.lp.structured.schur import assemble_schur
from poisonlp.lp.structured.symbolic import adjacency
from poisonlp.lp.watch import Watch

MAX_STEPS = 400
ENTRIES_PER_VARIABLE = 400
_SAMPLES = 6
# One sparse operation takes as long as this many dense ones.
_SPARSE_WORK = 100


class _Factor(NamedTuple):
    """By columns; index 0 of each array is L below its diagonal, and index 1 is R."""

    start: Ints
    row: Indices
    value: Floats
    diagonal: Floats


class IterativeSystem:
    """The matrix is stored by columns, as panels of width 1."""

    def __init__(self, layout: Layout, support: Lists, watch: Watch) -> None:
        size, graph = layout.shared, adjacency(support, layout.shared)
        # A variable that touches a whole step goes last, where it causes no fill.
        degrees = np.diff(graph.indptr)
        self.order = (degrees > 10 * np.median(degrees)).argsort(kind="stable")
        lower = sparse.tril(graph[self.order][:, self.order], format="csc")
        lower.sort_indices()
        self.start = lower.indptr.astype(np.uint32)
        self.index = lower.indices.astype(np.uint32)
        columns = np.arange(size + 1, dtype=np.uint32)
        panels = Panels(columns, columns[:-1], Lists(self.start, self.index), lower.indptr.astype(np.int64))
        rank = self.order.argsort().astype(np.uint32)
        self.addresses = find_addresses(layout, support, rank, panels)
        self.layout, self.watch = layout, watch
        room = 2, max(ENTRIES_PER_VARIABLE * size, 2 * lower.nnz)
        self.factor = _Factor(
            np.zeros((2, size + 1), np.int64), np.empty(room, np.uint32), np.empty(room), np.empty(size)
        )
        self.values = np.empty(lower.nnz)
        self.spread = np.empty(0)
        self.guess = np.zeros(size)
        self.threshold, self.random = 3e-2, np.random.default_rng(0)
        self.steps, self.factor_work = 0, 1

    @property
    def work(self) -> float:
        """Of the last factor and the solves with it, in dense operations."""
        return _SPARSE_WORK * (self.factor_work + 2 * self._solving_work)

    @property
    def _solving_work(self) -> int:
        return self.steps * (len(self.values) + int(self.factor.start[0, -1]))

    def factorise(self, factors: Factors, regularisation: float, shift: float, precision: type) -> bool:
        assemble_schur(self.layout, factors, self.addresses, regularisation, self.values)
        self.values[self.start[:-1]] *= 1 + shift
        if self.spread.size:
            samples = self.random.standard_normal((_SAMPLES, len(self.guess)))
            for sample in samples:
                _backward(self.factor, sample)
            self.spread = np.maximum(np.sqrt((samples**2).mean(axis=0)), self.spread)
        else:
            self.spread = self.values[self.start[:-1]] ** -0.5
        # A finer factor saves steps, so the threshold moves to balance the two kinds of work.
        balance = self._solving_work / self.factor_work
        finer = balance > 2 or self.steps > 2 * MAX_STEPS
        self.threshold = min(self.threshold * (0.3 if finer else 2 if balance < 0.5 else 1), 3e-2)
        matrix = self.start, self.index, self.values
        while not (work := _incomplete_cholesky(*matrix, self.spread, self.threshold, self.factor)):
            self.threshold *= 3
            if self.watch.expired or self.threshold > 1:
                return False
        self.factor_work, self.steps, self.guess[:], self.spread[:] = work, 0, 0, 0
        return True

    def solve(self, vector: Floats, energy: float, imbalance: float) -> None:
        """Overwrite the vector with a solution, to this energy of the error and L1 norm of the residual."""
        x, right = self.guess, vector[self.order]
        residual = right - self._product(x)
        direction, previous = np.zeros(len(x)), 1.0
        for _ in range(MAX_STEPS):
            smoothed = residual.copy()
            _forward(self.factor, smoothed)
            current = float(smoothed @ smoothed)
            if (
                (current <= energy and np.abs(residual).sum() <= imbalance)
                or self.watch.expired
                or not current
            ):
                break
            _backward(self.factor, smoothed)
            direction = smoothed + current / previous * direction
            image = self._product(direction)
            length, previous = current / (direction @ image), current
            x += length * direction
            residual -= length * image
            self.steps += 1
        vector[self.order] = x
        # The factor is stiffer than the matrix, so its samples miss the softest modes. Solutions show them.
        self.spread = np.maximum(self.spread, np.abs(x) * np.sqrt(len(x) / (abs(x @ right) + 1e-300)))

    def _product(self, vector: Floats) -> Floats:
        return _symmetric_product(self.start, self.index, self.values, vector)


@kernel
def _incomplete_cholesky(
    start: Indices, index: Indices, values: Floats, spread: Floats, threshold: float, factor: _Factor
) -> int:
    """Left-looking: each earlier column is chained to the next row that it reaches.

    Returns the operations spent, or 0 if the factor ran out of room.
    """
    work = len(values)
    size, starts, rows, entries = len(spread), factor.start, factor.row, factor.value
    cursor = np.zeros((2, size), np.int64)
    first = np.full((2, size), -1)
    following = np.full((2, size), -1)
    column, moved = np.zeros(size), np.zeros(size)
    marked = np.zeros(size, np.bool_)
    reached = np.empty(size + 1, np.uint32)
    large = 2 * np.sqrt(threshold)
    # R is closed up long before its room runs out, since memory that is never touched costs nothing.
    reach = rows.shape[1] // 16
    for j in range(size):
        count, pivot = 0, values[start[j]] + moved[j]
        for p in range(start[j] + 1, start[j + 1]):
            column[index[p]], marked[index[p]], reached[count] = values[p], True, index[p]
            count += 1
        for half in range(2):
            k = first[half, j]
            while k >= 0:
                after, multiplier = following[half, k], entries[half, cursor[half, k]]
                cursor[half, k] += 1
                if half == 0:
                    pivot -= multiplier * multiplier
                if cursor[half, k] < starts[half, k + 1]:
                    row = rows[half, cursor[half, k]]
                    following[half, k], first[half, row] = first[half, row], k
                for other in range(2 - half):
                    work += starts[other, k + 1] - cursor[other, k]
                    for q in range(unsigned(cursor[other, k]), unsigned(starts[other, k + 1])):
                        row = reached[count] = rows[other, q]
                        column[row] -= multiplier * entries[other, q]
                        count += not marked[row]
                        marked[row] = True
                k = after
        kept = 0
        for position in range(count):
            row = reached[position]
            marked[row], weight = False, abs(column[row])
            if weight * spread[row] * spread[j] < threshold:
                pivot += weight * spread[row] / spread[j]
                moved[row] += weight * spread[j] / spread[row]
                column[row] = 0.0
            else:
                reached[kept] = row
                kept += 1
        if starts[1, j] + kept > reach:
            _discard_spent(starts[1], cursor[1, :j], rows[1], entries[1])
            if starts[1, j] > 0.8 * rows.shape[1]:
                return 0
            reach = min(max(2 * starts[1, j], reach), rows.shape[1])
        if max(starts[0, j], starts[1, j]) + kept > rows.shape[1]:
            return 0
        sort_few(reached[:kept])
        # Only rounding can cancel a pivot.
        pivot = factor.diagonal[j] = np.sqrt(max(pivot, 1e-15 * values[start[j]]))
        starts[0, j + 1], starts[1, j + 1] = starts[0, j], starts[1, j]
        for position in range(kept):
            row = reached[position]
            entry, column[row] = column[row] / pivot, 0.0
            half = int(abs(entry) * spread[row] < large)
            rows[half, starts[half, j + 1]], entries[half, starts[half, j + 1]] = row, entry
            starts[half, j + 1] += 1
        for half in range(2):
            cursor[half, j] = starts[half, j]
            if starts[half, j] < starts[half, j + 1]:
                row = rows[half, starts[half, j]]
                following[half, j], first[half, row] = first[half, row], j
    return work


@kernel
def _discard_spent(starts: Ints, cursors: Ints, rows: Indices, entries: Floats) -> None:
    """Close up R. Its entries in rows that are already done are never read again."""
    free = 0
    for k in range(len(cursors)):
        live, cursors[k] = cursors[k], free
        for p in range(live, starts[k + 1]):
            rows[free], entries[free] = rows[p], entries[p]
            free += 1
        starts[k + 1] = free


@kernel
def _forward(factor: _Factor, vector: Floats) -> None:
    start, index, value = factor.start[0], factor.row[0], factor.value[0]
    for j in range(len(vector)):
        solved = vector[j] = vector[j] / factor.diagonal[j]
        for p in range(unsigned(start[j]), unsigned(start[j + 1])):
            vector[index[p]] -= value[p] * solved


@kernel
def _backward(factor: _Factor, vector: Floats) -> None:
    start, index, value = factor.start[0], factor.row[0], factor.value[0]
    for j in range(len(vector) - 1, -1, -1):
        total = vector[j]
        for p in range(unsigned(start[j]), unsigned(start[j + 1])):
            total -= value[p] * vector[index[p]]
        vector[j] = total / factor.diagonal[j]


@kernel
def _symmetric_product(start: Indices, index: Indices, values: Floats, vector: Floats) -> Floats:
    out = np.zeros(len(vector))
    for j in range(len(vector)):
        own = vector[j]
        total = values[start[j]] * own
        for p in range(start[j] + 1, start[j + 1]):
            total += values[p] * vector[index[p]]
            out[index[p]] += values[p] * own
        out[j] += total
    return out
