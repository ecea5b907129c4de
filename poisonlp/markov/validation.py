"""Checks on a caller's numbers and arrays. Each returns a private, read-only copy."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.errors import InputError

MAX_CELLS = 20_000_000
MAX_NONZEROS = 100_000_000
MAX_REWARD = 1e100


def require_size(shape: tuple[int, ...], nonzeros: int = 0, hint: str = "") -> None:
    """Refuse a model of shape (H, S, A_1, ..., A_n) before anything of that size is allocated."""
    if math.prod(shape) > MAX_CELLS:
        sizes = f"{shape[0]:,} steps × {shape[1]:,} states × {' × '.join(map(str, shape[2:]))} actions"
        raise InputError(f"{sizes} make {math.prod(shape):,} cells, past the limit of {MAX_CELLS:,}{hint}")
    if nonzeros > MAX_NONZEROS:
        raise InputError(f"{nonzeros:,} distinct transitions are past the limit of {MAX_NONZEROS:,}{hint}")


def number(
    name: str, value: Any, *, above: float = -math.inf, least: float = -math.inf, below: float = math.inf
) -> float:
    if isinstance(value, float | int | Real) and above < float(value) < below and float(value) >= least:
        return float(value)
    limits = {"above": above, "at least": least, "below": below}
    wanted = " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if math.isfinite(limit))
    raise InputError(f"{name} must be a finite number {wanted}, not {value!r}")


def floats(name: str, value: Any) -> Floats:
    try:
        return np.array(value, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error


def require_all(name: str, good: Bools, values: np.ndarray, wanted: str) -> None:
    if not good.all():
        place = np.unravel_index(good.argmin(), good.shape)
        index = f"[{', '.join(map(str, place))}]" if place else ""
        raise InputError(f"{name}{index} is {values[place]}, but must be {wanted}")


def counts(name: str, value: ArrayLike, shape: tuple[int, ...] | None = None) -> Ints:
    if len(given := getattr(value, "shape", ())) >= 3:
        require_size(given)
    array = floats(name, value)
    if array.ndim < 3 or not array.size or array.shape != (shape or array.shape):
        raise InputError(f"{name} must have shape {shape or '(H, S, A_1, ..., A_n)'}, not {array.shape}")
    require_all(
        name,
        (array >= 0) & (array < 2**31) & (array == array.round()),
        array,
        "a whole number from 0 to 2^31",
    )
    return _frozen(array.astype(np.int64))


def reward_range(value: ArrayLike, rewards: int) -> Floats:
    ranges = floats("reward_range", value)
    if ranges.shape not in ((2,), (1, 2), (rewards, 2)):
        raise InputError(f"reward_range must be (low, high), or one such pair for each of {rewards} rewards")
    if not (ranges[..., 0] < ranges[..., 1]).all():
        raise InputError(f"reward_range must have low < high, not {ranges.tolist()}")
    return _frozen(np.full((rewards, 2), ranges))


def rewards(value: ArrayLike, value_range: ArrayLike, visits: Ints) -> tuple[Floats, Floats]:
    means, players = floats("rewards", value), visits.ndim - 2
    if means.shape[:-1] != visits.shape or means.shape[-1] not in (players, 1 if players == 2 else players):
        raise InputError(f"rewards must have shape {(*visits.shape, players)}, not {means.shape}")
    ranges = reward_range(value_range, means.shape[-1])
    # An unvisited cell has no mean, so whatever stands there (often NaN) is not data.
    means[(visits == 0)[..., None] & ~np.isfinite(means)] = 0
    require_all("rewards", np.abs(means) <= MAX_REWARD, means, f"finite, and within ±{MAX_REWARD:g}")
    inside = np.minimum(np.maximum(means, ranges[:, 0]), ranges[:, 1])
    # A mean of rewards at the edge can round past it.
    good = (np.abs(inside - means) <= 1e-12 * np.abs(inside)) | (visits == 0)[..., None]
    require_all("rewards", good, means, "within reward_range")
    return _frozen(inside), ranges


def radius(name: str, value: Any, rule: str, shapes: tuple[tuple[int, ...], ...]) -> str | float | Floats:
    if isinstance(value, str):
        if value != rule:
            raise InputError(f"{name} must be {rule!r} or a number, not {value!r}")
        return value
    array = floats(name, value)
    if array.ndim == 0:
        return number(name, float(array), least=0)
    if array.shape not in shapes:
        raise InputError(f"{name} must be a number or have shape {shapes[0]}, not {array.shape}")
    require_all(name, array >= 0, array, "at least 0")
    # A caller's own formula gives infinity at unvisited cells; a scale of 0 must not turn that into NaN.
    return _frozen(np.minimum(array, MAX_REWARD))


def possible(value: ArrayLike, visits: Ints) -> Bools:
    mask = np.array(value, dtype=bool)
    if mask.shape != visits.shape[:2]:
        raise InputError(f"possible must have shape {visits.shape[:2]}, not {mask.shape}")
    require_all(
        "possible", mask | ~visits.reshape(*mask.shape, -1).any(axis=2), mask, "True at a visited state"
    )
    return _frozen(mask)


def transitions(value: Any, shape: tuple[int, ...]) -> sparse.csr_array:
    cells, states = math.prod(shape), shape[1]
    if value is None:
        return sparse.csr_array((cells, states + 1))
    if sparse.issparse(value):
        require_size(shape, value.nnz)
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
    require_all(
        "the sum of transitions", (sums == 0) | (np.abs(sums - 1) <= 1e-5), sums, "1, or 0 if unobserved"
    )
    matrix.data /= np.repeat(sums.ravel(), lengths)
    return matrix


def _frozen(array: np.ndarray) -> Any:
    array.flags.writeable = False
    return array
