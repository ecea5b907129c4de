"""Programs with whole-number columns. HiGHS branches on linear ones, and this module on quadratic ones."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np
from scipy import sparse

from poisonlp.arrays import Ints
from poisonlp.lp import solvers
from poisonlp.lp.program import Program
from poisonlp.lp.robust import RobustProgram
from poisonlp.lp.solvers import Solution
from poisonlp.lp.watch import Watch
from poisonlp.segments import Segments

# An interior point leaves whole values this far off.
_NEARLY_WHOLE = 1e-6
# A relaxation solved afresh costs about as much as this many of HiGHS's nodes.
_NODES_PER_RELAXATION = 40
# With this few whole-number columns, looking for independent parts takes longer than the search.
_FEW_WHOLE = 12


def solve(program: RobustProgram, watch: Watch, gap: float, nodes: int | None, cutoff: float) -> Solution:
    """The best whole point found within this many nodes, and a bound. `cutoff` is a value known to exist."""
    if program.curvature.any():
        relaxations = None if nodes is None else nodes // _NODES_PER_RELAXATION
        return _best_first(program, watch, gap, relaxations, cutoff)
    from poisonlp.lp import highs

    flat, bound = program.flatten(), 0.0
    point = np.zeros(len(flat.cost))
    for columns, part in _independent_parts(flat):
        try:
            claim = highs.solve(part, watch, gap, nodes)
        except highs.RefusalError:
            return Solution()
        if claim.bound == math.inf:
            return Solution(bound=math.inf, solvers=("highs",))
        # Its search is the only proof of this bound.
        bound += -math.inf if claim.bound is None else claim.bound
        point[columns] = np.nan if claim.point is None else claim.point
    return Solution(point if np.isfinite(point).all() else None, None, bound, solvers=("highs",))


def _independent_parts(program: Program) -> Iterator[tuple[Ints, Program]]:
    """Searched together, their trees would multiply. What has no whole-number column joins the first part."""
    if np.count_nonzero(program.integer) <= _FEW_WHOLE:
        yield np.arange(len(program.cost)), program
        return
    from scipy.sparse.csgraph import connected_components

    matrix, size = program.matrix, len(program.cost)
    graph = sparse.csr_array(
        (np.ones(matrix.nnz), matrix.indices, np.r_[np.zeros(size, int), matrix.indptr]),
        (size + len(program.limit),) * 2,
    )
    component = connected_components(graph, directed=False)[1]
    mixed = np.unique(component[:size][program.integer])
    part = np.where(np.isin(component, mixed), mixed.searchsorted(component), 0)
    order = part.argsort(kind="stable")
    is_equality = np.isin(np.arange(len(program.limit)), program.equalities)
    for members in np.split(order, Segments.of_equal(part[order]).first[1:]):
        columns, rows = members[members < size], members[members >= size] - size
        by_column = {
            name: getattr(program, name)[columns]
            for name in ("cost", "curvature", "lower", "upper", "integer")
        }
        equalities = np.flatnonzero(is_equality[rows])
        yield (
            columns,
            Program(
                matrix=matrix[rows][:, columns], limit=program.limit[rows], equalities=equalities, **by_column
            ),
        )


def _best_first(
    program: RobustProgram, watch: Watch, gap: float, nodes: int | None, cutoff: float
) -> Solution:
    whole, tickets = np.flatnonzero(program.integer), count()
    queue = [(-math.inf, next(tickets), program)]
    best, closed_bound, solved = None, math.inf, 0
    while queue and solved != nodes and not watch.expired and queue[0][0] < cutoff * (1 - gap):
        inherited, _, node = heapq.heappop(queue)
        relaxed = solvers.solve(node, ["clarabel"], watch, gap)
        solved += 1
        bound = max(inherited, relaxed.bound)
        if relaxed.point is None:
            closed_bound = min(closed_bound, bound)
            continue
        values = relaxed.point[whole].clip(node.lower[whole], node.upper[whole])
        fractions = np.abs(values - values.round())
        if fractions.max() <= _NEARLY_WHOLE:
            closed_bound = min(closed_bound, bound)
            if node.objective(relaxed.point) < cutoff:
                best, cutoff = relaxed.point, node.objective(relaxed.point)
            continue
        column, value = whole[fractions.argmax()], values[fractions.argmax()]
        lower, upper = node.lower.copy(), node.upper.copy()
        lower[column], upper[column] = math.ceil(value), math.floor(value)
        for child in (replace(node, lower=lower), replace(node, upper=upper)):
            heapq.heappush(queue, (bound, next(tickets), child))
    open_bound = queue[0][0] if queue else math.inf
    return Solution(best, None, min(closed_bound, open_bound), solvers=("clarabel",))
