"""The means that valid rewards can give a cell, and what each costs, where either comes in whole steps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.edits.attacker import Attacker
from poisonlp.markov.edits.ladder import Ladder, Place
from poisonlp.markov.edits.swaps import Swapper
from poisonlp.markov.edits.values import Values
from poisonlp.segments import sums_by


@dataclass(frozen=True, eq=False)
class Domain:
    """Means are gains here, and `origin` holds the logged ones. A *total* is N times a mean's shift.

    tie: a mean may fall this far short of where it is wanted, rather than take another step.
    hopeful: count edits as a bound would, with each group's greatest room and no gaps between values.
    """

    attacker: Attacker
    payee: int
    origin: Floats
    tie: float
    hopeful: bool = False

    @property
    def values(self) -> Values | None:
        values = None if self.attacker.values is None else self.attacker.values[self.payee]
        return None if self.hopeful and values and not values.evenly_spaced else values

    @property
    def sign(self) -> int:
        return self.attacker.goal.model.sign

    @cached_property
    def counts(self) -> Floats:
        return np.maximum(self.attacker.goal.model.visits, 1).astype(float)

    @cached_property
    def weights(self) -> Floats:
        return self.attacker.weights(self.payee)

    @cached_property
    def move_prices(self) -> Floats:
        """By cell: about what moving its mean by 1 costs."""
        if not self.attacker.counts_edits:
            return self.counts * self.weights
        widest = max(ladder.most.max(initial=0) for ladder in self.ladders.values())
        return self.counts * self.weights / widest

    @cached_property
    def slack(self) -> Floats:
        """By cell: means this close are the same."""
        return self.tie + 4 * np.spacing(np.abs(self.attacker.goal.model.means(self.payee)))

    @cached_property
    def ladders(self) -> dict[int, Ladder]:
        """By the direction of the gain."""
        return {way: Ladder.of(self.attacker, self.payee, self.sign * way) for way in (1, -1)}

    @cached_property
    def movable(self) -> dict[int, Bools]:
        """By the direction of the gain, and by cell."""
        return {
            way: np.bincount(own.cell, minlength=len(self.origin)) > 0 for way, own in self.ladders.items()
        }

    @cached_property
    def swapper(self) -> Swapper | None:
        """Only unevenly spaced values need one."""
        if self.values is None or self.values.evenly_spaced:
            return None
        ladders = {self.sign * way: ladder for way, ladder in self.ladders.items()}
        return Swapper(self.attacker, self.payee, self.values, ladders)

    @property
    def coarse(self) -> bool:
        return self.attacker.counts_edits and any(ladder.coarse for ladder in self.ladders.values())

    @cached_property
    def hopefully(self) -> Self:
        if not self.coarse and not self.swapper:
            return self
        hopeful = replace(self, hopeful=True)
        vars(hopeful)["ladders"] = {way: ladder.as_hopeful() for way, ladder in self.ladders.items()}
        return hopeful

    def totals(self, cells: Ints, means: Floats) -> Floats:
        return self.counts[cells] * (means - self.origin[cells])

    def means(self, cells: Ints, totals: Floats) -> Floats:
        return self.origin[cells] + totals / self.counts[cells]

    def rounded(self, cells: Ints, means: Floats, direction: int) -> Floats:
        """The next valid mean in this direction."""
        if self.values is None:
            return means
        totals = self.totals(cells, means - direction * self.slack[cells])
        if self.swapper:
            return self.means(
                cells, self.sign * self.swapper.rounded(cells, self.sign * totals, self.sign * direction)
            )
        step = direction * self.values.least_step
        return self.means(cells, step * np.ceil(totals / step))

    def nearest(self, means: Floats) -> Floats:
        """By cell: the valid mean that is nearest. One that is a hair past a rung goes back to it."""
        cells = np.flatnonzero(means != self.origin)
        moved = means[cells]
        if self.values is None:
            near = self.rungs(cells, moved, 1)
            near = np.where(np.abs(near - moved) <= self.slack[cells], near, moved)
        else:
            above, below = self.rounded(cells, moved, 1), self.rounded(cells, moved, -1)
            near = np.where(np.abs(above - moved) < np.abs(below - moved), above, below)
        if self.swapper:
            near = np.where(self.swapper.reaches(cells, self.sign * self.totals(cells, moved)), moved, near)
        valid = self.origin.copy()
        valid[cells] = near
        return valid

    def attained(self, means: Floats) -> Floats:
        """The same for an exact program's means, which may take a search to make."""
        if self.swapper is None:
            return self.nearest(means)
        cells = np.arange(len(means))
        swaps = self.swapper.swaps(self.sign * self.totals(cells, means))
        totals = sums_by(swaps.cell, swaps.copies * (swaps.new - swaps.old), len(cells))
        return self.means(cells, self.sign * totals)

    def rungs(self, cells: Ints, means: Floats, more: int) -> Floats:
        """The farthest means that as many edits reach (`more` is 1), or one edit fewer (0)."""
        totals = np.zeros(len(cells))
        for way, among, place in self._places(cells, means):
            totals[among] = way * self.ladders[way].rung(place, more)
        return self.means(cells, totals)

    def _edits(self, cells: Ints, means: Floats) -> Floats:
        edits = np.zeros(len(cells))
        for way, among, place in self._places(cells, means):
            edits[among] = self.ladders[way].edits(place)
        return edits

    def _places(self, cells: Ints, means: Floats) -> Iterator[tuple[int, Ints, Place]]:
        """Each direction, the positions of the means that move in it, and where they end on its ladder."""
        totals = self.totals(cells, means)
        sizes = np.abs(totals) - self.counts[cells] * self.slack[cells]
        for way, ladder in self.ladders.items():
            among = np.flatnonzero((way * totals > 0) & (sizes > 0) & self.movable[way][cells])
            yield way, among, ladder.locate(cells[among], sizes[among])

    def least_costs(self, cells: Ints, means: Floats) -> Floats:
        """Of valid means, if all of a cell's edits go the same way."""
        if self.attacker.counts_edits:
            return self.weights[cells] * self._edits(cells, means)
        assert self.values is not None
        sizes, step = np.abs(self.totals(cells, means)), self.values.least_step
        return self.weights[cells] * (sizes if self.swapper else step * np.rint(sizes / step))
