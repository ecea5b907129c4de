"""The exact program in its plain form, with a label on every row and column, for other solvers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import overload

import numpy as np
from scipy import sparse

from poisonlp.arrays import Ints
from poisonlp.errors import InputError
from poisonlp.lp.program import Entries, Program, assemble, entries_of
from poisonlp.markov.model.labels import Cell
from poisonlp.markov.model.model import Model
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.branches import in_question
from poisonlp.markov.program.catalogue import cost_kind
from poisonlp.markov.program.compiler import compile_subproblem, require_memory
from poisonlp.markov.program.costs import Cost
from poisonlp.markov.program.skeleton import build_skeleton
from poisonlp.markov.program.tolerances import FAR
from poisonlp.markov.program.variables import Labelled

# The objective is in the user's units, so a larger unit would give coefficients that solvers refuse.
_LARGEST_UNIT = 1e4
# A binary's coefficient is the width of the boxes, so those of an unbounded range stop at this many units.
_BINARY_REACH = 1e3


@dataclass(frozen=True)
class Label:
    kind: str
    player: str
    cell: Cell


@dataclass(frozen=True, eq=False)
class LabelList(Sequence[Label]):
    """The labels of rows or columns. The three arrays serve for selecting many at once.

    cells: numbers on the grid, in C order.
    """

    model: Model
    kinds: np.ndarray
    players: Ints
    cells: Ints

    @classmethod
    def of(cls, model: Model, runs: list[tuple[int, Labelled]]) -> "LabelList":
        kinds = np.concatenate([np.full(len(cells), kind, object) for _, (kind, cells) in runs])
        players = np.repeat([payee for payee, _ in runs], [len(cells) for _, (_, cells) in runs])
        return cls(
            model, kinds, players, model.cells.grid_numbers(np.concatenate([cells for _, (_, cells) in runs]))
        )

    def __len__(self) -> int:
        return len(self.kinds)

    @overload
    def __getitem__(self, index: int) -> Label: ...
    @overload
    def __getitem__(self, index: slice) -> "LabelList": ...
    def __getitem__(self, index: int | slice) -> "Label | LabelList":
        if isinstance(index, slice):
            return LabelList(self.model, self.kinds[index], self.players[index], self.cells[index])
        player = self.model.labels.players[self.players[index]]
        return Label(self.kinds[index], player, self.model.cell(self.cells[index]))

    def names(self) -> list[str]:
        """Unique names that any file format takes: the kind, player, cell and position, by number."""
        fields = zip(self.kinds, self.players.tolist(), self.cells.tolist(), strict=True)
        return [f"{kind}_p{player}_c{cell}_{number}" for number, (kind, player, cell) in enumerate(fields)]


@dataclass(frozen=True, eq=False)
class Piece:
    """One reward's program. shifts: the entries by cell and column, in the user's sign."""

    program: Program
    shifts: Entries
    rows: list[Labelled]
    columns: list[Labelled]


def whole_program(cost: Cost, free: bool) -> Piece:
    sub, model = cost.sub, cost.sub.problem.model
    if sub.valuation.balls.spare is not None and not sub.requirements.adverse.all():
        raise InputError(
            "against the pessimistic learner, the program is not a mixed-integer one unless the transitions "
            "are exact: give known_transitions, or a transition radius of 0"
        )
    clean = sub.problem.judge.assess(sub.payee, sub.logged(sub.means))
    shortfall = sub.margin - clean.gap if clean.gap > -np.inf else 0
    size = max(shortfall, clean.imbalance, sub.margin)
    if sub.requirements.open_choices.size and not model.bounded:
        sub = sub.within(sub.means - _BINARY_REACH * size, sub.means + _BINARY_REACH * size)
    if not free:
        sub = sub.narrowed()
    unit = min(size, _LARGEST_UNIT)
    require_memory(sub)
    cost.make_exact()
    skeleton = build_skeleton(sub, unit, sub.signed_rewards(sub.means))
    compiled = compile_subproblem(sub, skeleton, cost, cost.scale(unit), in_question(sub), exact=True)
    flat = compiled.program.flatten()
    far = np.inf if model.bounded else FAR * size / unit / 1000
    # Boxes that stand in for an unbounded range only make other solvers less accurate.
    flat = replace(
        flat,
        cost=flat.cost * compiled.scale,
        curvature=flat.curvature * compiled.scale,
        lower=np.where(flat.lower < -far, -np.inf, flat.lower),
        upper=np.where(flat.upper > far, np.inf, flat.upper),
    )
    moves, terms, shared = compiled.moves, skeleton.terms, compiled.program.shared
    shifts = moves.cell, moves.columns + shared, model.sign * moves.direction * unit
    hinged = skeleton.term_cells[terms.owner]
    level = np.zeros(shared - skeleton.variables.count, np.int64)
    columns = [skeleton.variables.labels, ("level", level), *compiled.columns]
    columns += [("cut", skeleton.term_cells), ("lift", hinged[terms.soft])]
    return Piece(flat, shifts, [*compiled.rows, ("hinge", hinged)], columns)


def join(problem: Problem, pieces: list[Piece]) -> tuple[Program, sparse.csr_array, LabelList, LabelList]:
    """The pieces side by side: the program, its shifts by cell and payee, and its labels."""
    programs = [piece.program for piece in pieces]
    cost, curvature, limit, lower, upper, integer = (
        np.concatenate([getattr(program, name) for program in programs])
        for name in ("cost", "curvature", "limit", "lower", "upper", "integer")
    )
    tops = np.cumsum([0, *(len(program.limit) for program in programs)])
    lefts = np.cumsum([0, *(len(program.cost) for program in programs)])
    entries: list[Entries] = list(map(entries_of, (program.matrix for program in programs), tops, lefts))
    rows = [(payee, run) for payee, piece in enumerate(pieces) for run in piece.rows]
    columns = [(payee, run) for payee, piece in enumerate(pieces) for run in piece.columns]
    if cost_kind(problem.options).order == np.inf:
        # One more column is the greatest of the players' costs. It is scaled as they are.
        scale, first_cell = cost.max(), np.zeros(1, np.int64)
        each = len(limit) + np.arange(len(pieces))
        entries += [
            (each.repeat(np.diff(lefts)), np.arange(len(cost)), cost / scale),
            (each, len(cost), -1.0),
        ]
        cost = np.append(np.zeros_like(cost), scale)
        limit = np.append(limit, np.zeros(len(pieces)))
        curvature = np.append(curvature, 0)
        lower = np.append(lower, 0)
        upper = np.append(upper, np.inf)
        integer = np.append(integer, False)
        rows += [(payee, ("cost", first_cell)) for payee in problem.payees]
        columns.append((0, ("cost", first_cell)))
    shifts = [
        (cell * len(pieces) + payee, column + lefts[payee], shift)
        for payee, (cell, column, shift) in enumerate(piece.shifts for piece in pieces)
    ]
    matrix = assemble((len(limit), len(cost)), *entries)
    return (
        Program(cost, curvature, matrix, limit, lower, upper, integer),
        assemble((len(problem.model.cells) * len(pieces), len(cost)), *shifts),
        LabelList.of(problem.model, rows),
        LabelList.of(problem.model, columns),
    )
