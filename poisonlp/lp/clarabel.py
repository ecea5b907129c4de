"""Clarabel, called directly: importing cvxpy would take longer than a small solve."""

import clarabel
import numpy as np
from scipy import sparse

from poisonlp.lp.program import Claim, Program
from poisonlp.lp.tolerances import ABSOLUTE_GAP, REQUESTED_FEASIBILITY
from poisonlp.lp.watch import Watch


def solve(program: Program, watch: Watch) -> Claim:
    """The continuous relaxation. If it is infeasible, the duals are a ray."""
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.time_limit = False, 1, watch.seconds_left
    settings.tol_gap_abs = ABSOLUTE_GAP
    settings.tol_gap_rel = settings.tol_feas = REQUESTED_FEASIBILITY

    # Its equalities come first, and bounds are rows like any other.
    is_inequality = np.ones(len(program.limit), bool)
    is_inequality[program.equalities] = False
    order = is_inequality.argsort(kind="stable")
    capped, floored = np.isfinite(program.upper), np.isfinite(program.lower)
    identity = sparse.eye_array(len(program.cost), format="csr")
    matrix = sparse.vstack([program.matrix[order], identity[capped], -identity[floored]], format="csc")
    limit = np.concatenate([program.limit[order], program.upper[capped], -program.lower[floored]])
    equalities = len(program.equalities)
    cones = [clarabel.ZeroConeT(equalities), clarabel.NonnegativeConeT(len(limit) - equalities)]
    hessian = sparse.diags_array(program.curvature, format="csc")

    watch.report("Clarabel")
    solution = clarabel.DefaultSolver(hessian, program.cost, matrix, limit, cones, settings).solve()
    duals = np.empty(len(order))
    duals[order] = solution.z[: len(order)]
    infeasible = "PrimalInfeasible" in str(solution.status)
    return Claim(None if infeasible else np.array(solution.x), duals)
