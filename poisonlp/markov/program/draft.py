"""A program under construction: a skeleton, and the local columns and further rows that are added to it."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.lp.program import Entries, assemble
from poisonlp.lp.robust import RobustProgram
from poisonlp.markov.goal.requirements import ALWAYS
from poisonlp.markov.program.skeleton import Skeleton
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.variables import Labelled
from poisonlp.segments import Segments


@dataclass(frozen=True, eq=False)
class Moves:
    """The first local columns.

    Each shifts its cell's mean in its direction (±1) by up to its span, in units.
    """

    cell: Ints
    direction: Floats
    span: Floats

    @property
    def columns(self) -> Ints:
        return np.arange(len(self.cell))


@dataclass(frozen=True)
class Level:
    """One more shared variable, with its box and its cost, and its entries in these rows."""

    lower: float
    upper: float
    cost: float
    rows: Ints
    factors: Floats


@dataclass(eq=False)
class Draft:
    """Rows and columns are added in labelled runs. `entries` are those of the local columns.

    scale: the value of 1 in the program's objective.
    """

    sub: Subproblem
    skeleton: Skeleton
    scale: float
    rows: list[Labelled]
    limits: list[Floats]
    columns: list[Labelled] = field(default_factory=list)
    attributes: list[Floats] = field(default_factory=list)
    entries: list[Entries] = field(default_factory=list)
    level: Level | None = None

    @property
    def unit(self) -> float:
        return self.skeleton.unit

    def add_columns(
        self,
        kind: str,
        cells: Ints,
        most: Floats | float,
        cost: Floats | float = 0.0,
        *,
        least: Floats | float = 0.0,
        curvature: Floats | float = 0.0,
        integer: bool = False,
    ) -> Ints:
        first = sum(len(about) for _, about in self.columns)
        attributes = np.empty((5, len(cells)))
        for line, value in zip(attributes, (cost, curvature, least, most, integer), strict=True):
            line[:] = value
        self.columns.append((kind, cells))
        self.attributes.append(attributes)
        return first + np.arange(len(cells))

    def add_rows(self, kind: str, cells: Ints, limit: Floats | float) -> Ints:
        first = sum(map(len, self.limits))
        self.rows.append((kind, cells))
        self.limits.append(np.full(len(cells), limit))
        return first + np.arange(len(cells))

    def build(self, exact: bool) -> RobustProgram:
        """The rows of open champions are switched off. If `exact`, a binary for each switches its own on.

        Fractions of those binaries would add little to a relaxation's bound, and much to its work.
        """
        switches = self._add_champions() if exact else None
        skeleton, limit = self.skeleton, np.concatenate(self.limits)
        variables, added = skeleton.variables, len(limit) - len(skeleton.limit)
        shared = np.zeros((5, variables.count))
        shared[2], shared[3] = variables.lower, variables.upper
        direct, terms = _lengthened(skeleton.direct, added), skeleton.terms
        if (level := self.level) is not None:
            shared = np.c_[shared, [level.cost, 0, level.lower, level.upper, 0]]
            direct = sparse.hstack(
                [direct, assemble((len(limit), 1), (level.rows, 0, level.factors))], format="csr"
            )
        cost, curvature, lower, upper, integer = np.concatenate([shared, *self.attributes], axis=1)
        program = RobustProgram(
            cost=cost,
            curvature=curvature,
            lower=lower,
            upper=upper,
            integer=integer > 0,
            direct=direct,
            local=assemble((len(limit), len(cost) - direct.shape[1]), *self.entries),
            uses=_lengthened(skeleton.uses, added),
            limit=limit,
            equalities=skeleton.equalities,
            dual_guess=np.append(skeleton.dual_guess, np.ones(added)),
            defines=np.append(skeleton.defines, np.full(added, -1)),
            terms=terms,
            cyclic=self.sub.problem.model.discount is not None,
        )
        highest = program.highest_rows()
        # A row that can never bind is as good with a small slack as with a vast one.
        limit = np.minimum(limit, highest + 1)
        switched = np.flatnonzero(skeleton.choice != ALWAYS)
        if not switched.size:
            return replace(program, limit=limit)
        if switches is None:
            limit[switched] = highest[switched] + 1
            return replace(program, limit=limit)
        excess = np.maximum(highest - limit, 0)[switched]
        limit[switched] += excess
        local = program.local + assemble(
            program.local.shape, (switched, switches[skeleton.choice[switched]], excess)
        )
        return replace(program, limit=limit, local=local)

    def _add_champions(self) -> Ints:
        """By choice: its column."""
        choices, cells = self.sub.requirements.open_choices, self.sub.problem.model.cells
        if not choices.size:
            return choices
        menu = cells.menus.owner[choices]
        by_menu, (player, node) = Segments.of_equal(menu), np.divmod(menu, cells.nodes)
        about = cells.by_node.first[node] + cells.menus.position[choices] * cells.strides[player, node]
        switches = np.zeros(len(cells.action), np.int64)
        switches[choices] = self.add_columns("champion", about, 1.0, integer=True)
        rows = self.add_rows("champion", about[by_menu.first], -1.0)
        self.entries.append((by_menu.spread(rows), switches[choices], -1.0))
        return switches


def _lengthened(matrix: sparse.csr_array, rows: int) -> sparse.csr_array:
    if not rows:
        return matrix
    starts = np.append(matrix.indptr, matrix.indptr[-1:].repeat(rows))
    return sparse.csr_array((matrix.data, matrix.indices, starts), (len(starts) - 1, matrix.shape[1]))
