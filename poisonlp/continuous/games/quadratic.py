"""Games with v(x) = q - Mx: general quadratic games, network games and linear Cournot.

Player i earns u_i = x_i·q_i - x_i·M_ii x_i/2 - Σ_(j≠i) x_i·M_ij x_j. A shift replaces q with q - Bδ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.continuous.games.game import Game, block_starts
from poisonlp.continuous.inputs import LARGEST, box, number, player_count, vector
from poisonlp.continuous.numerics.matrices import Matrix, RankOne, as_matrix, by_row
from poisonlp.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class QuadraticGame(Game):
    matrix: Matrix
    linear: Floats  # (size,)

    @cached_property
    def own(self) -> Matrix:
        return self.matrix.own_blocks(self.owner)

    def gradient(self, x: Floats, shift: Floats | None = None) -> Floats:
        clean = self.linear - self.matrix @ x
        return clean if shift is None or not shift.any() else clean - self.own @ shift

    def curvature(self, x: Floats, shift: Floats | None = None) -> Matrix:
        return self.matrix

    def utilities(self, x: Floats) -> Floats:
        return self.per_player(x * (self.gradient(x) + self.own @ x / 2))

    def utility_gradient(self, x: Floats, shares: Floats) -> Floats:
        return shares[self.owner] * self.linear + self.utility_hessian_times(x, shares)

    def utility_hessian_times(self, x: Floats, shares: Floats) -> Floats:
        share = by_row(shares[self.owner], x)
        return share * (self.own @ x - self.matrix @ x) - self.matrix.T @ (share * x)

    @cached_property
    def _definiteness(self) -> int:
        return self.matrix.definiteness()

    def definiteness(self, shift: Floats) -> int:
        return self._definiteness

    def guess(self, shift: Floats) -> Floats:
        return np.clip(0.0, self.lower, self.upper)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LinearCournot(QuadraticGame):
    b: float

    def definiteness(self, shift: Floats) -> int:
        return 1

    def consumer_surplus(self, total: float) -> tuple[float, float, float]:
        return self.b * total**2 / 2, self.b * total, self.b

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
            if abs(step) <= 1e-15 * abs(total) or high - low <= 1e-15 * abs(total):
                break
            # The slope is at least 1, so the root lies within `excess` of here.
            ends = sorted((total, total + 2 * excess))
            low, high = max(low, ends[0]), min(high, ends[1])
            total = total + step if low < total + step < high else (low + high) / 2
        return x


def cournot(
    a: float, b: float, costs: ArrayLike, bounds: Any = (0, np.inf), *, players: int | None = None
) -> Game:
    """Firms that earn x_i (a - b Σx) - costs[i] x_i."""
    size = player_count(players, costs=costs)
    margins = number("a", a) - vector("costs", costs, size, spread=True)
    slope = np.full(size, number("b", b, 1 / LARGEST))
    lower, upper = box(bounds, size)
    matrix = RankOne(slope, slope, np.ones(size))
    return LinearCournot(
        lower=lower, upper=upper, starts=np.arange(size + 1), matrix=matrix, linear=margins, b=b
    )


def quadratic(
    matrix: Any, linear: ArrayLike, bounds: Any = (-np.inf, np.inf), *, sizes: Sequence[int] | None = None
) -> Game:
    """The game with v(x) = linear - matrix @ x. The matrix is dense or sparse, symmetric or not."""
    stored = as_matrix("matrix", matrix)
    lower, upper = box(bounds, stored.size)
    game = QuadraticGame(
        lower=lower,
        upper=upper,
        starts=block_starts(sizes, stored.size),
        matrix=stored,
        linear=vector("linear", linear, stored.size, spread=True),
    )
    if game.players < game.size and not is_symmetric(game.own):
        raise InputError("matrix: each player's own block is a utility's Hessian, so it must be symmetric")
    return game


def is_symmetric(matrix: Any) -> bool:
    return bool(abs(matrix.entries - matrix.entries.T).max() <= 1e-12 * abs(matrix.entries).max())


def network(
    graph: Any,
    spillover: float,
    bounds: Any = (0, np.inf),
    *,
    benefits: ArrayLike = 1.0,
    curvature: ArrayLike = 1.0,
) -> Game:
    """Nodes that earn benefits[i] x_i - curvature[i] x_i²/2 + spillover · x_i Σ_j weight_ij x_j.

    `graph` is a networkx graph, a NumPy or SciPy adjacency matrix, or a list of undirected edges (i, j) or
    (i, j, weight). In a directed graph, the edge i → j means that j's action enters i's utility. Players
    follow the sorted order of the nodes (numeric if all are numbers), and `game.names` lists them.
    """
    from scipy.sparse import diags_array

    from poisonlp.continuous.games.edges import adjacency

    links, names = adjacency(graph)
    if links.diagonal().any():
        raise InputError("graph: an adjacency matrix must have a zero diagonal")
    own = vector("curvature", curvature, links.shape[0], spread=True)
    if own.min() <= 0:
        raise InputError("curvature must be positive")
    matrix = diags_array(own) - number("spillover", spillover) * links
    game = quadratic(matrix, vector("benefits", benefits, len(own), spread=True), bounds)
    return replace(game, names=names)
