"""The combinations of options that the mathematics does not cover. Each is refused by name."""

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.checks import is_word
from poisonlp.errors import InputError
from poisonlp.markov.goal.allowed import describe_node
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.model.arrays import PROBABILITY_ROUNDING
from poisonlp.markov.model.model import Model
from poisonlp.options.solving import Options

# Two logged rewards sum to zero if they do to within this share of their size.
ZERO_SUM_ROUNDING = 1e-9
# The rows of a correlated target hold a term for each draw and each action. This many fill about 10 GB.
MOST_TERMS = 25_000_000


def require_supported(goal: Goal, options: Options) -> None:
    model = goal.model
    if goal.zero_sum:
        _require_zero_sum(model)
    elif model.reward_columns != model.cells.players:
        raise InputError("two players with one reward need concept zero-sum")
    if goal.value is not None and not goal.zero_sum:
        raise InputError(
            f"value bounds a zero-sum game's value, so it needs concept zero-sum, not {options['concept']}"
        )
    if goal.mixed:
        _require_mixable(goal, options)
    if is_discrete(options) and (goal.mixed or goal.value is not None):
        given = "reward_values" if limits_values(options) else "cost count"
        raise InputError(f"{given} does not work with {'a mixed target' if goal.mixed else 'value'}")
    if model.discount == 1:
        goal.require_sure_end()
    if limits_values(options) and options["cost"] in ("l2", "linf"):
        raise InputError(f"reward_values works with the costs l1 and count, not {options['cost']}")
    if is_discrete(options) and options["edits"] == "even":
        raise InputError("reward_values and cost count edit the fewest rows, so they take no even edits")


def limits_values(options: Options) -> bool:
    return not is_word(options["reward_values"], "any")


def is_discrete(options: Options) -> bool:
    """Whether the poisoned means, or their cost, come in whole steps."""
    return limits_values(options) or options["cost"] == "count"


def unbalanced(rewards: Floats) -> Bools:
    """The rows of two rewards that do not sum to zero."""
    return np.abs(rewards[:, 0] + rewards[:, 1]) > ZERO_SUM_ROUNDING * np.abs(rewards[:, 0])


def _require_mixable(goal: Goal, options: Options) -> None:
    model, cells = goal.model, goal.model.cells
    if goal.concept in ("dominant", "nash"):
        raise InputError(
            f"concept {goal.concept} needs one action at each node, but the target mixes at "
            f"{describe_node(model, int((goal.allowed_counts > 1).any(axis=0).argmax()))}; "
            "a mixed target needs concept zero-sum, correlated or coarse-correlated"
        )
    refused = {
        "forbid": options["forbid"] is not None,
        "future shared": goal.shared_future,
        "learner pessimistic": model.learner == "pessimistic",
    }
    for name, given in refused.items():
        if given:
            raise InputError(f"{name} does not work with a mixed target")
    if goal.zero_sum:
        _require_product(goal)
        _require_equal_supports(goal)
        _require_no_radii(model)
        return
    terms = cells.sizes[:, cells.node[goal.policy > 0]].sum(axis=1).max()
    if terms > MOST_TERMS:
        raise InputError(
            f"concept {goal.concept} compares each joint action of the target with each of a player's "
            f"actions: {terms:,} pairs here, past the limit of {MOST_TERMS:,}"
        )


def _require_product(goal: Goal) -> None:
    given = goal.allowed.probability
    assert given is not None
    errors = np.abs(given - goal.policy)
    if errors.max() > PROBABILITY_ROUNDING:
        cell = int(errors.argmax())
        raise InputError(
            "concept zero-sum needs players who mix independently, but the probabilities at "
            f"{describe_node(goal.model, goal.model.cells.node[cell])} are not a product: "
            f"{','.join(goal.model.describe(cell).actions)} has {given[cell]:g}, where the players' own "
            f"probabilities give {goal.policy[cell]:g}"
        )


def _require_equal_supports(goal: Goal) -> None:
    first, second = goal.allowed_counts
    if (first != second).any():
        node, players = int((first != second).argmax()), goal.model.labels.players
        raise InputError(
            f"the target cannot be the only equilibrium at {describe_node(goal.model, node)}: player "
            f"{players[0]} uses {first[node]} of its actions and player {players[1]} uses {second[node]}, "
            "but in a zero-sum game's only equilibrium both use equally many"
        )


def _require_no_radii(model: Model) -> None:
    """A cell of which nothing is known has radii too, but the target may never meet it."""
    uncertain = (model.reward_radii(0) > 0) & (model.visits > 0)
    uncertain |= (model.transition_radii > 0) & model.dynamics.explored
    if uncertain.any():
        raise InputError(
            "a mixed zero-sum target needs zero radii, since no exact mixture survives uncertainty, but "
            f"{model.describe(int(uncertain.argmax()))} has a radius; give a radius scale of 0, or learner "
            "maximum-likelihood"
        )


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
