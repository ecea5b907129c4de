"""Games from the literature, and slow independent ways to solve them."""

from itertools import product
from pathlib import Path

import numpy as np

from poisonlp import continuous

GAMES = Path(__file__).parents[2] / "instances" / "games"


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
    for state in map(np.array, product((-1, 0, 1), repeat=len(matrix))):
        free = state == 0
        x = np.tile(np.where(state < 0, lower, upper) * 1.0 * ~free, (len(linear), 1))
        x[:, free] = np.linalg.solve(matrix[np.ix_(free, free)], (linear - x @ matrix.T)[:, free].T).T
        v = linear - x @ matrix.T
        good = ((x >= lower - 1e-11) & (x <= upper + 1e-11) & (state * v >= -1e-11)).all(axis=1)
        answer[good] = x[good]
    return answer


def ball_points(random, sides, norm, count=4000):
    """Points on the unit sphere, inside it, and at its corners."""
    points = np.vstack([random.normal(size=(count, sides)), list(product((-1, 0, 1), repeat=sides))])
    points /= np.maximum(np.linalg.norm(points, norm, axis=1, keepdims=True), 1e-9)
    return np.vstack([points, points * random.random((len(points), 1))])
