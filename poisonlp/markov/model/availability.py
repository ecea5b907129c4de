"""Which nodes exist, and which actions each player has at them."""

from typing import Literal

import numpy as np

from poisonlp.arrays import Bools, Ints
from poisonlp.errors import InputError
from poisonlp.markov.model.cells import Cells, positions
from poisonlp.markov.model.labels import Labels
from poisonlp.markov.model.limits import MAX_CELLS, require_cells, require_grid
from poisonlp.markov.model.rules import STATE, STEP, ActionSets, Rules
from poisonlp.markov.model.statistics import Statistics
from poisonlp.segments import Segments, distinct, union

Available = Literal["all", "seen"] | ActionSets
SPARSE_HINT = "; keep only the actions that were seen at each step and state (available='seen')"


def build_cells(
    statistics: Statistics, labels: Labels, node_keys: Ints, available: Available, turn_based: bool
) -> Cells:
    """In a turn-based game each player's last action is to wait, which all but the mover do."""
    shape, visited = statistics.shape, statistics.visited
    step, state = np.divmod(node_keys, shape[1])
    played_at = positions(node_keys, statistics.node_keys[visited])
    # Each player's choices, as node·size + action.
    menus = []
    for player, size in enumerate(shape[2:]):
        rules = available.columns[player] if isinstance(available, ActionSets) else None
        if available == "seen":
            menus.append(distinct(played_at * size + statistics.actions(player)[visited]))
        elif rules is None:
            require_cells(len(node_keys) * size)
            menus.append(np.arange(len(node_keys) * size))
        else:
            nodes, rows = rules.at_nodes(step, state)
            menus.append(distinct(nodes * size + rules.value[rows]))
    if turn_based:
        movers = _movers(statistics, labels, node_keys, menus if isinstance(available, ActionSets) else [])
    lengths, actions = [], []
    for player, (menu, size) in enumerate(zip(menus, shape[2:], strict=True)):
        waiting = size - 1
        if turn_based:
            menu = menu[(movers[menu // size] == player) & (menu % size != waiting)]
        menu = _without_gaps(menu, len(node_keys), size, waiting if turn_based else 0)
        lengths.append(np.bincount(menu // size))
        actions.append(menu % size)
    require_cells(np.prod(lengths, axis=0, dtype=float).sum())
    return Cells(shape, node_keys, Segments.of_lengths(np.concatenate(lengths)), np.concatenate(actions))


def every_node(shape: tuple[int, ...], available: Available, turn_based: bool) -> Ints:
    """The keys of all steps and states, or of those for which a table gives an action."""
    tables = available.given if isinstance(available, ActionSets) else []
    if not tables:
        require_grid((*shape[:2], max(shape[2:])) if turn_based else shape, MAX_CELLS, SPARSE_HINT)
        return np.arange(shape[0] * shape[1])
    return distinct(np.concatenate([_covered_nodes(rules, shape) for rules in tables]))


def _covered_nodes(rules: Rules, shape: tuple[int, ...]) -> Ints:
    if len(rules.columns) == 2:
        return rules.columns[STEP] * shape[1] + rules.columns[STATE]
    steps, states = (distinct(rules.columns.get(axis, np.arange(shape[axis]))) for axis in (STEP, STATE))
    require_cells(len(steps) * len(states))
    return (steps[:, None] * shape[1] + states).ravel()


def _without_gaps(menu: Ints, nodes: int, size: int, stand_in: int) -> Ints:
    """A player with no action at a node gets one, so that the node keeps a cell."""
    empty = np.ones(nodes, bool)
    empty[menu // size] = False
    return union(menu, np.flatnonzero(empty) * size + stand_in) if empty.any() else menu


def _movers(statistics: Statistics, labels: Labels, node_keys: Ints, listed: list[Ints]) -> Ints:
    """Who moves at each node: the player seen to, there or else in that state, or else listed; -1 if none."""
    shape, visited = statistics.shape, statistics.visited
    at_node = np.full(len(node_keys), -1)
    in_state = np.full(shape[1], -1)
    by_table = np.full(len(node_keys), -1)
    for player, size in enumerate(shape[2:]):
        keys = statistics.node_keys[visited & (statistics.actions(player) < size - 1)]
        nodes = positions(node_keys, keys)
        taken: Bools = at_node[nodes] >= 0
        if taken.any():
            first, second = labels.players[at_node[nodes[taken][0]]], labels.players[player]
            raise InputError(
                f"players {first} and {second} both move at "
                f"{labels.node(*divmod(keys[taken][0], shape[1]))}; "
                "the state must say whose turn it is, so give a state that includes the player's column"
            )
        at_node[nodes], in_state[keys % shape[1]] = player, player
        if listed:
            by_table[listed[player] // size] = player
    elsewhere = in_state[node_keys % shape[1]]
    return np.where(at_node >= 0, at_node, np.where(elsewhere >= 0, elsewhere, by_table))
