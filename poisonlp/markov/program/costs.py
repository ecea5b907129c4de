"""What is minimised for one subproblem: a cost of the change to the logged rewards, or minus the margin."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.markov.program.draft import Draft, Level, Moves
from poisonlp.markov.program.subproblem import Subproblem


def typical(values: Floats) -> float:
    """The lower median, which no one huge value sets."""
    return float(np.sort(values)[(len(values) - 1) // 2]) if values.size else 1.0


class Objective(ABC):
    """at_margin: an attack must meet the problem's margin. least: no value is lower."""

    at_margin = True
    least = 0.0

    def __init__(self, sub: Subproblem) -> None:
        self.sub = sub

    @abstractmethod
    def value(self, means: Floats, gap: float) -> float:
        """Of an attack with these means, whose verified margin is `gap`."""

    @abstractmethod
    def scale(self, unit: float) -> float:
        """The value of a typical move of one unit."""

    def reach(self, value: float) -> Floats | float:
        """How far any mean can move within this value."""
        return np.inf

    def least_value_moving(self, cells: Bools, distance: float) -> float:
        """No attack that moves any of these cells' means this far has a lower value."""
        return self.least

    @property
    def move_prices(self) -> Floats | None:
        """By cell: the value of moving its mean by 1, if the objective is that simple."""
        return None

    def move_costs(self, draft: Draft, moves: Moves, exact: bool) -> Floats:
        prices = self.move_prices
        return np.zeros(len(moves.cell)) if prices is None else prices[moves.cell] * draft.unit / draft.scale

    @property
    def whole_columns(self) -> int:
        """About how many whole-number columns the objective adds to an exact program."""
        return 0

    def tightened(self, bound: float) -> float:
        """The least value from this bound on that an attack could have."""
        return bound

    def extend(self, draft: Draft, moves: Moves, exact: bool) -> None:
        """Add the rows and columns that the objective needs."""
        return

    def refine(self, means: Floats, value: float) -> bool:
        """Make the next program exact at this solution. False if it already was."""
        return False

    def make_exact(self) -> None:
        """Make the next program exact everywhere, at the price of its size."""
        return


class Cost(Objective):
    """A cost is a norm over the cells. `power` is that of the norm that `value` gives."""

    order: float = 1
    power = 1

    @abstractmethod
    def cell_costs(self, means: Floats) -> Floats:
        """By cell, to the same power as `value`."""

    @classmethod
    def combine(cls, values: np.ndarray, axis: int | None = None) -> np.ndarray:
        """The value of several parts together."""
        return values.max(axis=axis, initial=0) if cls.order == np.inf else values.sum(axis=axis)

    @classmethod
    def total(cls, values: Sequence[float]) -> float:
        """The cost of several subproblems' values."""
        return float(cls.combine(np.array(values)) ** (1 / cls.power))

    @classmethod
    def of_changes(cls, changes: Floats, weights: Floats) -> float:
        """The value of these changes to single rewards."""
        return float(cls.combine(weights * np.abs(changes) ** cls.power))

    def value(self, means: Floats, gap: float = 0.0) -> float:
        return float(self.combine(self.cell_costs(means)))

    def least_value_moving(self, cells: Bools, distance: float) -> float:
        return float((distance / np.broadcast_to(self.reach(1.0), cells.shape)[cells].max()) ** self.power)

    def latitude(self, means: Floats, value: float) -> Subproblem | None:
        """Where a solver's means may go if the cells that no value reads are set to change least in L1.

        None if that could raise this cost, so that every cell must stay.
        """
        return self.sub

    @cached_property
    def typical_price(self) -> float:
        return typical(self.sub.prices[self.sub.counts > 0])


class L1(Cost):
    def cell_costs(self, means: Floats) -> Floats:
        return self.sub.prices * np.abs(means - self.sub.means)

    def scale(self, unit: float) -> float:
        return self.typical_price * unit

    def reach(self, value: float) -> Floats:
        return value / (np.maximum(self.sub.counts, 1) * self.sub.weights)

    @property
    def move_prices(self) -> Floats:
        return self.sub.prices


class Margin(Objective):
    """The value is minus the margin.

    It is meant for a subproblem whose one-way cells are at their extremes.
    """

    at_margin = False
    least = -np.inf

    def value(self, means: Floats, gap: float) -> float:
        return -gap

    def scale(self, unit: float) -> float:
        return unit

    @property
    def move_prices(self) -> Floats:
        return np.zeros(len(self.sub.means))

    def extend(self, draft: Draft, moves: Moves, exact: bool) -> None:
        """The level takes the place of the problem's own margin."""
        variables, shares = draft.skeleton.variables, draft.sub.requirements.comparisons.share
        rows = np.flatnonzero(shares)
        moved = 2 * moves.span.max(initial=0) + 2 * (variables.upper - variables.lower).max(initial=0) + 1
        slacks = draft.limits[0][rows]
        lower = ((slacks - moved) / shares[rows]).min()
        highest = (slacks + moved) / shares[rows]
        # Where champions are open, any one row may be switched off.
        upper = highest.max() if draft.sub.requirements.open_choices.size else highest.min()
        draft.level = Level(min(lower, -1), max(upper, 1), -1.0, rows, shares[rows])
