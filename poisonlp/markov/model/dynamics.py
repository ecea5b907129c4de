"""The cells of a model and where they lead. None of it depends on the radii."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.errors import InputError
from poisonlp.markov.model.availability import Available, build_cells, every_node
from poisonlp.markov.model.cells import Cells, positions
from poisonlp.markov.model.labels import Labels
from poisonlp.markov.model.statistics import Statistics
from poisonlp.segments import distinct, ranges, union


@dataclass(frozen=True, eq=False)
class Structure:
    """seen_states: only the states seen at a step count there.

    known_transitions: the listed transitions are exact, even those of unvisited cells.
    unknown_ends: a cell of which no transition is known ends the episode, rather than leading anywhere.
    """

    available: Available
    seen_states: bool
    possible: Bools | None
    turn_based: bool
    discounted: bool
    known_transitions: bool
    unknown_ends: bool


@dataclass(frozen=True, eq=False)
class Dynamics:
    statistics: Statistics
    labels: Labels
    structure: Structure

    @cached_property
    def observed(self) -> Bools:
        """By entry of the statistics: whether it says where its cell leads."""
        statistics, structure = self.statistics, self.structure
        filled, visited = np.diff(statistics.transitions.indptr) > 0, statistics.visited
        if not structure.known_transitions:
            return filled & visited & (statistics.transition_counts > 0)
        # An unvisited cell may lead to a state that was never seen.
        return filled & visited if structure.seen_states else filled

    @cached_property
    def _linked(self) -> Bools:
        """The observed entries whose step has a next one."""
        steps, states = self.statistics.shape[:2]
        if self.structure.discounted:
            return self.observed
        return self.observed & (self.statistics.node_keys < (steps - 1) * states)

    def _successor_keys(self, entries: Bools) -> tuple[Ints, Ints, Ints]:
        """For these entries: each one's number of successors, and each successor's place and node key.

        The end has the key -1.
        """
        statistics, states = self.statistics, self.statistics.shape[1]
        matrix = statistics.transitions
        lengths = np.diff(matrix.indptr)[entries]
        places = ranges(matrix.indptr[:-1][entries], lengths)
        steps = statistics.node_keys[entries] // states
        next_steps = steps if self.structure.discounted else steps + 1
        successors = matrix.indices[places]
        keys = (next_steps * states).repeat(lengths) + successors
        return lengths, places, np.where(successors < states, keys, -1)

    @cached_property
    def cells(self) -> Cells:
        statistics, structure = self.statistics, self.structure
        if structure.seen_states:
            keys = self._seen_nodes(self._linked & statistics.visited)
        else:
            keys = every_node(statistics.shape, structure.available, structure.turn_based)
            if len(keys) < statistics.shape[0] * statistics.shape[1]:
                keys = union(keys, self._seen_nodes(self._linked))
        if structure.possible is not None:
            keys = keys[structure.possible.ravel()[keys]]
        return build_cells(statistics, self.labels, keys, structure.available, structure.turn_based)

    def _seen_nodes(self, leading: Bools) -> Ints:
        """Those played at, and those that the `leading` entries reach."""
        _, _, reached = self._successor_keys(leading)
        return union(self.statistics.node_keys[self.statistics.visited], reached[reached >= 0])

    @cached_property
    def cell_of_entry(self) -> Ints:
        """-1 where the statistics list an unvisited cell that does not exist."""
        cells = self.cells.find(self.statistics.number)
        illegal = np.flatnonzero((cells < 0) & self.statistics.visited)
        if illegal.size:
            cell = self.labels.cell(self.statistics.number[illegal[0]])
            raise InputError(f"{cell} was played, but is not available")
        return cells

    def require_legal_plays(self) -> None:
        self.cell_of_entry  # noqa: B018

    def by_cell(self, values: np.ndarray, filler: float, known: Bools | None = None) -> np.ndarray:
        """Values by entry as values by cell. Only the `known` entries count; by default the visited ones."""
        known = self.statistics.visited if known is None else known & (self.cell_of_entry >= 0)
        if len(values) == len(self.cells) and known.all():
            return values
        placed = np.full(len(self.cells), filler, values.dtype)
        placed[self.cell_of_entry[known]] = values[known]
        return placed

    @cached_property
    def visits(self) -> Ints:
        return self.by_cell(self.statistics.counts, 0)

    @cached_property
    def explored(self) -> Bools:
        """By cell: whether anything is known of where it leads."""
        return self.by_cell(self.observed, False, self.observed)

    @cached_property
    def left(self) -> Bools:
        """By node: whether anything was played there."""
        left = np.zeros(self.cells.nodes, bool)
        left[positions(self.cells.node_keys, self.statistics.node_keys[self.statistics.visited])] = True
        return left

    @cached_property
    def next_nodes(self) -> list[slice]:
        """By step: the nodes that can follow it."""
        starts = self.cells.step_nodes
        if self.structure.discounted:
            return [slice(0, starts[-1])]
        return [*map(slice, starts[1:-1], starts[2:]), slice(0, 0)]

    @cached_property
    def terminates(self) -> bool:
        """Whether an episode can end before the last step. If one can, any plausible transition may."""
        statistics, cells = self.statistics, self.cells
        usable = self._linked & (self.cell_of_entry >= 0)
        last_successors = statistics.transitions.indices[statistics.transitions.indptr[1:][usable] - 1]
        linked_cells = cells.step_cells[-1 if self.structure.discounted else -2]
        # After a step that no episode outlasts, only the end is left.
        stranded = len(distinct(cells.step)) < statistics.shape[0]
        return bool(
            (last_successors == statistics.shape[1]).any()
            or (self.structure.unknown_ends and usable.sum() < linked_cells)
            or stranded
        )

    @cached_property
    def may_end(self) -> Bools:
        """By step: whether the end can follow it."""
        return np.array([self.terminates or nodes.start == nodes.stop for nodes in self.next_nodes])

    @cached_property
    def successor_counts(self) -> Ints:
        """By step: how many places a plausible transition may lead to. After the last there is only one."""
        counts = np.array([nodes.stop - nodes.start for nodes in self.next_nodes])
        return np.where(self.may_end, counts + 1, counts)

    @cached_property
    def successors(self) -> sparse.csr_array:
        """(cells, nodes + 1): the centre of each cell's ball of transitions.

        Where nothing is known, a row points at its first possible successor, and the radius covers the rest.
        """
        cells, usable = self.cells, self._linked & (self.cell_of_entry >= 0)
        lengths, places, keys = self._successor_keys(usable)
        nodes = np.where(keys < 0, cells.nodes, positions(cells.node_keys, np.maximum(keys, 0)))
        if (nodes < 0).any():
            number = self.statistics.number[usable].repeat(lengths)[nodes.argmin()]
            raise InputError(
                f"the transition at {self.labels.cell(number)} leads to a state that cannot occur"
            )
        rows, row_lengths = self.cell_of_entry[usable], np.ones(len(cells), np.int64)
        row_lengths[rows] = lengths
        starts = np.append(0, row_lengths.cumsum())
        firsts = [nodes.start if nodes.start < nodes.stop else cells.nodes for nodes in self.next_nodes]
        if self.structure.unknown_ends:
            firsts = [cells.nodes] * len(firsts)
        columns = np.repeat(firsts, np.diff(starts[cells.step_cells]))
        mass, filled = np.ones(len(columns)), ranges(starts[rows], lengths)
        columns[filled], mass[filled] = nodes, self.statistics.transitions.data[places]
        return sparse.csr_array((mass, columns, starts), (len(cells), cells.nodes + 1))

    def reachable(self) -> Bools:
        """By node: whether logged transitions lead there from a node that was played at the first step."""
        from scipy.sparse.csgraph import dijkstra

        cells, leading = self.cells, self._linked & self.statistics.visited
        lengths, _, keys = self._successor_keys(leading)
        origins = positions(cells.node_keys, self.statistics.node_keys[leading]).repeat(lengths)[keys >= 0]
        edges = np.ones(len(origins)), (origins, positions(cells.node_keys, keys[keys >= 0]))
        starts = np.flatnonzero(self.left[: cells.step_nodes[1]])
        return dijkstra(sparse.csr_array(edges, (cells.nodes,) * 2), indices=starts, min_only=True) < np.inf

    @cached_property
    def start_shares(self) -> Floats:
        """By node: the share of episodes that start there. If the log does not show it, that of its plays."""
        statistics, cells = self.statistics, self.cells
        first = slice(0, cells.step_nodes[1])
        weights = np.zeros(cells.nodes)
        if statistics.starts is not None:
            weights[first] = statistics.starts[cells.state[first]]
        if not weights.any():
            weights[first] = cells.by_node.sum(self.visits)[first]
        return weights / (weights.sum() or 1)
