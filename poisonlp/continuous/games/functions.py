"""Games given as Python functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.games.game import Game, block_starts
from poisonlp.continuous.inputs import box, player_count, vector
from poisonlp.continuous.numerics.matrices import Dense, Matrix, Sparse, as_matrix
from poisonlp.errors import InputError, import_extra

MOST_DIFFERENCED = 5000  # coordinates; the differenced Jacobian is dense


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class UserGame(Game):
    user_gradient: Callable[[Floats], Any]
    user_utilities: Callable[[Floats], Any] | None
    user_jacobian: Callable[[Floats], Any] | None

    def _views(self, x: Floats, shift: Floats | None) -> list[tuple[slice, Floats]]:
        """The rows that each point decides: all by x, then each victim's by its shifted x."""
        views = [(slice(None), x)]
        for victim in () if shift is None else self.victims_of(shift):
            block, seen = self.block(victim), x.copy()
            seen[block] += shift[block]  # type: ignore[index]
            views.append((block, seen))
        return views

    def gradient(self, x: Floats, shift: Floats | None = None) -> Floats:
        result = np.empty(self.size)
        for rows, seen in self._views(x, shift):
            result[rows] = _call("gradient", self.user_gradient, seen, self.size)[rows]
        return result

    def curvature(self, x: Floats, shift: Floats | None = None) -> Matrix:
        if self.user_jacobian is None:
            return Dense(-differences(lambda y: self.gradient(y, shift), x, self.lower, self.upper))
        total: Any = 0
        unclaimed = np.ones(self.size)
        for rows, seen in reversed(self._views(x, shift)):
            part = as_matrix("jacobian(x)", self.user_jacobian(seen.copy()))
            if part.size != self.size:
                raise InputError(f"jacobian(x) must be {self.size}×{self.size}, not {part.size}×{part.size}")
            claimed = np.zeros(self.size)
            claimed[rows] = unclaimed[rows]
            unclaimed -= claimed
            total = total + part.scaled(-claimed, np.ones(self.size)).entries
        return Sparse(total) if isinstance(part, Sparse) else Dense(total)

    @property
    def has_utilities(self) -> bool:
        return self.user_utilities is not None

    def utilities(self, x: Floats) -> Floats:
        if self.user_utilities is None:
            raise InputError("a gradient does not fix the utilities; pass utilities= to Game.from_gradient")
        return _call("utilities", self.user_utilities, x, self.players)

    def utility_gradient(self, x: Floats, shares: Floats) -> Floats:
        return differences(lambda y: shares @ self.utilities(y), x, self.lower, self.upper)


def _call(name: str, function: Callable[[Floats], Any], x: Floats, size: int) -> Floats:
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
    return values.reshape(size)


def differences(function: Callable[[Floats], Any], x: Floats, lower: Floats, upper: Floats) -> Floats:
    """The Jacobian by second-order differences that never leave the box."""
    width = upper - lower
    typical = np.abs(x).max() or min(width.min(), 1.0)
    steps = 1e-5 * np.minimum(np.maximum(np.abs(x), 0.01 * typical), 100 * width)
    here, columns = function(x), []
    for j, step in enumerate(steps):
        move = np.zeros(len(x))
        move[j] = step if x[j] + 2 * step <= upper[j] else -step
        if lower[j] <= x[j] - step and x[j] + step <= upper[j]:
            change = function(x + move) - function(x - move)
        else:
            change = 4 * function(x + move) - 3 * here - function(x + 2 * move)
        columns.append(change / (2 * move[j]))
    return np.array(columns).T


@dataclass(frozen=True)
class _Stacked:
    functions: tuple[Callable[[Floats], Any], ...]

    def __call__(self, x: Floats) -> list[Any]:
        return [function(x) for function in self.functions]


@dataclass(frozen=True, eq=False)
class _OwnGradient:
    """Each player's gradient by automatic differentiation."""

    utilities: Callable[[Floats], Any]
    starts: Ints

    def __call__(self, x: Floats) -> Floats:
        autograd = import_extra("autograd", "autograd")
        stack = import_extra("autograd.numpy", "autograd").hstack
        pull_back, values = autograd.make_vjp(lambda y: stack(list(self.utilities(y))))(x)
        units = np.eye(len(values))
        return np.concatenate([pull_back(units[k])[a:b] for k, (a, b) in enumerate(pairwise(self.starts))])


def user_game(
    gradient: Any,
    utilities: Any,
    jacobian: Any,
    lower: ArrayLike,
    upper: ArrayLike,
    sizes: Sequence[int] | None,
    weights: ArrayLike | None,
) -> Game:
    if isinstance(utilities, Sequence):
        sizes = [1] * len(utilities) if sizes is None else sizes
        utilities = _Stacked(tuple(utilities))
    for name, function in {"gradient": gradient, "utilities": utilities, "jacobian": jacobian}.items():
        if function is not None and not callable(function):
            raise InputError(f"{name} must be a function of the joint action x")
    if np.isscalar(lower) and np.isscalar(upper) and sizes is None:
        raise InputError("give lower or upper as a list with one entry per coordinate, or give sizes")
    size = player_count(
        None if sizes is None else int(vector("sizes", sizes).sum()), lower=lower, upper=upper
    )
    if jacobian is None and size > MOST_DIFFERENCED:
        raise InputError(f"above {MOST_DIFFERENCED:,} coordinates, pass jacobian= to Game.from_gradient")
    low, high = box((lower, upper), size)
    starts = block_starts(sizes, size)
    game = UserGame(
        lower=low,
        upper=high,
        starts=starts,
        user_gradient=gradient or _OwnGradient(utilities, starts),
        user_utilities=utilities,
        user_jacobian=jacobian,
    )
    if utilities is not None:
        game.utilities(game.centre)
    if gradient is None:
        _check_derivatives(game)
    if weights is None:
        return game
    rosen = vector("weights", weights, game.players)
    if rosen.min() <= 0:
        raise InputError("weights must be positive")
    return replace(game, weights=rosen[game.owner] / rosen.max())


def _check_derivatives(game: UserGame) -> None:
    """Code that autograd cannot follow may fail, or may lose part of the derivative without a word."""
    advice = "write them with autograd.numpy and no assignment into arrays, or use Game.from_gradient"
    x = game.samples(game.centre)[-1]
    import_extra("autograd", "autograd")
    try:
        traced = game.gradient(x)
    except Exception as error:
        raise InputError(f"autograd cannot differentiate the utilities ({error}); {advice}") from error
    slopes = differences(game.utilities, x, game.lower, game.upper)
    rounding = 1e-8 * np.abs(game.utilities(x)).max() / (np.abs(x).max() or 1.0)
    if (
        np.abs(traced - slopes[game.owner, np.arange(game.size)]).max()
        > 1e-3 * np.abs(slopes).max() + rounding
    ):
        raise InputError(f"autograd's derivatives of the utilities differ from their slopes; {advice}")
