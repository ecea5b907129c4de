"""Assembles the reduced matrix from the factors that elimination leaves.

The shared variables are numbered in their order of elimination, and the lower triangle is stored in panels:
runs of columns that have the same rows. A panel is dense, row by row, and starts with its own columns' rows.
"""

from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.jit import kernel, signed, unsigned
from poisonlp.lp.structured.elimination import Factors, split_pairs
from poisonlp.lp.structured.layout import Indices, Layout, Lists

# From this many shared variables, even a lone row is added run by run, which can use vector instructions.
_WIDE = 32


class Panels(NamedTuple):
    """first: each panel's first column. of_column: each column's panel. start: where each is stored."""

    first: Indices
    of_column: Indices
    rows: Lists
    start: Ints


class Addresses(NamedTuple):
    """Where each group's entries go.

    rank: each shared variable's number in the order of elimination. support: by group, its ranks, sorted.
    A group's support falls into runs, one for each panel that it meets. For each run in turn, `line` has an
    entry for every member from the run's first on: entry (member, j) is stored at line + j.
    """

    rank: Indices
    support: Lists
    line: Ints


@kernel
def find_lines(support: Lists, panels: Panels) -> Ints:
    members, count = support.item, 0
    for group in range(len(support.start) - 1):
        for k in range(support.start[group], support.start[group + 1]):
            if k == support.start[group] or panels.of_column[members[k]] != panels.of_column[members[k - 1]]:
                count += support.start[group + 1] - k
    lines, count = np.empty(count, np.int32), 0
    for group in range(len(support.start) - 1):
        for k in range(support.start[group], support.start[group + 1]):
            panel = panels.of_column[members[k]]
            if k > support.start[group] and panel == panels.of_column[members[k - 1]]:
                continue
            rows = panels.rows.item[panels.rows.start[panel] : panels.rows.start[panel + 1]]
            first = signed(panels.first[panel])
            width = panels.first[panel + 1] - first
            for member in members[k : support.start[group + 1]]:
                position = member - first if member < first + width else np.searchsorted(rows, member)
                lines[count] = panels.start[panel] + position * width - first
                count += 1
    return lines


@kernel
def assemble_schur(
    layout: Layout, factors: Factors, panels: Panels, addresses: Addresses, regularisation: float, out: Floats
) -> None:
    _, _, _, of_lower, of_upper = split_pairs(layout, factors.weight)
    out[:] = 0
    for variable in range(layout.shared):
        out[diagonal_at(panels, addresses.rank[variable])] = (
            of_lower[variable] + of_upper[variable] + regularisation
        )
    support, line = addresses.support, addresses.line
    widest = largest = signed(1)
    for group in range(len(support.start) - 1):
        width = signed(support.start[group + 1] - support.start[group])
        rows = signed(layout.group_start[group + 1] - layout.group_start[group])
        widest, largest = max(widest, width), max(largest, width * (rows + 2))
    place, whitened = np.zeros(layout.shared, np.uint32), np.empty(largest)
    # For each member of a group: where its run's lines start, less its first member; and where the run ends.
    lines_at, run_end = np.empty(widest, np.int64), np.empty(widest, np.uint64)
    at, rank, of_column, members = 0, addresses.rank, panels.of_column, support.item
    direct, uses, mass = layout.direct, layout.uses, layout.mass
    gradient, stiffness, one = factors.gradient, factors.stiffness, unsigned(1)
    hinges = np.diff(mass.start).max() if len(mass.value) else 0
    places, weights, later = np.empty(hinges, np.uint32), np.empty(hinges), np.empty(hinges)
    own_lines, columns = np.empty(hinges, np.int64), np.empty(hinges, np.int64)

    for group in range(len(support.start) - 1):
        base = unsigned(support.start[group])
        width = unsigned(support.start[group + 1] - support.start[group])
        first, last = layout.group_start[group], layout.group_start[group + 1]
        rows = unsigned(last - first)
        if not width:
            continue
        start = unsigned(0)
        for j in range(width):
            place[members[base + j]] = j
            if j == 0 or of_column[members[base + j]] != of_column[members[base + j - one]]:
                start, at = j, at + signed(width - j)
            lines_at[j], run_end[start] = at - signed(width), j + one

        # The rows Z with Z'Z = G' M⁻¹ G, dense on the group's support, and two rows of zeros after them.
        short = rows == 1 and width < _WIDE
        for j in range(width if short else width * (rows + one + one)):
            whitened[j] = 0.0
        row = unsigned(0)
        for i in range(first, last):
            for k in range(direct.start[i], direct.start[i + 1]):
                whitened[row + place[rank[direct.column[k]]]] += direct.value[k]
            for k in range(uses.start[i], uses.start[i + 1]):
                t, use = uses.column[k], uses.value[k]
                for m in range(mass.start[t], mass.start[t + 1]):
                    whitened[row + place[rank[mass.column[m]]]] += use * gradient[m]
            row += width
        if short:
            for j in range(width):
                scaled, column = whitened[j] * factors.pivot[first], members[base + j]
                for i in range(j, width):
                    out[line[lines_at[j] + signed(i)] + column] += scaled * whitened[i]
        else:
            _whiten(layout, factors, group, width, whitened)
            _add_squares(whitened, rows, members[base : base + width], line, lines_at, run_end, out)

        # Each term's Laplacian, with its hinges in the order of the group's members.
        for position in range(layout.terms.start[group], layout.terms.start[group + 1]):
            t, count = layout.terms.item[position], unsigned(0)
            for k in range(mass.start[t], mass.start[t + 1]):
                here, j = place[rank[mass.column[k]]], count
                while j and places[j - one] > here:
                    places[j], weights[j], j = places[j - one], weights[j - one], j - one
                places[j], weights[j], count = here, stiffness[k], count + one
            # A diagonal entry is summed from the others, since total - own would cancel.
            after = before = 0.0
            for back in range(count):
                j = count - one - back
                later[j], after = after, after + weights[j]
                own_lines[j], columns[j] = lines_at[places[j]], members[base + places[j]]
            for i in range(count):
                share, row_place = weights[i] * factors.softness[t], signed(places[i])
                for j in range(i):
                    out[unsigned(line[unsigned(own_lines[j] + row_place)] + columns[j])] -= share * weights[j]
                out[line[own_lines[i] + row_place] + columns[i]] += share * (before + later[i])
                before += weights[i]


@kernel
def diagonal_at(panels: Panels, column: int) -> int:
    panel = panels.of_column[column]
    first = signed(panels.first[panel])
    return panels.start[panel] + (column - first) * (panels.first[panel + 1] - first + 1)


@kernel
def _whiten(layout: Layout, factors: Factors, group: int, width: int, rows: Floats) -> None:
    first, last = layout.group_start[group], layout.group_start[group + 1]
    row, at = unsigned(0), layout.triangle[group]
    for i in range(first, last):
        below = row
        for _ in range(i + 1, last):
            multiplier, at, below = factors.lower[at], at + 1, below + width
            for j in range(width):
                rows[below + j] -= multiplier * rows[row + j]
        scale = np.sqrt(factors.pivot[i])
        for j in range(width):
            rows[row + j] *= scale
        row += width


@kernel
def _add_squares(
    z: Floats, rows: int, members: Indices, line: Ints, lines_at: Ints, run_end: Ints, out: Floats
) -> None:
    """Add a group's Z'Z. This is the hottest loop, so it takes three rows of Z at a time."""
    width, one = unsigned(len(members)), unsigned(1)
    for a in range(unsigned(0), rows * width, unsigned(3) * width):
        b, c, start = a + width, a + width + width, unsigned(0)
        while start < width:
            end, lines = run_end[start], lines_at[start]
            unbroken = members[end - one] - members[start] == end - one - start
            for i in range(start, width):
                target = signed(line[lines + signed(i)])
                ai = z[a + i]
                bi = z[b + i]
                ci = z[c + i]
                if unbroken:
                    first = unsigned(target + members[start])
                    for k in range(min(i + one, end) - start):
                        j = start + k
                        out[first + k] += ai * z[a + j] + bi * z[b + j] + ci * z[c + j]
                    continue
                for j in range(start, min(i + one, end)):
                    out[unsigned(target + members[j])] += ai * z[a + j] + bi * z[b + j] + ci * z[c + j]
            start = end
