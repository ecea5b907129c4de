"""The limits on callers' numbers, and the shapes that a game's parameters may take."""

from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from poisonlp import checks
from poisonlp.arrays import Floats
from poisonlp.errors import InputError

LARGEST = 1e50  # utilities of such numbers, and their squares, still fit in a float
MOST_COORDINATES = 20_000_000

Bounds: TypeAlias = tuple[ArrayLike, ArrayLike] | list[ArrayLike]
"""(lower, upper), each one number or one per coordinate."""


def require_moderate(name: str, numbers: Floats, *, infinite: bool = False) -> None:
    if np.vdot(numbers, numbers) <= LARGEST**2:  # one quick pass clears nearly every input
        return
    good = np.abs(numbers) <= LARGEST
    if infinite:
        good |= np.isinf(numbers)
    kind = "a number" if infinite else "a finite number"
    checks.require_all(name, good, numbers, f"{kind}, up to {LARGEST:g} in size")


def vector(
    name: str, values: object, size: int | None = None, *, spread: bool = False, infinite: bool = False
) -> Floats:
    """A private copy of a list of numbers. With `spread`, one number stands for all `size` of them."""
    if spread and size is not None and isinstance(values, int | float) and abs(values) <= LARGEST:
        return np.full(size, float(values))
    try:
        numbers = checks.floats(name, values)
    except OverflowError as error:
        raise InputError(f"{name} must hold numbers up to {LARGEST:g} in size") from error
    require_moderate(name, numbers, infinite=infinite)
    if spread and size is not None and numbers.ndim == 0:
        return np.full(size, numbers)
    if numbers.ndim != 1 or not numbers.size:
        raise InputError(f"{name} must be a flat list of {size or 'one or more'} numbers")
    if size is not None and numbers.size != size:
        alternative = " or just one" if spread else ""
        raise InputError(f"{name} needs {size} numbers{alternative}, not {numbers.size}")
    return numbers


def positive(name: str, values: object, size: int) -> Floats:
    numbers = vector(name, values, size, spread=True)
    checks.require_all(name, numbers > 0, numbers, "positive")
    return numbers


def moderate(
    name: str, value: object, *, above: float = -np.inf, least: float = -np.inf, most: float = LARGEST
) -> float:
    """A number within these limits, and no larger than a game's arithmetic can bear."""
    number = checks.number(name, value, above=above, least=least)
    if number > most:
        raise InputError(f"{name} must be at most {most:g}, not {number:g}")
    if number < -LARGEST:
        raise InputError(f"{name} must be at least {-LARGEST:g}, not {number:g}")
    return number


def whole(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        value = int(value)
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return int(value)


def player_count(players: int | None, **parameters: object) -> int:
    """The stated number of players, or else the length of the first parameter that is a list."""
    if players is not None:
        return whole("players", players, 1, MOST_COORDINATES)
    for values in parameters.values():
        if hasattr(values, "__len__") and not isinstance(values, str) and getattr(values, "ndim", 1) > 0:
            return len(values)
    raise InputError(f"give players, or a list with one entry per player for {' or '.join(parameters)}")


def box(bounds: Bounds, size: int) -> tuple[Floats, Floats]:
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
