"""Interval arithmetic on vectors, whose ends may be infinite."""

from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.continuous.numerics.matrices import Matrix, RankOne, Table


@dataclass(frozen=True, eq=False)
class Interval:
    low: Floats
    high: Floats

    @staticmethod
    def around(centre: Floats, radius: Floats) -> "Interval":
        return Interval(centre - radius, centre + radius)

    @staticmethod
    def joined(*parts: "Interval") -> "Interval":
        return Interval(np.concatenate([p.low for p in parts]), np.concatenate([p.high for p in parts]))

    @staticmethod
    def where(condition: Bools, one: "Interval", other: "Interval") -> "Interval":
        return Interval(np.where(condition, one.low, other.low), np.where(condition, one.high, other.high))

    @property
    def magnitude(self) -> Floats:
        return np.maximum(-self.low, self.high)

    @property
    def width(self) -> Floats:
        return self.high - self.low

    def __getitem__(self, chosen: Bools | Ints | slice) -> "Interval":
        return Interval(self.low[chosen], self.high[chosen])

    def __add__(self, other: "Interval | Floats") -> "Interval":
        if isinstance(other, Interval):
            return Interval(self.low + other.low, self.high + other.high)
        return Interval(self.low + other, self.high + other)

    def __neg__(self) -> "Interval":
        return Interval(-self.high, -self.low)

    def __sub__(self, other: "Interval | Floats") -> "Interval":
        return self + (-other)

    def __and__(self, other: "Interval") -> "Interval":
        return Interval(np.maximum(self.low, other.low), np.minimum(self.high, other.high))

    def widened(self, margin: Floats) -> "Interval":
        return Interval(self.low - margin, self.high + margin)

    def with_zero(self) -> "Interval":
        return Interval(np.minimum(self.low, 0), np.maximum(self.high, 0))

    def nearest(self, values: Floats | float) -> Floats:
        return np.minimum(np.maximum(values, self.low), self.high)

    def scaled(self, factors: Floats) -> "Interval":
        with np.errstate(invalid="ignore"):
            ends = np.where(factors == 0, 0.0, [factors * self.low, factors * self.high])
        return Interval(ends.min(axis=0), ends.max(axis=0))

    def times(self, other: "Interval") -> "Interval":
        """Entry by entry, for finite ends."""
        one, two = self.scaled(other.low), self.scaled(other.high)
        return Interval(np.minimum(one.low, two.low), np.maximum(one.high, two.high))

    def under(self, matrix: Matrix | Table) -> "Interval":
        """What matrix @ x can be."""
        if isinstance(matrix, RankOne):
            total = self.under(matrix.row[None])
            spread = Interval(np.repeat(total.low, matrix.size), np.repeat(total.high, matrix.size))
            return self.scaled(matrix.base) + spread.scaled(matrix.column)
        table = matrix.entries if isinstance(matrix, Matrix) else matrix
        size = abs(table)
        rising, falling = (size + table) / 2, (size - table) / 2
        low = -_highest(rising, -self.low) - _highest(falling, self.high)
        return Interval(low, _highest(rising, self.high) + _highest(falling, -self.low))


def _highest(table: Table, ends: Floats) -> Floats:
    """table @ ends, for a table with no negative entry. Zero times infinity is zero."""
    endless = np.isinf(ends)
    if not endless.any():
        return table @ ends
    return np.where(table @ endless.astype(float) > 0, np.inf, table @ np.where(endless, 0, ends))
