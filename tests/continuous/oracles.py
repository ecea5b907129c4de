"""Games from the literature, and slow independent ways to solve them."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from poisonlp import continuous

GAMES = Path(__file__).parents[2] / "instances" / "games"
CASES = Path(__file__).parents[1] / "cases"


def load(name):
    return continuous.read_game(GAMES / f"{name}.toml")


def on_first(game, amount):
    return amount * (np.arange(game.size) == 0)


def random_matrix(random, size, skew=1.0, sizes=None):
    """Strongly monotone, with symmetric own blocks."""
    a, k = random.normal(size=(2, size, size))
    owner = np.arange(size) if sizes is None else np.repeat(np.arange(len(sizes)), sizes)
    return a @ a.T / size + 0.2 * np.eye(size) + skew * (k - k.T) * (owner[:, None] != owner) / size**0.5


def by_enumeration(matrix, linear, lower, upper):
    """Try every set of binding bounds. `linear` is (cases, size); so is the answer."""
    answer = np.full(linear.shape, np.nan)
    lower, upper = np.broadcast_to(lower, len(matrix)), np.broadcast_to(upper, len(matrix))
    for state in map(np.array, product((-1, 0, 1), repeat=len(matrix))):
        free = state == 0
        held, block = np.where(free, 0, np.where(state < 0, lower, upper)), matrix[np.ix_(free, free)]
        if not np.isfinite(held).all() or (free.any() and np.linalg.matrix_rank(block) < free.sum()):
            continue
        x = np.tile(held * 1.0, (len(linear), 1))
        x[:, free] = np.linalg.solve(block, (linear - x @ matrix.T)[:, free].T).T
        v = linear - x @ matrix.T
        good = ((x >= lower - 1e-11) & (x <= upper + 1e-11) & (state * v >= -1e-11)).all(axis=1)
        answer[good] = x[good]
    return answer


def ball_points(random, sides, norm, count=4000):
    """Points on the unit sphere, inside it, and at its corners."""
    points = np.vstack([random.normal(size=(count, sides)), list(product((-1, 0, 1), repeat=sides))])
    points /= np.maximum(np.linalg.norm(points, norm, axis=1, keepdims=True), 1e-9)
    return np.vstack([points, points * random.random((len(points), 1))])


@dataclass
class Plain:
    """A small quadratic game whose numbers are all near 1, and the units in which poisonlp is given it."""

    matrix: np.ndarray
    linear: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    sizes: list
    rows: np.ndarray  # the inequalities, and then `equalities` more
    limits: np.ndarray
    equalities: int
    action: np.ndarray  # each coordinate's unit
    money: np.ndarray  # that of its owner's utility
    row_units: np.ndarray

    @staticmethod
    def random(random, *, decades=0.0, rows=0, equalities=0, size=3, vectors=False):
        """Units differ by up to this many decades. Under shared rows, all utilities have one unit."""
        sizes = [2] + [1] * (size - 2) if vectors else [1] * size
        lower = random.choice([-1.0, 0.0, -np.inf], size, p=[0.4, 0.4, 0.2])
        upper = random.choice([1.0, np.inf], size, p=[0.7, 0.3])
        matrix = random.normal(size=(rows + equalities, size)) * (
            random.random((rows + equalities, size)) < 0.8
        )
        matrix[~matrix.any(axis=1), 0] = 1
        slack = np.pad(random.uniform(0.01, 0.4, rows), (0, equalities))
        limits = matrix @ random.uniform(0.1, 0.9, size) + slack

        def units(count):
            return 10 ** (decades * random.choice([-0.5, 0.5, random.uniform(-0.5, 0.5)], count))

        money = np.repeat(units(1), size) if len(limits) else np.repeat(units(len(sizes)), sizes)
        game = random_matrix(random, size, random.choice([0, 1, 3]), sizes), random.normal(size=size)
        return Plain(
            *game, lower, upper, sizes, matrix, limits, equalities, units(size), money, units(len(limits))
        )

    def game(self):
        action, first = self.action, len(self.limits) - self.equalities
        rows, limits = self.row_units[:, None] * self.rows / action, self.row_units * self.limits
        return continuous.quadratic(
            (self.money / action)[:, None] * self.matrix / action,
            self.money / action * self.linear,
            (self.lower * action, self.upper * action),
            sizes=self.sizes,
            constraints=(rows[:first], limits[:first]),
            equalities=(rows[first:], limits[first:]),
        )

    def equilibria(self, shifts):
        """For shifts in the game's units, (cases, size): the actions, in those units too."""
        owner, count = np.repeat(np.arange(len(self.sizes)), self.sizes), len(self.limits)
        linear = self.linear - shifts / self.action @ (self.matrix * (owner[:, None] == owner))
        z = by_enumeration(
            np.block([[self.matrix, self.rows.T], [-self.rows, np.zeros((count, count))]]),
            np.hstack([linear, np.tile(-self.limits, (len(shifts), 1))]),
            np.concatenate([self.lower, [0] * (count - self.equalities), [-np.inf] * self.equalities]),
            np.concatenate([self.upper, [np.inf] * count]),
        )
        x = z[:, : len(owner)]
        # A vast shift and the price that balances it round the actions away.
        rounded = np.abs(z[:, len(owner) :]).max(axis=1, initial=0) > 1e4 * (1 + np.abs(x).min(axis=1))
        return np.where(rounded[:, None], np.nan, x * self.action)

    def shifts(self, random, movable, budget, norm):
        """Shifts all over the ball, and many on each coordinate's own scale."""
        points = ball_points(random, len(movable), norm, 300)
        natural = 3 * points * self.action[movable]
        mixed = np.where(random.random(points.shape) < 0.5, natural, budget * points)
        values = np.vstack([budget * points, natural, mixed])
        values /= np.maximum(np.linalg.norm(values, norm, axis=1, keepdims=True) / budget, 1)
        shifts = np.zeros((len(values), len(self.action)))
        shifts[:, movable] = values
        return shifts


def by_best_responses(utility, lower, upper, shift, start, rounds=400):
    """Damped best responses on a grid that zooms in. utility(i, own, x) takes an array of own actions."""
    x = np.array(start, float)
    for _ in range(rounds):
        before = x.copy()
        for i in range(len(x)):
            low, high = lower[i], upper[i]
            for _ in range(7):
                grid = np.linspace(low, high, 41)
                with np.errstate(all="ignore"):
                    top = np.nanargmax(utility(i, grid + shift[i], x))
                low, high = grid[max(top - 1, 0)], grid[min(top + 1, 40)]
            x[i] += 0.6 * (grid[top] - x[i])
        if np.abs(x - before).max() < 1e-7 * np.abs(x).max():
            return x
    raise AssertionError("the best responses did not settle")


def share_utility(gains, exponent=1.0, costs=1.0, curvature=0.0, powers=2.0):
    """Of a share game with a = 0, written out again. Where the total would be 0 or less, it is -inf."""
    gains, costs, curvature, powers = np.broadcast_arrays(gains, costs, curvature, powers)

    def utility(i, own, x):
        total = x.sum() - x[i] + own
        profit = (
            own * (gains[i] * total**-exponent - costs[i]) - curvature[i] * abs(own) ** powers[i] / powers[i]
        )
        return np.where(total > 0, profit, -np.inf)

    return utility
