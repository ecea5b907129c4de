"""Checks on a caller's values, which every layer words the same way. `--help` needs no NumPy."""

import math
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from numbers import Real
from typing import TYPE_CHECKING

from poisonlp.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from poisonlp.arrays import Bools, Floats


def number(
    name: str, value: object, *, above: float = -math.inf, least: float = -math.inf, below: float = math.inf
) -> float:
    """The value as a finite float within these limits."""
    if isinstance(value, float | int | Real) and above < float(value) < below and float(value) >= least:
        return float(value)
    limits = {"above": above, "at least": least, "below": below}
    wanted = " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if math.isfinite(limit))
    raise InputError(f"{name} must be a finite number {wanted}".rstrip() + f", not {value!r}")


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


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt name, or nothing if no known name is close."""
    close = get_close_matches(name, list(known), 1)
    return f"; did you mean {close[0]!r}?" if close else ""


def require_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"unknown {kind} {name!r}{suggestion(name, known)}")


def listing(names: Sequence[object], most: int = 20) -> str:
    """The first few names, for a message."""
    shown = ", ".join(str(name)[:40] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
