"""The cells that exist, as one flat list.

Nodes are in order of step and state, and a node's cells in C order, so cells keep the order of the grid.
Arrays by cell are built on first use: some questions are answered from the nodes alone.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poisonlp.arrays import Ints
from poisonlp.segments import Segments


def positions(keys: Ints, wanted: Ints) -> Ints:
    """Where each wanted key stands among the sorted keys, or -1."""
    if len(keys) and keys[-1] == len(keys) - 1:
        return np.where(wanted < len(keys), wanted, -1)
    found = keys.searchsorted(wanted)
    return np.where(np.append(keys, -1)[found] == wanted, found, -1)


@dataclass(frozen=True, eq=False)
class Cells:
    """shape: of the grid. node_keys: each node's step·S + state, sorted.

    A *choice* is one action on one player's menu at one node. Menu number player·nodes + node holds the
    choices of that run in `menus`, and `action` gives each choice's action.
    """

    shape: tuple[int, ...]
    node_keys: Ints
    menus: Segments
    action: Ints

    @property
    def nodes(self) -> int:
        return len(self.node_keys)

    @property
    def players(self) -> int:
        return len(self.shape) - 2

    def __len__(self) -> int:
        return int(self.by_node.start[-1])

    @cached_property
    def step(self) -> Ints:
        """By node."""
        return self.node_keys // self.shape[1]

    @cached_property
    def state(self) -> Ints:
        """By node."""
        return self.node_keys % self.shape[1]

    @cached_property
    def sizes(self) -> Ints:
        """(players, nodes): the length of each menu."""
        return self.menus.lengths.reshape(self.players, -1)

    @cached_property
    def first_choice(self) -> Ints:
        """(players, nodes)."""
        return self.menus.first.reshape(self.players, -1)

    @cached_property
    def strides(self) -> Ints:
        """(players, nodes): how many cells lie between two neighbours on a menu."""
        return self.sizes[::-1].cumprod(axis=0)[::-1] // self.sizes

    @cached_property
    def by_node(self) -> Segments:
        return Segments.of_lengths(self.sizes.prod(axis=0))

    @property
    def node(self) -> Ints:
        """By cell."""
        return self.by_node.owner

    @cached_property
    def step_nodes(self) -> list[int]:
        """Where each step's nodes start, and where the last step's end."""
        return self.step.searchsorted(np.arange(self.shape[0] + 1)).tolist()

    @cached_property
    def step_cells(self) -> list[int]:
        return self.by_node.start[self.step_nodes].tolist()

    def choices(self, player: int, cells: Ints | None = None) -> Ints:
        """The player's choice in each of these cells; by default in all."""
        if cells is None:
            within, of_nodes = self.by_node.position, self.by_node.spread
        else:
            nodes = self.node_of(cells)
            within, of_nodes = cells - self.by_node.first[nodes], lambda values: values[nodes]
        if player + 1 < self.players:
            within = within // of_nodes(self.strides[player])
        if player > 0:
            within = within % of_nodes(self.sizes[player])
        return of_nodes(self.first_choice[player]) + within

    def choices_of(self, player: int) -> slice:
        """All the player's choices, at every node."""
        return slice(self.menus.start[player * self.nodes], self.menus.start[(player + 1) * self.nodes])

    def tables(self, player: int, nodes: Ints) -> Iterator[tuple[Ints, Ints]]:
        """These nodes in groups of one shape, each with its cells by node, own action and others' actions."""
        shapes = np.stack([self.sizes[player], self.strides[player], self.by_node.lengths], axis=1)[nodes]
        distinct, group = np.unique(shapes, axis=0, return_inverse=True)
        for number, (size, stride, length) in enumerate(distinct.tolist()):
            alike = nodes[group.ravel() == number]
            within = np.arange(length).reshape(-1, size, stride).swapaxes(0, 1).reshape(size, -1)
            yield alike, self.by_node.first[alike, None, None] + within

    def node_of(self, cells: Ints) -> Ints:
        """The nodes of a few cells, without building the array for all."""
        return self.by_node.start.searchsorted(cells, "right") - 1

    def coordinate(self, axis: int, cells: Ints | None = None) -> Ints:
        """Each cell's place on one axis of the grid."""
        if axis >= 2:
            return self.action[self.choices(axis - 2, cells)]
        return (self.step, self.state)[axis][self.node if cells is None else self.node_of(cells)]

    def grid_numbers(self, cells: Ints | None = None) -> Ints:
        if len(self) == math.prod(self.shape):
            return np.arange(len(self)) if cells is None else cells
        numbers = self.coordinate(0, cells)
        for axis in range(1, len(self.shape)):
            numbers = numbers * self.shape[axis] + self.coordinate(axis, cells)
        return numbers

    def find_choices(self, player: int, nodes: Ints, actions: Ints) -> Ints:
        """The choice of each action at its node, or -1 if it is not on the menu."""
        return positions(self._choice_keys, (player * self.nodes + nodes) * max(self.shape[2:]) + actions)

    def find(self, grid_numbers: Ints) -> Ints:
        """The cell with each number on the grid, or -1 if it does not exist."""
        if len(self) == math.prod(self.shape):
            return grid_numbers
        step, state, *actions = np.unravel_index(grid_numbers, self.shape)
        nodes = positions(self.node_keys, step * self.shape[1] + state)
        cells, exists = self.by_node.first[nodes], nodes >= 0
        for player, action in enumerate(actions):
            choices = self.find_choices(player, np.maximum(nodes, 0), action)
            cells = cells + (choices - self.first_choice[player, nodes]) * self.strides[player, nodes]
            exists &= choices >= 0
        return np.where(exists, cells, -1)

    @cached_property
    def _choice_keys(self) -> Ints:
        return self.menus.owner * max(self.shape[2:]) + self.action
