"""Gymnasium's action spaces and masks, which PettingZoo and Minari share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.errors import InputError


def is_discrete(space: object) -> bool:
    return any(kind.__name__ == "Discrete" for kind in type(space).__mro__)


def action_mask(observation: object, info: object) -> Any:
    """By convention it is in either of them. None if it is in neither."""
    for holder in (observation, info):
        if isinstance(holder, Mapping) and "action_mask" in holder:
            return holder["action_mask"]
    return None


def legal_actions(space: Any, mask: ArrayLike | None) -> list[int]:
    actions = space.start + np.arange(space.n)
    if mask is None:
        return actions.tolist()
    if np.shape(mask) != actions.shape:
        raise InputError(f"an action mask has shape {np.shape(mask)}, but {space} has {space.n} actions")
    return actions[np.asarray(mask, bool)].tolist()


def spelt(legal: Sequence[int], played: int) -> str:
    """A row's legal actions. The one played is among them, since the environment accepted it."""
    return " ".join(map(str, sorted({*legal, played})))
