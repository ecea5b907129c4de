"""A continuous game: a box of actions, perhaps cut by linear constraints, and a gradient on it.

    x     all players' actions, stacked; player k owns the coordinates starts[k]:starts[k + 1]
    v(x)  the players' gradients with respect to their own actions, stacked
    M     -H, where the game Hessian H is the Jacobian of v; B is its block diagonal, -D
    δ     the shift, one entry per coordinate: victim k follows v_k(x_k + δ_k, x_-k)
    λ     the price of each row of A x <= b; at an equilibrium, v - Aᵀλ is zero or points out of the box

The game is monotone where diag(weights)·M has a positive semidefinite symmetric part.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats, Ints
from poisonlp.checks import require_all
from poisonlp.continuous.games.constraints import Constraints, Rows
from poisonlp.continuous.games.functions import Function, Functions, Stacked, Utilities
from poisonlp.continuous.inputs import box, player_count, positive, vector
from poisonlp.continuous.numerics.differences import Differences
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.numerics.matrices import Matrix, Table
from poisonlp.continuous.tables import Agents
from poisonlp.continuous.tolerances import ROUNDING, SOLVED
from poisonlp.errors import InputError

MOST_DIFFERENCED = 5000  # coordinates; the differenced Jacobian is dense


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Game(ABC):
    """Build one with `cournot`, `tullock`, `quadratic` and their kin, or from your own functions."""

    lower: Floats  # (size,)
    upper: Floats  # (size,)
    starts: Ints  # (players + 1,)
    rows: Constraints
    given_weights: Floats | None = None  # (size,) Rosen's weights, at most 1
    start: Floats | None = None  # (size,) where the search for an equilibrium begins
    names: tuple[str, ...] | None = None  # (players,) a network's nodes
    sources: tuple[Path, ...] = ()  # the files it was read from, which no output may replace

    @staticmethod
    def from_gradient(
        gradient: Function,
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        sizes: Sequence[int] | None = None,
        jacobian: Callable[[Floats], Table] | None = None,
        utilities: Utilities | None = None,
        weights: ArrayLike | None = None,
        start: ArrayLike | None = None,
        constraints: Rows | None = None,
        equalities: Rows | None = None,
    ) -> "Game":
        """A game from its players' marginal utilities.

        gradient: `gradient(x)[j]` is the derivative, along x[j], of the utility of j's owner.
        lower, upper: the bounds, each one number or one per coordinate.
        sizes: each player's number of coordinates; one by default.
        jacobian: the gradient's, dense or sparse. By default it is found by finite differences.
        utilities: one per player. Profit needs them.
        weights: Rosen's, one per player. By default they are sought at the equilibrium.
        start: where the search for an equilibrium begins; by default, the centre of the box.
        constraints, equalities: (A, b) for A x <= b, and for A x = b.
        """
        if not callable(gradient):
            raise InputError("gradient must be a function of the joint action x")
        options = sizes, weights, start, constraints, equalities
        return _user_game(gradient, utilities, jacobian, lower, upper, *options)

    @staticmethod
    def from_utilities(
        utilities: Utilities,
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        sizes: Sequence[int] | None = None,
        weights: ArrayLike | None = None,
        start: ArrayLike | None = None,
        constraints: Rows | None = None,
        equalities: Rows | None = None,
    ) -> "Game":
        """A game from one function per player, or one that returns all utilities.

        They are differentiated by autograd if it is installed and can follow them, and otherwise by finite
        differences. The other parameters are those of `from_gradient`.
        """
        if utilities is None:
            raise InputError("utilities must be a function of the joint action x")
        options = sizes, weights, start, constraints, equalities
        game = _user_game(None, utilities, None, lower, upper, *options)
        return replace(game, functions=game.functions.with_autograd(game.samples(game.origin)[-2:]))

    @abstractmethod
    def gradient(self, x: Floats, shift: Floats | None = None) -> Floats:
        """v(x), as the victims of the shift see it."""

    @abstractmethod
    def curvature(self, x: Floats, shift: Floats | None = None) -> Matrix:
        """M, minus the Jacobian of `gradient`."""

    @abstractmethod
    def gradient_terms(self, x: Floats, shift: Floats, curvature: Matrix) -> Floats:
        """The size of the terms of `gradient`, apart from those of M x. Its rounding is a share of them."""

    @abstractmethod
    def utilities(self, x: Floats) -> Floats:
        """Each player's true utility."""

    @abstractmethod
    def utility_gradient(self, x: Floats, shares: Floats) -> Floats:
        """The gradient of shares · utilities(x) along every coordinate."""

    @abstractmethod
    def guess(self, shift: Floats) -> Floats:
        """Where the search for an equilibrium starts."""

    def definiteness(self, shift: Floats) -> int | None:
        """1 if known to be strictly monotone, 0 if monotone only, -1 if not monotone, None if unknown."""
        return None

    def monotonicity_advice(self) -> str:
        return "Weaken the players' effects on each other"

    def listed_equilibria(self, shift: Floats) -> list[Floats] | None:
        """A point beside each equilibrium, that of `guess` first, if the game has a way to list them."""
        return None

    def consumer_surplus(self, x: Floats) -> tuple[float, Floats]:
        """Its value and its gradient."""
        raise InputError(
            "surplus needs a logit Bertrand game, or a Cournot game with linear demand or elasticity above 1"
        )

    @property
    def size(self) -> int:
        return len(self.lower)

    @property
    def players(self) -> int:
        return len(self.starts) - 1

    @property
    def has_utilities(self) -> bool:
        return True

    @property
    def agents(self) -> Agents:
        return Agents(self.starts, self.names)

    @property
    def weights(self) -> Floats | None:
        """None is all ones. One price for a shared row makes the utilities' own units the only ones."""
        return None if self.given_weights is None or self.has_shared_rows else self.given_weights

    @cached_property
    def has_shared_rows(self) -> bool:
        return self.rows.count > 0 and self.rows.are_shared(self.owner)

    @property
    def box(self) -> Interval:
        return Interval(self.lower, self.upper)

    @cached_property
    def sides(self) -> Ints:
        """For each coordinate, how many its owner has."""
        return np.diff(self.starts)[self.owner]

    @cached_property
    def priced_box(self) -> tuple[Floats, Floats]:
        """The lower and the upper bounds of the actions, and then of the prices."""
        if not self.rows.count:
            return self.lower, self.upper
        no_ceiling = np.full(self.rows.count, np.inf)
        return np.concatenate([self.lower, self.rows.price_floor]), np.concatenate([self.upper, no_ceiling])

    @cached_property
    def owner(self) -> Ints:
        """The player of each coordinate."""
        if self.size == self.players:
            return self.starts[:-1]
        return np.repeat(np.arange(self.players), np.diff(self.starts))

    @cached_property
    def centre(self) -> Floats:
        """Of the box; along an open side, a point inside it."""
        low, high = np.isfinite(self.lower), np.isfinite(self.upper)
        a, b = np.where(low, self.lower, 0), np.where(high, self.upper, 0)
        return np.select([low & high, low, high], [(a + b) / 2, a + 1 + np.abs(a), b - 1 - np.abs(b)], 0.0)

    @property
    def origin(self) -> Floats:
        return self.centre if self.start is None else self.start

    @cached_property
    def differences(self) -> Differences:
        return _differences(self.lower, self.upper, self.start)

    def block(self, player: int) -> slice:
        return slice(self.starts[player], self.starts[player + 1])

    def per_player(self, values: Floats) -> Floats:
        """Sum over each player's coordinates."""
        return values if self.size == self.players else np.add.reduceat(values, self.starts[:-1])

    def steepest_first(self, slope: Floats) -> Ints:
        """The players, by the length of their part of the slope. Rounding lets ties keep their order."""
        steepness = np.sqrt(self.per_player(slope**2))
        return np.argsort(-(steepness / (steepness.max() or 1.0)).round(9), kind="stable")

    def victims_of(self, shift: Floats) -> Ints:
        return np.flatnonzero(self.per_player(np.abs(shift)))

    def coordinates(self, players: ArrayLike) -> Ints:
        return np.flatnonzero(np.isin(self.owner, players))

    @property
    def _sampled(self) -> int:
        """About how many coordinates the samples may have in all."""
        return 1000

    def samples(self, around: Floats) -> list[Floats]:
        """Fixed pseudo-random points of the box, near `around` and far from it; fewer in a large game."""
        reach = 2 * np.where(around != 0, np.abs(around), np.abs(around).max() or 1.0)
        low = np.where(np.isfinite(self.lower), self.lower, around - reach)
        high = np.where(np.isfinite(self.upper), self.upper, around + reach)
        random = np.random.default_rng(0)
        shares = [np.zeros(self.size), np.ones(self.size)]
        count = int(np.clip(self._sampled // self.size, 1, 16))
        shares += [random.beta(0.5, 0.5, self.size) for _ in range(count)]
        far = [low + np.clip(share, 0.001, 0.999) * (high - low) for share in shares]
        return far + [around + 0.2 * (point - around) for point in far[2::2]]

    def require_feasible(self) -> None:
        self.rows.require_feasible(self.lower, self.upper)

    def checked_shift(self, shift: ArrayLike | None) -> Floats:
        return np.zeros(self.size) if shift is None else vector("shift", shift, self.size)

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

    def __repr__(self) -> str:
        return f"{type(self).__name__}(players={self.players}, size={self.size})"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class UserGame(Game):
    """The one kind whose utilities may have several peaks, since nothing is known about them."""

    functions: Functions

    def gradient(self, x: Floats, shift: Floats | None = None) -> Floats:
        return self.functions.gradient(x, shift)

    def curvature(self, x: Floats, shift: Floats | None = None) -> Matrix:
        return self.functions.curvature(x, shift)

    def gradient_terms(self, x: Floats, shift: Floats, curvature: Matrix) -> Floats:
        # Beside an answer of zero, the function's own constants are unseen, and may round.
        unseen = ROUNDING / SOLVED * np.minimum(self.differences.lengths, 1.0)
        moved = abs(curvature.own_blocks(self.owner)) @ (np.abs(shift) + unseen)
        return moved + self.functions.noise(x, shift) / SOLVED

    def guess(self, shift: Floats) -> Floats:
        # Each victim starts by seeing the origin, where its utility is surely defined.
        return np.clip(self.origin - shift, self.lower, self.upper)

    @property
    def _sampled(self) -> int:
        return 60 if self.functions.given_gradient is None else 1000

    @property
    def has_utilities(self) -> bool:
        return self.functions.given_utilities is not None

    def utilities(self, x: Floats) -> Floats:
        return self.functions.utilities(x)

    def utility_gradient(self, x: Floats, shares: Floats) -> Floats:
        return self.differences.gradient(lambda y: float(shares @ self.utilities(y)), x)


def block_starts(sizes: Sequence[int] | None, size: int) -> Ints:
    if sizes is None:
        return np.arange(size + 1)
    counts = vector("sizes", sizes)
    if (counts < 1).any() or (counts % 1).any() or counts.sum() != size:
        raise InputError(f"sizes must be positive whole numbers that add up to the {size} coordinates")
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def checked_start(start: ArrayLike | None, lower: Floats, upper: Floats) -> Floats | None:
    if start is None:
        return None
    point = vector("start", start, len(lower), spread=True)
    require_all("start", (lower <= point) & (point <= upper), point, "within the bounds")
    return point


def _differences(lower: Floats, upper: Floats, start: Floats | None) -> Differences:
    lengths = np.where(np.isfinite(upper - lower), upper - lower, 1.0)
    if start is not None:
        lengths = np.where(start != 0, np.abs(start), lengths)
    return Differences(lower, upper, lengths)


def _user_game(
    gradient: Function | None,
    utilities: Utilities | None,
    jacobian: Callable[[Floats], Table] | None,
    lower: ArrayLike,
    upper: ArrayLike,
    sizes: Sequence[int] | None,
    weights: ArrayLike | None,
    start: ArrayLike | None,
    constraints: Rows | None,
    equalities: Rows | None,
) -> UserGame:
    if isinstance(utilities, Sequence) and all(map(callable, utilities)):
        sizes = [1] * len(utilities) if sizes is None else sizes
        utilities = Stacked(tuple(utilities))
    if utilities is not None and not callable(utilities):
        raise InputError("utilities must be a function of the joint action x, or a list of them")
    if jacobian is not None and not callable(jacobian):
        raise InputError("jacobian must be a function of the joint action x")
    if sizes is None and not any(map(np.iterable, (lower, upper, start))):
        raise InputError("give lower, upper or start as a list with one entry per coordinate, or give sizes")
    stated = None if sizes is None else int(vector("sizes", sizes).sum())
    size = player_count(stated, lower=lower, upper=upper, start=start)
    if jacobian is None and size > MOST_DIFFERENCED:
        raise InputError(f"above {MOST_DIFFERENCED:,} coordinates, pass jacobian= to Game.from_gradient")
    low, high = box((lower, upper), size)
    starts, first = block_starts(sizes, size), checked_start(start, low, high)
    owner = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    rosen = None if weights is None else positive("weights", weights, len(starts) - 1)
    game = UserGame(
        lower=low,
        upper=high,
        starts=starts,
        rows=Constraints.of(constraints, equalities, size),
        given_weights=None if rosen is None else rosen[owner] / rosen.max(),
        start=first,
        functions=Functions(gradient, utilities, jacobian, starts, owner, _differences(low, high, first)),
    )
    if utilities is not None:
        game.utilities(game.origin)  # a wrong shape is refused here, and not deep in a solver
    return game
