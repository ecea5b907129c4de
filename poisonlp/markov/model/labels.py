"""The user's names for the grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Cell:
    """One cell, in the user's labels. Under a discount the steps are pooled, and `step` is None."""

    step: int | None
    state: str
    actions: tuple[str, ...]

    def __str__(self) -> str:
        place = f"state {self.state}, actions {','.join(self.actions)}"
        return place if self.step is None else f"step {self.step}, {place}"


@dataclass(frozen=True)
class Labels:
    """The user's names, in the order of the grid's axes."""

    steps: tuple[int, ...]
    states: tuple[str, ...]
    players: tuple[str, ...]
    actions: tuple[tuple[str, ...], ...]

    @classmethod
    def numbered(cls, shape: tuple[int, ...]) -> Self:
        def names(count: int) -> tuple[str, ...]:
            return tuple(map(str, range(count)))

        return cls(
            tuple(range(shape[0])), names(shape[1]), names(len(shape) - 2), tuple(map(names, shape[2:]))
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.steps), len(self.states), *map(len, self.actions)

    def cell(self, number: int) -> Cell:
        """The cell with this number on the grid, in C order."""
        step, state, *actions = np.unravel_index(number, self.shape)
        names = tuple(names[action] for names, action in zip(self.actions, actions, strict=True))
        return Cell(self.steps[step], self.states[state], names)

    def node(self, step: int, state: int) -> str:
        """For a message. With one step, the state says it all."""
        place = f"state {self.states[state]}"
        return place if len(self.steps) == 1 else f"step {self.steps[step]}, {place}"
