"""The keywords that `solve`, `check`, `verify` and `compile` share."""

from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Self

from numpy.typing import ArrayLike

from poisonlp.errors import InputError, require_choice
from poisonlp.markov.validation import number

DEFAULT_GAP = 1e-6
CHOICES = {
    "intervals": ("clipped", "unclipped"),
    "concept": ("dominant", "nash", "zero-sum"),
    "future": ("separate", "shared"),
    "cost": ("l1", "l2", "linf"),
    "edits": ("fewest", "even"),
}


@dataclass(frozen=True, eq=False)
class Options:
    """Which program is posed, what the attacker may do, and how long to search.

    margin: the dominance gap; by default 1% of the (narrowest) reward range.
    weights, locked: broadcast to the model's rewards. A weight multiplies the cost of a cell's edits.
    locked_rows: (plays,) or (plays, n), aligned with the model's samples.
    max_change: a cap on the change to any one reward.
    gap, time_limit: when to stop. Giving either lets a large clipped problem search until it is met.
    threads: how many players are solved at once; by default one for each core.
    """

    margin: float | None = None
    intervals: str = "clipped"
    concept: str = "dominant"
    future: str = "separate"
    cost: str = "l1"
    edits: str = "fewest"
    weights: ArrayLike | None = None
    locked: ArrayLike | None = None
    locked_rows: ArrayLike | None = None
    max_change: float | None = None
    solver: str = "auto"
    gap: float | None = None
    time_limit: float | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            require_choice(name, getattr(self, name), choices)
        for name in ("margin", "time_limit", "threads"):
            if getattr(self, name) is not None:
                number(name, getattr(self, name), above=0)
        for name in ("gap", "max_change"):
            if getattr(self, name) is not None:
                number(name, getattr(self, name), least=0)
        if self.cost != "l1":
            # No other spread attains these norms' minimum.
            object.__setattr__(self, "edits", "even")

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        for name in keywords.keys() - _NAMES:
            hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(name, _NAMES, 1))
            raise InputError(f"unknown option {name!r}{hint}")
        return cls(**{name: value for name, value in keywords.items() if value is not None})

    @property
    def relative_gap(self) -> float:
        return DEFAULT_GAP if self.gap is None else self.gap

    @property
    def persistent(self) -> bool:
        """Whether the caller asked for more than the default effort."""
        return self.gap is not None or self.time_limit is not None

    @property
    def restricted(self) -> bool:
        """Whether the attacker is held to less than the whole range."""
        return not (self.locked is None and self.locked_rows is None and self.max_change is None)


_NAMES = frozenset(field.name for field in fields(Options))
