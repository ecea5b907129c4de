"""Changes made of unevenly spaced values, where reaching a total is a subset sum.

A total is nearly always reached by using up the rewards with the most room, and then swapping one more for
the value that fits best. The others come from exact searches on small problems, and take a search here too.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.edits.attacker import Attacker
from poisonlp.markov.edits.ladder import Ladder, Place
from poisonlp.markov.edits.values import Values
from poisonlp.segments import Segments, ranges

# The last swap is chosen among at most this many groups of a cell.
_FINISHERS = 32
# Totals this close, as a share of the least step, are the same.
_SAME_TOTAL = 1e-6


class Swaps(NamedTuple):
    """In `cell`, `copies` of the reward `old` become `new`."""

    cell: Ints
    old: Floats
    new: Floats
    copies: Floats

    def where(self, kept: Bools | Ints | slice) -> "Swaps":
        return Swaps(*(column[kept] for column in self))  # type: ignore[arg-type]

    @staticmethod
    def joined(parts: list["Swaps"]) -> "Swaps":
        return Swaps(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def total(self) -> float:
        return float(self.copies @ (self.new - self.old))


@dataclass(eq=False)
class Swapper:
    """Totals and directions are in the user's sign. ladders: by direction."""

    attacker: Attacker
    payee: int
    values: Values
    ladders: dict[int, Ladder]
    searched: dict[int, list[Swaps]] = field(default_factory=lambda: defaultdict(list))

    @property
    def tolerance(self) -> float:
        return _SAME_TOTAL * self.values.least_step

    def rounded(self, cells: Ints, totals: Floats, direction: int) -> Floats:
        """The next total in this direction that one last swap can reach."""
        rounded = np.zeros(len(cells))
        for way, ladder in self.ladders.items():
            among = np.flatnonzero((way * totals > 0) & np.isin(cells, ladder.cell))
            place = ladder.locate(cells[among], way * totals[among])
            step = self._last_swaps(way, place, way == direction)[1]
            rounded[among] = way * (ladder.rung(place, 0) + step)
        return rounded

    def _last_swaps(self, way: int, place: Place, outward: bool) -> tuple[Ints, Floats]:
        """The group and the step that come nearest to the rest, from beyond it or from within."""
        ladder = self.ladders[way]
        assert ladder.reward is not None
        groups = ladder.last_groups(ladder.cell[place.group]) - place.group + 1
        runs = Segments.of_lengths(np.minimum(groups, _FINISHERS))
        group = runs.spread(place.group) + runs.position * runs.spread(groups) // runs.spread(runs.lengths)
        rest = runs.spread(np.minimum(place.rest, ladder.room[place.group]))
        old, room = ladder.reward[group], ladder.room[group]
        steps = way * (
            self.values.rounded(old + way * np.minimum(rest, room), way if outward else -way) - old
        )
        best = runs.argmax(np.where(steps >= rest - self.tolerance, -steps, -np.inf) if outward else steps)
        return group[best], steps[best]

    def reaches(self, cells: Ints, totals: Floats) -> Bools:
        """Whether each total is one that `swaps` makes without a new search."""
        reached = self._direct(cells, totals)
        for place in np.flatnonzero(~reached & np.isin(cells, list(self.searched))).tolist():
            reached[place] = self._known(cells[place], totals[place]) is not None
        return reached

    def _direct(self, cells: Ints, totals: Floats) -> Bools:
        sizes = np.maximum(np.abs(totals) - self.tolerance / 2, 0)
        rounded = np.where(totals > 0, self.rounded(cells, sizes, 1), self.rounded(cells, -sizes, -1))
        return np.abs(rounded - totals) <= self.tolerance

    def _known(self, cell: int, total: float) -> Swaps | None:
        return next((each for each in self.searched[cell] if abs(each.total - total) <= self.tolerance), None)

    def swaps(self, totals: Floats) -> Swaps:
        """The cheapest way to these totals, by cell. A cell that cannot reach its total is left out."""
        cells = np.flatnonzero(np.abs(totals) > self.tolerance)
        direct, parts = self._direct(cells, totals[cells]), []
        for way, ladder in self.ladders.items():
            assert ladder.reward is not None
            moved = cells[direct & (way * totals[cells] > 0)]
            place = ladder.locate(moved, way * totals[moved] - self.tolerance / 2)
            first = ladder.cell.searchsorted(moved)
            whole = ranges(first, place.group - first)
            last, steps = self._last_swaps(way, place, True)
            group = np.r_[whole, place.group, last]
            copies = np.r_[ladder.copies[whole], place.used, np.ones(len(last))]
            steps = np.r_[ladder.room[whole], ladder.room[place.group], steps]
            old = ladder.reward[group]
            parts.append(Swaps(ladder.cell[group], old, self.values.nearest(old + way * steps), copies))
        for cell in cells[~direct].tolist():
            if (found := self._known(cell, totals[cell]) or self._search(cell, totals[cell])) is not None:
                parts.append(found)
        swaps = Swaps.joined(parts)
        return swaps.where(swaps.copies > 0)

    @cached_property
    def kinds(self) -> int:
        """At least the number of possible swaps."""
        assert self.values.listed is not None
        return sum(len(ladder.cell) for ladder in self.ladders.values()) * len(self.values.listed) // 2

    @cached_property
    def possible(self) -> Swaps:
        """Every swap that is allowed, with the copies that could make it, in order of cell and old value."""
        [(cell, old, copies)] = self.attacker.free_rewards(self.payee)
        assert copies is not None and self.values.listed is not None
        first, last = (
            self.values.listed.searchsorted(
                self.values.nearest(old + way * self.attacker.rooms(self.payee, old, way))
            )
            for way in (-1, 1)
        )
        group = np.arange(len(cell)).repeat(last - first + 1)
        swaps = Swaps(
            cell[group], old[group], self.values.listed[ranges(first, last - first + 1)], copies[group]
        )
        return swaps.where(swaps.new != self.values.nearest(swaps.old))

    def prices(self, swaps: Swaps) -> Floats:
        """Of one copy, before its cell's weight."""
        return np.ones(len(swaps.cell)) if self.attacker.counts_edits else np.abs(swaps.new - swaps.old)

    def _search(self, cell: int, total: float) -> Swaps | None:
        from scipy.optimize import LinearConstraint, milp

        swaps = self.possible.where(slice(*self.possible.cell.searchsorted([cell, cell + 1])))
        if not len(swaps.cell):
            return None
        by_old, unit = Segments.of_equal(swaps.old), self.values.least_step
        rules = [
            LinearConstraint(by_old.owner == np.arange(len(by_old))[:, None], ub=swaps.copies[by_old.first]),
            LinearConstraint(
                (swaps.new - swaps.old) / unit, total / unit - _SAME_TOTAL, total / unit + _SAME_TOTAL
            ),
        ]
        prices = self.prices(swaps)
        found = milp(prices / prices.min(), integrality=1, constraints=rules, options={"mip_rel_gap": 0}).x
        if found is None:
            return None
        self.searched[cell].append(swaps._replace(copies=found.round()))
        return self._known(cell, total)
