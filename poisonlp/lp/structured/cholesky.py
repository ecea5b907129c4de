"""Multifrontal Cholesky factorisation of the reduced matrix.

Eliminating a panel's columns leaves a dense update to the rows below them, which its parent takes up. Updates
wait on two stacks, by the parity of their depth in the tree, so that none is ever moved.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.jit import inner_kernel, kernel, signed, unsigned
from poisonlp.lp.structured.addresses import Panels, find_addresses
from poisonlp.lp.structured.elimination import Factors
from poisonlp.lp.structured.layout import Indices, Layout, Lists
from poisonlp.lp.structured.panel import Arguments, factor_panel, find_update
from poisonlp.lp.structured.schur import assemble_schur
from poisonlp.lp.structured.symbolic import Ordering, find_panels
from poisonlp.lp.watch import Watch

# A kernel cannot be interrupted, so about this many operations run between two looks at the clock.
_WORK_PER_CALL = 1e9


class _Tree(NamedTuple):
    """child, sibling: linked lists of panels. update_at: where each one's update waits in `stack`.

    relative: aligned with the panels' rows, each row's position among its parent's.
    """

    child: Ints
    sibling: Ints
    update_at: Ints
    relative: Indices
    stack: Floats


class CholeskySystem:
    def __init__(self, layout: Layout, support: Lists, ordering: Ordering, watch: Watch) -> None:
        self.panels, parent = find_panels(support, ordering)
        self.addresses = find_addresses(layout, support, ordering.rank, self.panels)
        self.tree = _plan(self.panels, parent)
        self.layout, self.rank, self.watch = layout, ordering.rank, watch
        self.matrix = self.storage = np.empty(self.panels.start[-1])
        self.arguments = Arguments.of(np.float64)
        self.scratch = np.empty((2, layout.shared))
        work = (np.diff(self.panels.start) * np.diff(self.panels.rows.start)).cumsum()
        ends = [*(np.diff(work // _WORK_PER_CALL).nonzero()[0] + 1).tolist(), len(work)]
        self.batches = list(pairwise([0, *ends]))

    def factorise(self, factors: Factors, regularisation: float, shift: float, precision: type) -> bool:
        """`shift` is added to the diagonal, relatively."""
        if self.matrix.dtype != precision:
            self.matrix = self.storage.view(precision)[: len(self.storage)]
            self.tree = self.tree._replace(stack=self.tree.stack.view(precision))
            self.arguments = Arguments.of(precision)
        assemble_schur(self.layout, factors, self.addresses, regularisation, self.matrix)
        return all(
            not self.watch.expired
            and _factorise(self.panels, self.tree, self.matrix, first, last, shift, self.arguments)
            for first, last in self.batches
        )

    def solve(self, vector: Floats, energy: float, imbalance: float) -> None:
        """Overwrite the vector with the solution, which meets any tolerance."""
        _substitute(self.panels, self.matrix, self.rank, vector, *self.scratch)


@inner_kernel
def _shape(panels: Panels, panel: int) -> tuple[int, int]:
    """The panel's columns, and the rows below them."""
    width = signed(panels.first[panel + 1] - panels.first[panel])
    return width, signed(panels.rows.start[panel + 1] - panels.rows.start[panel]) - width


@kernel
def _plan(panels: Panels, parent: Ints) -> _Tree:
    count, rows = len(parent), panels.rows
    child = np.full(count, -1)
    sibling = np.full(count, -1)
    parity = np.zeros(count, np.int64)
    for panel in range(count - 1, -1, -1):
        if parent[panel] >= 0:
            parity[panel] = 1 - parity[parent[panel]]
            sibling[panel], child[parent[panel]] = child[parent[panel]], panel
    update_at = np.empty(count, np.int64)
    tops = np.zeros(2, np.int64)
    peaks = np.zeros(2, np.int64)
    relative = np.zeros(len(rows.item), np.uint32)
    position = np.zeros(len(panels.of_column), np.uint32)
    for panel in range(count):
        side = parity[panel]
        update_at[panel] = tops[side]
        tops[side] += _shape(panels, panel)[1] ** 2
        peaks[side] = max(peaks[side], tops[side])
        for k in range(rows.start[panel], rows.start[panel + 1]):
            position[rows.item[k]] = k - rows.start[panel]
        below = child[panel]
        if below >= 0:
            tops[1 - side] = update_at[below]
        while below >= 0:
            for k in range(rows.start[below], rows.start[below + 1]):
                relative[k] = position[rows.item[k]]
            below = sibling[below]
    return _Tree(child, sibling, update_at + parity * peaks[0], relative, np.empty(peaks.sum() + 1))


@inner_kernel
def _factorise(
    panels: Panels, tree: _Tree, matrix: Floats, first: int, last: int, shift: float, arguments: Arguments
) -> bool:
    for panel in range(first, last):
        width, height = _shape(panels, panel)
        block, update = matrix[panels.start[panel] :], tree.stack[tree.update_at[panel] :]
        for j in range(width):
            block[j * (width + 1)] *= 1 + shift
        _take_up_children(panels, tree, panel, block, False)
        if not factor_panel(block, width, width + height, arguments):
            return False
        find_update(block[width * width :], width, height, update, arguments)
        _take_up_children(panels, tree, panel, update, True)
    return True


@inner_kernel
def _take_up_children(panels: Panels, tree: _Tree, panel: int, target: Floats, into_update: bool) -> None:
    """Add the part of the children's updates that falls in the panel's own columns, or else the rest."""
    width, height = _shape(panels, panel)
    stride, skipped = (height, width) if into_update else (width, 0)
    child, stack, relative, one = tree.child[panel], tree.stack, tree.relative, unsigned(1)
    while child >= 0:
        size = unsigned(_shape(panels, child)[1])
        rows, within = unsigned(panels.rows.start[child + 1]) - size, unsigned(0)
        while within < size and relative[rows + within] < width:
            within += one
        start, end = (within, size) if into_update else (unsigned(0), within)
        for i in range(start, size):
            line = (relative[rows + i] - skipped) * stride - skipped
            source = unsigned(tree.update_at[child]) + i * size
            for j in range(start, min(i + one, end)):
                target[unsigned(line + relative[rows + j])] += stack[source + j]
        child = tree.sibling[child]


@inner_kernel
def _substitute(
    panels: Panels, matrix: Floats, rank: Indices, vector: Floats, x: Floats, gathered: Floats
) -> None:
    for variable in range(len(rank)):
        x[rank[variable]] = vector[variable]
    rows, count = panels.rows, len(panels.first) - 1
    for panel in range(count):
        first = unsigned(panels.first[panel])
        width = unsigned(panels.first[panel + 1] - panels.first[panel])
        line, top = unsigned(panels.start[panel]), unsigned(rows.start[panel])
        for i in range(width):
            total = x[first + i]
            for j in range(i):
                total -= matrix[line + j] * x[first + j]
            x[first + i] = total * matrix[line + i]
            line += width
        for k in range(top + width, unsigned(rows.start[panel + 1])):
            total = 0.0
            for j in range(width):
                total += matrix[line + j] * x[first + j]
            x[rows.item[k]] -= total
            line += width
    for panel in range(count - 1, -1, -1):
        first = unsigned(panels.first[panel])
        width = unsigned(panels.first[panel + 1] - panels.first[panel])
        line = unsigned(panels.start[panel]) + width * width
        top = unsigned(rows.start[panel])
        for j in range(width):
            gathered[j] = x[first + j]
        for k in range(top + width, unsigned(rows.start[panel + 1])):
            value = x[rows.item[k]]
            for j in range(width):
                gathered[j] -= value * matrix[line + j]
            line += width
        for back in range(width):
            i = width - back - unsigned(1)
            line = unsigned(panels.start[panel]) + i * width
            value = x[first + i] = gathered[i] * matrix[line + i]
            for j in range(i):
                gathered[j] -= value * matrix[line + j]
    for variable in range(len(rank)):
        vector[variable] = x[rank[variable]]
