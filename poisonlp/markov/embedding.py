"""The whole program for other optimisation code: labelled arrays, cvxpy objects, and MPS or LP files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from poisonlp.arrays import Ints
from poisonlp.errors import InputError, NoSolutionError, require_choice
from poisonlp.files import PathLike, atomic_write
from poisonlp.lp.program import Program
from poisonlp.lp.robust import assemble
from poisonlp.lp.watch import Watch
from poisonlp.markov import validation
from poisonlp.markov.branches import in_question
from poisonlp.markov.closed_form import backward_pass
from poisonlp.markov.compiler import Compiled, compile_part
from poisonlp.markov.model import Cell, Model
from poisonlp.markov.objectives import NORMS
from poisonlp.markov.part import FAR, Part
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result, conclude
from poisonlp.markov.search import Search
from poisonlp.markov.skeleton import SIDES, Labelled, Skeleton, require_memory

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True)
class Label:
    kind: str
    player: str
    cell: Cell


@dataclass(frozen=True, eq=False)
class LabelList(Sequence[Label]):
    """The labels of rows or columns. The three arrays serve for selecting many at once."""

    model: Model
    kinds: np.ndarray
    players: Ints
    cells: Ints

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        if isinstance(index, slice):
            return LabelList(self.model, self.kinds[index], self.players[index], self.cells[index])
        return Label(
            self.kinds[index],
            self.model.labels.players[self.players[index]],
            self.model.cell(self.cells[index]),
        )

    def names(self) -> list[str]:
        """Unique names that any file format takes: the kind, player, cell and position, by number."""
        fields = zip(self.kinds, self.players.tolist(), self.cells.tolist(), strict=True)
        return [f"{kind}_p{player}_c{cell}_{number}" for number, (kind, player, cell) in enumerate(fields)]


@dataclass(frozen=True, eq=False)
class AttackProgram(Program):
    """Every player's program, side by side. Its optimum is the attack's cost (for l2, the cost squared).

    The poisoned means, flat, are `model.rewards.ravel() + shifts @ x`.
    """

    problem: Problem
    shifts: sparse.csr_array
    rows: LabelList
    columns: LabelList

    def attack(self, x: ArrayLike) -> Result:
        """Any solver's solution as a verified attack, mended only as far as its tolerance makes necessary."""
        point = validation.floats("x", x)
        if point.shape != self.cost.shape or not np.isfinite(point).all():
            raise InputError(f"x must hold {len(self.cost)} finite numbers, one for each column")
        problem, searches = self.problem, []
        shifts = (self.shifts @ point).reshape(-1, problem.model.rewards.shape[-1])
        for payee in problem.payees:
            part = Part.of(problem, payee)
            intervals, shift = part.intervals, shifts[:, payee]
            means = np.clip(
                intervals.means + shift * (np.abs(shift) > 1e-8 * part.unit),
                intervals.floor,
                intervals.ceiling,
            )
            searches.append(search := Search(NORMS[problem.options.cost](part), Watch(), "auto"))
            if not search.offer(means):
                mended = backward_pass(
                    replace(part, intervals=replace(intervals, means=means)), means, np.ones(len(means), bool)
                )
                if np.abs(mended - means).max() <= 1e-3 * part.unit:
                    search.offer(mended)
        return conclude(problem, [search.findings for search in searches], proven=False)

    def write(self, path: PathLike, inputs: Sequence[PathLike] = ()) -> None:
        """Write an .mps or .lp file, atomically, and never over one of the `inputs`."""
        from poisonlp.lp import highs

        ending = Path(path).suffix.lower()
        require_choice(f"{path}: a program's ending", ending, (".mps", ".lp"))
        with atomic_write(path, inputs) as draft:
            highs.write(self, draft.with_suffix(ending), self.rows.names(), self.columns.names())
            draft.with_suffix(ending).replace(draft)


@dataclass(frozen=True, eq=False)
class Embedding:
    """cvxpy objects to build on. `cost` is exact wherever it is minimised or bounded above.

    mean_rewards: an affine expression, shaped like `model.rewards.reshape(-1, n)`.
    """

    program: AttackProgram
    variable: "cp.Variable"
    cost: "cp.Expression"
    constraints: "list[cp.Constraint]"
    mean_rewards: "cp.Expression"

    def attack(self) -> Result:
        """The verified attack, once a cvxpy problem that holds the constraints is solved."""
        if self.variable.value is None:
            raise NoSolutionError("the variable has no value: solve a problem with these constraints first")
        return self.program.attack(self.variable.value)


def compile_program(model: Model, target: ArrayLike, *, free: bool = False, **options: Any) -> AttackProgram:
    """The exact program: an LP (a QP for l2), with one binary for each clip that is in question.

    A mean moves only in the directions that can help the attack, unless `free`; added constraints or
    another objective need that. The other keywords are those of `solve`.
    """
    problem = Problem.pose(model, target, **options)
    pieces = [_piece(problem, payee, free) for payee in problem.payees]
    programs = [piece.program for piece in pieces]
    vectors = {
        name: np.concatenate([getattr(program, name) for program in programs])
        for name in ("cost", "curvature", "limit", "lower", "upper", "integer")
    }
    matrix = sparse.block_diag([program.matrix for program in programs], format="csr")
    shifts = sparse.hstack([piece.shifts for piece in pieces], format="csr")
    rows, columns = (
        [(payee, run) for payee, piece in enumerate(pieces) for run in getattr(piece, name)]
        for name in ("rows", "columns")
    )
    if problem.options.cost == "linf":
        # One more column is the greatest of the players' costs.
        each = sparse.block_diag([sparse.csr_array(program.cost[None]) for program in programs])
        matrix = sparse.block_array([[matrix, None], [each, -np.ones((len(pieces), 1))]], format="csr")
        shifts.resize((shifts.shape[0], matrix.shape[1]))
        vectors["cost"][:] = 0
        added: dict[str, Any] = {
            "cost": 1.0,
            "curvature": 0.0,
            "lower": 0.0,
            "upper": np.inf,
            "integer": False,
            "limit": np.zeros(len(pieces)),
        }
        vectors = {name: np.append(vector, added[name]) for name, vector in vectors.items()}
        rows += [(payee, ("cost", np.zeros(1, int))) for payee in problem.payees]
        columns.append((0, ("cost", np.zeros(1, int))))
    labels = {"rows": _labels(problem.model, rows), "columns": _labels(problem.model, columns)}
    return AttackProgram(matrix=sparse.csr_array(matrix), problem=problem, shifts=shifts, **vectors, **labels)  # type: ignore[arg-type]


def embed(model: Model, target: ArrayLike, **options: Any) -> Embedding:
    """The program as cvxpy objects, with every mean free to move either way."""
    from poisonlp.lp import cvx

    program = compile_program(model, target, free=True, **options)
    x, cost, constraints = cvx.model(program)
    rewards = program.problem.model.rewards
    means = (rewards.ravel() + program.shifts @ x).reshape((-1, rewards.shape[-1]), order="C")
    return Embedding(program, x, cost, constraints, means)


def export(model: Model, target: ArrayLike, out: PathLike, **options: Any) -> AttackProgram:
    """Write the program as .mps or .lp, for any other solver."""
    program = compile_program(model, target, **options)
    program.write(out)
    return program


@dataclass(frozen=True, eq=False)
class _Piece:
    program: Program
    shifts: sparse.csr_array
    rows: list[Labelled]
    columns: list[Labelled]


def _piece(problem: Problem, payee: int, free: bool) -> _Piece:
    whole = Part.of(problem, payee)
    means, reach = whole.intervals.means, FAR * whole.unit
    part = whole.within(means - reach, means + reach) if free else whole.narrowed()
    require_memory(part)
    objective = NORMS[problem.options.cost](whole)
    objective.make_exact()
    skeleton = Skeleton.of(part, objective.with_level)
    compiled = compile_part(part, skeleton, objective, in_question(part), exact=True)
    flat = compiled.program.flatten()
    # Boxes that stand in for an unbounded range only make other solvers less accurate.
    flat = replace(
        flat,
        cost=flat.cost * objective.scale,
        curvature=flat.curvature * objective.scale,
        lower=np.where(flat.lower < -FAR / 2, -np.inf, flat.lower),
        upper=np.where(flat.upper > FAR / 2, np.inf, flat.upper),
    )
    moves, rewards = compiled.moves, problem.model.rewards
    signs = {payee: 1, 1: -1} if problem.zero_sum and rewards.shape[-1] == 2 else {payee: 1}
    entries = [
        (
            moves.cell * rewards.shape[-1] + player,
            moves.columns + compiled.program.shared,
            sign * moves.direction * part.unit,
        )
        for player, sign in signs.items()
    ]
    return _Piece(flat, assemble((rewards.size, len(flat.cost)), *entries), *_flat_labels(compiled, skeleton))


def _flat_labels(compiled: Compiled, skeleton: Skeleton) -> tuple[list[Labelled], list[Labelled]]:
    terms, policy = skeleton.terms, compiled.part.columns.policy
    kinds, cells = np.full(compiled.program.shared, "level", object), np.zeros(compiled.program.shared, int)
    cells[skeleton.levels] = policy[: len(skeleton.levels), 0]
    about = np.c_[policy, policy[:, 0], policy[:, 0]]
    for side, slots in zip(SIDES, skeleton.slots, strict=True):
        names = np.array([f"value_{side}"] * policy.shape[1] + [f"absorbed_{side}", f"top_{side}"], object)
        kinds[slots[slots >= 0]], cells[slots[slots >= 0]] = (
            names[np.nonzero(slots >= 0)[1]],
            about[slots >= 0],
        )
    owners = skeleton.future_cells[terms.owner]
    columns = [
        (kinds, cells),
        *compiled.columns,
        ("cut", skeleton.future_cells[terms.curved]),
        ("lift", owners[terms.soft]),
    ]
    return [*compiled.rows, ("hinge", owners)], columns  # type: ignore[return-value]


def _labels(model: Model, runs: list[tuple[int, Labelled]]) -> LabelList:
    kinds = np.concatenate([np.full(len(cells), kind, object) for _, (kind, cells) in runs])
    players = np.concatenate([np.full(len(cells), payee) for payee, (_, cells) in runs])
    return LabelList(model, kinds, players, np.concatenate([cells for _, (_, cells) in runs]))
