"""Cells as the columns of a table, in the user's labels and under the names that side tables use."""

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.model.model import Model
from poisonlp.markov.model.rules import move_of, mover_of
from poisonlp.notebook import Columns


def cell_columns(model: Model, numbers: Ints) -> Columns:
    """Where the cells with these numbers on the grid are. A step or a state that never varies is left out."""
    labels = model.labels
    step, state, *actions = np.unravel_index(numbers, model.shape)
    columns: Columns = {}
    if len(labels.steps) > 1:
        columns["step"] = np.array(labels.steps)[step]
    if len(labels.states) > 1:
        columns["state"] = _named(labels.states, state)
    if model.turn_based:
        columns["player"] = _named(labels.players, mover_of(actions))
        columns["action"] = _named(labels.actions[0], move_of(actions))
    elif len(actions) == 1:
        columns["action"] = _named(labels.actions[0], actions[0])
    else:
        for player, names, own in zip(labels.players, labels.actions, actions, strict=True):
            columns[f"action_{player}"] = _named(names, own)
    return columns


def player_columns(model: Model, **values: Floats) -> Columns:
    """Arrays (cells, rewards) as `<name>_<player>`, or as `<name>` alone where there is one player."""
    players = model.labels.players
    if len(players) == 1:
        return {name: array[:, 0] for name, array in values.items()}
    return {
        f"{name}_{players[seat]}": array[:, seat]
        for seat in range(model.reward_columns)
        for name, array in values.items()
    }


def _named(names: tuple[str, ...], places: Ints) -> np.ndarray:
    return np.array(names, dtype=object)[places]
