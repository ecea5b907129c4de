"""One player's utility against fixed others.

This is the part of a game that a round of learning needs, in plain loops: the same code runs in Python and,
for the built-in games, compiled. `observe(x, out)` fixes the joint action and writes everyone's utility.
After that, `utility(k, y)` and `slope(k, j, y)` read player k's own action from y, and the others' from x.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.logit import LogitBertrand
from poisonlp.continuous.games.quadratic import LinearCournot, QuadraticGame
from poisonlp.continuous.games.shares import ShareGame


class Payoffs(Protocol):
    def observe(self, x: Floats, out: Floats) -> None: ...

    def utility(self, k: int, y: Floats) -> float: ...

    def slope(self, k: int, j: int, y: Floats) -> tuple[float, float]:
        """The derivative along coordinate j, and minus the second derivative."""
        ...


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
        return self.margins[k] - self.b * (self.rest[k] + 2 * y[k]), 2 * self.b


class SharePayoffs(NamedTuple):
    """Far below its bounds, a victim's utility goes on along its tangent, so that it stays finite."""

    a: float
    exponent: float
    gains: Floats
    costs: Floats
    curvature: Floats
    powers: Floats
    break_even: Floats  # the total at which the price falls to the player's cost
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

    def edge(self, k: int) -> float:
        """Where the tangent begins. The utility still rises there, so its peak does not depend on this."""
        return max(min(self.rest[k], self.break_even[k]) / 2, 1e-100)

    def derivatives(self, k: int, total: float, own: float) -> tuple[float, float]:
        price, share, bend = self.gains[k] * self.price(total), own / total, self.bend(k, own)
        first = price * (1 - self.exponent * share) - self.costs[k] - bend * own
        if abs(own) < 1e-3 * total:  # a power below 2 bends without limit at zero, which would stall a climb
            bend = self.bend(k, 1e-3 * total)
        fall = self.exponent * price / total
        second = fall * (2 - (self.exponent + 1) * share) + bend * (self.powers[k] - 1)
        return first, second

    def utility(self, k: int, y: Floats) -> float:
        total, edge = self.rest[k] + y[k], self.edge(k)
        if total >= edge:
            return self.profit(k, y[k], self.price(total))
        own = edge - self.rest[k]
        return self.profit(k, own, self.price(edge)) + self.derivatives(k, edge, own)[0] * (total - edge)

    def slope(self, k: int, j: int, y: Floats) -> tuple[float, float]:
        total, edge = self.rest[k] + y[k], self.edge(k)
        if total >= edge:
            return self.derivatives(k, total, y[k])
        # The tangent has no curvature. This one makes a Newton step end just past the edge.
        first = self.derivatives(k, edge, edge - self.rest[k])[0]
        return first, first / (2 * edge - total)


class LogitPayoffs(NamedTuple):
    qualities: Floats
    costs: Floats
    mu: float
    outside: float
    rivals: Floats  # μ times the log of the others' appeal, with the outside good's

    def observe(self, x: Floats, out: Floats) -> None:
        top = self.outside
        for i in range(len(x)):
            top = max(top, self.qualities[i] - x[i])
        total = math.exp((self.outside - top) / self.mu)
        for i in range(len(x)):
            out[i] = math.exp((self.qualities[i] - x[i] - top) / self.mu)
            self.rivals[i] = total
            total += out[i]
        # A second running sum leaves each firm out without subtracting it, which could cancel.
        after = 0.0
        for i in range(len(x) - 1, -1, -1):
            self.rivals[i] = top + self.mu * math.log(max(self.rivals[i] + after, 1e-300))
            after += out[i]
            out[i] *= (x[i] - self.costs[i]) / total

    def log_odds(self, k: int, price: float) -> float:
        return min(max((self.qualities[k] - price - self.rivals[k]) / self.mu, -700.0), 700.0)

    def utility(self, k: int, y: Floats) -> float:
        return (y[k] - self.costs[k]) / (1 + math.exp(-self.log_odds(k, y[k])))

    def slope(self, k: int, j: int, y: Floats) -> tuple[float, float]:
        """Of a function with the same peak, where markup/μ - 1 equals the odds, that Newton's steps suit."""
        excess, log_odds = (y[k] - self.costs[k]) / self.mu - 1, self.log_odds(k, y[k])
        if log_odds > 0 and excess > 0:
            return log_odds - math.log(excess), (1 + 1 / excess) / self.mu
        odds = math.exp(min(log_odds, 0.0))
        return odds - excess, (1 + odds) / self.mu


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
        self.blocks = [game.block(k) for k in range(game.players)]
        nodes, weights = np.polynomial.legendre.leggauss(5)
        self.quadrature = list(zip((nodes + 1) / 2, weights / 2, strict=True))

    def __deepcopy__(self, memo: dict[int, object]) -> "PythonPayoffs":
        # Seeds share the game, since a user's functions need not be copyable.
        return PythonPayoffs(self.game)

    def observe(self, x: Floats, out: Floats) -> None:
        self.x = x.copy()
        game = self.game
        out[:] = game.utilities(x) if game.has_utilities else [self.utility(k, x) for k in range(len(out))]

    def _with(self, k: int, own: Floats) -> Floats:
        x = self.x.copy()
        x[self.blocks[k]] = own
        return x

    def utility(self, k: int, y: Floats) -> float:
        game, block = self.game, self.blocks[k]
        if game.has_utilities:
            return game.utilities(self._with(k, y[block]))[k]
        start, path = game.centre[block], y[block] - game.centre[block]
        return sum(
            w * game.gradient(self._with(k, start + s * path))[block] @ path for s, w in self.quadrature
        )

    def slope(self, k: int, j: int, y: Floats) -> tuple[float, float]:
        game, x = self.game, self._with(k, y[self.blocks[k]])
        at, lower, upper = y.item(j), game.lower.item(j), game.upper.item(j)
        step = 1e-4 * min(max(abs(at), 0.01 * game.differences.lengths.item(j)), upper - lower)
        # Within the box, the stencil stays within it too.
        middle = min(max(at, lower + step), upper - step) if lower <= at <= upper else at
        values = []
        for own in (middle - step, middle, middle + step):
            x[j] = own
            values.append(game.utilities(x)[k] if game.has_utilities else game.gradient(x)[j])
        low, here, high = values
        if game.has_utilities:
            first, second = (high - low) / (2 * step), (2 * here - low - high) / step**2
        else:
            first, second = here, (low - high) / (2 * step)
        return first - second * (at - middle), second


def payoffs_of(game: Game) -> Payoffs:
    if isinstance(game, LinearCournot):
        return CournotPayoffs(game.linear, float(game.b), np.zeros(game.size))
    if isinstance(game, ShareGame):
        terms = game.gains, game.costs, game.cost_curvature, game.powers
        with np.errstate(all="ignore"):
            break_even = np.where(game.costs > 0, (game.gains / game.costs) ** (1 / game.exponent), np.inf)
        return SharePayoffs(game.a, game.exponent, *terms, break_even, np.zeros(game.size))
    if isinstance(game, LogitBertrand):
        return LogitPayoffs(game.qualities, game.costs, game.mu, game.outside, np.zeros(game.size))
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
