"""The program of one subproblem, for a choice of branches.

A move takes a cell's mean from where it is toward one corner: its floor, its ceiling, or the kink of an
open end. With every branch fixed a cell has two moves, up and down, and the program is an LP that is
sound. With open ends a cell's moves share one whole, which gives the convex hull of its choices and
so a lower bound; one binary for each open end then makes it exact.
"""

from dataclasses import dataclass, replace

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.errors import InputError
from poisonlp.lp.program import assemble, entries_of
from poisonlp.lp.robust import RobustProgram
from poisonlp.markov.program.branches import INNER, OPEN, OUTWARD, kinks, signed_bounds, sound_range
from poisonlp.markov.program.costs import Objective
from poisonlp.markov.program.draft import Draft, Moves
from poisonlp.markov.program.skeleton import Skeleton
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.tolerances import SHORTEST_MOVE
from poisonlp.markov.program.variables import SIDE_NAMES, Labelled

MAX_BYTES = 10e9
_TRANSITION_BYTES, _COMPARISON_BYTES = 200, 800
_MOVE_NAMES = ("raise", "lower", "toward_low_kink", "toward_high_kink")


@dataclass(frozen=True, eq=False)
class Compiled:
    """A program with its way back. Its objective times `scale` is the objective's value.

    rows, columns: the labels of its rows, and of its local columns.
    """

    program: RobustProgram
    sub: Subproblem
    skeleton: Skeleton
    moves: Moves
    scale: float
    rows: list[Labelled]
    columns: list[Labelled]

    def means(self, point: Floats) -> Floats:
        sub, moves = self.sub, self.moves
        shifts = moves.direction * point[self.program.shared :][: len(moves.cell)] * self.skeleton.unit
        return np.clip(sub.means + np.bincount(moves.cell, shifts, len(sub.means)), sub.floor, sub.ceiling)

    def values(self, point: Floats) -> Floats:
        """The signed values that a point holds."""
        return self.skeleton.reference + self.skeleton.unit * self.skeleton.variables.changes(point)

    def values_of(self, kind: str, point: Floats) -> Floats:
        """The point's entries in one run of local columns."""
        start = self.program.shared
        for name, cells in self.columns:
            if name == kind:
                return point[start : start + len(cells)]
            start += len(cells)
        return point[:0]


def compile_subproblem(
    sub: Subproblem,
    skeleton: Skeleton,
    objective: Objective,
    scale: float,
    branches: Ints,
    exact: bool = False,
) -> Compiled:
    """With open ends this is the hull relaxation or, if `exact`, the mixed-integer program."""
    unit, comparisons = skeleton.unit, sub.requirements.comparisons
    resting = signed_bounds(sub, branches, sub.means)
    limit = skeleton.limit - skeleton.reads @ resting.ravel()
    if objective.at_margin:
        limit[: len(comparisons)] -= comparisons.share * sub.margin
    draft = Draft(sub, skeleton, scale, list(skeleton.rows), [limit / unit])

    corners, floor, ceiling = _corners(sub, branches, exact, unit)
    corner, cell = np.nonzero(corners != sub.means)
    ends = corners[corner, cell]
    moves = Moves(cell, np.sign(ends - sub.means[cell]), np.abs(ends - sub.means[cell]) / unit)
    # Where a branch rules the logged mean out, the move toward the branch cannot be 0.
    forced = np.abs(np.clip(sub.means, floor, ceiling) - sub.means)[cell] / unit * (corner < 2)
    costs = objective.move_costs(draft, moves, exact)
    for number, kind in enumerate(_MOVE_NAMES[: len(corners)]):
        among = slice(*corner.searchsorted([number, number + 1]))
        least = np.minimum(forced[among], moves.span[among] - SHORTEST_MOVE)
        draft.add_columns(kind, cell[among], moves.span[among], costs[among], least=least)

    of_sides = branches[cell][:, sub.side_ends]
    slopes = sub.requirements.signs * moves.direction[:, None] * (of_sides == INNER)
    if (branches == OPEN).any():
        reached = signed_bounds(sub, branches, corners)[corner, cell]
        slopes = np.where(of_sides == OPEN, (reached - resting[cell]) / (moves.span * unit)[:, None], slopes)
        _share_one_whole(draft, moves, branches)
        if exact:
            _choose_sides(draft, moves, branches, ends)
    move, side = np.divmod(np.flatnonzero(sub.requirements.needed.take(cell, axis=0)), resting.shape[1])
    response = assemble(
        (resting.size, len(cell)), (cell[move] * resting.shape[1] + side, move, slopes[move, side])
    )
    draft.entries.append(entries_of(skeleton.reads @ response))
    objective.extend(draft, moves, exact)
    program = replace(draft.build(exact), averaging=not sub.requirements.pairwise)
    return Compiled(program, sub, skeleton, moves, scale, draft.rows, draft.columns)


def _corners(sub: Subproblem, branches: Ints, exact: bool, unit: float) -> tuple[Floats, Floats, Floats]:
    """(2 or 4, cells): where each move ends, which is the mean itself if it does not exist; and the range."""
    floor, ceiling = sound_range(sub, branches)
    corners = np.array([np.maximum(ceiling, sub.means), np.minimum(floor, sub.means)])
    if (branches == OPEN).any():
        requirements, turning = sub.requirements, kinks(sub).T
        # A cell that moves one way gains nothing by stopping at its kink, so the hull needs no such move.
        stops = exact | (requirements.rises & requirements.falls) | ~requirements.adverse.all()
        useful = (branches.T == OPEN) & (turning > floor) & (turning < ceiling) & stops
        corners = np.concatenate([corners, np.where(useful, turning, sub.means)])
    return (
        np.where(np.abs(corners - sub.means) > 2 * SHORTEST_MOVE * unit, corners, sub.means),
        floor,
        ceiling,
    )


def _share_one_whole(draft: Draft, moves: Moves, branches: Ints) -> None:
    crowded = (branches == OPEN).any(axis=1) & (np.bincount(moves.cell, minlength=len(branches)) > 1)
    rows, among = draft.add_rows("whole", np.flatnonzero(crowded), 1.0), crowded[moves.cell]
    draft.entries.append(
        (rows[crowded.cumsum()[moves.cell[among]] - 1], moves.columns[among], 1 / moves.span[among])
    )


def _choose_sides(draft: Draft, moves: Moves, branches: Ints, ends: Floats) -> None:
    """A binary says whether the mean crosses a kink. If it does, all of the whole lies at or past it."""
    sub = draft.sub
    for name, outward, turning, is_open in zip(
        SIDE_NAMES, OUTWARD, kinks(sub).T, branches.T == OPEN, strict=True
    ):
        cells, among = np.flatnonzero(is_open), is_open[moves.cell]
        cell, share = moves.cell[among], 1 / moves.span[among]
        position = is_open.cumsum()[cell] - 1
        # How far past the kink each move ends, seen from the mean. A mean at its kink counts as inside.
        outside = outward * (sub.means - turning) > 2 * SHORTEST_MOVE * draft.unit
        past = np.where(outside[cell], -outward, outward) * (ends[among] - turning[cell])
        crossed = draft.add_columns(f"cross_{name}", cells, 1.0, integer=True)
        only_if, all_if = (draft.add_rows(f"{kind}_{name}", cells, 0.0) for kind in ("near", "far"))
        draft.entries += [
            (only_if[position], moves.columns[among], np.where(past > 0, share, 0)),
            (only_if, crossed, -1.0),
            (all_if[position], moves.columns[among], np.where(past >= 0, -share, 0)),
            (all_if, crossed, 1.0),
        ]


def require_memory(sub: Subproblem) -> None:
    """Refuse a program whose rows alone would not fit, even in the structured solver."""
    model, comparisons = sub.problem.model, sub.requirements.comparisons
    transitions = np.diff(model.dynamics.successors.indptr)[
        sub.valuation.bounds // sub.requirements.sides
    ].sum()
    rivals = np.bincount(comparisons.target).astype(float)
    # The last part is for a target whose rivals' rows need a triangular factor.
    needed = _TRANSITION_BYTES * transitions + _COMPARISON_BYTES * len(comparisons) + 4 * rivals @ rivals
    if needed > MAX_BYTES:
        raise InputError(
            f"a program over these {len(model.cells):,} cells needs about {needed / 1e9:.0f} GB, past the "
            f"limit of {MAX_BYTES / 1e9:.0f} GB. Is a state or action column continuous, or an id?"
        )
