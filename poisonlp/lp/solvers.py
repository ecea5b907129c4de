"""One way in to every solver, and the check that each answer must pass."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.lp.program import Claim
from poisonlp.lp.robust import RobustProgram
from poisonlp.lp.watch import Watch

# From this many nonzeros the structured solver repays loading its kernels within a few solves.
STRUCTURED_FROM = 4_000
FEASIBILITY = 1e-8
_TINY = 2_000

_log = logging.getLogger("poisonlp")


@dataclass(frozen=True, eq=False)
class Solution:
    """What is known after the check.

    point: of the flat form; it may be slightly infeasible, so its user must test what it makes of it.
    bound: a proven lower bound, infinite for an infeasible program. duals: the proof of it.
    """

    point: Floats | None = None
    duals: Floats | None = None
    bound: float = -math.inf
    solvers: tuple[str, ...] = ()


def require_solver(name: str) -> None:
    if name not in ("auto", "highs", "structured"):
        from poisonlp.lp import cvx

        cvx.require_installed(str(name))


def solve(program: RobustProgram, solver: str, watch: Watch, gap: float) -> Solution:
    """Try the solver, then others, until one's answer is proved to within the relative gap."""
    best, error = Solution(), math.inf
    for name in _order(program, solver):
        if watch.expired:
            break
        claim = _run(name, program, watch, gap)
        best = replace(best, solvers=(*best.solvers, name))
        point = claim.point if claim.point is not None and np.isfinite(claim.point).all() else None
        violation = math.inf if point is None else program.violation(point)
        if claim.duals is not None and np.isfinite(claim.duals).all():
            if violation > FEASIBILITY and program.refutes(claim.duals):
                return replace(best, point=None, duals=claim.duals, bound=math.inf)
            if (bound := program.lower_bound(claim.duals)) > best.bound:
                best = replace(best, duals=claim.duals, bound=bound)
        if point is not None:
            value = program.objective(point)
            if violation < error or violation <= FEASIBILITY:
                best, error = replace(best, point=point), violation
            if violation <= FEASIBILITY and value - best.bound <= gap * abs(value) + 1e-12:
                break
        _log.debug("%s did not settle a program of %d nonzeros", name, program.size)
    return best


def solve_mixed(program: RobustProgram, watch: Watch, gap: float, nodes: int | None) -> Solution:
    """Branch and bound in HiGHS. Its search is the proof of the bound."""
    from poisonlp.lp import highs

    claim = highs.solve(program.flatten(), watch, gap, nodes)
    return Solution(claim.point, None, -math.inf if claim.bound is None else claim.bound, ("highs",))


def _order(program: RobustProgram, solver: str) -> list[str]:
    quadratic = program.curvature.any()
    # HiGHS solves quadratic programs by active sets, which suits small ones only.
    general = ["clarabel", "highs"] if quadratic and program.size > _TINY else ["highs", "clarabel"]
    if solver == "auto":
        solver = "structured" if program.size >= STRUCTURED_FROM else general[0]
    return list(dict.fromkeys([solver.lower(), *general]))


def _run(name: str, program: RobustProgram, watch: Watch, gap: float) -> Claim:
    if not len(program.cost):
        # With nothing to choose, a broken row is its own proof.
        return Claim(np.zeros(0), (program.limit < -FEASIBILITY / 100).astype(float))
    if name == "structured":
        from poisonlp.lp import interior

        # Further steps cost a tiny program nothing, and give it every printed digit.
        return interior.solve(program, watch, gap if program.size > _TINY else gap / 1e4)
    if name == "highs":
        from poisonlp.lp import highs

        return highs.solve(program.flatten(), watch, gap)
    from poisonlp.lp import cvx

    return cvx.solve(program.flatten(), watch, name)
