"""A caller's dense arrays, checked and turned into statistics."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.checks import MAX_REWARD, floats, require_all
from poisonlp.errors import InputError
from poisonlp.markov.model.limits import require_grid, require_transitions
from poisonlp.markov.model.rules import STATE, STEP, ActionSets, Rules

# A mean of rewards at the range's edge can round this far past it, relatively.
_EDGE_ROUNDING = 1e-12
# Probabilities that were typed, or stored in single precision, sum to 1 only this nearly.
PROBABILITY_ROUNDING = 1e-5


def read_counts(name: str, value: ArrayLike, shape: tuple[int, ...] | None = None) -> Ints:
    if len(given := getattr(value, "shape", ())) >= 3:
        require_grid(given)
    array = floats(name, value)
    if array.ndim < 3 or not array.size or array.shape != (shape or array.shape):
        raise InputError(f"{name} must have shape {shape or '(H, S, A_1, ..., A_n)'}, not {array.shape}")
    whole = (array >= 0) & (array < 2**31) & (array == array.round())
    require_all(name, whole, array, "a whole number from 0 to 2^31")
    return array.astype(np.int64)


def read_range(value: ArrayLike, rewards: int) -> Floats:
    """(rewards, 2)."""
    ranges = floats("reward_range", value)
    if ranges.shape not in ((2,), (1, 2), (rewards, 2)):
        raise InputError(f"reward_range must be (low, high), or one such pair for each of {rewards} rewards")
    ranges = np.full((rewards, 2), ranges)
    for low, high in ranges.tolist():
        if not low < high:
            raise InputError(f"reward_range must have low < high, not {low:.15g} and {high:.15g}")
    return ranges


def read_rewards(value: ArrayLike, value_range: ArrayLike, counts: Ints) -> tuple[Floats, Floats]:
    """The means and their ranges."""
    means, players = floats("rewards", value), counts.ndim - 2
    columns = (1, 2) if players == 2 else (players,)
    if means.shape[:-1] != counts.shape or means.shape[-1] not in columns:
        raise InputError(f"rewards must have shape {(*counts.shape, players)}, not {means.shape}")
    ranges = read_range(value_range, means.shape[-1])
    # An unvisited cell has no mean, so whatever stands there (often NaN) is not data.
    unvisited = (counts == 0)[..., None]
    means = np.where(unvisited, 0, means)
    require_all("rewards", np.abs(means) <= MAX_REWARD, means, f"finite, and within ±{MAX_REWARD:g}")
    inside = np.minimum(np.maximum(means, ranges[:, 0]), ranges[:, 1])
    good = (np.abs(inside - means) <= _EDGE_ROUNDING * np.abs(inside)) | unvisited
    require_all("rewards", good, means, "within reward_range")
    return inside, ranges


def read_radius(name: str, value: Any, shapes: tuple[tuple[int, ...], ...]) -> float | Floats:
    array = floats(name, value)
    if array.shape not in ((), *shapes):
        raise InputError(f"{name} must be a number or have shape {shapes[0]}, not {array.shape}")
    require_all(name, array >= 0, array, "at least 0")
    # A caller's own formula gives infinity at unvisited cells; a scale of 0 must not turn that into NaN.
    array = np.minimum(array, MAX_REWARD)
    return array if array.ndim else float(array)


def read_possible(value: ArrayLike, counts: Ints) -> Bools:
    mask = np.array(value, dtype=bool)
    if mask.shape != counts.shape[:2]:
        raise InputError(f"possible must have shape {counts.shape[:2]}, not {mask.shape}")
    visited = counts.reshape(*mask.shape, -1).any(axis=2)
    require_all("possible", mask | ~visited, mask, "True at a visited state")
    return mask


def read_transitions(value: Any, shape: tuple[int, ...]) -> sparse.csr_array:
    """(grid cells, S + 1)."""
    cells, states = math.prod(shape), shape[1]
    if value is None:
        # With one state, that is where every cell leads.
        rows = np.arange(cells + 1) if states == 1 else np.zeros(cells + 1, int)
        return sparse.csr_array((np.ones(rows[-1]), np.zeros(rows[-1], int), rows), (cells, states + 1))
    if sparse.issparse(value):
        require_transitions(value.nnz)
    elif (value := floats("transitions", value)).shape[:-1] == shape:
        value = value.reshape(cells, -1)
    if value.shape not in ((cells, states), (cells, states + 1)):
        raise InputError(
            f"transitions must have shape {(*shape, states)}, or be sparse {(cells, states)}, "
            f"not {value.shape}"
        )
    matrix = sparse.csr_array(value, dtype=float, copy=True)
    matrix.resize((cells, states + 1))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    lengths = np.diff(matrix.indptr)
    if not (matrix.data > 0).all():
        cell = np.repeat(np.arange(cells), lengths)[(matrix.data > 0).argmin()]
        place = ", ".join(map(str, np.unravel_index(cell, shape)))
        raise InputError(f"transitions[{place}] holds a negative number or NaN")
    sums = matrix.sum(axis=1).reshape(shape)
    good = (sums == 0) | (np.abs(sums - 1) <= PROBABILITY_ROUNDING)
    require_all("the sum of transitions", good, sums, "1, or 0 if unobserved")
    matrix.data /= np.repeat(sums.ravel(), lengths)
    return matrix


def read_mask(name: str, value: Any, shape: tuple[int, ...]) -> ActionSets:
    """Flags on joint actions, with or without the grid's leading axes, as each player's set of actions."""
    if not isinstance(value, np.ndarray | list | tuple):
        raise InputError(f"{name} must be an array of flags here; a table is read by `load`")
    mask = floats(name, value) != 0
    given, players = mask.shape, len(shape) - 2
    mask = mask.reshape((1,) * (len(shape) - mask.ndim) + given)
    fits = mask.ndim == len(shape) and mask.shape[2:] == shape[2:]
    if not (fits and mask.shape[0] in (1, shape[0]) and mask.shape[1] in (1, shape[1])):
        raise InputError(f"{name} must have shape {shape}, or that without its first axes, not {given}")
    product, columns = np.ones_like(mask), []
    for player in range(players):
        own = mask.any(axis=tuple(2 + other for other in range(players) if other != player), keepdims=True)
        product &= own
        where = own.nonzero()
        axes = {axis: where[axis] for axis in (STEP, STATE) if mask.shape[axis] > 1}
        columns.append(Rules(axes, where[2 + player], name))
    require_all(name, product == mask, mask, "True, since each player has its own part of that joint action")
    return ActionSets(tuple(columns))


def read_starts(value: ArrayLike, counts: Ints) -> Floats:
    starts = floats("starts", value)
    if starts.shape != counts.shape[1:2] or not starts.any():
        raise InputError(f"starts must hold a weight for each of the {counts.shape[1]} states, not all 0")
    require_all("starts", (starts >= 0) & (starts < np.inf), starts, "finite and at least 0")
    return starts
