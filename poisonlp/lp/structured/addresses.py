"""Where the entries of the reduced matrix are stored.

The shared variables are numbered in their order of elimination, by *rank*. The lower triangle is stored in
panels: runs of columns that have the same rows. A panel is dense, row by row, and starts with its own
columns' rows. A group's *members* are the ranks in its support, sorted.
"""

from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Ints
from poisonlp.jit import inner_kernel, kernel, signed, unsigned
from poisonlp.lp.structured.layout import Indices, Layout, Lists, renumbered


class Panels(NamedTuple):
    """first: each panel's first column. of_column: each column's panel. start: where each is stored."""

    first: Indices
    of_column: Indices
    rows: Lists
    start: Ints


class Hinges(NamedTuple):
    """Each term's hinges, sorted by rank: the hinge's number, its place among the members, its rank, and
    that member's `lines_at`.
    """

    number: Indices
    place: Indices
    rank: Indices
    lines_at: Ints


class Addresses(NamedTuple):
    """The entry of a group's members at places i >= j is stored at line[lines_at[j] + i] + members[j].

    A group's members fall into runs, one for each panel that they meet, and a run shares its lines.
    lines_at, run_end: aligned with the members. The second is the place after a run, at its first member.
    diagonal: by shared variable. direct_place: by entry of that matrix, its place among the members.
    """

    members: Lists
    line: Ints
    lines_at: Ints
    run_end: Indices
    diagonal: Ints
    direct_place: Indices
    hinges: Hinges


def find_addresses(layout: Layout, support: Lists, rank: Indices, panels: Panels) -> Addresses:
    members = renumbered(support, rank)
    lines_at, run_end, count = _find_runs(members, panels.of_column)
    line = np.empty(count, np.int32)
    _fill_lines(members, run_end, panels, line)
    panel = panels.of_column[rank]
    first, width = panels.first[panel].astype(np.int64), np.diff(panels.first)[panel]
    diagonal = panels.start[panel] + (rank - first) * (width + 1)
    places = _find_places(layout, rank, members, lines_at)
    return Addresses(members, line, lines_at, run_end, diagonal, *places)


@kernel
def _find_runs(members: Lists, of_column: Indices) -> tuple[Ints, Indices, int]:
    """A run has a line for every member from its own first on. The last result counts those."""
    ranks, count = members.item, 0
    lines_at, run_end = np.empty(len(ranks), np.int32), np.empty(len(ranks), np.uint32)
    for group in range(len(members.start) - 1):
        base, end = signed(members.start[group]), signed(members.start[group + 1])
        run = base
        for k in range(base, end):
            if k == base or of_column[ranks[k]] != of_column[ranks[k - 1]]:
                run, count = k, count + end - k
            lines_at[k], run_end[run] = count - (end - base), k + 1 - base
    return lines_at, run_end, count


@inner_kernel
def _fill_lines(members: Lists, run_end: Indices, panels: Panels, line: Ints) -> None:
    ranks, rows, count = members.item, panels.rows, 0
    for group in range(len(members.start) - 1):
        base, end = signed(members.start[group]), signed(members.start[group + 1])
        run = base
        while run < end:
            panel = panels.of_column[ranks[run]]
            first, top = signed(panels.first[panel]), signed(rows.start[panel])
            width, position = panels.first[panel + 1] - first, 0
            for k in range(run, end):
                if ranks[k] < first + width:
                    position = ranks[k] - first
                else:
                    position = (
                        _search(rows.item, top + position, signed(rows.start[panel + 1]), ranks[k]) - top
                    )
                line[count] = panels.start[panel] + position * width - first
                count += 1
            run = base + run_end[run]


@inner_kernel
def _search(items: Indices, first: int, last: int, item: int) -> int:
    """The item's position among these sorted ones. Halving the count leaves no branch to mispredict."""
    count = last - first
    while count > 1:
        half = count // 2
        first = first + half if items[unsigned(first + half)] <= item else first
        count -= half
    return first


@kernel
def _find_places(layout: Layout, rank: Indices, members: Lists, lines_at: Ints) -> tuple[Indices, Hinges]:
    direct, mass, start = layout.direct, layout.mass, layout.groups.start
    direct_place, place = np.empty_like(direct.column), np.zeros(layout.shared, np.uint32)
    number, ranks = np.empty_like(mass.column), rank[mass.column]
    hinges = Hinges(number, np.empty_like(number), np.empty_like(number), np.empty(len(number), np.int32))
    for group in range(len(start) - 1):
        base = members.start[group]
        for k in range(base, members.start[group + 1]):
            place[members.item[k]] = k - base
        for k in range(direct.start[start[group]], direct.start[start[group + 1]]):
            direct_place[k] = place[rank[direct.column[k]]]
        for position in range(layout.terms.start[group], layout.terms.start[group + 1]):
            term = layout.terms.item[position]
            first, last = mass.start[term], mass.start[term + 1]
            for k in range(first, last):
                at = signed(k)
                while at > first and ranks[number[at - 1]] > ranks[k]:
                    number[at], at = number[at - 1], at - 1
                number[at] = k
            for k in range(first, last):
                hinges.rank[k] = ranks[number[k]]
                hinges.place[k] = place[hinges.rank[k]]
                hinges.lines_at[k] = lines_at[base + hinges.place[k]]
    return direct_place, hinges
