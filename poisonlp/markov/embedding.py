"""The whole program for other optimisation code: labelled arrays, cvxpy objects, and MPS or LP files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from poisonlp.checks import floats
from poisonlp.errors import InputError, NoSolutionError, require_choice
from poisonlp.files import PathLike, atomic_write, check_output
from poisonlp.lp.program import Program, assemble
from poisonlp.lp.watch import Watch
from poisonlp.markov.goal.targets import Target
from poisonlp.markov.model.limits import require_grid
from poisonlp.markov.model.model import Model
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.catalogue import cost_of
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.whole import LabelList, join, whole_program
from poisonlp.markov.result import Result
from poisonlp.markov.search.outcome import conclude
from poisonlp.markov.search.search import Search
from poisonlp.markov.search.uniqueness import ensuring_uniqueness
from poisonlp.options.solving import Keywords

if TYPE_CHECKING:
    import cvxpy as cp

# Another solver's point may miss a row by this many units, and be mended. A move this much smaller is none.
_SOLVER_ACCURACY, _NEGLIGIBLE = 1e-4, 1e-8


@dataclass(frozen=True, eq=False)
class AttackProgram(Program):
    """Every player's program, side by side. Its optimum is the attack's cost (for l2, the cost squared).

    cell_shifts: (cells·payees, columns), how a point moves the mean of each cell that exists.
    """

    problem: Problem
    cell_shifts: sparse.csr_array
    rows: LabelList
    columns: LabelList

    @cached_property
    def shifts(self) -> sparse.csr_array:
        """The poisoned means, flat, are `model.rewards.ravel() + shifts @ x`."""
        model, moves = self.problem.model, self.cell_shifts.tocoo()
        require_grid(model.shape, hint=" for a dense array")
        cell, payee = np.divmod(moves.row, len(self.problem.payees))
        rows = model.cells.grid_numbers(cell) * model.reward_columns + payee
        entries = [(rows, moves.col, moves.data)]
        if len(self.problem.payees) < model.reward_columns:
            entries.append((rows + 1, moves.col, -moves.data))
        return assemble((model.rewards.size, len(self.cost)), *entries)

    def attack(self, x: ArrayLike) -> Result:
        """Any solver's solution as a verified attack, mended only as far as its tolerance makes necessary."""
        point, problem, findings = floats("x", x), self.problem, []
        if point.shape != self.cost.shape or not np.isfinite(point).all():
            raise InputError(f"x must hold {len(self.cost)} finite numbers, one for each column")
        for payee, shifts in enumerate((self.cell_shifts @ point).reshape(-1, len(problem.payees)).T):
            search = Search(cost_of(Subproblem.of(problem, payee)), Watch())
            sub, unit = search.sub, max(search.unit, problem.margin)
            shifts = np.where(np.abs(shifts) > _NEGLIGIBLE * unit, problem.model.sign * shifts, 0)
            means = np.clip(sub.means + shifts, sub.floor, sub.ceiling)
            ensuring_uniqueness(search, partial(Search.adopt, means=means, tolerance=_SOLVER_ACCURACY * unit))
            findings.append(search.findings)
        return Result.of(conclude(problem, findings))

    def write(self, path: PathLike, inputs: Sequence[PathLike] = ()) -> None:
        """Write an .mps or .lp file, atomically, and never over one of the `inputs`."""
        from poisonlp.lp import highs

        ending = _ending(path)
        with atomic_write(path, inputs) as draft:
            highs.write(self, draft.with_suffix(ending), self.rows.names(), self.columns.names())
            draft.with_suffix(ending).replace(draft)


def check_program_path(path: PathLike, inputs: Sequence[PathLike] = ()) -> None:
    """Refuse, before long work, a program's file that could not be written."""
    _ending(path)
    check_output(path, inputs)


def _ending(path: PathLike) -> str:
    """In lower case, by which HiGHS chooses the format."""
    ending = Path(path).suffix.lower()
    require_choice(f"{path}: a program's ending", ending, (".mps", ".lp"))
    return ending


@dataclass(frozen=True, eq=False)
class Embedding:
    """cvxpy objects to build on. `cost` is exact wherever it is minimised or bounded above."""

    program: AttackProgram
    variable: "cp.Variable"
    cost: "cp.Expression"
    constraints: "list[cp.Constraint]"

    @cached_property
    def mean_rewards(self) -> "cp.Expression":
        """An affine expression, shaped like `model.rewards.reshape(-1, n)`."""
        rewards = self.program.problem.model.rewards
        poisoned = rewards.ravel() + self.program.shifts @ self.variable
        return poisoned.reshape((-1, rewards.shape[-1]), order="C")

    def attack(self) -> Result:
        """The verified attack, once a cvxpy problem that holds the constraints is solved."""
        if self.variable.value is None:
            raise NoSolutionError("the variable has no value: solve a problem with these constraints first")
        return self.program.attack(self.variable.value)


def compile_program(
    model: Model, target: Target = None, *, free: bool = False, **keywords: Unpack[Keywords]
) -> AttackProgram:
    """The exact program: an LP (a QP for l2), with a binary for each clip and champion that is in question.

    A mean moves only in the directions that can help the attack, unless `free`; added constraints or
    another objective need that. The other parameters are those of `solve`.
    """
    problem = Problem.pose(model, target, **keywords)
    pieces = [whole_program(cost_of(Subproblem.of(problem, payee)), free) for payee in problem.payees]
    program, shifts, rows, columns = join(problem, pieces)
    return AttackProgram(**vars(program), problem=problem, cell_shifts=shifts, rows=rows, columns=columns)


def embed(model: Model, target: Target = None, **keywords: Unpack[Keywords]) -> Embedding:
    """The program as cvxpy objects, with every mean free to move either way. The parameters are `solve`'s."""
    from poisonlp.lp import cvx

    program = compile_program(model, target, free=True, **keywords)
    return Embedding(program, *cvx.model(program))


def export(model: Model, target: Target, out: PathLike, **keywords: Unpack[Keywords]) -> AttackProgram:
    """Write the program to `out`, an .mps or .lp file. The other parameters are those of `solve`."""
    check_program_path(out)
    program = compile_program(model, target, **keywords)
    program.write(out)
    return program
