"""The best plausible transition for some values, found by moving the probability mass itself."""

from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.model.model import Model
from poisonlp.segments import ranges


class Transitions(NamedTuple):
    """One step's rows, compressed. Each also sends the mass `moved` to the successor `best`."""

    start: Ints
    successor: Ints
    mass: Floats
    moved: Floats | None = None
    best: int = 0

    def expect(self, values: Floats) -> Floats:
        expected = np.add.reduceat(self.mass * values.take(self.successor), self.start[:-1])
        return expected if self.moved is None else expected + self.moved * values[self.best]

    def entries(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """Of these rows: each entry's position among them, its successor and its mass."""
        positions, lengths = np.arange(len(rows)), self.start[rows + 1] - self.start[rows]
        own = ranges(self.start[rows], lengths)
        position = positions.repeat(lengths)
        successor = self.successor[own]
        mass = self.mass[own]
        if self.moved is None:
            return position, successor, mass
        best = np.full(len(rows), self.best)
        return np.append(position, positions), np.append(successor, best), np.append(mass, self.moved[rows])


class Balls(NamedTuple):
    """The plausible transitions of one step's cells: within an L1 radius of twice `movable` of the centres.

    possible: the successors that they may lead to.
    """

    centres: Transitions
    movable: Floats | None = None
    possible: Ints | None = None

    def best_for(self, values: Floats) -> Transitions:
        """Take the movable mass from each row's lowest successors, and give it to the highest of all."""
        if self.movable is None or self.possible is None:
            return self.centres
        start, successor, mass = self.centres[:3]
        first, lengths = start[:-1], start[1:] - start[:-1]
        by_value = self.possible[values[self.possible].argsort()]
        rank = np.empty(len(values), np.int64)
        rank[by_value] = np.arange(len(by_value))
        order = (
            rank.take(successor) + np.arange(0, len(first) * len(by_value), len(by_value)).repeat(lengths)
        ).argsort(kind="stable")
        mass = mass.take(order)
        # Each row sums to 1. Taking that off again keeps the running sum, and so its rounding, small.
        kept = mass.copy()
        kept[first[1:]] -= 1
        kept.cumsum(out=kept)
        kept -= (kept[first] - mass[first] + self.movable).repeat(lengths)
        np.minimum(np.maximum(kept, 0, out=kept), mass, out=kept)
        return Transitions(start, successor.take(order), kept, self.movable, by_value[-1])

    def extreme(self, values: Floats, outlook: int) -> Transitions:
        """The best transitions for an outlook of 1, the worst for -1, and the centres for 0."""
        if outlook == 0 or self.movable is None:
            return self.centres
        return self.best_for(outlook * values)


def balls_by_step(model: Model) -> list[Balls]:
    dynamics, starts, balls = model.dynamics, model.cells.step_cells, []
    matrix, radii = dynamics.successors, model.transition_radii
    for step, following in enumerate(dynamics.next_nodes):
        cells = slice(starts[step], starts[step + 1])
        start = matrix.indptr[cells.start : cells.stop + 1]
        entries = slice(start[0], start[-1])
        centres = Transitions(start - start[0], matrix.indices[entries], matrix.data[entries])
        if radii[cells].any():
            end = [model.cells.nodes] if dynamics.may_end[step] else []
            possible = np.append(np.arange(following.start, following.stop), end).astype(np.int64)
            balls.append(Balls(centres, radii[cells] / 2, possible))
        else:
            balls.append(Balls(centres))
    return balls
