"""A user's Python functions, as the gradient, curvature and utilities of a game."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.numerics.differences import FINE, Differences, Slope
from poisonlp.continuous.numerics.matrices import Dense, Matrix, Sparse, Table, as_matrix
from poisonlp.continuous.tolerances import TRACED
from poisonlp.errors import InputError

Function: TypeAlias = Callable[[Floats], ArrayLike]
Utilities: TypeAlias = Function | Sequence[Callable[[Floats], float]]
"""One function that returns every utility, or one function a player."""


@dataclass(frozen=True)
class Stacked:
    functions: tuple[Callable[[Floats], float], ...]

    def __call__(self, x: Floats) -> ArrayLike:
        return [function(x) for function in self.functions]


@dataclass(frozen=True, eq=False)
class Functions:
    """Without `given_gradient`, the utilities are differentiated: by autograd if `traced`, or by steps."""

    given_gradient: Function | None
    given_utilities: Function | None
    given_jacobian: Callable[[Floats], Table] | None
    starts: Ints
    owner: Ints
    differences: Differences
    traced: bool = False

    @property
    def size(self) -> int:
        return len(self.owner)

    def utilities(self, x: Floats) -> Floats:
        if self.given_utilities is None:
            raise InputError("a gradient does not fix the utilities; pass utilities= to Game.from_gradient")
        return _call("utilities", self.given_utilities, x, len(self.starts) - 1)

    def gradient(self, x: Floats, shift: Floats | None) -> Floats:
        result = np.empty(self.size)
        for rows, seen in self._views(x, shift):
            result[rows] = self._gradient_rows(seen, rows)
        return result

    def noise(self, x: Floats, shift: Floats) -> Floats:
        """What rounding in the utilities adds to a gradient that is found by steps."""
        result = np.zeros(self.size)
        if self.given_gradient is None and not self.traced:
            for rows, seen in self._views(x, shift):
                result[rows] = [slope.noise[player] for player, slope in self._own_slopes(seen, rows)]
        return result

    def curvature(self, x: Floats, shift: Floats | None) -> Matrix:
        if self.given_jacobian is None:
            return Dense(-self.differences.jacobian(lambda y: self.gradient(y, shift), x))
        total: Table = 0
        unclaimed = np.ones(self.size)
        for rows, seen in reversed(self._views(x, shift)):
            part = as_matrix("jacobian(x)", self.given_jacobian(seen.copy()))
            if part.size != self.size:
                raise InputError(f"jacobian(x) must be {self.size}×{self.size}, not {part.size}×{part.size}")
            claimed = np.zeros(self.size)
            claimed[rows] = unclaimed[rows]
            unclaimed -= claimed
            total = total + part.weighted(-claimed).entries
        return Sparse(total) if isinstance(part, Sparse) else Dense(total)

    def with_autograd(self, points: list[Floats]) -> "Functions":
        """Use autograd if it is installed, and agrees with the slopes at these points.

        Code that it cannot follow may fail, or may lose part of the derivative without a word.
        """
        traced = replace(self, traced=True)
        try:
            agrees = all(self._agrees(traced.gradient(x, None), x) for x in points)
        except Exception:  # whatever a user's code raises when it is given autograd's arrays
            agrees = False
        if agrees:
            return traced
        logging.getLogger("poisonlp").info(
            "autograd is not installed or cannot follow the utilities, so finite differences are used"
        )
        return self

    def _agrees(self, gradient: Floats, x: Floats) -> bool:
        slopes = self._own_slopes(x, slice(None))
        values = np.array([slope.values[player] for player, slope in slopes])
        noise = np.array([slope.noise[player] for player, slope in slopes])
        close = np.abs(gradient - values) <= TRACED * np.abs(values) + 100 * noise
        return bool(close[np.isfinite(values)].all())

    def _views(self, x: Floats, shift: Floats | None) -> list[tuple[slice, Floats]]:
        """The rows that each point decides: all by x, then each victim's by its shifted x."""
        views = [(slice(None), x)]
        if shift is None:
            return views
        for victim in np.unique(self.owner[shift != 0]):
            block, seen = slice(self.starts[victim], self.starts[victim + 1]), x.copy()
            seen[block] += shift[block]
            views.append((block, seen))
        return views

    def _gradient_rows(self, x: Floats, rows: slice) -> Floats:
        if self.given_gradient is not None:
            return _call("gradient", self.given_gradient, x, self.size)[rows]
        if self.traced:
            return _call("gradient", lambda y: self._traced_rows(y, rows), x, len(self.owner[rows]))
        return np.array([slope.values[player] for player, slope in self._own_slopes(x, rows)])

    def _own_slopes(self, x: Floats, rows: slice) -> list[tuple[int, Slope]]:
        slopes = self.differences.slopes(self.utilities, x, self.owner, FINE, rows)
        return list(zip(self.owner[rows], slopes, strict=True))

    def _traced_rows(self, x: Floats, rows: slice) -> Floats:
        autograd, stack = import_module("autograd"), import_module("autograd.numpy").hstack
        utilities = self.given_utilities
        assert utilities is not None

        def stacked(y: Floats) -> ArrayLike:
            values = utilities(y)
            return stack(values) if isinstance(values, list | tuple | np.ndarray) else values

        pull_back, values = autograd.make_vjp(stacked)(x)
        units = np.eye(np.size(values)).reshape(-1, *np.shape(values))
        players = np.unique(self.owner[rows])
        return np.concatenate([pull_back(units[k])[self.starts[k] : self.starts[k + 1]] for k in players])


@np.errstate(all="ignore")
def _call(name: str, function: Function, x: Floats, size: int) -> Floats:
    """Outside a function's domain the answer is NaN, which the solvers step back from."""
    try:
        values = np.asarray(function(x.copy()), dtype=float)
    except ArithmeticError:
        return np.full(size, np.nan)
    except ValueError as error:
        if "domain" not in str(error):
            raise
        return np.full(size, np.nan)
    if values.size != size:
        raise InputError(f"{name}(x) must return {size} numbers, not an array of shape {values.shape}")
    return values if values.ndim == 1 else values.reshape(size)
