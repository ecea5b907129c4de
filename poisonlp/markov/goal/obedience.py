"""The correlated concepts: a device draws a joint action from the target, and advises each player of its own.

For `correlated`, obeying each piece of advice beats every other action. For `coarse-correlated`, obeying all
advice beats every fixed action, on average over the draws in which the two differ.
"""

import numpy as np
from scipy import sparse

from poisonlp.arrays import Ints
from poisonlp.markov.goal.allowed import describe_node
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.goal.mixtures import SIDES, averages, switched
from poisonlp.markov.goal.requirements import ALWAYS, HIGH, LOW, NONE, Comparisons, Requirements
from poisonlp.segments import Segments, ranges

# Two conditional probabilities this close differ only by rounding.
_SAME_BELIEF = 1e-12


def obedience(goal: Goal, player: int) -> Requirements:
    model, cells = goal.model, goal.model.cells
    drawn = np.flatnonzero(goal.policy)
    nodes = cells.node[drawn]
    sizes = cells.sizes[player, nodes]
    # One term for each draw, and each action that could be played instead.
    instead = ranges(cells.first_choice[player, nodes], sizes)
    advised, drawn = cells.choices(player, drawn).repeat(sizes), drawn.repeat(sizes)
    departs = instead != advised
    drawn, advised, instead = drawn[departs], advised[departs], instead[departs]
    keys = advised * len(cells.action) + instead if goal.concept == "correlated" else instead
    order = keys.argsort(kind="stable")
    drawn, by_row = drawn[order], Segments.of_equal(keys[order])
    rival = switched(goal, player, drawn, instead[order])

    count, chances = len(by_row), goal.policy[drawn]
    weights = chances / by_row.spread(by_row.sum(chances))
    bounds = np.concatenate([drawn * SIDES + LOW, rival * SIDES + HIGH])
    reads = sparse.csr_array(
        (np.tile(weights, 2), (np.tile(by_row.owner, 2), bounds)), (count, len(cells) * SIDES)
    )
    likeliest = by_row.argmax(chances)
    comparisons = Comparisons(
        reads,
        choice=np.full(count, ALWAYS),
        player=np.full(count, player),
        target=drawn[likeliest],
        rival=rival[likeliest],
        share=np.ones(count),
        against=np.full(count, NONE),
        tie=np.zeros(count, bool),
    )
    # No step comes before the first, so nothing reads its values.
    definitions = averages(goal, goal.policy, cells.step_nodes[1] if model.discount is None else 0)
    return Requirements(model, goal.outlooks[0], comparisons, definitions, False, np.zeros(0, np.int64))


def uninformative_advice(goal: Goal, player: int) -> str | None:
    """Why no rewards at all make the player obey, if two pieces of advice leave it the same beliefs.

    Then each would have to beat the other. The coarse concept fails only if all its advice is alike.
    """
    cells = goal.model.cells
    for nodes, table in cells.tables(player, np.flatnonzero(goal.allowed_counts[player] > 1)):
        chances = goal.policy[table]
        totals = chances.sum(axis=2, keepdims=True)
        beliefs, advised = chances / np.where(totals > 0, totals, 1), totals[:, :, 0] > 0
        for action in range(table.shape[1] - 1):
            later = advised[:, action + 1 :]
            distances = np.abs(beliefs[:, action + 1 :] - beliefs[:, [action]]).max(axis=2)
            alike = (distances <= _SAME_BELIEF) & later & advised[:, [action]]
            if goal.concept == "coarse-correlated":
                alike &= (alike.sum(axis=1) + 1 == advised.sum(axis=1))[:, None]
            if alike.any():
                place, other = np.argwhere(alike)[0]
                pair = cells.first_choice[player, nodes[place]] + np.array([action, action + 1 + other])
                return _no_reason_to_obey(goal, player, nodes[place], pair)
    return None


def _no_reason_to_obey(goal: Goal, player: int, node: int, pair: Ints) -> str:
    model = goal.model
    one, other = (model.labels.actions[player][action] for action in model.cells.action[pair])
    return (
        f"at {describe_node(model, node)}, player {model.labels.players[player]} expects the same of the "
        f"others whether it is advised {one} or {other}, so no rewards make each strictly best; "
        "players who mix independently never work under this concept"
    )
