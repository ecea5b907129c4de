"""Assembles the reduced matrix from the factors that elimination leaves."""

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.jit import inner_kernel, kernel, signed, unsigned
from poisonlp.lp.structured.addresses import Addresses
from poisonlp.lp.structured.elimination import Factors, split_pairs
from poisonlp.lp.structured.groups import whiten
from poisonlp.lp.structured.layout import Layout

# From this many members on, a loop over them repays the use of vector instructions.
_WIDE = 24


@kernel
def assemble_schur(
    layout: Layout, factors: Factors, addresses: Addresses, regularisation: float, out: Floats
) -> None:
    _, _, _, of_lower, of_upper = split_pairs(layout, factors.weight)
    out[:] = 0
    for variable in range(layout.shared):
        out[addresses.diagonal[variable]] = of_lower[variable] + of_upper[variable] + regularisation
    start, members, largest = layout.groups.start, addresses.members, signed(0)
    for group in range(len(start) - 1):
        width = signed(members.start[group + 1] - members.start[group])
        largest = max(largest, width * (signed(start[group + 1] - start[group]) + 2))
    scratch = np.zeros(largest)
    _add_groups(layout, factors, addresses, scratch, out)
    _add_laplacians(layout, factors, addresses, scratch, out)


@inner_kernel
def _add_groups(layout: Layout, factors: Factors, addresses: Addresses, z: Floats, out: Floats) -> None:
    """Each group's G' M⁻¹ G. `z` is zeros, with room for a group's dense rows and two more."""
    members, line, hinges = addresses.members, addresses.line, addresses.hinges
    direct, uses, mass = layout.direct, layout.uses, layout.mass
    start, pivot = layout.groups.start, factors.groups.pivot
    for group in range(len(start) - 1):
        base = unsigned(members.start[group])
        width = unsigned(members.start[group + 1] - members.start[group])
        first, last, row = start[group], start[group + 1], unsigned(0)
        if not width:
            continue
        for i in range(first, last):
            for k in range(direct.start[i], direct.start[i + 1]):
                z[row + addresses.direct_place[k]] += direct.value[k]
            for k in range(uses.start[i], uses.start[i + 1]):
                t, use = uses.column[k], uses.value[k]
                for m in range(mass.start[t], mass.start[t + 1]):
                    z[row + hinges.place[m]] += use * factors.gradient[hinges.number[m]]
            row += width
        if last - first == 1 and width < _WIDE:
            for j in range(width):
                scaled = z[j] * pivot[first]
                column = members.item[base + j]
                lines = addresses.lines_at[base + j]
                for i in range(j, width):
                    out[unsigned(line[unsigned(lines + signed(i))] + column)] += scaled * z[i]
                z[j] = 0.0
        else:
            whiten(layout.groups, factors.groups, group, width, z)
            _add_squares(addresses, base, width, z, pivot[first:last], out)
            z[:row] = 0.0


@inner_kernel
def _add_squares(addresses: Addresses, base: int, width: int, z: Floats, pivot: Floats, out: Floats) -> None:
    """Add Z'·diag(pivot)·Z. This is the hottest loop, so it takes three rows of Z at a time."""
    members, line, one = addresses.members.item[base:], addresses.line, unsigned(1)
    a, last = unsigned(0), len(pivot) - 1
    for row in range(0, len(pivot), 3):
        b, c, start = a + width, a + width + width, unsigned(0)
        of_a, of_b, of_c = pivot[row], pivot[min(row + 1, last)], pivot[min(row + 2, last)]
        while start < width:
            end = unsigned(addresses.run_end[base + start])
            lines = addresses.lines_at[base + start]
            unbroken = end - start >= _WIDE and members[end - one] - members[start] == end - one - start
            for i in range(start, width):
                target = signed(line[unsigned(lines + signed(i))])
                ai, bi, ci = z[a + i] * of_a, z[b + i] * of_b, z[c + i] * of_c
                if unbroken:
                    first = unsigned(target + members[start])
                    for k in range(min(i + one, end) - start):
                        j = start + k
                        out[first + k] += ai * z[a + j] + bi * z[b + j] + ci * z[c + j]
                else:
                    for j in range(start, min(i + one, end)):
                        out[unsigned(target + members[j])] += ai * z[a + j] + bi * z[b + j] + ci * z[c + j]
            start = end
        a = c + width


@inner_kernel
def _add_laplacians(
    layout: Layout, factors: Factors, addresses: Addresses, weights: Floats, out: Floats
) -> None:
    """Each term's diag(stiffness) - stiffness·stiffness' / Σ stiffness. `weights` is scratch."""
    start, line, (number, place, rank, lines_at) = layout.mass.start, addresses.line, addresses.hinges
    for term in range(len(start) - 1):
        first, count = unsigned(start[term]), unsigned(start[term + 1] - start[term])
        # The greatest weight is kept out of the sum, since taking it out again would cancel.
        greatest = rest = 0.0
        for j in range(count):
            weights[j] = factors.stiffness[number[first + j]]
            greatest, rest = max(greatest, weights[j]), rest + min(greatest, weights[j])
        for i in range(count):
            share, own = weights[i] * factors.softness[term], place[first + i]
            target = line[unsigned(lines_at[first + i] + own)]
            if lines_at[first] == lines_at[first + i]:
                for j in range(i):
                    out[unsigned(target + rank[first + j])] -= share * weights[j]
            else:
                for j in range(i):
                    out[unsigned(line[unsigned(lines_at[first + j] + own)] + rank[first + j])] -= (
                        share * weights[j]
                    )
            out[unsigned(target + rank[first + i])] += share * (rest + max(greatest - weights[i], 0.0))
