"""One player's utility against fixed others, and SUSA's corruption of it.

This is the part of a game that a round of learning needs, in plain loops: the same code runs in Python and,
for the built-in games, compiled. `observe(x, out)` fixes the joint action and writes everyone's utility.
After that, `utility(k, y)` and `slope(k, j, y)` read player k's own action from y, and the others' from x.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.quadratic import LinearCournot, QuadraticGame
from poisonlp.continuous.games.shares import ShareGame
from poisonlp.continuous.inputs import vector
from poisonlp.errors import InputError, require_choice

OFFSETS = ("corrected", "paper")


class CournotPayoffs(NamedTuple):
    margins: Floats
    b: float
    rest: Floats  # the others' total

    def observe(self, x: Floats, out: Floats) -> None:
        total = 0.0
        for i in range(len(x)):
            total += x[i]
        for i in range(len(x)):
            self.rest[i] = total - x[i]
            out[i] = self.utility(i, x)

    def utility(self, k: int, y: Floats) -> float:
        return y[k] * (self.margins[k] - self.b * (self.rest[k] + y[k]))

    def slope(self, k: int, j: int, y: Floats) -> tuple[float, float]:
        """The derivative along coordinate j, and minus the second derivative."""
        return self.margins[k] - self.b * (self.rest[k] + 2 * y[k]), 2 * self.b


class SharePayoffs(NamedTuple):
    a: float
    exponent: float
    gains: Floats
    costs: Floats
    curvature: Floats
    powers: Floats
    rest: Floats

    def observe(self, x: Floats, out: Floats) -> None:
        total = self.a
        for i in range(len(x)):
            total += x[i]
        price = self.price(total)
        for i in range(len(x)):
            self.rest[i] = total - x[i]
            out[i] = self.profit(i, x[i], price)

    def price(self, total: float) -> float:
        # Each round waits on several prices in turn, and this is quicker than a power.
        return 1 / total if self.exponent == 1 else np.exp2(-self.exponent * np.log2(total))

    def bend(self, k: int, own: float) -> float:
        """The rising part of the marginal cost, divided by the action."""
        if self.powers[k] == 2:
            return self.curvature[k]
        return self.curvature[k] * np.exp(math.log(max(abs(own), 1e-100)) * (self.powers[k] - 2))

    def profit(self, k: int, own: float, price: float) -> float:
        return own * (self.gains[k] * price - self.costs[k] - self.bend(k, own) * own / self.powers[k])

    def utility(self, k: int, y: Floats) -> float:
        total = self.rest[k] + y[k]
        return self.profit(k, y[k], self.price(total)) if total > 0 else math.nan

    def slope(self, k: int, j: int, y: Floats) -> tuple[float, float]:
        total = self.rest[k] + y[k]
        price, share, bend = self.gains[k] * self.price(total), y[k] / total, self.bend(k, y[k])
        first = price * (1 - self.exponent * share) - self.costs[k] - bend * y[k]
        return first, self.exponent * price / total * (2 - (self.exponent + 1) * share) + bend * (
            self.powers[k] - 1
        )


class Rows(NamedTuple):
    """A sparse matrix. Unsigned indices spare compiled code the test for negative ones."""

    ends: Ints
    columns: Ints
    values: Floats

    def times(self, row: int, x: Floats) -> float:
        total = 0.0
        for at in range(self.ends[row], self.ends[row + 1]):
            total += self.values[at] * x[self.columns[at]]
        return total


class DenseRows(NamedTuple):
    values: Floats

    def times(self, row: int, x: Floats) -> float:
        total = 0.0
        for column in range(len(x)):
            total += self.values[row, column] * x[column]
        return total


class QuadraticPayoffs(NamedTuple):
    linear: Floats
    others: Rows | DenseRows  # M without the players' own blocks
    diagonal: Floats
    coupling: Rows  # the own blocks without their diagonal
    starts: Ints
    field: Floats  # q less the others' effect

    def observe(self, x: Floats, out: Floats) -> None:
        for j in range(len(x)):
            self.field[j] = self.linear[j] - self.others.times(j, x)
        if len(x) == len(out):
            for j in range(len(x)):
                out[j] = x[j] * (self.field[j] - self.diagonal[j] * x[j] / 2)
        else:
            for k in range(len(out)):
                out[k] = self.utility(k, x)

    def utility(self, k: int, y: Floats) -> float:
        total = 0.0
        for j in range(self.starts[k], self.starts[k + 1]):
            total += y[j] * (self.field[j] - (self.diagonal[j] * y[j] + self.coupling.times(j, y)) / 2)
        return total

    def slope(self, k: int, j: int, y: Floats) -> tuple[float, float]:
        return self.field[j] - self.diagonal[j] * y[j] - self.coupling.times(j, y), self.diagonal[j]


class PythonPayoffs:
    """Any game, through its own methods. With only a gradient, utility is its integral from the centre."""

    def __init__(self, game: Game) -> None:
        self.game, self.x = game, game.centre
        nodes, weights = np.polynomial.legendre.leggauss(5)
        self.quadrature = list(zip((nodes + 1) / 2, weights / 2, strict=True))

    def __deepcopy__(self, memo: dict[int, Any]) -> "PythonPayoffs":
        # Seeds share the game, since a user's functions need not be copyable.
        return PythonPayoffs(self.game)

    def observe(self, x: Floats, out: Floats) -> None:
        self.x = x.copy()
        game = self.game
        out[:] = game.utilities(x) if game.has_utilities else [self.utility(k, x) for k in range(len(out))]

    def _with(self, k: int, own: Floats) -> Floats:
        x = self.x.copy()
        x[self.game.block(k)] = own
        return x

    def utility(self, k: int, y: Floats) -> float:
        game, block = self.game, self.game.block(k)
        if game.has_utilities:
            return game.utilities(self._with(k, y[block]))[k]
        start, path = game.centre[block], y[block] - game.centre[block]
        return sum(
            w * game.gradient(self._with(k, start + s * path))[block] @ path for s, w in self.quadrature
        )

    def slope(self, k: int, j: int, y: Floats) -> tuple[float, float]:
        game, x = self.game, self._with(k, y[self.game.block(k)])
        step = 1e-4 * min(np.abs(x).max() or 1.0, game.upper[j] - game.lower[j])
        # Within the box, the stencil stays within it too.
        inside = game.lower[j] <= y[j] <= game.upper[j]
        middle = min(max(y[j], game.lower[j] + step), game.upper[j] - step) if inside else y[j]
        values = []
        for x[j] in (middle - step, middle, middle + step):
            values.append(game.utilities(x)[k] if game.has_utilities else game.gradient(x)[j])
        low, here, high = values
        if game.has_utilities:
            first, second = (high - low) / (2 * step), (2 * here - low - high) / step**2
        else:
            first, second = here, (low - high) / (2 * step)
        return first - second * (y[j] - middle), second


def payoffs_of(game: Game) -> Any:
    if isinstance(game, LinearCournot):
        return CournotPayoffs(game.linear, float(game.b), np.zeros(game.size))
    if isinstance(game, ShareGame):
        terms = game.gains, game.costs, game.cost_curvature, game.powers
        return SharePayoffs(game.a, game.exponent, *terms, np.zeros(game.size))
    if not isinstance(game, QuadraticGame):
        return PythonPayoffs(game)
    from scipy.sparse import csr_array, diags_array

    def rows(matrix: csr_array) -> Rows:
        matrix.eliminate_zeros()
        return Rows(matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data)

    diagonal = diags_array(game.matrix.diagonal).tocsr()
    own = diagonal if game.size == game.players else csr_array(game.own.entries)
    cross = csr_array(game.matrix.entries) - own
    others = DenseRows(cross.toarray()) if cross.nnz > game.size**2 / 2 else rows(cross)
    return QuadraticPayoffs(
        game.linear,
        others,
        np.array(game.matrix.diagonal),
        rows(own - diagonal),
        game.starts,
        np.zeros(game.size),
    )


class Susa(NamedTuple):
    """Victim k is shown u_k(x_k + δ, x_-k) + Δ, where Δ = u_k(y, x_-k) - u_k(y + δ, x_-k).

    The corrected offset takes for y the victim's best action under the shift, so y + δ maximises u_k over the
    box moved by δ. The paper's takes y + δ from the box itself, and pays for ever if y falls outside it.
    """

    victims: Ints
    shift: Floats
    starts: Ints
    low: Floats  # the box that holds y + δ
    high: Floats
    peak: Floats  # y + δ, kept from round to round as a warm start
    probe: Floats

    def corruption(self, payoffs: Any, k: int, x: Floats, true: float) -> float:
        first, last = self.starts[k], self.starts[k + 1]
        for _ in range(10_000):
            moved = False
            for j in range(first, last):
                moved |= self.climb(payoffs, k, j)
            if not moved or last - first == 1:
                break
        for j in range(first, last):
            self.probe[j] = self.peak[j] - self.shift[j]
        offset = payoffs.utility(k, self.probe) - payoffs.utility(k, self.peak)
        for j in range(first, last):
            self.probe[j] = x[j] + self.shift[j]
        return payoffs.utility(k, self.probe) + offset - true

    def climb(self, payoffs: Any, k: int, j: int) -> bool:
        """Maximise along one coordinate by Newton steps inside a bracket; say whether the peak moved."""
        start, below, above = self.peak[j], -math.inf, math.inf
        for _ in range(200):
            y = self.peak[j]
            slope, bend = payoffs.slope(k, j, self.peak)
            below, above = (y, above) if slope > 0 else (below, y)
            ahead = min(max(y + slope / max(bend, 1e-300), self.low[j]), self.high[j])
            if ahead != y and not below < ahead < above:
                ahead = (below + above) / 2
            self.peak[j] = ahead
            # Newton's error is the square of its last step.
            if not abs(ahead - y) > 1e-6 * (abs(y) + abs(self.shift[j])):
                break
        return abs(self.peak[j] - start) > 1e-9 * (abs(start) + abs(self.shift[j]))


def susa(game: Game, shift: Floats, offset: str) -> Susa:
    require_choice("offset", offset, OFFSETS)
    moved = shift if offset == "corrected" else 0.0
    low, high, peak = game.lower + moved, game.upper + moved, game.centre + moved
    return Susa(game.victims_of(shift), shift, game.starts, low, high, peak, np.zeros(game.size))


def corruption(game: Game, x: ArrayLike, shift: ArrayLike, *, offset: str = "corrected") -> Floats:
    """What SUSA adds to each player's utility in a round where x is played; `offset="paper"` is eq. 9."""
    attack, payoffs = susa(game, game.checked_shift(shift), offset), payoffs_of(game)
    at, true, added = vector("x", x, game.size, spread=True), np.zeros(game.players), np.zeros(game.players)
    with np.errstate(all="ignore"):
        payoffs.observe(at, true)
        for k in attack.victims:
            added[k] = attack.corruption(payoffs, k, at, true[k])
    if not np.isfinite(added).all():
        raise InputError("the shift, or its offset, leaves the utility's domain at this x")
    return added


def corrupted_utilities(game: Game, x: ArrayLike, shift: ArrayLike, *, offset: str = "corrected") -> Floats:
    """The utility that each player observes when x is played."""
    return corruption(game, x, shift, offset=offset) + game.utilities(vector("x", x, game.size, spread=True))
