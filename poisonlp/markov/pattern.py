"""What a problem's index arrays depend on, so that small games share them from call to call."""

import math
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import NamedTuple, TypeVar

import numpy as np

from poisonlp.arrays import Bools, Ints

Built = TypeVar("Built")
REMEMBERED_CELLS = 2_000


class Pattern(NamedTuple):
    """Hashable, and free of rewards, counts and radii. shape: (H, S, A_1, ..., A_n)."""

    shape: tuple[int, ...]
    concept: str
    discounted: bool
    target_bytes: bytes
    active_bytes: bytes

    @property
    def target(self) -> Ints:
        """(H·S, n)."""
        return np.frombuffer(self.target_bytes, np.int64).reshape(-1, len(self.shape) - 2)

    @property
    def active(self) -> Bools:
        """(H·S,)."""
        return np.frombuffer(self.active_bytes, bool)


def remembered(build: Callable[..., Built]) -> Callable[..., Built]:
    """Cache a function of a pattern, for games so small that building indices would be most of the work."""
    cached = lru_cache(maxsize=256)(build)

    @wraps(build)
    def lookup(pattern: Pattern, *arguments: int) -> Built:
        return (cached if math.prod(pattern.shape) <= REMEMBERED_CELLS else build)(pattern, *arguments)

    return lookup
