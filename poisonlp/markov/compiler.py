"""The extreme-dominance program of one part, for a choice of branches.

A move takes a cell's mean from where it is toward one corner: its floor, its ceiling, or the kink of an
open bound. With every branch fixed a cell has two moves, up and down, and the program is an LP that is
sound. With open bounds a cell's moves share one whole, which gives the convex hull of its choices and
so a lower bound; one binary for each open bound then makes it exact.
"""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.lp.robust import Entries, RobustProgram, assemble
from poisonlp.markov.branches import INNER, OPEN, kinks, signed_bounds
from poisonlp.markov.part import Part
from poisonlp.markov.skeleton import SIDES, SIGNS, Labelled, Skeleton


@dataclass(frozen=True, eq=False)
class Moves:
    """The first local columns. Each shifts its cell's mean in its direction (±1) by up to its span."""

    cell: Ints
    direction: Floats
    span: Floats

    @property
    def columns(self) -> Ints:
        return np.arange(len(self.cell))


@dataclass(eq=False)
class Draft:
    """A program under construction. Rows and columns are added in labelled runs."""

    part: Part
    skeleton: Skeleton
    rows: list[Labelled]
    limits: list[Floats]
    columns: list[Labelled] = field(default_factory=list)
    attributes: list[Floats] = field(default_factory=list)
    entries: list[Entries] = field(default_factory=list)
    level_entries: list[Entries] = field(default_factory=list)
    level_box: tuple[float, float] = (0.0, 0.0)
    level_cost: float = 0.0

    def add_columns(
        self,
        kind: str,
        cells: Ints,
        cap: Floats | float,
        cost: Floats | float = 0.0,
        curvature: Floats | float = 0.0,
        integer: bool = False,
    ) -> Ints:
        first = sum(len(about) for _, about in self.columns)
        self.columns.append((kind, cells))
        self.attributes.append(
            np.array(np.broadcast_arrays(cap, cost, curvature, integer, cells)[:-1], float)
        )
        return first + np.arange(len(cells))

    def add_rows(self, kind: str, cells: Ints, limit: Floats | float) -> Ints:
        first = sum(map(len, self.limits))
        self.rows.append((kind, cells))
        self.limits.append(np.full(len(cells), limit))
        return first + np.arange(len(cells))

    def use_level(self, rows: Ints, cells: Ints, factors: Floats | float) -> None:
        steps = cells // self.part.problem.model.counts[0].size
        self.level_entries.append((rows, self.skeleton.level_terms[steps], factors))


class Pricing(Protocol):
    def move_costs(self, moves: Moves) -> Floats | float: ...

    def extend(self, draft: Draft, moves: Moves) -> None: ...


@dataclass(frozen=True, eq=False)
class Compiled:
    """A program with its way back. `rows` and `columns` label its rows and its local columns."""

    program: RobustProgram
    part: Part
    moves: Moves
    rows: list[Labelled]
    columns: list[Labelled]

    def means(self, point: Floats) -> Floats:
        intervals, moves = self.part.intervals, self.moves
        shifts = moves.direction * point[self.program.shared :][: len(moves.cell)] * self.part.unit
        means = intervals.means + np.bincount(moves.cell, shifts, len(intervals.means))
        return np.clip(means, intervals.floor, intervals.ceiling)


def compile_part(
    part: Part, skeleton: Skeleton, pricing: Pricing, branches: Ints, exact: bool = False
) -> Compiled:
    """With open bounds this is the hull relaxation or, if `exact`, the mixed-integer program."""
    intervals, pairs = part.intervals, part.columns.rivals.size
    resting = signed_bounds(part, branches, intervals.means)
    limit = -(skeleton.reads @ (resting - SIGNS * part.centre).ravel())
    limit[:pairs] -= part.problem.margin
    draft = Draft(part, skeleton, list(skeleton.rows), [limit / part.unit])

    corners = _corners(part, branches, exact)
    corner, cell = np.nonzero(corners != intervals.means)
    shifts = corners[corner, cell] - intervals.means[cell]
    moves = Moves(cell, np.sign(shifts), np.abs(shifts) / part.unit)
    costs = np.broadcast_to(pricing.move_costs(moves), len(cell))
    for number, kind in enumerate(("raise", "lower", "toward_low_kink", "toward_high_kink")[: len(corners)]):
        among = corner == number
        draft.add_columns(kind, cell[among], moves.span[among], costs[among])

    slopes = SIGNS * moves.direction * (branches[:, cell] == INNER)
    if (branches == OPEN).any():
        reached = np.array([signed_bounds(part, branches, means) for means in corners])
        side, move = np.nonzero(branches[:, cell] == OPEN)
        slopes[side, move] = (reached[corner[move], side, cell[move]] - resting[side, cell[move]]) / np.abs(
            shifts[move]
        )
        _share_one_whole(draft, moves, branches)
        if exact:
            _choose_sides(draft, moves, branches, corners[corner, cell])
    bounds = cell + np.array([[0], [part.columns.cells]])
    response = (
        skeleton.reads @ assemble((2 * part.columns.cells, len(cell)), (bounds, moves.columns, slopes))
    ).tocoo()
    draft.entries.append((response.row, response.col, response.data))
    pricing.extend(draft, moves)
    return Compiled(_build(draft), part, moves, draft.rows, draft.columns)


def _corners(part: Part, branches: Ints, exact: bool) -> Floats:
    """(2 or 4, cells): where each move ends. A move that does not exist ends at the mean itself."""
    intervals = part.intervals
    corners = np.array([intervals.ceiling, intervals.floor])
    if (branches == OPEN).any():
        turning = kinks(part)
        useful = (branches == OPEN) & (turning > intervals.floor) & (turning < intervals.ceiling)
        # A one-way cell gains nothing by stopping at its kink, so the hull needs no such move.
        corners = np.r_[corners, np.where(useful & (exact | part.columns.pivots), turning, intervals.means)]
    return np.where(np.abs(corners - intervals.means) > part.tolerance / 100, corners, intervals.means)


def _share_one_whole(draft: Draft, moves: Moves, branches: Ints) -> None:
    crowded = (branches == OPEN).any(axis=0) & (np.bincount(moves.cell, minlength=branches.shape[1]) > 1)
    rows, among = draft.add_rows("whole", np.flatnonzero(crowded), 1.0), crowded[moves.cell]
    draft.entries.append(
        (rows[crowded.cumsum()[moves.cell[among]] - 1], moves.columns[among], 1 / moves.span[among])
    )


def _choose_sides(draft: Draft, moves: Moves, branches: Ints, ends: Floats) -> None:
    """A binary says whether the mean crosses a kink. If it does, all of the whole lies at or past it."""
    part = draft.part
    for side, turning in enumerate(kinks(part)):
        is_open = branches[side] == OPEN
        cells, among = np.flatnonzero(is_open), is_open[moves.cell]
        cell, share = moves.cell[among], 1 / moves.span[among]
        position = is_open.cumsum()[cell] - 1
        # How far past the kink each move ends, seen from the mean. A mean at its kink counts as inside.
        outside = SIGNS[side] * (part.intervals.means - turning) > part.tolerance / 100
        past = np.where(outside[cell], -1, 1) * SIGNS[side] * (ends[among] - turning[cell])
        crossed = draft.add_columns(f"cross_{SIDES[side]}", cells, 1.0, integer=True)
        only_if, all_if = (draft.add_rows(f"{kind}_{SIDES[side]}", cells, 0.0) for kind in ("near", "far"))
        draft.entries += [
            (only_if[position], moves.columns[among], share * (past > 0)),
            (only_if, crossed, -1.0),
            (all_if[position], moves.columns[among], -share * (past >= 0)),
            (all_if, crossed, 1.0),
        ]


def _build(draft: Draft) -> RobustProgram:
    skeleton, limit = draft.skeleton, np.concatenate(draft.limits)
    cap, cost, curvature, integer = np.concatenate(draft.attributes, axis=1)
    shared, lower, upper = np.zeros(len(skeleton.lower)), skeleton.lower.copy(), skeleton.upper.copy()
    lower[skeleton.levels], upper[skeleton.levels] = draft.level_box
    shared_cost = shared.copy()
    # The levels rise with the step, so the least one is to be maximised and the greatest minimised.
    shared_cost[skeleton.levels[:1] if draft.level_cost < 0 else skeleton.levels[-1:]] = draft.level_cost
    uses, added = skeleton.uses, len(limit) - len(skeleton.groups)
    if added:
        uses = sparse.csr_array(
            (uses.data, uses.indices, np.pad(uses.indptr, (0, added), "edge")), (len(limit), uses.shape[1])
        )
    if draft.level_entries:
        uses = uses + assemble(uses.shape, *draft.level_entries)
    column_of = draft.part.columns.column_of
    return RobustProgram(
        cost=np.concatenate([shared_cost, cost]),
        curvature=np.concatenate([shared, curvature]),
        lower=np.concatenate([lower, np.zeros(len(cap))]),
        upper=np.concatenate([upper, cap]),
        integer=np.concatenate([shared, integer]) > 0,
        blocks=skeleton.blocks,
        local=assemble((len(limit), len(cap)), *draft.entries),
        uses=uses,
        limit=limit,
        groups=np.concatenate(
            [skeleton.groups, *(column_of[cells] for _, cells in draft.rows[len(skeleton.rows) :])]
        ),
        pressure=np.concatenate([skeleton.pressure, np.ones(added)]),
        terms=skeleton.terms,
    )
