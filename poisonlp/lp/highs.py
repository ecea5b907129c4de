"""HiGHS. It reports most mistakes by return value alone, so every one is checked."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats
from poisonlp.errors import InputError
from poisonlp.lp.program import Claim, Program
from poisonlp.lp.tolerances import INTEGRALITY, REQUESTED_FEASIBILITY, SMALLEST_COEFFICIENT
from poisonlp.lp.watch import Watch

_Status = highspy.HighsModelStatus
_INFEASIBLE = (_Status.kInfeasible, _Status.kUnboundedOrInfeasible)
# Below this many nonzeros an LP ends in well under a second, and a callback would only slow it.
_QUICK = 20_000
# Above this many, the interior-point method beats simplex.
_SIMPLEX_LIMIT = 60_000
# Its active-set method can cycle, and then another solver should take over.
_QP_ITERATIONS = 2_000
# With this few binary columns, the whole tree takes less time than these heuristics do.
_FEW_BINARIES, _HEURISTICS = 32, ("feasibility_jump", "rins", "rens", "root_reduced_cost")
_LAST_WORDS = {".mps": b"ENDATA", ".lp": b"end"}


class RefusalError(InputError):
    """HiGHS does not take the program, most likely because its numbers are too far apart."""


def solve(program: Program, watch: Watch, gap: float, nodes: int | None = None, **options: Any) -> Claim:
    """`nodes` caps a branch-and-bound search; unlike a time limit, it keeps the result deterministic."""
    highs, mixed = _load(program), program.integer.any()
    settings: dict[str, Any] = {
        "primal_feasibility_tolerance": REQUESTED_FEASIBILITY,
        "dual_feasibility_tolerance": REQUESTED_FEASIBILITY,
        "time_limit": max(watch.seconds_left, 1e-3),
    }
    if mixed:
        settings = {"time_limit": settings["time_limit"], "mip_feasibility_tolerance": INTEGRALITY}
        settings |= {"mip_rel_gap": gap, "mip_abs_gap": 0.0, "mip_max_nodes": nodes or 2**31 - 1}
        if program.integer.sum() <= _FEW_BINARIES and (program.upper[program.integer] <= 1).all():
            settings |= {f"mip_heuristic_run_{name}": False for name in _HEURISTICS}
            settings |= {"mip_detect_symmetry": False, "mip_allow_restart": False}
    elif program.curvature.any():
        settings |= {"qp_regularization_value": SMALLEST_COEFFICIENT, "qp_iteration_limit": _QP_ITERATIONS}
    elif program.matrix.nnz > _SIMPLEX_LIMIT:
        settings["solver"] = "ipx"
    _configure(highs, settings | options)
    if mixed or program.matrix.nnz > _QUICK:
        _listen(highs, watch)
    highs.run()
    status, solution = highs.getModelStatus(), highs.getSolution()
    point = np.array(solution.col_value) if solution.value_valid else None
    if mixed:
        if status in _INFEASIBLE:
            return Claim(bound=math.inf)
        searched = status in (
            _Status.kOptimal,
            _Status.kSolutionLimit,
            _Status.kTimeLimit,
            _Status.kInterrupt,
        )
        return Claim(point, bound=highs.getInfo().mip_dual_bound if searched else None)
    if status in _INFEASIBLE:
        _, found, ray = highs.getDualRay()  # type: ignore[attr-defined]
        return Claim(duals=-np.asarray(ray) if found else None)
    return Claim(point, -np.array(solution.row_dual) if solution.dual_valid else None)


class Growing:
    """An LP that gains columns. Each solve starts from the basis of the last."""

    def __init__(self, program: Program, watch: Watch) -> None:
        self.highs = _load(program)
        tolerances = {f"{side}_feasibility_tolerance": REQUESTED_FEASIBILITY for side in ("primal", "dual")}
        limits = {"time_limit": max(watch.seconds_left, 1e-3), "presolve": "off"}
        _configure(self.highs, tolerances | limits)

    def solve(self) -> Claim:
        self.highs.run()
        if self.highs.getModelStatus() != _Status.kOptimal:
            return Claim()
        solution = self.highs.getSolution()
        return Claim(np.array(solution.col_value), -np.array(solution.row_dual))

    def add_columns(self, cost: Floats, upper: Floats, matrix: sparse.csc_array) -> None:
        """Their lower bounds are 0."""
        entries = matrix.indptr[:-1].astype(np.int32), matrix.indices.astype(np.int32), matrix.data
        added = self.highs.addCols(len(cost), cost, np.zeros(len(cost)), upper, matrix.nnz, *entries)
        _check(added, "more columns")

    def set_first_costs(self, cost: Floats) -> None:
        _check(self.highs.changeColsCost(len(cost), np.arange(len(cost), dtype=np.int32), cost), "new costs")

    def close_first(self, count: int) -> None:
        """Hold this many columns at 0, at no cost."""
        zeros = np.zeros(count)
        self.set_first_costs(zeros)
        _check(
            self.highs.changeColsBounds(count, np.arange(count, dtype=np.int32), zeros, zeros), "new bounds"
        )


def write(program: Program, path: Path, rows: Sequence[str], columns: Sequence[str]) -> None:
    """Write MPS or LP format, by the path's ending."""
    highs = _load(program)
    for number, name in enumerate(rows):
        _check(highs.passRowName(number, name), "a row's name")
    for number, name in enumerate(columns):
        _check(highs.passColName(number, name), "a column's name")
    failed = highs.writeModel(str(path)) == highspy.HighsStatus.kError
    # HiGHS does not notice a full disk.
    if failed or _last_line(path) != _LAST_WORDS[path.suffix]:
        raise OSError("the file was cut short; is the disk full?")


def _last_line(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 100, 0))
        return file.read().rstrip().rpartition(b"\n")[2]


def _load(program: Program) -> highspy.Highs:
    matrix, highs = program.matrix, highspy.Highs()
    if matrix.nnz >= 2**31 or not np.isfinite(program.cost).all():
        raise RefusalError("HiGHS would misread this program without a word")
    _configure(highs, {"output_flag": False, "small_matrix_value": SMALLEST_COEFFICIENT})
    rows, columns = matrix.shape
    sizes = (
        columns,
        rows,
        matrix.nnz,
        int(highspy.MatrixFormat.kRowwise),
        int(highspy.ObjSense.kMinimize),
        0.0,
    )
    least = np.full(rows, -np.inf)
    least[program.equalities] = program.limit[program.equalities]
    bounds = program.lower, program.upper, least, program.limit
    entries = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data
    _check(
        highs.passModel(*sizes, program.cost, *bounds, *entries, program.integer.astype(np.int32)),
        "the program",
    )
    if (curved := np.flatnonzero(program.curvature).astype(np.int32)).size:
        starts = np.searchsorted(curved, np.arange(columns + 1)).astype(np.int32)
        layout = columns, len(curved), int(highspy.HessianFormat.kTriangular)
        _check(highs.passHessian(*layout, starts, curved, program.curvature[curved]), "the Hessian")
    return highs


def _listen(highs: highspy.Highs, watch: Watch) -> None:
    def poll(event: Any) -> None:
        if watch.stop.is_set():
            event.interrupt()

    def poll_search(event: Any) -> None:
        watch.report(f"branch and bound, gap {min(event.data_out.mip_gap, 1):.2%}")
        poll(event)

    watch.report("HiGHS")
    highs.cbSimplexInterrupt.subscribe(poll)
    highs.cbIpmInterrupt.subscribe(poll)
    highs.cbMipInterrupt.subscribe(poll_search)


def _configure(highs: highspy.Highs, options: dict[str, Any]) -> None:
    for name, value in options.items():
        _check(highs.setOptionValue(name, value), f"the option {name}")


def _check(status: highspy.HighsStatus, subject: str) -> None:
    if status == highspy.HighsStatus.kError:
        raise RefusalError(f"HiGHS refused {subject}; are the rewards or the weights too far apart?")
