"""The combinations of options that the mathematics does not cover. Each is refused by name."""

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.errors import InputError
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.model.model import Model
from poisonlp.options.solving import Options

# Two logged rewards sum to zero if they do to within this share of their size.
ZERO_SUM_ROUNDING = 1e-9


def require_supported(goal: Goal, options: Options) -> None:
    model = goal.model
    if goal.zero_sum:
        _require_zero_sum(model)
    elif model.reward_columns != model.cells.players:
        raise InputError("two players with one reward need concept zero-sum")
    if model.discount == 1:
        goal.require_sure_end()


def unbalanced(rewards: Floats) -> Bools:
    """The rows of two rewards that do not sum to zero."""
    return np.abs(rewards[:, 0] + rewards[:, 1]) > ZERO_SUM_ROUNDING * np.abs(rewards[:, 0])


def _require_zero_sum(model: Model) -> None:
    statistics = model.statistics
    if len(model.action_counts) != 2:
        raise InputError(f"concept zero-sum needs two players, not {len(model.action_counts)}")
    if model.reward_columns == 1:
        return
    visited = np.flatnonzero(statistics.counts)
    parts = [(visited, statistics.means[visited])]
    if statistics.samples is not None:
        parts = ((part.entry, part.rewards) for part in statistics.samples)  # type: ignore[assignment]
    for entries, rewards in parts:
        if (bad := unbalanced(rewards)).any():
            first, second = rewards[bad.argmax()]
            cell = model.cell(statistics.number[entries[bad.argmax()]])
            raise InputError(
                f"concept zero-sum needs rewards that sum to zero, but {cell} has {first:g}, {second:g}"
            )
