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
    if limits_values(options) and options["cost"] in ("l2", "linf"):
        raise InputError(f"reward_values works with the costs l1 and count, not {options['cost']}")
    if is_discrete(options) and options["edits"] == "even":
        raise InputError("reward_values and cost count edit the fewest rows, so they take no even edits")


def limits_values(options: Options) -> bool:
    return not (isinstance(options["reward_values"], str) and options["reward_values"] == "any")


def is_discrete(options: Options) -> bool:
    """Whether the poisoned means, or their cost, come in whole steps."""
    return limits_values(options) or options["cost"] == "count"


def unbalanced(rewards: Floats) -> Bools:
    """The rows of two rewards that do not sum to zero."""
    return np.abs(rewards[:, 0] + rewards[:, 1]) > ZERO_SUM_ROUNDING * np.abs(rewards[:, 0])


def _require_zero_sum(model: Model) -> None:
    statistics = model.statistics
    if len(model.action_counts) != 2:
        raise InputError(f"concept zero-sum needs two players, not {len(model.action_counts)}")
    if model.reward_columns == 1:
        return
    for entries, rewards in statistics.rows():
        if (bad := unbalanced(rewards)).any():
            first, second = rewards[bad.argmax()]
            cell = model.cell(statistics.number[entries[bad.argmax()]])
            raise InputError(
                f"concept zero-sum needs rewards that sum to zero, but {cell} has {first:g}, {second:g}"
            )
