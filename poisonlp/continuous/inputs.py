"""Checks of callers' numbers, worded one way."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.errors import InputError

LARGEST = 1e50  # utilities of such numbers, and their squares, still fit in a float
MOST_COORDINATES = 20_000_000


def vector(
    name: str, values: Any, size: int | None = None, *, spread: bool = False, infinite: bool = False
) -> Floats:
    """A private copy of a list of numbers. With `spread`, one number stands for all `size` of them."""
    try:
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a list of numbers") from error
    if not (np.abs(numbers[~np.isinf(numbers)] if infinite else numbers) <= LARGEST).all():
        raise InputError(
            f"{name} must hold {'' if infinite else 'finite '}numbers, up to {LARGEST:g} in size"
        )
    if spread and size is not None and numbers.ndim == 0:
        return np.full(size, numbers)
    if numbers.ndim != 1 or not numbers.size:
        raise InputError(f"{name} must be a flat list of {size or 'one or more'} numbers")
    if size is not None and numbers.size != size:
        raise InputError(f"{name} needs {size} numbers{' or just one' * spread}, not {numbers.size}")
    return numbers


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite number in [low, high], or in (low, high] with `above`."""
    if not isinstance(value, Real) or not -LARGEST <= float(value) <= LARGEST:
        raise InputError(f"{name} must be a finite number, up to {LARGEST:g} in size, not {value!r}")
    if not low <= float(value) <= high or (above and value == low):
        ceiling = f" and at most {high:g}" if high < math.inf else ""
        raise InputError(f"{name} must be {'above' if above else 'at least'} {low:g}{ceiling}, not {value:g}")
    return float(value)


def whole(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        value = int(value)
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return int(value)


def player_count(players: int | None, **parameters: Any) -> int:
    """The stated number of players, or else the length of the first parameter that is a list."""
    if players is not None:
        return whole("players", players, 1, MOST_COORDINATES)
    for values in parameters.values():
        if not np.isscalar(values) and hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0:
            return len(values)
    raise InputError(f"give players, or a list with one entry per player for {' or '.join(parameters)}")


def box(bounds: Any, size: int) -> tuple[Floats, Floats]:
    """Split (lower, upper), each one number or one per coordinate."""
    try:
        low, high = bounds
    except (TypeError, ValueError) as error:
        raise InputError("bounds must be [lower, upper], each one number or one per coordinate") from error
    lower = vector("bounds: lower", low, size, spread=True, infinite=True)
    upper = vector("bounds: upper", high, size, spread=True, infinite=True)
    if not (lower < upper).all():
        at = np.argmin(lower < upper)
        raise InputError(f"bounds: lower must be below upper, but {lower[at]:g} is not below {upper[at]:g}")
    return lower, upper
