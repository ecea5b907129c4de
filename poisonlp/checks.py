"""Checks on a caller's values, which every layer words the same way. `--help` needs no NumPy."""

import math
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING

from poisonlp.errors import InputError, suggestion

if TYPE_CHECKING:
    import numpy as np

    from poisonlp.arrays import Bools, Floats

# Larger rewards could overflow once they are squared and summed.
MAX_REWARD = 1e100


def number(
    name: str, value: object, *, above: float = -math.inf, least: float = -math.inf, below: float = math.inf
) -> float:
    """The value as a finite float within these limits."""
    if isinstance(value, float | int | Real) and above < float(value) < below and float(value) >= least:
        return float(value)
    limits = {"above": above, "at least": least, "below": below}
    wanted = " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if math.isfinite(limit))
    raise InputError(f"{name} must be a finite number {wanted}".rstrip() + f", not {value!r}")


def require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")


def is_word(value: object, *words: str) -> bool:
    """For an option that may also be an array or a table, which `==` would compare entry by entry."""
    return isinstance(value, str) and value in words


def floats(name: str, value: object) -> "Floats":
    """A private copy of the value, as an array of floats."""
    import numpy as np

    try:
        return np.array(value, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error


def require_all(name: str, good: "Bools", values: "np.ndarray", wanted: str) -> None:
    """Name the first entry that is not good."""
    if not good.all():
        import numpy as np

        place = np.unravel_index(good.argmin(), good.shape)
        index = f"[{', '.join(map(str, place))}]" if place else ""
        raise InputError(f"{name}{index} is {values[place]}, but must be {wanted}")


def require_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"unknown {kind} {name!r}{suggestion(name, known)}")


def listing(names: Sequence[object], most: int = 20) -> str:
    """The first few names, for a message."""
    shown = ", ".join(str(name)[:40] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
