"""Costs that come in whole steps: the count of edits, and L1 where rewards must stay valid.

A program relaxes them unless it is to be exact, and then it has whole-number columns.
"""

from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.edits.domain import Domain
from poisonlp.markov.edits.ladder import Ladder
from poisonlp.markov.edits.rows import edits_by_cell
from poisonlp.markov.edits.swaps import Swapper
from poisonlp.markov.program.costs import L1, Cost, typical
from poisonlp.markov.program.draft import Draft, Moves
from poisonlp.markov.program.spread_costs import DIRECTIONS, add_shift_rows
from poisonlp.segments import Segments, sums_by

# A relaxation of the count keeps about this many tangents for a cell, or all if there are only this few.
_TANGENTS, _ALL_TANGENTS = 4, 20_000
# This many stretches make an exact program as hard as one more whole-number column does.
_STRETCHES_PER_WHOLE = 20
# Totals this close to a whole number of steps, relatively, are one.
_WHOLE = 1e-9


class _Discrete(Cost):
    @property
    def domain(self) -> Domain:
        assert self.sub.domain is not None
        return self.sub.domain

    def cell_costs(self, means: Floats) -> Floats:
        domain, cells = self.domain, np.arange(len(means))
        if domain.swapper:
            swaps = domain.swapper.swaps(domain.sign * domain.totals(cells, means))
            return domain.weights * sums_by(
                swaps.cell, swaps.copies * domain.swapper.prices(swaps), len(cells)
            )
        costs = domain.least_costs(cells, means)
        if not domain.coarse:
            return costs
        # A group's mean room gives the most edits, and its greatest the fewest. The rows decide between them.
        unsure = costs != domain.hopefully.least_costs(cells, means)
        logged = self.sub.logged(np.where(unsure, means, self.sub.means))
        return np.where(unsure, domain.weights * edits_by_cell(domain.attacker, domain.payee, logged), costs)

    @property
    def whole_columns(self) -> int:
        swapper = self.domain.swapper
        return swapper.kinds if swapper else int(np.count_nonzero(self.sub.counts))

    def tightened(self, bound: float) -> float:
        """With equal weights, every cost is a whole number of steps."""
        domain = self.domain
        uneven = domain.swapper and not domain.attacker.counts_edits
        if not 0 < bound < np.inf or np.ptp(domain.weights) or uneven:
            return bound
        step = domain.weights[0]
        if domain.values is not None and not domain.attacker.counts_edits:
            step *= domain.values.least_step
        return float(step * np.ceil(bound / step * (1 - _WHOLE) - _WHOLE**0.5))

    def _require_valid_totals(self, draft: Draft, moves: Moves) -> None:
        domain = self.domain
        if domain.values is None:
            return
        cells = np.unique(moves.cell)
        step, by_cell = domain.values.least_step, cells.searchsorted(moves.cell)
        steps = domain.counts[moves.cell] * moves.direction * draft.unit / step
        if domain.swapper:
            columns, place, sizes = self._add_swaps(draft, domain.swapper, cells)
        else:
            least, most = (
                np.ceil(sums_by(by_cell, np.maximum(way * steps * moves.span, 0), len(cells)))
                for way in (-1, 1)
            )
            columns = draft.add_columns("steps", cells, most, least=-least, integer=True)
            place, sizes = np.arange(len(cells)), np.ones(len(cells))
        for way, kind in ((1, "total_at_most"), (-1, "total_at_least")):
            rows = draft.add_rows(kind, cells, 0.0)
            draft.entries += [
                (rows[by_cell], moves.columns, way * steps),
                (rows[place], columns, -way * sizes),
            ]

    def _add_swaps(self, draft: Draft, swapper: Swapper, cells: Ints) -> tuple[Ints, Ints, Floats]:
        """A column for each possible swap. Returns them, their cells' places, and their sizes in steps."""
        swaps = swapper.possible.where(np.isin(swapper.possible.cell, cells))
        costs = self.domain.weights[swaps.cell] * swapper.prices(swaps) / draft.scale
        columns = draft.add_columns("swap", swaps.cell, swaps.copies, costs, integer=True)
        by_old = Segments.of_equal(swaps.cell, swaps.old)
        rows = draft.add_rows("copies", swaps.cell[by_old.first], swaps.copies[by_old.first])
        draft.entries.append((by_old.spread(rows), columns, 1.0))
        sizes = self.domain.sign * (swaps.new - swaps.old) / swapper.values.least_step
        return columns, cells.searchsorted(swaps.cell), sizes


class ValidL1(_Discrete, L1):
    def move_costs(self, draft: Draft, moves: Moves, exact: bool) -> Floats:
        """Swaps may go both ways within a cell, so where there are any, they carry the cost."""
        costs = super().move_costs(draft, moves, exact)
        return np.zeros_like(costs) if exact and self.domain.swapper else costs

    def extend(self, draft: Draft, moves: Moves, exact: bool) -> None:
        if exact:
            self._require_valid_totals(draft, moves)


class Count(_Discrete):
    """The most that k edits can shift a mean is concave in k. A column stands for each straight stretch."""

    @classmethod
    def of_changes(cls, changes: Floats, weights: Floats) -> float:
        return float(weights[changes != 0].sum())

    def scale(self, unit: float) -> float:
        return typical(self.sub.weights)

    def least_value_moving(self, cells: Bools, distance: float) -> float:
        return float(self.sub.weights[cells].min())

    @cached_property
    def whole_columns(self) -> int:  # type: ignore[override]
        stretches = sum(len(ladder.cell) for ladder in self.domain.ladders.values())
        return super().whole_columns + stretches // _STRETCHES_PER_WHOLE

    def extend(self, draft: Draft, moves: Moves, exact: bool) -> None:
        if exact:
            self._require_valid_totals(draft, moves)
            if self.domain.swapper:
                return
        for name, way in DIRECTIONS.items():
            spans = sums_by(moves.cell, np.where(moves.direction == way, moves.span, 0), len(self.sub.means))
            cells = np.flatnonzero(spans)
            cell, edits, rooms = _stretches(self.domain.ladders[way], exact)
            kept = spans[cell] > 0
            cell, edits, rooms = cell[kept], edits[kept], rooms[kept]
            shifts = rooms / self.sub.counts[cell] / draft.unit
            # No edit can usefully shift a mean further than it may move.
            shifts = np.minimum(shifts, spans[cell])
            widths = np.minimum(edits * shifts, spans[cell])
            prices = self.sub.weights[cell] / draft.scale
            segments = draft.add_columns(f"segment_{name}", cell, widths, 0.0 if exact else prices / shifts)
            place = cells.searchsorted(cell)
            draft.entries.append((add_shift_rows(draft, moves, name, cells, 0.0)[place], segments, -1.0))
            if exact:
                prices = self.sub.weights[cells] / draft.scale
                whole = draft.add_columns(
                    f"edits_{name}", cells, self.sub.counts[cells], prices, integer=True
                )
                rows = draft.add_rows(f"edits_{name}", cells, 0.0)
                draft.entries += [(rows[place], segments, 1 / shifts), (rows, whole, -1.0)]


def _stretches(ladder: Ladder, every: bool) -> tuple[Ints, Floats, Floats]:
    """The cell, the edits and the room of each stretch, on the tangents at some groups' starts."""
    runs = ladder.by_cell
    if not ladder.coarse and (every or len(ladder.cell) <= max(_ALL_TANGENTS, _TANGENTS * len(runs))):
        return ladder.cell, ladder.copies, ladder.most
    # The first edits matter most, so the tangents are closest there.
    tangents = max(_TANGENTS, _ALL_TANGENTS // len(runs))
    band = (tangents * np.sqrt(runs.position / runs.spread(runs.lengths))).astype(np.int64)
    kept = Segments.of_equal(ladder.cell, band).first
    cell, slope = ladder.cell[kept], ladder.most[kept]
    height = ladder.total_before[kept] - slope * ladder.copies_before[kept]
    is_last = np.diff(cell, append=-1) != 0
    with np.errstate(all="ignore"):
        crossing = (np.roll(height, -1) - height) / (slope - np.roll(slope, -1))
    earliest = ladder.copies_before[kept]
    ends = np.clip(np.nan_to_num(crossing), earliest, np.roll(earliest, -1))
    ends[is_last] = runs.sum(ladder.copies)
    edits = ends - np.where(np.roll(is_last, 1), 0, np.roll(ends, 1))
    return cell[edits > 0], edits[edits > 0], slope[edits > 0]
