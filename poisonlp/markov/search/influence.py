"""How a change at one cell spreads back through the values, as a compiled loop."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.jit import inner_kernel, kernel

# Changes above a threshold are passed back. It falls by this factor whenever none is left, down to the least.
_FINER, _LEAST_THRESHOLD = 0.25, 1e-9


class Compressed(NamedTuple):
    """A sparse matrix, by rows or by columns."""

    data: Floats
    indices: Ints
    start: Ints

    @staticmethod
    def of(matrix: sparse.csr_array | sparse.csc_array) -> "Compressed":
        return Compressed(
            matrix.data.astype(float), matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
        )


def influences(
    direct: sparse.csr_array,
    readers: sparse.csr_array,
    following: sparse.csr_array,
    seeds: sparse.csr_array,
    work: int,
) -> sparse.csc_array:
    """The large entries of direct + readers @ inv(I - following) @ seeds, within this much work a column."""
    by_column = [Compressed.of(each.tocsc()) for each in (direct, readers, following, seeds)]
    found = _influences(*by_column, direct.shape[0], work)  # type: ignore[call-arg, arg-type]
    return sparse.csc_array(tuple(found), direct.shape)


@kernel
def _influences(
    direct: Compressed, readers: Compressed, following: Compressed, seeds: Compressed, rows: int, work: int
) -> Compressed:
    values, columns = len(following.start) - 1, len(seeds.start) - 1
    passed, waiting, sums = np.zeros(values), np.zeros(values), np.zeros(rows)
    reached, reached_by = np.empty(values, np.int64), np.full(values, -1)
    read, read_by = np.empty(rows, np.int64), np.full(rows, -1)
    data = np.empty(rows)
    indices = np.empty(rows, np.int64)
    start = np.zeros(columns + 1, np.int64)
    for column in range(columns):
        count = _add(seeds, column, 1.0, waiting, reached, reached_by, column, 0)
        threshold, spent = _FINER, 0
        while spent < work and threshold > _LEAST_THRESHOLD:
            place, spent_before = 0, spent
            while place < count and spent < work:
                value = reached[place]
                change = waiting[value]
                place += 1
                if abs(change) > threshold:
                    passed[value] += change
                    waiting[value] = 0
                    count = _add(following, value, change, waiting, reached, reached_by, column, count)
                    spent += 1 + following.start[value + 1] - following.start[value]
            if spent == spent_before:
                threshold *= _FINER

        found = _add(direct, column, 1.0, sums, read, read_by, column, 0)
        for value in reached[:count]:
            if passed[value]:
                change = passed[value] + waiting[value]
                found = _add(readers, value, change, sums, read, read_by, column, found)
            passed[value] = waiting[value] = 0

        end = start[column]
        if end + found > len(data):
            data, indices = np.concatenate((data, data)), np.concatenate((indices, indices))
        for row in read[:found]:
            if abs(sums[row]) > threshold:
                data[end], indices[end] = sums[row], row
                end += 1
            sums[row] = 0
        start[column + 1] = end
    return Compressed(data[: start[-1]], indices[: start[-1]], start)


@inner_kernel
def _add(
    matrix: Compressed,
    column: int,
    factor: float,
    sums: Floats,
    listed: Ints,
    marks: Ints,
    mark: int,
    count: int,
) -> int:
    """Add a multiple of the column to the sums. Entries that lack the mark get it, and join the list."""
    for entry in range(matrix.start[column], matrix.start[column + 1]):
        row = matrix.indices[entry]
        sums[row] += factor * matrix.data[entry]
        if marks[row] != mark:
            marks[row], listed[count] = mark, row
            count += 1
    return count
