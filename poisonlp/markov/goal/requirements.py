"""What a goal requires of one reward, as sparse rows.

Everything is signed so that less is better. Each estimate of the game has two *sides*: the even one holds
-Qlow and -L, the odd one Qhigh and U. With K sides, a cell's signed Q is *bound* number cell·K + side, and a
node's signed value is *value* number node·K + side.

    comparisons:   reads @ bounds + value[against] + share·margin <= 0
    definitions:   reads @ bounds <= value[defines]

A row with a `choice` holds only if that choice is its player's champion.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.model.model import Model
from poisonlp.segments import distinct, ranges

LOW, HIGH = 0, 1
ALWAYS = NONE = -1


@dataclass(frozen=True, eq=False)
class Rows:
    """reads: (rows, bounds), never negative. choice: by row, or ALWAYS."""

    reads: sparse.csr_array
    choice: Ints

    def __len__(self) -> int:
        return len(self.choice)

    def where(self, kept: Bools) -> Self:
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def given(self, champions: Bools) -> Self:
        """The rows that hold with these champions, as rows that always do."""
        kept = self.where((self.choice == ALWAYS) | champions[self.choice])
        return replace(kept, choice=np.full(len(kept), ALWAYS))


@dataclass(frozen=True, eq=False)
class Comparisons(Rows):
    """`player` must prefer the cell `target` to the cell `rival`. against: a value, or NONE.

    tie: the row can only hold with equality. A row with no share of the margin that is not marked so is one
    that the ties imply, if they are written as equations.
    """

    player: Ints
    target: Ints
    rival: Ints
    share: Floats
    against: Ints
    tie: Bools


@dataclass(frozen=True, eq=False)
class Definitions(Rows):
    """In order of the value that they define."""

    defines: Ints


@dataclass(frozen=True, eq=False)
class Requirements:
    """outlooks: by side, the end of its confidence sets that it takes (-1 or 1).

    pairwise: each comparison reads just a winner's -Qlow and then a loser's Qhigh.
    kept_values: values that something besides the rows reads.
    """

    model: Model
    outlooks: tuple[int, ...]
    comparisons: Comparisons
    definitions: Definitions
    pairwise: bool
    kept_values: Ints

    @property
    def sides(self) -> int:
        return len(self.outlooks)

    @cached_property
    def signs(self) -> Floats:
        """By side."""
        return np.array([-1.0, 1.0] * (self.sides // 2))

    @cached_property
    def adverse(self) -> Bools:
        """By side: whether it takes the worst case. If not, it bounds a pessimist's values from above."""
        return self.signs * self.outlooks > 0

    @property
    def pairs(self) -> Ints:
        """(comparisons, 2): the winner's bound and the loser's."""
        return self.comparisons.reads.indices.reshape(-1, 2)

    @cached_property
    def valued(self) -> Bools:
        """(cells, sides): the bounds that definitions read."""
        return self._read_by(self.definitions)

    @cached_property
    def played(self) -> Bools:
        """By cell: whether any definition reads it."""
        played = np.zeros(len(self.valued), bool)
        played[self.definitions.reads.indices // self.sides] = True
        return played

    @cached_property
    def needed(self) -> Bools:
        """(cells, sides): the bounds that any row reads."""
        return self.valued | self._read_by(self.comparisons)

    def _read_by(self, rows: Rows) -> Bools:
        read = np.zeros(rows.reads.shape[1], bool)
        read[rows.reads.indices] = True
        return read.reshape(-1, self.sides)

    @cached_property
    def rises(self) -> Bools:
        """By cell: whether raising it can help."""
        return self.needed[:, LOW] | self.needed[:, self.sides - 2]

    @cached_property
    def falls(self) -> Bools:
        return self.needed[:, HIGH] | self.needed[:, self.sides - 1]

    @cached_property
    def open_choices(self) -> Ints:
        """The candidates for champion that matter."""
        choices = np.concatenate([self.comparisons.choice, self.definitions.choice])
        return distinct(choices[choices != ALWAYS])

    @cached_property
    def shared_mass(self) -> sparse.csr_array:
        """(comparisons, values): the discounted mass that both cells surely send to each node, by side."""
        model, sides = self.model, self.sides
        sure = model.dynamics.successors.copy()
        sure.data = np.maximum(sure.data - np.repeat(model.transition_radii / 2, np.diff(sure.indptr)), 0)
        winner, loser = self.pairs.T
        mass = sure[winner // sides].minimum(sure[loser // sides])
        low = mass.indices * sides + (winner % sides).repeat(np.diff(mass.indptr))
        values = np.stack([low, low + 1], axis=1).ravel()
        both = (model.next_weight * mass.data).repeat(2), values, 2 * mass.indptr
        return sparse.csr_array(both, (len(winner), (model.cells.nodes + 1) * sides))

    def given(self, champions: Bools) -> "Requirements":
        if not self.open_choices.size:
            return self
        return replace(
            self, comparisons=self.comparisons.given(champions), definitions=self.definitions.given(champions)
        )

    def pruned(self) -> "Requirements":
        """Without the definitions of values on which no comparison depends."""
        from scipy.sparse.csgraph import breadth_first_order

        graph = self._dependence()
        source = graph.shape[0] - 1
        reached = np.zeros(graph.shape[0], bool)
        reached[breadth_first_order(graph, source, return_predecessors=False)] = True
        return replace(self, definitions=self.definitions.where(reached[self.definitions.defines]))

    def _dependence(self) -> sparse.csr_array:
        """A graph with an edge to each value from whatever reads it.

        After the values comes a hub for each step and side, which leads to all the next step's values. The
        last vertex, the source, stands for the comparisons.
        """
        model, sides, comparisons, definitions = self.model, self.sides, self.comparisons, self.definitions
        cells, successors = model.cells, model.dynamics.successors
        values = (cells.nodes + 1) * sides
        source = values + model.horizon * sides

        # Whatever reads a cell's bound reads the values that the cell leads to.
        readers = definitions.defines.repeat(np.diff(definitions.reads.indptr))
        readers = np.concatenate([np.full(comparisons.reads.nnz, source), readers])
        cell, side = np.divmod(np.concatenate([comparisons.reads.indices, definitions.reads.indices]), sides)
        lengths = np.diff(successors.indptr)[cell]
        following = successors.indices[ranges(successors.indptr[cell], lengths)]
        edges = [(readers.repeat(lengths), following * sides + side.repeat(lengths))]

        # An uncertain transition may lead anywhere in the next step.
        uncertain = model.transition_radii[cell] > 0
        hubs = values + cells.step[cells.node[cell]] * sides + side
        edges.append((readers[uncertain], hubs[uncertain]))
        node, own_side = np.divmod(np.arange(cells.nodes * sides), sides)
        step_before = cells.step[node] - 1 if model.discount is None else cells.step[node]
        entered = np.flatnonzero(step_before >= 0)
        edges.append((values + step_before[entered] * sides + own_side[entered], entered))

        direct = np.concatenate([comparisons.against[comparisons.against != NONE], self.kept_values])
        edges.append((np.full(len(direct), source), direct))
        tails, heads = map(np.concatenate, zip(*edges, strict=True))
        return sparse.csr_array((np.ones(len(tails)), (tails, heads)), (source + 1, source + 1))


def start_values(model: Model, sides: int, wanted: bool) -> Ints:
    """The values of the nodes where episodes start, which a range for the game's value reads."""
    starts = model.dynamics.start_shares.nonzero()[0] if wanted else np.zeros(0, np.int64)
    return (starts[:, None] * sides + np.arange(sides)).ravel()


def rows_of(bounds: Ints, width: int) -> sparse.csr_array:
    """A row that reads each line of `bounds`, (rows, k), with weights of 1."""
    starts = np.arange(0, bounds.size + 1, bounds.shape[1])
    return sparse.csr_array((np.ones(bounds.size), bounds.ravel(), starts), (len(bounds), width))
