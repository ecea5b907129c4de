"""A program as cvxpy objects, and any of cvxpy's solvers by name."""

import math
from typing import Any

import cvxpy as cp
import numpy as np

from poisonlp.errors import InputError
from poisonlp.lp.program import Claim, Program
from poisonlp.lp.tolerances import REQUESTED_FEASIBILITY
from poisonlp.lp.watch import Watch

_EPSILONS = dict.fromkeys(("eps_abs", "eps_rel"), REQUESTED_FEASIBILITY)
_OPTIONS: dict[str, dict[str, Any]] = {
    "OSQP": {**_EPSILONS, "max_iter": 50_000},
    "PIQP": _EPSILONS | dict.fromkeys(("eps_duality_gap_abs", "eps_duality_gap_rel"), REQUESTED_FEASIBILITY),
    "SCS": {**_EPSILONS, "max_iters": 50_000},
    # GLPK writes to standard output unless it is told not to.
    "GLPK": {"msg_lev": "GLP_MSG_OFF"},
    "GLPK_MI": {"msg_lev": "GLP_MSG_OFF"},
}
_TIME_OPTION = {
    "GUROBI": "TimeLimit",
    "OSQP": "time_limit",
    "SCS": "time_limit_secs",
}


def require_installed(name: str, others: list[str]) -> None:
    if name.upper() not in (installed := cp.installed_solvers()):
        choices = dict.fromkeys([*others, *map(str.lower, installed)])
        raise InputError(f"solver must be one of {', '.join(choices)}, not {name!r}")


def model(program: Program) -> tuple[cp.Variable, cp.Expression, list[cp.Constraint]]:
    """The variable, the objective and the constraints: the rows, any equalities' other halves, the bounds."""
    whole = np.flatnonzero(program.integer)
    x = cp.Variable(len(program.cost), integer=(whole,) if whole.size else False)
    objective = program.cost @ x
    if (curved := np.flatnonzero(program.curvature)).size:
        objective += cp.sum_squares(cp.multiply(np.sqrt(program.curvature[curved] / 2), x[curved]))
    constraints = [program.matrix @ x <= program.limit]
    if program.equalities.size:
        constraints.append(program.matrix[program.equalities] @ x >= program.limit[program.equalities])
    for sign, bound in ((1, program.upper), (-1, program.lower)):
        if (finite := np.flatnonzero(np.isfinite(bound))).size:
            constraints.append(sign * x[finite] <= sign * bound[finite])
    return x, objective, constraints


def solve(program: Program, watch: Watch, name: str) -> Claim:
    name = name.upper()
    options = dict(_OPTIONS.get(name, {}))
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
    by_constraint = solution.dual_vars or {}
    duals = by_constraint.get(constraints[0].id)
    if duals is not None:
        duals = np.array(duals, float, ndmin=1)
        if program.equalities.size:
            duals[program.equalities] -= by_constraint[constraints[1].id]
    return Claim((solution.primal_vars or {}).get(x.id), duals)
