"""Find which pairs a set of shifts can open, and how far, by interval arithmetic on the tableau.

A pair's nonbasic value changes only once its basic value would pass its limit, and by a multiple of that
overshoot. So ranges for all the changes give new ranges for each one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Ints
from poisonlp.continuous.attack.balls import Allowed
from poisonlp.continuous.attack.pieces import MOST_ENTRIES, Piece
from poisonlp.continuous.attack.ranges import MOST_INVERTED, Ranges
from poisonlp.continuous.attack.regions import Region
from poisonlp.continuous.inputs import LARGEST
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.numerics.matrices import DENSE_SIZE, Sparse
from poisonlp.continuous.numerics.newton import Point
from poisonlp.continuous.tolerances import BINDING, POLISHED, ROUNDING

MOST_OPEN = 1_000
MOST_PRICED_ROWS = 200  # bounding a price takes an LP
MOST_SWEEPS = 60
COLUMN_WORK = 2e-7  # for each nonzero of a sparse game, whose columns are found by iteration


def enclose(
    ranges: Ranges,
    allowed: Allowed,
    centre: Point,
    *,
    kept: Ints | None = None,
    waste: bool = False,
    work: float = np.inf,
    most_open: int = MOST_OPEN,
) -> Region | None:
    """None if too many pairs are open for this much work, or if a price has no bound.

    centre: the equilibrium under the centre of the allowed shifts.
    kept: pairs that count as open in any case.
    most_open: how many pairs may be open, apart from the victims' own.
    waste: keep the shifts that push a scalar victim into a bound that already holds it. A shorter shift
        has the same equilibrium, so a search has no need of them.
    """
    game, movable = ranges.game, ranges.movable
    columns = MOST_ENTRIES // len(centre.z)
    if isinstance(game.matrix, Sparse) and game.size > 5 * DENSE_SIZE:
        columns = int(min(columns, max(work / (COLUMN_WORK * game.matrix.entries.nnz), 20)))
    if columns < len(movable) or game.rows.count * game.size > MOST_ENTRIES // 10:
        return None
    piece, most = Piece(game, movable, centre), min(most_open, columns - len(movable))
    is_scalar = game.sides[movable] == 1
    sweeper = _Sweeper(piece, allowed, np.zeros(0, int) if waste else np.flatnonzero(is_scalar))
    nonbasic, known = sweeper.growing(most), None
    is_small = game.size <= MOST_INVERTED and game.rows.count <= MOST_PRICED_ROWS
    if is_small and (nonbasic is None or nonbasic.width.any()):
        levels, fields = ranges.conditions(allowed, centre)
        wide = Interval.where(piece.free, fields, levels - centre.z).with_zero()
        nonbasic = sweeper.shrinking(wide if nonbasic is None else wide & nonbasic)
        known = Interval.where(piece.free, levels, fields)
    if nonbasic is None or not np.isfinite(nonbasic.width).all():
        return None
    basic, reaches_limit = sweeper.basic(nonbasic)
    is_open = reaches_limit | (nonbasic.width > 0)
    if kept is not None:
        is_open[kept] = True
    pairs = np.flatnonzero(is_open)
    if len(pairs) > max(most, 0) + len(movable):
        return None
    basic = basic if known is None else basic & known
    return Region.of(piece, allowed, pairs, nonbasic[pairs], basic[pairs], movable[sweeper.exclusive])


@dataclass(frozen=True, eq=False)
class _Sweeper:
    """exclusive: the places, among the victims' coordinates, of those with a field or a shift, not both."""

    piece: Piece
    allowed: Allowed
    exclusive: Ints

    def growing(self, most: int) -> Interval | None:
        """Grow the ranges until they hold their image. By Brouwer's theorem they then hold the solution."""
        none = np.zeros(len(self.piece.free))
        nonbasic = Interval(none, none)
        for _ in range(MOST_SWEEPS):
            image = self._image(nonbasic, most)
            if image is None or not np.isfinite(image.width).all():
                return None
            if (image.low >= nonbasic.low).all() and (image.high <= nonbasic.high).all():
                return image
            nonbasic = Interval(1.02 * image.low, 1.02 * image.high)
        return None

    def shrinking(self, nonbasic: Interval) -> Interval:
        """Ranges that hold the solution still do when they are cut down to their image."""
        for _ in range(MOST_SWEEPS):
            image = self._image(nonbasic, len(nonbasic.low))
            assert image is not None
            before, nonbasic = nonbasic, nonbasic & image
            if (nonbasic.width >= 0.995 * before.width).all():
                break
        return nonbasic

    def basic(self, nonbasic: Interval) -> tuple[Interval, Bools]:
        """The basic values' ranges, and which of them can reach a limit."""
        piece, room = self.piece, self.piece.bounds - self.piece.point.z
        at_any_shift, with_field = self._without_own(nonbasic)
        reaches_limit = (at_any_shift.low < piece.limits.low) | (at_any_shift.high > piece.limits.high)
        levels = at_any_shift.widened(piece.rounding)
        fields = with_field.widened(piece.rounding).with_zero()
        levels = Interval(piece.bounds.nearest(levels.low), piece.bounds.nearest(levels.high))
        # A field points only through a bound that its level can be on.
        low = np.where(nonbasic.low <= room.low, fields.low, 0)
        high = np.where(nonbasic.high >= room.high, fields.high, 0)
        return Interval.where(piece.free, levels, Interval(low, high)), reaches_limit

    @cached_property
    def _under_shift(self) -> Interval:
        """The basic values while no nonbasic one changes."""
        return self.allowed.change(self.piece.per_shift) + self.piece.basic

    @cached_property
    def _under_others_shifts(self) -> Interval:
        """The same for each exclusive victim, with no shift of its own. Empty if it must have one."""
        pairs = self.piece.movable[self.exclusive]
        rows = self.piece.per_shift[pairs]
        rows[np.arange(len(pairs)), self.exclusive] = 0
        empty = Interval(np.full(len(pairs), LARGEST), np.full(len(pairs), -LARGEST))
        values = self.allowed.change(rows) + self.piece.basic[pairs]
        return Interval.where(self.allowed.centre[self.exclusive] == 0, values, empty)

    def _without_own(self, nonbasic: Interval) -> tuple[Interval, Interval]:
        """Each basic value, if only other pairs change: at any shift, and at those that allow it a field."""
        pairs, victims = np.flatnonzero(nonbasic.width), self.piece.movable[self.exclusive]
        columns = self.piece.per_nonbasic(pairs)
        columns[pairs, np.arange(len(pairs))] = 0
        from_others = nonbasic[pairs].under(columns)
        with_field = self._under_shift + from_others
        of_victims = self._under_others_shifts + from_others[victims]
        with_field.low[victims], with_field.high[victims] = of_victims.low, of_victims.high
        return self._under_shift + from_others, with_field

    def _image(self, nonbasic: Interval, most: int) -> Interval | None:
        piece = self.piece
        at_any_shift, with_field = self._without_own(nonbasic)
        basic = Interval.where(piece.free, with_field, at_any_shift)
        if piece.game.rows.count:  # merely touching a limit may then free a price
            basic = basic.widened(POLISHED * (self._under_shift.magnitude + piece.rounding / ROUNDING))
        with np.errstate(invalid="ignore"):
            below = np.fmin(basic.low - piece.limits.low, 0)
            above = np.fmax(basic.high - piece.limits.high, 0)
        pairs = np.flatnonzero((below < 0) | (above > 0))
        if len(pairs) > most:
            return None
        own = -piece.per_nonbasic(pairs)[pairs, np.arange(len(pairs))]
        scale = piece.point.curvature.row_scale[pairs]
        # Where rows pin the basic value, no change of its own brings it back.
        responds = own > BINDING * np.where(piece.free[pairs], 1 / scale, scale)
        multiples = np.zeros(len(below))
        multiples[pairs] = np.divide(1, own, out=np.full(len(pairs), np.inf), where=responds)
        low = np.multiply(below, multiples, out=np.zeros(len(below)), where=below < 0)
        image = Interval(low, np.multiply(above, multiples, out=np.zeros(len(above)), where=above > 0))
        return Interval.where(piece.free, image, image & (piece.bounds - piece.point.z))
