"""Games with v(x) = q - Mx: general quadratic games and linear Cournot.

Player i earns u_i = x_i·q_i - x_i·M_ii x_i/2 - Σ_(j≠i) x_i·M_ij x_j. A shift replaces q with q - Bδ.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.games.constraints import Constraints, Rows
from poisonlp.continuous.games.game import Game, block_starts
from poisonlp.continuous.inputs import LARGEST, Bounds, box, moderate, player_count, vector
from poisonlp.continuous.numerics.bordered import Bordered
from poisonlp.continuous.numerics.matrices import Matrix, RankOne, Table, as_matrix, by_row
from poisonlp.continuous.numerics.weights import monotone_weights
from poisonlp.continuous.tolerances import ROUNDING
from poisonlp.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class QuadraticGame(Game):
    matrix: Matrix
    linear: Floats  # (size,)

    @cached_property
    def own(self) -> Matrix:
        """B, the players' own blocks."""
        return self.matrix.own_blocks(self.owner)

    @cached_property
    def bordered(self) -> Bordered:
        """M, with a row and a column for each price."""
        return Bordered.around(self.matrix, self.rows.matrix)

    def shifted_linear(self, shift: Floats | None) -> Floats:
        return self.linear if shift is None or not np.count_nonzero(shift) else self.linear - self.own @ shift

    def gradient(self, x: Floats, shift: Floats | None = None) -> Floats:
        return self.shifted_linear(shift) - self.matrix @ x

    def curvature(self, x: Floats, shift: Floats | None = None) -> Matrix:
        return self.matrix

    def gradient_terms(self, x: Floats, shift: Floats, curvature: Matrix) -> Floats:
        return np.abs(self.shifted_linear(shift))

    def utilities(self, x: Floats) -> Floats:
        return self.per_player(x * (self.gradient(x) + self.own @ x / 2))

    def utility_gradient(self, x: Floats, shares: Floats) -> Floats:
        return shares[self.owner] * self.linear + self.utility_hessian_times(x, shares)

    def utility_hessian_times(self, x: Floats, shares: Floats) -> Floats:
        share = by_row(shares[self.owner], x)
        return share * (self.own @ x - self.matrix @ x) - self.matrix.T @ (share * x)

    def utility_hessian_size_times(self, x: Floats, shares: Floats) -> Floats:
        """At least |Hessian| @ x, for x and shares that are not negative."""
        share, size = shares[self.owner], abs(self.matrix)
        return share * (size @ x) + size.T @ (share * x)

    @cached_property
    def _monotonicity(self) -> tuple[Floats | None, int | None]:
        """The weights that make the game monotone, and its definiteness under them."""
        weights, definiteness = monotone_weights(self.matrix, self.owner)
        if weights is None or not self.has_shared_rows:
            return weights, definiteness
        # Weights would change how a shared price is split, so they prove nothing about this equilibrium.
        return None, (0 if self.matrix.definiteness() == 0 else None)

    @property
    def weights(self) -> Floats | None:
        return self._monotonicity[0]

    def definiteness(self, shift: Floats) -> int | None:
        return self._monotonicity[1]

    def guess(self, shift: Floats) -> Floats:
        return np.minimum(np.maximum(self.lower, 0.0), self.upper)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LinearCournot(QuadraticGame):
    b: float

    @property
    def _monotonicity(self) -> tuple[None, int]:
        return None, 1

    def consumer_surplus(self, x: Floats) -> tuple[float, Floats]:
        total = float(x.sum())
        return self.b * total**2 / 2, np.full(self.size, self.b * total)

    def guess(self, shift: Floats) -> Floats:
        """x_i = clip(reach_i - Q), where Q = Σx is the root of a piecewise linear function."""
        reach = self.linear / self.b - 2 * shift
        total = reach.sum() / (self.size + 1)
        low, high = -np.inf, np.inf
        for _ in range(200):
            wanted = reach - total
            x = np.minimum(np.maximum(wanted, self.lower), self.upper)
            excess = x.sum() - total
            step = excess / (1 + np.count_nonzero(x == wanted))
            if min(abs(step), high - low) <= ROUNDING / 10 * abs(total):
                break
            # The slope is at least 1, so the root lies within `excess` of here.
            ends = sorted((total, total + 2 * excess))
            low, high = max(low, ends[0]), min(high, ends[1])
            total = total + step if low < total + step < high else (low + high) / 2
        return x


def cournot(
    a: float,
    b: float,
    costs: ArrayLike,
    bounds: Bounds = (0, np.inf),
    *,
    players: int | None = None,
    constraints: Rows | None = None,
    equalities: Rows | None = None,
) -> Game:
    """Firms that choose quantities, and earn x_i (a - b Σx) - costs[i] x_i.

    a, b: the price's intercept and slope.
    costs: each firm's marginal cost, or one for all.
    bounds: (lower, upper), each one number or one per firm.
    players: how many firms there are, if `costs` is one number.
    constraints, equalities: (A, b) for A x <= b, and for A x = b.
    """
    size = player_count(players, costs=costs)
    margins = moderate("a", a) - vector("costs", costs, size, spread=True)
    b = moderate("b", b, least=1 / LARGEST)
    slope = np.full(size, b)
    lower, upper = box(bounds, size)
    return LinearCournot(
        lower=lower,
        upper=upper,
        starts=np.arange(size + 1),
        rows=Constraints.of(constraints, equalities, size),
        matrix=RankOne(slope, slope, np.ones(size)),
        linear=margins,
        b=b,
    )


def quadratic(
    matrix: Table,
    linear: ArrayLike,
    bounds: Bounds = (-np.inf, np.inf),
    *,
    sizes: Sequence[int] | None = None,
    constraints: Rows | None = None,
    equalities: Rows | None = None,
) -> Game:
    """The game whose players' marginal utilities are linear - matrix @ x.

    matrix: dense or sparse. Only each player's own block must be symmetric.
    linear: one number per coordinate, or one for all.
    bounds: (lower, upper), each one number or one per coordinate.
    sizes: each player's number of coordinates; one by default.
    constraints, equalities: (A, b) for A x <= b, and for A x = b.
    """
    stored = as_matrix("matrix", matrix)
    lower, upper = box(bounds, stored.size)
    game = QuadraticGame(
        lower=lower,
        upper=upper,
        starts=block_starts(sizes, stored.size),
        rows=Constraints.of(constraints, equalities, stored.size),
        matrix=stored,
        linear=vector("linear", linear, stored.size, spread=True),
    )
    if game.players < game.size and not game.own.is_symmetric():
        raise InputError("matrix: each player's own block is a utility's Hessian, so it must be symmetric")
    return game
