"""Turn-based logs, where a row is one move: who the players are, and whose rewards the columns hold."""

from collections.abc import Sequence

import numpy as np

from poisonlp.arrays import Ints
from poisonlp.checks import listing
from poisonlp.data.labels import identity
from poisonlp.data.layout import Layout, suffix
from poisonlp.data.table import fold
from poisonlp.data.values import all_numbers
from poisonlp.errors import InputError
from poisonlp.options.reading import Reading

WAIT = "(waits)"
"""The one action of a player whose turn it is not."""


class Openings:
    """Who is seen to open a game: at its first step, or in a state that no move leads to."""

    def __init__(self, states: int, players: int) -> None:
        self._opens = np.zeros(players, bool)
        self._moves = np.zeros((states, players), bool)
        self._entered = np.zeros(states, bool)

    def add_first_moves(self, movers: Ints) -> None:
        self._opens[movers] = True

    def add_transitions(self, states: Ints, movers: Ints, entered: Ints) -> None:
        self._moves[states, movers] = True
        self._entered[entered] = True

    @property
    def seats(self) -> list[int]:
        return np.flatnonzero(self._opens | self._moves[~self._entered].any(axis=0)).tolist()


def seating(name: str, players: Sequence[str], rewards: Sequence[str]) -> tuple[str, ...]:
    """The players in the order of their rewards. Those whom no column is named for keep their own order."""
    if len(rewards) not in (0, 1, len(players)):
        raise InputError(
            f"{name}: the players who move are {listing(players)}, but the rewards are {listing(rewards)}; "
            "give --rewards, with one column for each player"
        )
    seated: list[str | None] = [_owner(column, players) for column in rewards]
    seated += [None] * (len(players) - len(rewards))
    others = (player for player in players if player not in seated)
    return tuple(player or next(others) for player in seated)


def _owner(column: str, players: Sequence[str]) -> str | None:
    named = suffix(column)
    if named in players:
        return named
    return next((player for player in players if fold(identity(player)) == fold(named)), None)


def check_rewards(
    name: str, layout: Layout, reading: Reading, players: Sequence[str], openings: Openings, *, zero_sum: bool
) -> None:
    """Refuse reward columns that could be given to the wrong player."""
    unowned = [column for column in layout.rewards if not _owner(column, players)]
    if unowned and suffix(unowned[0]) and not reading["rewards"]:
        raise InputError(
            f"{name}: column {unowned[0]} is named for none of the players {listing(players)}; "
            "give --rewards, in that order"
        )
    if len(layout.rewards) == len(players):
        return
    [column] = layout.rewards
    if not (zero_sum and len(players) == 2):
        raise InputError(
            f"{name}: the players {listing(players)} each need a column reward_<player>; "
            f"{column} alone serves only two, under --concept zero-sum"
        )
    if unowned and not all_numbers(players) and openings.seats == [1]:
        first, opener = players
        raise InputError(
            f"{name}: whose reward is column {column}? {first} is first by label, but {opener} always opens; "
            f"name it reward_{opener} or reward_{first}, for the player who maximises it"
        )


def describe(rewards: Sequence[str], players: Sequence[str]) -> str:
    note = f"the players take turns, and the action of all but the mover is {WAIT}"
    if (len(rewards), len(players)) == (1, 2):
        return f"{note}; player {players[0]} maximises {rewards[0]}, and player {players[1]} minimises it"
    return note
