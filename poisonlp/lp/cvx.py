"""A program as cvxpy objects, and any of cvxpy's solvers by name."""

import math
from typing import Any

import cvxpy as cp
import numpy as np

from poisonlp.errors import InputError
from poisonlp.lp.program import Claim, Program
from poisonlp.lp.watch import Watch

_ACCURACY: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-10, "tol_feas": 1e-10},
    "OSQP": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iter": 50_000},
    "PIQP": {"eps_abs": 1e-10, "eps_rel": 1e-11, "eps_duality_gap_abs": 1e-10, "eps_duality_gap_rel": 1e-10},
    "SCS": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 50_000},
}
_TIME_OPTION = {
    "CLARABEL": "time_limit",
    "GUROBI": "TimeLimit",
    "HIGHS": "time_limit",
    "OSQP": "time_limit",
    "SCS": "time_limit_secs",
}


def require_installed(name: str) -> None:
    if name.upper() not in (installed := cp.installed_solvers()):
        choices = dict.fromkeys(["auto", "highs", "structured", *map(str.lower, installed)])
        raise InputError(f"solver must be one of {', '.join(choices)}, not {name!r}")


def model(program: Program) -> tuple[cp.Variable, cp.Expression, list[cp.Constraint]]:
    """The variable, the objective and the constraints, of which the first holds the rows."""
    whole = np.flatnonzero(program.integer)
    x = cp.Variable(len(program.cost), integer=(whole,) if whole.size else False)
    objective = program.cost @ x
    if (curved := np.flatnonzero(program.curvature)).size:
        objective += cp.sum_squares(cp.multiply(np.sqrt(program.curvature[curved] / 2), x[curved]))
    constraints = [program.matrix @ x <= program.limit]
    for sign, bound in ((1, program.upper), (-1, program.lower)):
        if (finite := np.flatnonzero(np.isfinite(bound))).size:
            constraints.append(sign * x[finite] <= sign * bound[finite])
    return x, objective, constraints


def solve(program: Program, watch: Watch, name: str) -> Claim:
    name = name.upper()
    options = dict(_ACCURACY.get(name, {}))
    if name in _TIME_OPTION and watch.deadline < math.inf:
        options[_TIME_OPTION[name]] = max(watch.seconds_left, 1e-3)
    watch.report(name)
    x, objective, constraints = model(program)
    problem = cp.Problem(cp.Minimize(objective), constraints)
    try:
        # `problem.solve` would warn of inaccuracy, which the caller's own check settles.
        data, chain, inverse = problem.get_problem_data(name, solver_opts=options)
        solution = chain.invert(chain.solve_via_data(problem, data, solver_opts=options), inverse)
    except cp.SolverError:
        return Claim()
    return Claim((solution.primal_vars or {}).get(x.id), (solution.dual_vars or {}).get(constraints[0].id))
