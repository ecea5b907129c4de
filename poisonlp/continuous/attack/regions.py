"""Every equilibrium of a quadratic game under a set of shifts, in as few unknowns as possible.

The unknowns w are the shift and the changes in the nonbasic values of the open pairs: those that can start
or stop binding. Each is scaled to lie within ±1, so the game's units are gone. An affine form is a row that
multiplies (1, w).
"""

from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.continuous.attack.balls import Allowed
from poisonlp.continuous.attack.closed_forms import Quadratic
from poisonlp.continuous.attack.pieces import Piece
from poisonlp.continuous.games.objectives import Objective
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.tolerances import POLISHED


@dataclass(frozen=True, eq=False)
class Region:
    piece: Piece
    allowed: Allowed
    pairs: Ints  # the open ones
    exclusive: Bools  # (pairs,) the victims that have a field or a shift, but not both
    box: Interval  # of w
    shift: Floats  # (victims' coordinates, 1 + len(w))
    spent: Floats  # (1 + len(w),) under the L1 norm, at least the shift's length
    moves: Floats  # (len(z), len(w)) the change from the piece's point
    levels: Floats  # (pairs, 1 + len(w))
    fields: Floats
    level_range: Interval
    field_range: Interval

    @staticmethod
    def of(
        piece: Piece, allowed: Allowed, pairs: Ints, nonbasic: Interval, basic: Interval, exclusive: Ints
    ) -> "Region":
        """nonbasic, basic: for each open pair, the range of the one's change and of the other's value."""
        parts, part_range, spent = _parts(allowed)
        box = Interval.joined(part_range, nonbasic)
        moving = box.width > 0
        units = box.magnitude[moving]

        def scaled(by_part: Floats, by_pair: Floats) -> Floats:
            return np.hstack([by_part, by_pair])[:, moving] * units

        free, z = piece.free[pairs], piece.point.z[pairs]
        changes = scaled(piece.per_shift @ parts, piece.per_nonbasic(pairs))
        own = scaled(np.zeros((len(pairs), parts.shape[1])), np.eye(len(pairs)))
        moves = piece.levels_only(changes)
        moves[pairs[~free]] = own[~free]
        basic_forms = np.column_stack([piece.basic[pairs], changes[pairs]])
        # Rows can pin a basic value, whose rounding must not then be read as a wall.
        pinned = np.abs(changes[pairs]).sum(axis=1) <= _noise(piece, allowed, moves)[pairs]
        basic_forms[pinned] = 0
        basic_forms[pinned, 0] = basic.nearest(piece.basic[pairs])[pinned]
        nonbasic_forms = np.column_stack([np.where(free, 0, z), own])
        return Region(
            piece=piece,
            allowed=allowed,
            pairs=pairs,
            exclusive=np.isin(pairs, exclusive),
            box=box[moving].scaled(1 / units),
            shift=np.column_stack([allowed.centre, scaled(parts, np.zeros((len(parts), len(pairs))))]),
            spent=np.append(np.abs(allowed.centre).sum(), scaled(spent[None], np.zeros((1, len(pairs))))),
            moves=moves,
            levels=np.where(free[:, None], basic_forms, nonbasic_forms),
            fields=np.where(free[:, None], nonbasic_forms, basic_forms),
            level_range=Interval.where(free, basic, nonbasic + z),
            field_range=Interval.where(free, nonbasic, basic),
        )

    @staticmethod
    def on_piece(piece: Piece, allowed: Allowed, pairs: Ints) -> "Region":
        """The allowed shifts that these pairs' walls keep on a piece, which is seen from their centre."""
        none = np.zeros(len(pairs))
        reached = (allowed.change(piece.per_shift[pairs]) + piece.basic[pairs]).widened(piece.rounding[pairs])
        limits = piece.limits[pairs]
        basic = Interval(limits.nearest(reached.low), limits.nearest(reached.high))
        return Region.of(piece, allowed, pairs, Interval(none, none), basic, np.zeros(0, int))

    @property
    def bounds(self) -> Interval:
        return self.piece.bounds[self.pairs]

    @property
    def is_one_piece(self) -> bool:
        """Whether the shift's parts are the only unknowns."""
        return bool(self.shift[:, 1:].any(axis=0).all())

    def objective(self, objective: Objective) -> Quadratic:
        return self.piece.objective(objective, self.moves)

    def own_shifts(self, chosen: Bools) -> Floats:
        """The forms of the shifts of these pairs, which are victims."""
        return self.shift[np.searchsorted(self.piece.movable, self.pairs[chosen])]

    def shift_at(self, w: Floats) -> Floats:
        return self.shift @ np.append(1.0, w)


def _parts(allowed: Allowed) -> tuple[Floats, Interval, Floats]:
    """The matrix from parts to the change in the shift, the parts' ranges, and what each adds to an L1 norm.

    Under that norm, a shift of either sign is a rise less a fall, which makes its length linear.
    """
    parts, changes = np.eye(len(allowed.centre)), allowed.box - allowed.centre
    spent = np.where(allowed.box.high > 0, 1.0, -1.0)
    if allowed.ball.norm != 1 or not allowed.ball_cuts:
        return parts, changes, spent
    both = (allowed.box.low < 0) & (allowed.box.high > 0)
    rises = Interval(np.where(both, 0, changes.low), changes.high)
    falls = Interval(np.zeros(both.sum()), -changes.low[both])
    return (
        np.hstack([parts, -parts[:, both]]),
        Interval.joined(rises, falls),
        np.append(spent, np.ones(both.sum())),
    )


def _noise(piece: Piece, allowed: Allowed, moves: Floats) -> Floats:
    """How far the rounding of the solves can seem to move each basic value."""
    terms = piece.point.curvature.size_times(np.abs(moves).sum(axis=1))
    terms[piece.movable] += piece.game.own.diagonal[piece.movable] * allowed.box.width
    return POLISHED * piece.in_basic_units(terms) + piece.rounding
