"""Factors and solves each group's matrix M = diag(resistance) + Σ compliance·column·column'.

M = L·diag(1 / pivot)·L' is found by positive rank-one updates, which lose no digits when its weights differ
by 1e20. Most groups of several rows are one target with its rivals. Their tying columns are all multiples of
one, u, so L[i, j] = u_i·gain_j and a solve is a recurrence along the rows. Such a group is a *chain*.
"""

from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.jit import inner_kernel, signed, unsigned
from poisonlp.lp.structured.layout import Columns, Groups


class GroupFactors(NamedTuple):
    """pivot: by row. gain, ratio: by row of a chain, with ratio = 1 - u·gain. lower: the other groups' L."""

    pivot: Floats
    gain: Floats
    ratio: Floats
    lower: Floats

    @classmethod
    def empty(cls, groups: Groups) -> "GroupFactors":
        rows = len(groups.tie)
        return cls(np.zeros(rows), np.zeros(rows), np.zeros(rows), np.zeros(groups.triangle[-1]))


@inner_kernel
def factor_groups(groups: Groups, columns: Columns, compliance: Floats, factors: GroupFactors) -> None:
    """The pivots must hold the resistances."""
    pivot = factors.pivot
    for j in range(len(compliance)):
        k = columns.start[j]
        if columns.start[j + 1] - k == 1:
            pivot[columns.row[k]] += compliance[j] * columns.value[k] ** 2
    _factor_chains(groups, columns, compliance, factors)
    _factor_triangles(groups, columns, compliance, factors)
    for i in range(len(pivot)):
        pivot[i] = 1 / pivot[i]


@inner_kernel
def _factor_chains(groups: Groups, columns: Columns, compliance: Floats, factors: GroupFactors) -> None:
    tie, pivot, gain, ratio = groups.tie, factors.pivot, factors.gain, factors.ratio
    for group in groups.chains:
        scale = 0.0
        for position in range(groups.tying.start[group], groups.tying.start[group + 1]):
            j = groups.tying.item[position]
            scale += compliance[j] * columns.value[columns.start[j]] ** 2
        for i in range(groups.start[group], groups.start[group + 1]):
            updated = pivot[i] + scale * tie[i] * tie[i]
            ratio[i], gain[i] = pivot[i] / updated, scale * tie[i] / updated
            scale, pivot[i] = scale * ratio[i], updated


@inner_kernel
def _factor_triangles(groups: Groups, columns: Columns, compliance: Floats, factors: GroupFactors) -> None:
    # These rows have no gain, so its place holds the column that is being added.
    lower, pivot, column = factors.lower, factors.pivot, factors.gain
    for at in range(len(lower)):
        lower[at] = 0.0
    for group in groups.triangles:
        first, last = groups.start[group], groups.start[group + 1]
        for position in range(groups.tying.start[group], groups.tying.start[group + 1]):
            j = groups.tying.item[position]
            for k in range(columns.start[j], columns.start[j + 1]):
                column[columns.row[k]] = columns.value[k]
            scale, place = compliance[j], groups.triangle[group]
            for i in range(first, last):
                lead, column[i] = column[i], 0.0
                if lead != 0:
                    updated = pivot[i] + scale * lead * lead
                    ratio, gain = pivot[i] / updated, scale * lead / updated
                    scale, pivot[i] = scale * ratio, updated
                    for below in range(i + 1, last):
                        entry, at = column[below], place + below - i - 1
                        column[below] = entry - lead * lower[at]
                        lower[at] = ratio * lower[at] + gain * entry
                place += last - i - 1


@inner_kernel
def solve_groups(groups: Groups, factors: GroupFactors, rows: Floats) -> None:
    """Overwrite `rows` with M⁻¹·rows."""
    start, tie, place = groups.start, groups.tie, 0
    pivot, gain, ratio, lower = factors
    for group in groups.chains:
        carried = 0.0
        for i in range(start[group], start[group + 1]):
            rows[i], carried = rows[i] - tie[i] * carried, ratio[i] * carried + gain[i] * rows[i]
    for group in groups.triangles:
        last = groups.start[group + 1]
        for i in range(groups.start[group], last - 1):
            value = rows[i]
            for below in range(i + 1, last):
                rows[below] -= lower[place] * value
                place += 1

    for i in range(len(rows)):
        rows[i] *= pivot[i]

    for group in groups.chains:
        carried = 0.0
        for after in range(signed(start[group + 1]), signed(start[group]), -1):
            i = unsigned(after - 1)
            rows[i], carried = rows[i] - gain[i] * carried, ratio[i] * carried + tie[i] * rows[i]
    for position in range(len(groups.triangles) - 1, -1, -1):
        group = groups.triangles[position]
        last = groups.start[group + 1]
        for i in range(last - 2, groups.start[group] - 1, -1):
            place -= last - i - 1
            for below in range(i + 1, last):
                rows[i] -= lower[place + below - i - 1] * rows[below]


@inner_kernel
def whiten(groups: Groups, factors: GroupFactors, group: int, width: int, rows: Floats) -> None:
    """Overwrite a group's dense rows G with L⁻¹·G."""
    first, last = groups.start[group], groups.start[group + 1]
    row, at = unsigned(0), groups.triangle[group]
    if at == groups.triangle[group + 1]:
        for j in range(width):
            row, carried = j, 0.0
            for i in range(first, last):
                entry = rows[row]
                rows[row] = entry - groups.tie[i] * carried
                carried = factors.ratio[i] * carried + factors.gain[i] * entry
                row += width
        return
    for i in range(first, last):
        below = row
        for _ in range(i + 1, last):
            multiplier, at, below = factors.lower[at], at + 1, below + width
            for j in range(width):
                rows[below + j] -= multiplier * rows[row + j]
        row += width
