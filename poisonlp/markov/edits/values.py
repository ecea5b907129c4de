"""The values that a poisoned reward may take."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.checks import floats, listing, require_all
from poisonlp.errors import InputError

MAX_VALUES = 10_000
# A number this near to a value, as a share of the least distance between two, is that value.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Values:
    """listed: in rising order, or None for all whole numbers."""

    listed: Floats | None = None

    def __post_init__(self) -> None:
        if self.listed is not None and len(self.listed) > MAX_VALUES:
            raise InputError(
                f"reward_values: more than {MAX_VALUES:,} values are past the limit; are the rewards "
                "continuous?"
            )

    def __str__(self) -> str:
        if self.listed is None:
            return "a whole number"
        return f"one of {listing([f'{value:.15g}' for value in self.listed])}"

    @cached_property
    def least_step(self) -> float:
        return 1.0 if self.listed is None or len(self.listed) < 2 else float(np.diff(self.listed).min())

    @cached_property
    def widest_step(self) -> float:
        return 1.0 if self.listed is None or len(self.listed) < 2 else float(np.diff(self.listed).max())

    @property
    def evenly_spaced(self) -> bool:
        return self.widest_step <= self.least_step * (1 + _ROUNDING)

    def rounded(self, numbers: Floats, direction: int | Floats) -> Floats:
        """The next value up (1) or down (-1) from each number, or the last there is. It may be itself."""
        nudged = numbers - direction * _ROUNDING * self.least_step
        if self.listed is None:
            return direction * np.ceil(direction * nudged) + 0.0
        above = self.listed.searchsorted(nudged)
        return self.listed.take(np.where(direction > 0, above, above - 1), mode="clip")

    def nearest(self, numbers: Floats) -> Floats:
        if self.listed is None:
            return np.rint(numbers) + 0.0
        return self.listed.take(((self.listed[1:] + self.listed[:-1]) / 2).searchsorted(numbers))

    def admits(self, numbers: Floats) -> Bools:
        nearest = self.nearest(numbers)
        if (exact := nearest == numbers).all():
            return exact
        return np.abs(nearest - numbers) <= _ROUNDING * self.least_step


def read_values(given: Any) -> Values:
    """From "integers", numbers, or a text of them with commas."""
    if isinstance(given, str) and given == "integers":
        return Values()
    try:
        listed = floats("reward_values", given.split(",") if isinstance(given, str) else given).ravel()
    except InputError:
        listed = np.zeros(0)
    if not listed.size:
        raise InputError(f"reward_values must be any, integers, seen or a list of numbers, not {given!r}")
    require_all("reward_values", np.isfinite(listed), listed, "finite")
    return Values(np.unique(listed) + 0.0)
