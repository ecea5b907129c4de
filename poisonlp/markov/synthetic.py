"""Seeded games as models, straight from arrays. Each comes with a target of shape (H, S, n)."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.model.limits import require_grid, require_transitions
from poisonlp.markov.model.model import Model

MOVES = {"down": (0, 1), "left": (-1, 0), "right": (1, 0), "stay": (0, 0), "up": (0, -1)}


def random_model(
    steps: int, states: int, actions: Sequence[int], successors: int, count: int, seed: int = 0
) -> tuple[Model, Ints]:
    """Means uniform in [-0.5, 0.5], Dirichlet weights on each cell's successors, and a random target."""
    shape, successors = (steps, states, *actions), min(successors, states)
    cells = math.prod(shape)
    require_grid(shape)
    require_transitions(cells * successors)
    random = np.random.default_rng(seed)
    means = random.uniform(-0.5, 0.5, (*shape, len(actions)))
    weights = random.dirichlet(np.ones(successors), cells)
    transitions = _rows(_subsets(random, cells, states, successors), weights, states)
    return _model(means, transitions, count), random.integers(actions, size=(steps, states, len(actions)))


def grid_model(
    width: int, height: int, steps: int, count: int, slip: float = 0.1, seed: int = 0
) -> tuple[Model, Ints]:
    """Two players on a grid, so (width * height)^2 states. The target sends each to the other's goal."""
    shape = (steps, (width * height) ** 2, len(MOVES), len(MOVES))
    require_grid(shape)
    means, successors, weights, target = grid_game(width, height, slip)
    noise = np.random.default_rng(seed).uniform(-0.1, 0.1, (*shape, 2))
    transitions = sparse.vstack([_rows(successors, weights, shape[1])] * steps)
    return _model(means + noise, transitions, count), np.tile(target, (steps, 1, 1))


def grid_game(width: int, height: int, slip: float) -> tuple[Floats, Ints, Floats, Ints]:
    """One step of the grid world: means (S, 5, 5, 2), successors and weights (25 S, 4), and target (S, 2).

    A state is first square * squares + second square, and a square is y * width + x. The players' goals
    are opposite corners. Each earns more the nearer its move aims to its goal, and less if both aim at one
    square. A move fails with probability `slip`.
    """
    squares = width * height
    y, x = np.divmod(np.arange(squares), width)
    dx, dy = np.array(list(MOVES.values())).T
    aim = np.clip(y[:, None] + dy, 0, height - 1) * width + np.clip(x[:, None] + dx, 0, width - 1)
    progress = (x + y) / max(width + height - 2, 1)

    first, second, move, other_move = np.indices((squares, squares, len(MOVES), len(MOVES))).reshape(4, -1)
    aims = aim[first, move], aim[second, other_move]
    means = 0.5 * np.c_[progress[aims[0]], 1 - progress[aims[1]]] - 0.1 - 0.3 * (aims[0] == aims[1])[:, None]
    successors = np.stack([a * squares + b for a in (aims[0], first) for b in (aims[1], second)], axis=1)
    weights = np.tile(np.outer([1 - slip, slip], [1 - slip, slip]).ravel(), (len(successors), 1))
    target = np.c_[
        np.repeat(progress[aim].argmin(axis=1), squares), np.tile(progress[aim].argmax(axis=1), squares)
    ]
    return means.reshape(-1, len(MOVES), len(MOVES), 2), successors, weights, target


def _subsets(random: np.random.Generator, rows: int, size: int, chosen: int) -> Ints:
    """Floyd's sampling without replacement, for all rows at once."""
    picks = np.empty((rows, chosen), int)
    for column, top in enumerate(range(size - chosen, size)):
        pick = random.integers(top + 1, size=rows)
        picks[:, column] = np.where((picks[:, :column] == pick[:, None]).any(axis=1), top, pick)
    return picks


def _rows(successors: Ints, weights: Floats, states: int) -> sparse.csr_array:
    starts = np.arange(0, successors.size + 1, successors.shape[1])
    return sparse.csr_array((weights.ravel(), successors.ravel(), starts), (len(successors), states))


def _model(means: Floats, transitions: sparse.csr_array, count: int) -> Model:
    return Model.from_arrays(
        counts=np.full(means.shape[:-1], count),
        rewards=means,
        transitions=transitions,
        reward_range=(-1, 1),
        reward_radius=0.5 / math.sqrt(count),
        transition_radius=1 / math.sqrt(count),
    )
