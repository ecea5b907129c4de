"""Rows that speak of parts of the grid, as a side table's do.

A row covers every axis that it does not name.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.model.cells import Cells
from poisonlp.segments import ranges

STEP, STATE = 0, 1
# A turn-based game's players have the same list of actions. There, these axes are the action and its player.
MOVE, MOVER = -1, -2


def move_of(actions: Sequence[Ints]) -> Ints:
    """The mover's action, given every player's. The others wait, which is the last on the list."""
    return np.min(actions, axis=0)


def mover_of(actions: Sequence[Ints]) -> Ints:
    return np.argmin(actions, axis=0)


@dataclass(frozen=True, eq=False)
class Rules:
    """columns: for each axis that the rows name, each row's place on it. value: what each row says.

    source, numbers: the table's name and its rows' numbers, for messages.
    """

    columns: dict[int, Ints]
    value: np.ndarray
    source: str
    numbers: Ints | None = None

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, rows: np.ndarray) -> Self:
        columns = {axis: column[rows] for axis, column in self.columns.items()}
        numbers = None if self.numbers is None else self.numbers[rows]
        return type(self)(columns, self.value[rows], self.source, numbers)

    def place(self, row: int) -> str:
        return self.source if self.numbers is None else f"{self.source}, row {self.numbers[row]}"

    def distinct(self) -> tuple[Ints, Ints]:
        """The first row that names each distinct part of the grid, and each row's number among those."""
        keys = np.zeros(len(self), np.int64)
        for column in self.columns.values():
            keys = keys * (column.max(initial=0) + 1) + column
        _, first, number = np.unique(keys, return_index=True, return_inverse=True)
        return first, number

    def matches(self, coordinate: Callable[[int], Ints], items: int) -> tuple[Ints, Ints]:
        """Every pair of an item and a row that covers it, in order of item."""
        if not self.columns:
            return np.divmod(np.arange(items * len(self)), max(len(self), 1))
        row_keys, item_keys = np.zeros(len(self), np.int64), np.zeros(items, np.int64)
        for axis, column in self.columns.items():
            places = coordinate(axis)
            size = max(column.max(initial=0), places.max(initial=0)) + 1
            row_keys, item_keys = row_keys * size + column, item_keys * size + places
        order = row_keys.argsort(kind="stable")
        first, last = (row_keys[order].searchsorted(item_keys, side) for side in ("left", "right"))
        return np.arange(items).repeat(last - first), order[ranges(first, last - first)]

    def at_nodes(self, step: Ints, state: Ints) -> tuple[Ints, Ints]:
        return self.matches(lambda axis: step if axis == STEP else state, len(step))

    def at_numbers(self, numbers: Ints, shape: tuple[int, ...]) -> tuple[Ints, Ints]:
        """`matches` for these places on a grid."""
        places = np.unravel_index(numbers, shape)

        def coordinate(axis: int) -> Ints:
            if axis == MOVE:
                return move_of(places[2:])
            return mover_of(places[2:]) if axis == MOVER else places[axis]

        return self.matches(coordinate, len(numbers))

    def by_cell(self, cells: Cells, player: int, default: float) -> Floats:
        """Each cell's value for one player. The axis after the grid's last is the player's."""

        def coordinate(axis: int) -> Ints:
            if axis == MOVE:
                return move_of([cells.coordinate(each) for each in range(2, len(cells.shape))])
            return cells.coordinate(axis) if axis < len(cells.shape) else np.full(len(cells), player)

        values = np.full(len(cells), default)
        covered, rows = self.matches(coordinate, len(cells))
        values[covered] = self.value[rows]
        return values


@dataclass(frozen=True, eq=False)
class ActionSets:
    """For each player, rules by step and state whose values are actions; None says nothing of a player.

    probability: for a mixed target. Then row k of every player's rules together is one joint action.
    """

    columns: tuple[Rules | None, ...]
    probability: Floats | None = None

    @property
    def given(self) -> list[Rules]:
        """The rules of the players who have any."""
        return [rules for rules in self.columns if rules]
