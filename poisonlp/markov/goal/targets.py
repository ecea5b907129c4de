"""A caller's target or forbidden actions, in any of their forms, as sets of actions."""

from numbers import Real
from typing import Any

import numpy as np

from poisonlp.arrays import Ints
from poisonlp.checks import floats, listing, require_all
from poisonlp.errors import InputError
from poisonlp.markov.model.arrays import read_mask
from poisonlp.markov.model.labels import Labels
from poisonlp.markov.model.rules import STATE, STEP, ActionSets, Rules
from poisonlp.options.solving import Array

FREE = "*"
Target = ActionSets | Array | str | int | None
"""Labels or numbers, shaped (n,), (S, n) or (H, S, n), where "*" or -1 leaves a player free. Or the
probability of each joint action, shaped like the counts. Or what `load` read from a table."""


def read_target(labels: Labels, target: Target) -> ActionSets:
    shape, players = labels.shape, len(labels.players)
    if isinstance(target, ActionSets):
        return target
    if target is None:
        return ActionSets((None,) * players)
    shapes = (*shape[:2], players), (shape[1], players), (players,)
    try:
        given = np.atleast_1d(target)
    except ValueError as error:
        raise InputError(f"target must have shape {shapes[2]} or {shapes[0]}") from error
    if given.shape == shape and given.shape != shapes[0]:
        return _read_probabilities(given)
    if given.shape not in shapes:
        raise InputError(
            f"target must name one action for each of the {players} players "
            f"({', '.join(labels.players)}) or have shape {shapes[0]}, not {given.shape}"
        )
    if given.dtype.kind in "iuf":
        good = (given >= -1) & (given < shape[2:]) & (given == given // 1)
        require_all("target", good, given, f"an action's number, below {shape[2:]}")
        numbers = given.astype(np.int64)
    else:
        by_player = [_numbers(labels, player, given[..., player]) for player in range(players)]
        numbers = np.stack(by_player, axis=-1)
    return ActionSets(tuple(_rules(numbers[..., player]) for player in range(players)))


def _rules(actions: Ints) -> Rules:
    """One player's actions, shaped (), (S,) or (H, S), where -1 is free."""
    named = actions >= 0
    axes = (STEP, STATE)[2 - actions.ndim :]
    places = named.nonzero() if axes else ()
    return Rules(dict(zip(axes, places, strict=True)), actions[named], "target")


def _numbers(labels: Labels, player: int, names: np.ndarray) -> Ints:
    number_of = {FREE: -1} | {name: number for number, name in enumerate(labels.actions[player])}
    distinct, places = np.unique(names.astype(str), return_inverse=True)
    unknown = [name for name in distinct.tolist() if name not in number_of]
    if unknown:
        raise InputError(
            f"target: player {labels.players[player]} has no action {unknown[0]!r}; "
            f"it has {listing(labels.actions[player])}"
        )
    return np.array([number_of[name] for name in distinct.tolist()])[places].reshape(names.shape)


def _read_probabilities(given: np.ndarray) -> ActionSets:
    probability = floats("target", given)
    require_all("target", (probability >= 0) & (probability < np.inf), probability, "a probability")
    step, state, *actions = probability.nonzero()
    columns = tuple(Rules({STEP: step, STATE: state}, action, "target") for action in actions)
    return ActionSets(columns, probability[probability > 0])


def read_forbidden(labels: Labels, forbid: Any) -> ActionSets:
    """Labels or numbers, which bind every player who has such an action; or flags, for one player."""
    players = len(labels.players)
    if isinstance(forbid, ActionSets):
        return forbid
    if forbid is None:
        return ActionSets((None,) * players)
    if np.asarray(forbid).dtype == bool:
        if players > 1:
            raise InputError("forbid: an array of flags serves one player; for several, give `load` a table")
        return read_mask("forbid", forbid, labels.shape)
    found: list[list[int]] = [[] for _ in range(players)]
    for action in np.array(forbid, object).ravel().tolist():
        numbers = [_number_of(action, names) for names in labels.actions]
        for own, number in zip(found, numbers, strict=True):
            if number >= 0:
                own.append(number)
        if max(numbers) < 0:
            known = list(dict.fromkeys(name for names in labels.actions for name in names))
            raise InputError(f"forbid: there is no action {action!r}; the actions are {listing(known)}")
    return ActionSets(tuple(Rules({}, np.array(own, np.int64), "forbid") for own in found))


def _number_of(action: Any, names: tuple[str, ...]) -> int:
    """An action's position, given that or its label; -1 if the player has no such action."""
    known = range(len(names)) if isinstance(action, Real) else names
    return known.index(action) if action in known else -1
