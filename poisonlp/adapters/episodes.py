"""Episodes that were recorded elsewhere, as a wide dataframe."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from poisonlp.checks import floats
from poisonlp.data.labels import label
from poisonlp.data.table import column_text
from poisonlp.errors import InputError


def from_episodes(
    *,
    actions: Iterable[ArrayLike],
    rewards: Iterable[ArrayLike],
    states: Iterable[ArrayLike] | None = None,
    terminated: ArrayLike | None = None,
    players: Sequence[str] | None = None,
) -> pl.DataFrame:
    """Each argument has one entry for each episode, and episodes may differ in length.

    An episode of T steps has actions and rewards of shape (T,) or (T, n), and T or T + 1 states; a state
    may be a vector. `terminated` says whether each episode ended, or was only cut short.
    """
    moves, payments = _episodes("actions", actions), _episodes("rewards", rewards)
    lengths = np.array([len(episode) for episode in moves])
    if [len(episode) for episode in payments] != lengths.tolist():
        raise InputError("actions and rewards must have the same episodes, of the same lengths")
    ends = lengths.cumsum()
    rows = np.arange(ends[-1])
    episode = np.repeat(np.arange(len(lengths)), lengths)
    columns: dict[str, Any] = {"episode": episode, "step": rows - (ends - lengths)[episode]}
    if states is not None:
        visits = _episodes("states", states)
        extra = len(visits[0]) - lengths[0]
        if extra not in (0, 1) or [len(visit) - extra for visit in visits] != lengths.tolist():
            raise InputError("states must have T entries in every episode of T steps, or T + 1 in every one")
        labels = labels_of(np.concatenate(visits))
        columns["state"] = labels[rows + extra * episode]
        if extra:
            columns["next_state"] = labels[rows + episode + 1]
    joint, paid = (np.concatenate(arrays).reshape(len(rows), -1) for arrays in (moves, payments))
    names = list(range(1, joint.shape[1] + 1) if players is None else players)
    zero_sum = len(names) == 2 and paid.shape[1] == 1
    if joint.shape[1] != len(names) or not (paid.shape[1] == len(names) or zero_sum):
        raise InputError(
            f"{joint.shape[1]} actions and {paid.shape[1]} rewards a step do not fit {len(names)} players"
        )
    for role, values in (("action", joint), ("reward", floats("rewards", paid))):
        columns |= {f"{role}_{name}": column for name, column in zip(names, values.T, strict=False)}
    if terminated is not None:
        if np.shape(terminated) != lengths.shape:
            raise InputError(f"terminated must have one flag for each of the {len(lengths)} episodes")
        columns["terminated"] = np.asarray(terminated, bool)[episode] & (rows + 1 == ends[episode])
    return pl.DataFrame(columns)


def _episodes(name: str, episodes: Iterable[ArrayLike]) -> list[np.ndarray]:
    try:
        arrays = [np.asarray(episode) for episode in episodes]
    except ValueError as error:
        raise InputError(f"{name}: every step of an episode must have the same shape") from error
    alike = all(array.ndim and len(array) and array.shape[1:] == arrays[0].shape[1:] for array in arrays)
    if not (arrays and alike):
        raise InputError(f"{name} must hold episodes, each an array of one or more steps of one shape")
    return arrays


def labels_of(values: np.ndarray) -> pl.Series:
    """One for each entry of the first axis."""
    if values.dtype.kind not in "biuf":
        return pl.Series([None if value is None else label(value) for value in values], dtype=pl.String)
    if values.ndim == 1:
        return pl.Series(values)
    return column_text(pl.Series(values.reshape(len(values), -1)))
