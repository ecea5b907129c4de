"""A continuous game on a box.

    x     all players' actions, stacked; player k owns the coordinates starts[k]:starts[k + 1]
    v(x)  the players' gradients with respect to their own actions, stacked
    M     -H, where the game Hessian H is the Jacobian of v; B is its block diagonal, -D
    δ     the shift, one entry per coordinate: victim k follows v_k(x_k + δ_k, x_-k)

The game is monotone where diag(weights)·M has a positive semidefinite symmetric part.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.inputs import vector
from poisonlp.continuous.numerics.matrices import Matrix
from poisonlp.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Game(ABC):
    """Build one with `cournot`, `tullock`, `quadratic` and their kin, or from your own functions."""

    lower: Floats  # (size,)
    upper: Floats  # (size,)
    starts: Ints  # (players + 1,)
    weights: Floats | None = None  # (size,) Rosen's weights, at most 1; None is all ones
    names: tuple[str, ...] | None = None  # (players,) a network's nodes
    sources: tuple[Path, ...] = ()  # the files it was read from, which no output may replace

    @staticmethod
    def from_gradient(
        gradient: Callable[[Floats], ArrayLike],
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        sizes: Sequence[int] | None = None,
        jacobian: Callable[[Floats], Any] | None = None,
        utilities: Callable[[Floats], ArrayLike] | None = None,
        weights: ArrayLike | None = None,
    ) -> "Game":
        """A game in which `gradient(x)[j]` is the derivative of the utility of j's owner along x[j].

        `sizes` gives each player's number of coordinates (one by default). `jacobian(x)`, dense or
        sparse, replaces finite differences. `utilities(x)` gives one utility per player. `weights`
        are Rosen's, one per player, for a game that is monotone only once utilities are rescaled.
        """
        from poisonlp.continuous.games.functions import user_game

        return user_game(gradient, utilities, jacobian, lower, upper, sizes, weights)

    @staticmethod
    def from_utilities(
        utilities: Callable[[Floats], ArrayLike] | Sequence[Callable[[Floats], float]],
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        sizes: Sequence[int] | None = None,
        weights: ArrayLike | None = None,
    ) -> "Game":
        """A game from one NumPy function per player, or one that returns all utilities. Needs autograd."""
        from poisonlp.continuous.games.functions import user_game

        return user_game(None, utilities, None, lower, upper, sizes, weights)

    @abstractmethod
    def gradient(self, x: Floats, shift: Floats | None = None) -> Floats:
        """v(x), as the victims of the shift see it."""

    @abstractmethod
    def curvature(self, x: Floats, shift: Floats | None = None) -> Matrix:
        """M, minus the Jacobian of `gradient`."""

    @abstractmethod
    def utilities(self, x: Floats) -> Floats:
        """Each player's true utility."""

    @abstractmethod
    def utility_gradient(self, x: Floats, shares: Floats) -> Floats:
        """The gradient of shares · utilities(x) along every coordinate."""

    def definiteness(self, shift: Floats) -> int | None:
        """1 if known to be strictly monotone, 0 if monotone only, -1 if not monotone, None if unknown."""
        return None

    def guess(self, shift: Floats) -> Floats:
        """Where the search for an equilibrium starts."""
        return self.centre

    @property
    def shift_floor(self) -> float:
        """A negative shift must stay above this to keep the utilities defined on the whole box."""
        return -np.inf

    def consumer_surplus(self, total: float) -> tuple[float, float, float]:
        """Its value and first two derivatives at a total output."""
        raise InputError("surplus needs a Cournot game, with linear demand or an elasticity above 1")

    @property
    def size(self) -> int:
        return len(self.lower)

    @property
    def players(self) -> int:
        return len(self.starts) - 1

    @property
    def has_utilities(self) -> bool:
        return True

    @cached_property
    def owner(self) -> Ints:
        """The player of each coordinate."""
        return np.repeat(np.arange(self.players), np.diff(self.starts))

    @cached_property
    def centre(self) -> Floats:
        return inner_point(self.lower, self.upper)

    def block(self, player: int) -> slice:
        return slice(self.starts[player], self.starts[player + 1])

    def per_player(self, values: Floats) -> Floats:
        """Sum over each player's coordinates."""
        return values if self.size == self.players else np.add.reduceat(values, self.starts[:-1])

    def victims_of(self, shift: Floats) -> Ints:
        return np.flatnonzero(self.per_player(np.abs(shift)))

    def weighted_curvature(self, x: Floats, shift: Floats | None = None) -> Matrix:
        matrix = self.curvature(x, shift)
        return matrix if self.weights is None else matrix.scaled(self.weights, np.ones(self.size))

    def samples(self, around: Floats) -> list[Floats]:
        """Fixed pseudo-random points of the box, near `around` and far from it; fewer in a large game."""
        reach = 2 * (np.abs(around).max() or 1.0)
        low = np.where(np.isfinite(self.lower), self.lower, around - reach)
        high = np.where(np.isfinite(self.upper), self.upper, around + reach)
        random = np.random.default_rng(0)
        shares: list[Any] = [0.001, 0.999]
        shares += [random.beta(0.5, 0.5, self.size) for _ in range(int(np.clip(1000 // self.size, 1, 16)))]
        far = [low + np.clip(share, 0.001, 0.999) * (high - low) for share in shares]
        return far + [around + 0.2 * (point - around) for point in far[2::2]]

    def checked_shift(self, shift: ArrayLike | None) -> Floats:
        if shift is None:
            return np.zeros(self.size)
        values = vector("shift", shift, self.size)
        if (least := values.min()) < 0 and least <= self.shift_floor:
            needed = f"above {self.shift_floor:g}" if self.shift_floor else "at least 0"
            raise InputError(
                f"a shift of {least:g} leaves the utility's domain: when all play their lower bounds, the "
                f"victim would see a total of 0 or less. Keep shifts {needed}, or raise the lower bounds"
            )
        return values

    def checked_victims(self, victims: Sequence[int] | Ints | None) -> Ints:
        """Sorted player indices; None means everyone."""
        if victims is None:
            return np.arange(self.players)
        chosen = np.atleast_1d(victims)
        if chosen.ndim != 1 or not chosen.size or chosen.dtype.kind not in "iu":
            raise InputError("victims must be a list of one or more player indices")
        if chosen.min() < 0 or chosen.max() >= self.players:
            raise InputError(f"victims must be player indices from 0 to {self.players - 1}")
        return np.unique(chosen)

    def coordinates(self, players: ArrayLike) -> Ints:
        return np.flatnonzero(np.isin(self.owner, players))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(players={self.players}, size={self.size})"


def inner_point(lower: Floats, upper: Floats) -> Floats:
    """The centre of a box; along an open side, a point inside it."""
    low, high = np.isfinite(lower), np.isfinite(upper)
    a, b = np.where(low, lower, 0), np.where(high, upper, 0)
    return np.where(low & high, (a + b) / 2, a + b + (1 + np.abs(a + b)) * (1.0 * low - high))


def block_starts(sizes: Sequence[int] | None, size: int) -> Ints:
    if sizes is None:
        return np.arange(size + 1)
    counts = vector("sizes", sizes)
    if (counts < 1).any() or (counts % 1).any() or counts.sum() != size:
        raise InputError(f"sizes must be positive whole numbers that add up to the {size} coordinates")
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
