"""A robust program arranged for the structured solver's kernels.

Variables are x, a θ for every term up to the last curved one, and the w. Inequalities, each with a slack
and a dual, are the rows (sorted by group), the hinges, w >= 0, and the lower and upper bounds of x. A
column is a local variable or a term: something that enters rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.jit import kernel
from poisonlp.lp.robust import RobustProgram

# Unsigned indices spare compiled loops the test for negative ones.
Indices = NDArray[np.uint32]


class Rows(NamedTuple):
    """A sparse matrix, both compressed and as coordinates."""

    start: Indices
    row: Indices
    column: Indices
    value: Floats


class Layout(NamedTuple):
    """entries: rows by columns. spanning: by group, the columns that tie its rows together.

    support: by group, the shared variables that it touches. triangle, panel: where each group's factor,
    and its rows on its support, are stored.
    """

    cost: Floats
    curvature: Floats
    limit: Floats
    entries: Rows
    transposed: Rows
    linear: Rows
    hinged: Rows
    spare: Floats
    soft: Indices
    group_start: Indices
    triangle: Ints
    panel: Ints
    spanning: Rows
    support: Rows
    shared: int


def arrange(program: RobustProgram) -> tuple[Layout, Ints]:
    """The layout, and the program's number for each of its rows."""
    terms, order = program.terms, program.groups.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(program.groups[order], prepend=-1, append=-1))
    sizes, position = np.diff(starts), np.empty_like(order)
    position[order] = np.arange(len(order))
    local, uses, linear, hinged = map(_from_scipy, (program.local, program.uses, terms.linear, terms.hinged))
    locals_, columns = program.local.shape[1], program.local.shape[1] + len(terms.spare)
    row, column = (
        position[np.concatenate([local.row, uses.row])],
        np.concatenate([local.column, uses.column + locals_]),
    )
    entries = _bucket(row, column, np.concatenate([local.value, uses.value]), len(order))
    transposed = _bucket(entries.column.astype(np.int64), entries.row, entries.value, columns)

    flexible = np.concatenate([np.ones(locals_, bool), hinged.start[1:] > hinged.start[:-1]])
    tying = np.flatnonzero(flexible & (np.diff(transposed.start) > 1))
    group_of = np.arange(len(sizes)).repeat(sizes)
    spanning = _bucket(
        group_of[transposed.column[transposed.start[tying]]], tying, np.ones(len(tying)), len(sizes)
    )
    group_start = starts.astype(np.uint32)
    support_start, support = _supports(entries, linear, hinged, group_start, locals_, program.shared)
    triangle, panel = np.zeros(len(group_start), np.int64), np.zeros(len(group_start), np.uint64)
    triangle[1:], panel[1:] = (sizes * (sizes - 1) // 2).cumsum(), (sizes * np.diff(support_start)).cumsum()
    layout = Layout(
        program.cost,
        program.curvature,
        program.limit[order],
        entries,
        transposed,
        linear,
        hinged,
        terms.spare[: terms.curved.max(initial=-1) + 1],
        terms.soft.astype(np.uint32),
        group_start,
        triangle,
        panel,
        spanning,
        Rows(support_start, support[:0], support, np.zeros(0)),
        program.shared,
    )
    return layout, order


def _from_scipy(matrix: sparse.csr_array) -> Rows:
    start = matrix.indptr
    row = np.arange(len(start) - 1, dtype=np.uint32).repeat(start[1:] - start[:-1])
    return Rows(start.astype(np.uint32), row, matrix.indices.astype(np.uint32), matrix.data)


def _bucket(row: Ints, index: Ints, value: Floats, rows: int) -> Rows:
    order, start = row.argsort(kind="stable"), np.zeros(rows + 1, np.uint32)
    start[1:] = np.bincount(row, minlength=rows).cumsum()
    return Rows(start, row[order].astype(np.uint32), index[order].astype(np.uint32), value[order])


@kernel
def sort_few(values: Indices) -> None:
    """Numba's own sort allocates on every call, which is most of its time on a short run."""
    if len(values) > 64:
        values.sort()
        return
    for i in range(1, len(values)):
        value, j = values[i], i
        while j and values[j - 1] > value:
            values[j], j = values[j - 1], j - 1
        values[j] = value


@kernel
def _supports(
    entries: Rows, linear: Rows, hinged: Rows, group_start: Indices, locals_: int, shared: int
) -> tuple[Indices, Indices]:
    """Each group's shared variables, sorted."""
    start, found = np.zeros(len(group_start), np.uint32), np.empty(1024 + 2 * shared, np.uint32)
    last_seen, count = np.full(shared, -1), 0
    for group in range(len(group_start) - 1):
        if count + shared >= len(found):
            found = np.concatenate((found, found))
        for k in range(entries.start[group_start[group]], entries.start[group_start[group + 1]]):
            t = entries.column[k] - locals_
            if t < 0:
                continue
            for m in range(linear.start[t], linear.start[t + 1]):
                found[count] = linear.column[m]
                count += last_seen[linear.column[m]] != group
                last_seen[linear.column[m]] = group
            for m in range(hinged.start[t], hinged.start[t + 1]):
                found[count] = hinged.column[m]
                count += last_seen[hinged.column[m]] != group
                last_seen[hinged.column[m]] = group
        sort_few(found[start[group] : count])
        start[group + 1] = count
    return start, found[:count].copy()
