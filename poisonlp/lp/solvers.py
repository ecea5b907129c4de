"""One way in to every solver, and the check that each answer must pass."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats
from poisonlp.lp.program import Claim
from poisonlp.lp.robust import RobustProgram
from poisonlp.lp.tolerances import ABSOLUTE_GAP, FEASIBILITY, REQUESTED_FEASIBILITY, feasibility_for
from poisonlp.lp.watch import Watch

# From this many nonzeros the structured solver is the fastest, once its kernels are loaded.
STRUCTURED_FROM = 4_000
# Loading them takes as long as a general solver needs for about this many.
LOADING_NONZEROS = 40_000
# Past this many, a general solver that took over would run for minutes.
HANDED_OVER_UP_TO = 1_000_000
# Column generation is the fastest from this many columns a row.
SIFTED_FROM = 24
# Past this many dense operations a nonzero, eliminating the groups of rows is slower than a general solver.
MOST_GROUP_WORK = 2_000


@dataclass(frozen=True)
class Solver:
    """`solve(program, watch, gap)` gives one claim, or ever better ones for as long as they are asked for.

    `accepts` says whether it is worth trying on a program, unless the user names it.
    """

    accepts: Callable[[RobustProgram], bool]
    solve: Callable[[RobustProgram, Watch, float], Iterable[Claim]]


@dataclass(frozen=True, eq=False)
class Solution:
    """What is known after the check.

    point: of the flat form. It may be infeasible, so its user must test what it makes of it.
    bound: a proven lower bound, infinite for an infeasible program. duals: the proof of it.
    settled: the point is as near to the bound, and to feasible, as the gap asks.
    feasible: it breaks no row but by rounding. solvers: those that have run.
    """

    point: Floats | None = None
    duals: Floats | None = None
    bound: float = -math.inf
    settled: bool = False
    solvers: tuple[str, ...] = ()
    feasible: bool = False


def _structured(program: RobustProgram, watch: Watch, gap: float) -> Iterable[Claim]:
    from poisonlp.lp.structured import methods

    return methods.solve(program, watch, gap)


def _highs(program: RobustProgram, watch: Watch, gap: float) -> Iterable[Claim]:
    from poisonlp.lp import highs

    try:
        return [highs.solve(program.flatten(), watch, gap)]
    except highs.RefusalError:
        return [Claim()]


def _sifting(program: RobustProgram, watch: Watch, gap: float) -> Iterable[Claim]:
    from poisonlp.lp import highs, sifting

    try:
        return [] if program.curvature.any() else [sifting.solve(program, watch)]
    except highs.RefusalError:
        return [Claim()]


def _is_wide(program: RobustProgram) -> bool:
    linear = not program.curvature.any() and not program.terms.mass.nnz
    wide = program.size >= STRUCTURED_FROM and len(program.cost) >= SIFTED_FROM * len(program.limit)
    return program.averaging and linear and wide


def _is_tangled(program: RobustProgram) -> bool:
    """Whether local variables tie the rows into groups that are too large for the structured solver."""
    from scipy.sparse.csgraph import connected_components

    rows, local = len(program.limit), program.local
    graph = sparse.csr_array((local.data, local.indices + rows, local.indptr), (rows, rows + local.shape[1]))
    graph.resize((graph.shape[1],) * 2)
    count, group = connected_components(graph, directed=False)
    tying = np.bincount(local.indices, minlength=local.shape[1]) > 1
    work = np.bincount(group[:rows], minlength=count) ** 2.0 @ np.bincount(group[rows:], tying, count)
    return bool(work > MOST_GROUP_WORK * program.size)


def _clarabel(program: RobustProgram, watch: Watch, gap: float) -> Iterable[Claim]:
    from poisonlp.lp import clarabel

    return [clarabel.solve(program.flatten(), watch)]


SOLVERS = {
    "structured": Solver(lambda program: True, _structured),
    # HiGHS solves quadratic programs by active sets, which can cycle for minutes on small ones.
    "highs": Solver(
        lambda program: program.size <= HANDED_OVER_UP_TO and not program.curvature.any(), _highs
    ),
    "clarabel": Solver(lambda program: program.size <= HANDED_OVER_UP_TO, _clarabel),
    "sifting": Solver(_is_wide, _sifting),
}


def find_solver(name: str) -> Solver:
    """One of ours, or any that cvxpy has."""
    if name.lower() in SOLVERS:
        return SOLVERS[name.lower()]
    from poisonlp.lp import cvx

    cvx.require_installed(name, ["auto", *SOLVERS])
    return Solver(
        lambda program: True, lambda program, watch, gap: [cvx.solve(program.flatten(), watch, name)]
    )


def solver_order(program: RobustProgram, solver: str, programs: float = math.inf) -> list[str]:
    """Which solvers to try, in order. `programs` like this one will share the cost of loading kernels."""
    names = [name for name, each in SOLVERS.items() if each.accepts(program)]
    if solver != "auto":
        return list(dict.fromkeys([solver.lower(), *names[1:]]))
    if "sifting" in names:
        return ["sifting", "highs"]
    if program.averaging and program.size >= STRUCTURED_FROM and _is_tangled(program):
        return names[1:] or ["clarabel"]
    if program.size < STRUCTURED_FROM or program.size * programs < LOADING_NONZEROS:
        return names[1:]
    return names


def solutions(program: RobustProgram, order: Iterable[str], watch: Watch, gap: float) -> Iterator[Solution]:
    """Ever better checked answers, from each solver in turn. Stop asking once one is good enough."""
    if not len(program.cost):
        # With nothing to choose, a broken row is its own proof.
        broken = (program.limit < -REQUESTED_FEASIBILITY).astype(float)
        yield check(program, Claim(np.zeros(0), broken), Solution(), gap)
        return
    known = Solution()
    for name in order:
        if watch.expired:
            return
        known = replace(known, solvers=(*known.solvers, name))
        for claim in find_solver(name).solve(program, watch, gap):
            if claim.final:
                return
            yield (known := check(program, claim, known, gap))
            if known.bound == math.inf:
                return


def solve(program: RobustProgram, order: Iterable[str], watch: Watch, gap: float) -> Solution:
    """The first answer that is proved to within the relative gap, or else the last."""
    solution = Solution()
    for solution in solutions(program, order, watch, gap):
        if solution.settled:
            break
    return solution


def check(program: RobustProgram, claim: Claim, known: Solution, gap: float) -> Solution:
    """Add what a claim really shows to what is known."""
    point, duals = (x if x is not None and np.isfinite(x).all() else None for x in (claim.point, claim.duals))
    violation = math.inf if point is None else program.violation(point)
    feasible = violation <= FEASIBILITY
    if duals is not None:
        if not feasible and program.refutes(duals):
            return Solution(None, duals, math.inf, True, known.solvers)
        if (bound := program.lower_bound(duals)) > known.bound:
            known = replace(known, duals=duals, bound=bound)
    if point is None:
        return known
    value = program.objective(point)
    near = value - known.bound <= gap * abs(value) + ABSOLUTE_GAP
    return replace(
        known, point=point, settled=near and violation <= feasibility_for(gap, FEASIBILITY), feasible=feasible
    )
