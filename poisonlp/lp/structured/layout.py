"""A robust program arranged for the structured solver's kernels.

A group is a set of rows that local variables or terms tie together.
Variables are x, a θ for every term, and the w. Pairs, each of a slack and a dual, are the rows (sorted by
group), the hinges, w >= 0, and the lower and upper bounds of x. An equality is a row whose slack stays 0.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.jit import inner_kernel, kernel
from poisonlp.lp.robust import RobustProgram

# Unsigned indices spare compiled loops the test for negative ones.
Indices = NDArray[np.uint32]


class Rows(NamedTuple):
    """A sparse matrix, both compressed and as coordinates."""

    start: Indices
    row: Indices
    column: Indices
    value: Floats


class Columns(NamedTuple):
    """A sparse matrix, compressed by columns."""

    start: Indices
    row: Indices
    value: Floats


class Lists(NamedTuple):
    """List k is item[start[k] : start[k + 1]]."""

    start: Indices
    item: Indices


class Groups(NamedTuple):
    """start: each group's first row. tying: by group, the flexible columns that enter several of its rows.

    chains: the groups whose tying columns are all multiples of one. tie: by row, that column, or else 0.
    triangles: the other groups of several rows. triangle: by group, where its triangular factor is stored.
    """

    start: Indices
    tying: Lists
    chains: Indices
    tie: Floats
    triangles: Indices
    triangle: Ints


class Layout(NamedTuple):
    """direct, local, uses and mass are the program's matrices.

    A flexible column is a local variable or, numbered after those, a term.
    terms: by group. free: the bounds of this many first variables are left out, since equalities imply them.
    """

    cost: Floats
    curvature: Floats
    limit: Floats
    equalities: Indices
    direct: Rows
    local: Rows
    uses: Rows
    flexible: Columns
    mass: Rows
    spare: Floats
    soft: Indices
    groups: Groups
    terms: Lists
    shared: int
    free: int


def arrange(program: RobustProgram) -> tuple[Layout, Ints]:
    """The layout, and the program's number for each of its rows."""
    groups = np.arange(len(program.limit))
    for matrix in (program.local, program.uses):
        _join_rows(groups, _indices(matrix.indptr), _indices(matrix.indices), matrix.shape[1])
    order = groups.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1, append=-1))
    sizes, position = np.diff(starts), np.empty(len(order), np.uint32)
    position[order] = np.arange(len(order))
    direct, local, uses = (_rows(matrix, order) for matrix in (program.direct, program.local, program.uses))
    local_count, term_count = program.local.shape[1], program.uses.shape[1]
    flexible = _flexible_columns(local, uses, local_count, term_count)
    group_of_row = np.arange(len(sizes), dtype=np.uint32).repeat(sizes)

    def by_group(chosen: Ints, first: int) -> Lists:
        first_rows = flexible.row[flexible.start[chosen + first]]
        return listed(group_of_row[first_rows], _indices(chosen), len(sizes))

    tying = by_group(np.flatnonzero(np.diff(flexible.start) > 1), 0)
    mass = program.terms.mass
    layout = Layout(
        cost=program.cost,
        curvature=program.curvature,
        limit=program.flat_limit[order],
        equalities=position[program.equalities],
        direct=direct,
        local=local,
        uses=uses,
        flexible=flexible,
        mass=Rows(_indices(mass.indptr), _indices(program.terms.owner), _indices(mass.indices), mass.data),
        spare=program.terms.spare,
        soft=program.terms.soft.astype(np.uint32),
        groups=_classified(starts.astype(np.uint32), tying, flexible),
        terms=by_group(np.arange(term_count), local_count),
        shared=program.shared,
        free=program.shared if program.determined else 0,
    )
    return layout, order


def _flexible_columns(local: Rows, uses: Rows, local_count: int, term_count: int) -> Columns:
    column = np.append(local.column, uses.column + local_count)
    start, entry = listed(column, np.arange(len(column), dtype=np.uint32), local_count + term_count)
    return Columns(start, np.append(local.row, uses.row)[entry], np.append(local.value, uses.value)[entry])


def _indices(numbers: Ints) -> Indices:
    return numbers.astype(np.int32, copy=False).view(np.uint32)


def _classified(start: Indices, tying: Lists, flexible: Columns) -> Groups:
    tie, sizes = np.zeros(start[-1]), np.diff(start).astype(np.int64)
    _find_ties(start, tying, flexible, tie)
    chained = tie[start[:-1]] != 0
    entries = np.where(chained, 0, sizes * (sizes - 1) // 2)
    chains, triangles = (np.flatnonzero(each).astype(np.uint32) for each in (chained, entries))
    return Groups(start, tying, chains, tie, triangles, np.append(0, entries.cumsum()))


@inner_kernel
def _find_ties(start: Indices, tying: Lists, flexible: Columns, tie: Floats) -> None:
    """Fill in each chain's column, scaled to start with 1."""
    for group in range(len(start) - 1):
        size = start[group + 1] - start[group]
        columns = tying.item[tying.start[group] : tying.start[group + 1]]
        if size > 1 and _are_parallel(flexible, columns, size):
            lead = flexible.start[columns[0]]
            for k in range(size):
                tie[start[group] + k] = flexible.value[lead + k] / flexible.value[lead]


@inner_kernel
def _are_parallel(flexible: Columns, columns: Indices, size: int) -> bool:
    """Whether each of the columns has this many nonzeros, and is a multiple of the first."""
    value, lead = flexible.value, flexible.start[columns[0]]
    for j in columns:
        own = flexible.start[j]
        if flexible.start[j + 1] - own != size:
            return False
        for k in range(size):
            if value[own + k] == 0 or value[own + k] * value[lead] != value[lead + k] * value[own]:
                return False
    return True


@kernel
def _join_rows(groups: Ints, start: Indices, column: Indices, columns: int) -> None:
    """Union-find. Rows that share a column end up with the number of the first row of their group."""
    first_row = np.full(columns, -1)
    for row in range(len(groups)):
        for k in range(start[row], start[row + 1]):
            own, other = row, first_row[column[k]]
            if other < 0:
                first_row[column[k]] = row
                continue
            while groups[own] != own:
                own = groups[own]
            while groups[other] != other:
                other = groups[other]
            groups[max(own, other)] = groups[row] = min(own, other)
    for row in range(len(groups)):
        groups[row] = groups[groups[row]]


def _rows(matrix: sparse.csr_array, order: Ints) -> Rows:
    return _take_rows(_indices(matrix.indptr), _indices(matrix.indices), matrix.data, order)


@kernel
def _take_rows(start: Indices, column: Indices, value: Floats, order: Ints) -> Rows:
    size = len(value)
    taken = Rows(np.zeros_like(start), np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size))
    at = 0
    for i in range(len(order)):
        for k in range(start[order[i]], start[order[i] + 1]):
            taken.row[at], taken.column[at], taken.value[at] = i, column[k], value[k]
            at += 1
        taken.start[i + 1] = at
    return taken


@kernel
def listed(owners: Indices, items: Indices, count: int) -> Lists:
    """The items of each of so many owners, by a counting sort."""
    start, placed = np.zeros(count + 2, np.uint32), np.empty_like(items)
    for owner in owners:
        start[owner + 2] += 1
    for i in range(count):
        start[i + 2] += start[i + 1]
    for k in range(len(owners)):
        placed[start[owners[k] + 1]] = items[k]
        start[owners[k] + 1] += 1
    return Lists(start[:-1], placed)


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
def supports(layout: Layout) -> Lists:
    """The shared variables that each group touches, in no order."""
    direct, mass, groups = layout.direct, layout.mass, len(layout.groups.start) - 1
    start = np.zeros(groups + 1, np.uint32)
    found = np.empty(len(direct.row) + len(mass.row) + 1, np.uint32)
    last_seen, count = np.full(layout.shared, -1), 0
    # Every variable is written down, but counted only if it is new, which leaves no branch to mispredict.
    for group in range(groups):
        for k in range(
            direct.start[layout.groups.start[group]], direct.start[layout.groups.start[group + 1]]
        ):
            found[count] = direct.column[k]
            count += last_seen[direct.column[k]] != group
            last_seen[direct.column[k]] = group
        for position in range(layout.terms.start[group], layout.terms.start[group + 1]):
            term = layout.terms.item[position]
            for k in range(mass.start[term], mass.start[term + 1]):
                found[count] = mass.column[k]
                count += last_seen[mass.column[k]] != group
                last_seen[mass.column[k]] = group
        start[group + 1] = count
    return Lists(start, found[:count].copy())


def renumbered(lists: Lists, rank: Indices) -> Lists:
    """Each item replaced by its rank, and each list sorted. Turning the lists inside out twice does that."""
    return _inverted(_inverted(Lists(lists.start, rank[lists.item]), len(rank)), len(lists.start) - 1)


def _inverted(lists: Lists, items: int) -> Lists:
    """By item, the lists that hold it, in order."""
    owners = np.arange(len(lists.start) - 1, dtype=np.uint32).repeat(np.diff(lists.start))
    return listed(lists.item, owners, items)
