"""Which choices a goal allows, on the cells of one model."""

from dataclasses import dataclass
from operator import is_
from typing import Self

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.checks import listing
from poisonlp.errors import InputError
from poisonlp.markov.model.arrays import PROBABILITY_ROUNDING
from poisonlp.markov.model.model import Model
from poisonlp.markov.model.rules import ActionSets, Rules


@dataclass(frozen=True, eq=False)
class Allowed:
    """choices: by choice. probability: by cell, for a target that mixes.

    missed: the nodes that are free because the target's action is not available there.
    """

    choices: Bools
    probability: Floats | None
    missed: Ints

    @classmethod
    def of(cls, model: Model, target: ActionSets, forbidden: ActionSets) -> Self:
        cells = model.cells
        allowed = np.ones(len(cells.action), bool)
        missed = np.zeros(cells.nodes, bool)
        for player, rules in enumerate(target.columns):
            if rules:
                nodes, rows, choices = _covered(model, player, rules)
                available = choices >= 0
                if not available.all():
                    _require_available(
                        model, player, rules, nodes, rows, choices, target.probability is not None
                    )
                    missed[nodes[~available]] = True
                    nodes, choices = nodes[available], choices[available]
                named = np.zeros(len(cells.menus), bool)
                named[player * cells.nodes + nodes] = True
                allowed[cells.menus.spread(named)] = False
                allowed[choices] = True
        for player, rules in enumerate(forbidden.columns):
            if rules:
                _forbid(model, player, rules, allowed)
        probability = None if target.probability is None else _probability(model, target)
        if probability is not None and ((probability == 0) | (probability == 1)).all():
            probability = None
        return cls(allowed, probability, missed.nonzero()[0])


def _forbid(model: Model, player: int, rules: Rules, allowed: Bools) -> None:
    """Strike these actions from the allowed choices, in place."""
    cells = model.cells
    nodes, rows, choices = _covered(model, player, rules)
    allowed[choices[choices >= 0]] = False
    emptied = ~cells.menus.max(allowed)[player * cells.nodes + nodes] & (choices >= 0)
    if emptied.any():
        last = np.flatnonzero(emptied & (nodes == nodes[emptied][0]))[-1]
        raise InputError(
            f"{rules.place(rows[last])}: this leaves player {model.labels.players[player]} "
            f"no allowed action at {describe_node(model, nodes[last])}"
        )


def playable_rows(model: Model, target: ActionSets) -> ActionSets:
    """The pure target without its rows that are available nowhere; itself if it has none."""
    columns = list(target.columns)
    for player, rules in enumerate(target.columns):
        if rules and target.probability is None:
            _, rows, choices = _covered(model, player, rules)
            unplayable = np.bincount(rows, minlength=len(rules)) > 0
            unplayable[rows[choices >= 0]] = False
            columns[player] = rules[~unplayable] if unplayable.any() else rules
    return target if all(map(is_, columns, target.columns)) else ActionSets(tuple(columns))


def describe_node(model: Model, node: int) -> str:
    return model.labels.node(model.cells.step[node], model.cells.state[node])


def _covered(model: Model, player: int, rules: Rules) -> tuple[Ints, Ints, Ints]:
    """Each node at which a row tells the player something, that row, and its choice there or -1."""
    cells = model.cells
    nodes, rows = rules.at_nodes(cells.step, cells.state)
    alone = cells.sizes[player] == 1
    if alone.any():
        # Nothing is decided in a state that was never left, or by a player who waits.
        idle = alone & ~model.dynamics.left
        if model.turn_based:
            idle |= cells.action[cells.first_choice[player]] == model.action_counts[player] - 1
        nodes, rows = nodes[~idle[nodes]], rows[~idle[nodes]]
    return nodes, rows, cells.find_choices(player, nodes, rules.value[rows])


def _require_available(
    model: Model, player: int, rules: Rules, nodes: Ints, rows: Ints, choices: Ints, everywhere: bool
) -> None:
    """A row that covers many nodes applies wherever it can, unless it must apply `everywhere`."""
    refused = choices < 0
    if not everywhere:
        refused &= np.bincount(rows, ~refused)[rows] == 0
    if refused.any():
        pair = np.flatnonzero(refused)[rows[refused].argmin()]
        cells, names = model.cells, model.labels.actions[player]
        first = cells.first_choice[player, nodes[pair]]
        menu = [names[action] for action in cells.action[first : first + cells.sizes[player, nodes[pair]]]]
        reason = "" if model.learner == "any" else "; this learner chooses only among the actions that it saw"
        raise InputError(
            f"{rules.place(rows[pair])}: action {names[rules.value[rows[pair]]]} is not available at "
            f"{describe_node(model, nodes[pair])}, where player {model.labels.players[player]} has only "
            f"{listing(menu)}{reason}"
        )


def _probability(model: Model, target: ActionSets) -> Floats:
    """By cell. A node with one cell needs no row."""
    cells, columns = model.cells, [rules for rules in target.columns if rules is not None]
    assert target.probability is not None
    nodes, rows = columns[0].at_nodes(cells.step, cells.state)
    played = cells.by_node.first[nodes]
    for player, rules in enumerate(columns):
        choices = cells.find_choices(player, nodes, rules.value[rows])
        places = np.maximum(choices - cells.first_choice[player, nodes], 0)
        played = played + places * cells.strides[player, nodes]
    probability = np.bincount(played, target.probability[rows], len(cells))
    probability[cells.by_node.first[cells.by_node.lengths == 1]] = 1
    sums = cells.by_node.sum(probability)
    wrong = np.abs(sums - 1) > PROBABILITY_ROUNDING
    if wrong.any():
        node = wrong.argmax()
        place = columns[0].place(rows[nodes == node][0]) if sums[node] else columns[0].source
        raise InputError(
            f"{place}: the probabilities at {describe_node(model, node)} sum to {sums[node]:g}, not 1"
        )
    return probability / cells.by_node.spread(sums)
