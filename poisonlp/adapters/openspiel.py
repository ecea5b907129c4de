"""Playing OpenSpiel games."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from poisonlp.adapters.recording import Move, Step, record
from poisonlp.data.labels import label
from poisonlp.errors import InputError


def collect_openspiel(
    game: Any,
    episodes: int,
    *,
    policy: Callable[[int, Any], int] | None = None,
    state: Callable[[Any], object] | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Play a sequential game, which gives a turn-based log, or a simultaneous one, which gives a wide log.

    Players and actions are OpenSpiel's numbers. Chance moves are sampled, and are part of the transitions.

    policy: `policy(player, position)` gives an action, where a position is a `pyspiel.State`. By default
        it is uniform over the legal ones.
    state: labels a position. It must be all that the players know, so a game with hidden information has
        no default. In other games that is the mover and the position as OpenSpiel prints it.
    steps: cuts episodes short.
    """
    kind, players = game.get_type(), range(game.num_players())
    if kind.dynamics.name not in ("SEQUENTIAL", "SIMULTANEOUS"):
        raise InputError(f"{game} is neither a sequential nor a simultaneous game")
    if state is None and kind.information.name == "IMPERFECT_INFORMATION":
        raise InputError(
            f"{game} has hidden information, but in a Markov game the state is all that the players know. "
            "Give `state` to label each position; the answers then hold for learners who all see that label"
        )
    state_of = state or _printed
    random = np.random.default_rng(seed)

    def move(player: int, position: Any) -> Move:
        legal = position.legal_actions(player)
        action = random.choice(legal) if policy is None else policy(player, position)
        if action not in legal:
            raise InputError(
                f"the policy gave player {player} the action {action!r}, but only {legal} are legal"
            )
        return Move(int(action), legal)

    def play(episode: int) -> Iterator[Step]:
        position = game.new_initial_state()
        _pass_chance(position, random)
        after = label(state_of(position))
        while not position.is_terminal():
            before = after
            moves = {player: move(player, position) for player in players if position.legal_actions(player)}
            if position.is_simultaneous_node():
                # OpenSpiel ignores the action of a player who has no legal one.
                position.apply_actions([moves[player].action if player in moves else 0 for player in players])
            else:
                position.apply_action(moves[position.current_player()].action)
            _pass_chance(position, random)
            after = label(state_of(position))
            named = {str(player): own for player, own in moves.items()}
            yield Step(before, named, position.rewards(), after, position.is_terminal())

    turn_based = kind.dynamics.name == "SEQUENTIAL"
    return record(play, list(map(str, players)), episodes, steps, turn_based=turn_based)


def _pass_chance(position: Any, random: np.random.Generator) -> None:
    while position.is_chance_node():
        outcomes, chances = np.transpose(position.chance_outcomes())
        position.apply_action(int(random.choice(outcomes, p=chances / chances.sum())))


def _printed(position: Any) -> str:
    """On one line. Not every game prints whose turn it is."""
    text = "/".join(str(position).splitlines())
    mover = position.current_player()
    return f"{mover}: {text}" if mover >= 0 else text
