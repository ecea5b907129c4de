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

_Three = tuple[float, float, float]


@kernel
def assemble_schur(
    layout: Layout, factors: Factors, addresses: Addresses, regularisation: float, out: Floats
) -> None:
    _, _, _, of_lower, of_upper = split_pairs(layout, factors.weight)
    # Fill that grows from zeros fades into subnormal numbers, which are slow on many processors.
    out[:] = np.finfo(out.dtype).tiny ** 0.4
    for variable in range(layout.shared):
        out[addresses.diagonal[variable]] = regularisation
    for j in range(layout.shared - layout.free):
        out[addresses.diagonal[layout.free + j]] += of_lower[j] + of_upper[j]
    start, members, largest = layout.groups.start, addresses.members, signed(0)
    for group in range(len(start) - 1):
        width = signed(members.start[group + 1] - members.start[group])
        largest = max(largest, width * (signed(start[group + 1] - start[group]) + 2))
    scratch = np.zeros(largest, out.dtype)
    _add_groups(layout, factors, addresses, np.zeros(largest), scratch, out)
    _add_laplacians(layout, factors, addresses, scratch, out)


@inner_kernel
def _add_groups(
    layout: Layout, factors: Factors, addresses: Addresses, z: Floats, whitened: Floats, out: Floats
) -> None:
    """Each group's G' M⁻¹ G.

    `z` is zeros, with room for a group's dense rows and two more. `whitened` is its copy in `out`'s type.
    """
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
            for j in range(row + width + width):
                whitened[j], z[j] = z[j], 0.0
            real = out.dtype.type
            for i in range(first, last, 3):
                pivots = real(pivot[i]), real(pivot[min(i + 1, last - 1)]), real(pivot[min(i + 2, last - 1)])
                _add_squares(addresses, base, width, whitened[(i - first) * signed(width) :], pivots, out)


@inner_kernel
def _add_squares(
    addresses: Addresses, base: int, width: int, rows: Floats, pivots: _Three, out: Floats
) -> None:
    """Add Z'·diag(pivots)·Z for three rows Z. This is the hottest loop."""
    members, one, start = addresses.members.item[base:], unsigned(1), unsigned(0)
    while start < width:
        end = unsigned(addresses.run_end[base + start])
        lines = addresses.lines_at[base + start]
        if end - start >= _WIDE and members[end - one] - members[start] == end - one - start:
            for i in range(start, width):
                line, own = _line(addresses, lines, rows, width, pivots, i)
                first = unsigned(line + members[start])
                for k in range(min(i + one, end) - start):
                    out[first + k] += _dot(own, _column(rows, width, start + k))
        else:
            # Four lines share each load. What they add above the diagonal is never read.
            for i in range(start, width, unsigned(4)):
                line_a, a = _line(addresses, lines, rows, width, pivots, i)
                line_b, b = _line(addresses, lines, rows, width, pivots, i + unsigned(1))
                line_c, c = _line(addresses, lines, rows, width, pivots, i + unsigned(2))
                line_d, d = _line(addresses, lines, rows, width, pivots, i + unsigned(3))
                for j in range(start, min(i + unsigned(4), end)):
                    member, column = members[j], _column(rows, width, j)
                    out[unsigned(line_a + member)] += _dot(a, column)
                    out[unsigned(line_b + member)] += _dot(b, column)
                    out[unsigned(line_c + member)] += _dot(c, column)
                    out[unsigned(line_d + member)] += _dot(d, column)
        start = end


@inner_kernel
def _line(
    addresses: Addresses, lines: int, rows: Floats, width: int, pivots: _Three, i: int
) -> tuple[int, _Three]:
    """Where the line of member i is stored, and its column times the pivots. Past the last member, zeros."""
    place, zero = min(i, width - unsigned(1)), rows.dtype.type(0)
    a, b, c = _column(rows, width, place) if i < width else (zero, zero, zero)
    return signed(addresses.line[unsigned(lines + signed(place))]), (
        a * pivots[0],
        b * pivots[1],
        c * pivots[2],
    )


@inner_kernel
def _column(rows: Floats, width: int, j: int) -> _Three:
    return rows[j], rows[width + j], rows[width + width + j]


@inner_kernel
def _dot(left: _Three, right: _Three) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2]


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
