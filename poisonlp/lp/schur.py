"""Assembles the reduced matrix from the factors that elimination leaves."""

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.jit import kernel
from poisonlp.lp.elimination import Factors, split_pairs
from poisonlp.lp.layout import Layout, Rows


@kernel
def _whiten(layout: Layout, factors: Factors) -> None:
    """For each group, the rows Z with Z'Z = G' M⁻¹ G, dense on the group's support."""
    entries, linear, hinged, support = layout.entries, layout.linear, layout.hinged, layout.support
    out, gradient, locals_ = factors.whitened, factors.gradient, len(layout.cost) - layout.shared
    place = np.zeros(layout.shared, np.uint64)
    out[:] = 0
    for group in range(len(layout.group_start) - 1):
        first, last = layout.group_start[group], layout.group_start[group + 1]
        width, base = np.uint64(support.start[group + 1] - support.start[group]), layout.panel[group]
        if not width:
            continue
        for j in range(width):
            place[support.column[support.start[group] + j]] = j
        line = base
        for i in range(first, last):
            for k in range(entries.start[i], entries.start[i + 1]):
                if entries.column[k] >= locals_:
                    t, use = np.uint32(entries.column[k] - locals_), entries.value[k]
                    for m in range(linear.start[t], linear.start[t + 1]):
                        out[line + place[linear.column[m]]] += use * linear.value[m]
                    for m in range(hinged.start[t], hinged.start[t + 1]):
                        out[line + place[hinged.column[m]]] += use * gradient[m]
            line += width
        line, at = base, layout.triangle[group]
        for i in range(first, last):
            below = line
            for _ in range(i + 1, last):
                multiplier, at, below = factors.lower[at], at + 1, below + width
                for j in range(width):
                    out[below + j] -= multiplier * out[line + j]
            scale = np.sqrt(factors.pivot[i])
            for j in range(width):
                out[line + j] *= scale
            line += width


@kernel
def assemble_schur(
    layout: Layout, factors: Factors, matrix: Floats, offsets: Ints, regularisation: float
) -> None:
    """The reduced matrix's lower triangle; entry (i, j) is matrix[offsets[i] + j]."""
    _, _, _, of_lower, of_upper = split_pairs(layout, factors.weight)
    matrix[:] = 0
    for i in range(layout.shared):
        matrix[offsets[i] + i] = of_lower[i] + of_upper[i] + regularisation
    start, index, stiffness = layout.hinged.start, layout.hinged.column, factors.stiffness
    for t in range(len(layout.spare)):
        # A diagonal entry is summed from the others, since total - own would cancel.
        others = 0.0
        for k in range(start[t], start[t + 1]):
            line, share = np.uint64(offsets[index[k]]), stiffness[k] * factors.softness[t]
            for m in range(start[t], k):
                matrix[line + index[m]] -= share * stiffness[m]
            matrix[line + index[k]] += share * others
            others += stiffness[k]
        others = 0.0
        for k in range(start[t + 1] - 1, start[t] - 1, -1):
            matrix[offsets[index[k]] + index[k]] += stiffness[k] * factors.softness[t] * others
            others += stiffness[k]

    _whiten(layout, factors)
    _add_squares(layout.support, layout.panel, factors.whitened, matrix, offsets)


@kernel
def _add_squares(support: Rows, panel: Ints, z: Floats, matrix: Floats, offsets: Ints) -> None:
    """Add each group's Z'Z. This is the hottest loop, so it takes three rows of Z and two lines at a time.

    Where there is no further row or line, the last one is repeated with a factor of zero.
    """
    index, zero, one = support.column, np.uint64(0), np.uint64(1)
    for group in range(len(panel) - 1):
        first, width = (
            np.uint64(support.start[group]),
            np.uint64(support.start[group + 1] - support.start[group]),
        )
        a, end = panel[group], panel[group + 1]
        while a < end:
            b = min(a + width, end - width)
            c = min(b + width, end - width)
            for i in range(zero, width, one + one):
                k = min(i + one, width - one)
                line, other = np.uint64(offsets[index[first + i]]), np.uint64(offsets[index[first + k]])
                ai, bi, ci = z[a + i], z[b + i] * (b > a), z[c + i] * (c > b)
                ak, bk, ck = z[a + k] * (k > i), z[b + k] * (b > a and k > i), z[c + k] * (c > b and k > i)
                for j in range(i + one):
                    aj, bj, cj, column = z[a + j], z[b + j], z[c + j], index[first + j]
                    matrix[line + column] += ai * aj + bi * bj + ci * cj
                    matrix[other + column] += ak * aj + bk * bj + ck * cj
                matrix[other + index[first + k]] += ak * z[a + k] + bk * z[b + k] + ck * z[c + k]
            a = c + width
