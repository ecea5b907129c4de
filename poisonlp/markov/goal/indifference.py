"""The concept for a mixed target of a zero-sum game.

Against the other's mixture, each supported action earns the node's value, and every other action does worse
by the margin. That makes the target an equilibrium. No linear row can make it the only one, which is left to
`search.uniqueness`.
"""

import numpy as np
from scipy import sparse

from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.goal.mixtures import SIDES, averages, switched
from poisonlp.markov.goal.requirements import ALWAYS, HIGH, LOW, Comparisons, Requirements, start_values


def indifference(goal: Goal) -> Requirements:
    cells, supported = goal.model.cells, goal.allowed.choices
    player, node = np.divmod(cells.menus.owner, cells.nodes)
    first, second = cells.choices(0), cells.choices(1)
    # The first player's departures must stay below L, and the second's above U.
    met_first, met_second = np.flatnonzero(supported[second]), np.flatnonzero(supported[first])
    weights = np.concatenate([goal.marginals[second[met_first]], goal.marginals[first[met_second]]])
    choices = np.concatenate([first[met_first], second[met_second]])
    bounds = np.concatenate([met_first * SIDES + HIGH, met_second * SIDES + LOW])
    reads = sparse.csr_array((weights, (choices, bounds)), (len(supported), len(cells) * SIDES))

    anchors = cells.by_node.argmax(goal.policy)
    likeliest = anchors[node]
    owns = cells.choices_of(0), cells.choices_of(1)
    rival = np.concatenate(
        [switched(goal, each, likeliest[own], np.r_[own]) for each, own in enumerate(owns)]
    )
    # A player's other ties imply that of its likeliest action.
    comparisons = Comparisons(
        reads,
        choice=np.full(len(node), ALWAYS),
        player=player,
        target=likeliest,
        rival=rival,
        share=np.where(supported, 0.0, 1.0),
        against=node * SIDES + np.where(player == 0, LOW, HIGH),
        tie=supported & (rival != likeliest),
    )
    # A player's only supported action has nothing to tie with.
    comparisons = comparisons.where(~supported | (goal.allowed_counts[player, node] > 1))
    # Every supported action earns the value, so one of them defines it, in a far shorter row.
    defining = first == cells.by_node.spread(first[anchors])
    definitions = averages(goal, np.where(defining, goal.marginals[second], 0))
    kept = start_values(goal.model, SIDES, goal.value is not None)
    return Requirements(goal.model, goal.outlooks[0], comparisons, definitions, False, kept)
