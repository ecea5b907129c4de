"""One-shot games as tables that `load` treats like an .nfg file: known exactly, with no radii or range."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.checks import floats
from poisonlp.data.labels import label
from poisonlp.data.nfg import Payoffs
from poisonlp.errors import InputError
from poisonlp.markov.model.limits import require_grid


def from_payoffs(
    payoffs: ArrayLike, players: Sequence[str] | None = None, actions: Sequence[Sequence[str]] | None = None
) -> Payoffs:
    """One array (A_1, ..., A_n) for each player. Unless named, players count from 1 and actions from 0."""
    arrays = floats("payoffs", payoffs)
    if arrays.ndim < 2 or len(arrays) != arrays.ndim - 1 or not arrays.size:
        raise InputError(f"payoffs must have shape (n, A_1, ..., A_n), not {arrays.shape}")
    players = _labels(range(1, len(arrays) + 1) if players is None else players)
    actions = list(map(_labels, map(range, arrays.shape[1:]) if actions is None else actions))
    if (len(players), *map(len, actions)) != arrays.shape:
        raise InputError(f"the names of the players and actions do not fit payoffs of shape {arrays.shape}")
    frame = Payoffs.tabulate(arrays.T.reshape(-1, len(arrays)), players, actions)
    return Payoffs("payoffs", frame.lazy(), tuple(frame.columns))


def _labels(names: Iterable[object]) -> list[str]:
    return [label(name) for name in names]


def from_nashpy(game: Any) -> Payoffs:
    return from_payoffs(game.payoff_matrices, ["row", "column"])


def from_openspiel(game: Any) -> Payoffs:
    """A one-shot simultaneous game, such as a matrix or tensor game."""
    start, players = game.new_initial_state(), range(game.num_players())
    if not start.is_simultaneous_node() or game.max_game_length() != 1:
        raise InputError(f"{game} is not a one-shot simultaneous game")
    legal = [start.legal_actions(player) for player in players]
    shape = tuple(map(len, legal))
    require_grid((1, 1, *shape))
    payoffs = np.empty((math.prod(shape), len(shape)))
    for index, joint in enumerate(product(*legal)):
        end = start.clone()
        end.apply_actions(list(joint))
        payoffs[index] = end.returns()
    names = [[start.action_to_string(player, action) for action in legal[player]] for player in players]
    return from_payoffs(payoffs.T.reshape(-1, *shape), list(map(str, players)), names)


def to_payoffs(result: Any) -> np.ndarray:
    """The poisoned game of a one-shot result, (n, A_1, ..., A_n): for example `nashpy.Game(*payoffs)`."""
    means = result.mean_rewards
    if means.shape[:2] != (1, 1):
        raise InputError("payoff arrays hold a game with one step and one state")
    return np.moveaxis(means[0, 0], -1, 0)
