"""Steps of play, from any kind of environment, to a dataframe."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from poisonlp.adapters.spaces import spelt
from poisonlp.checks import require_whole
from poisonlp.data.turns import WAIT
from poisonlp.errors import InputError

MAX_STEPS = 100_000


class Move(NamedTuple):
    action: int
    legal: Sequence[int]


class Step(NamedTuple):
    """moves: of the players who move. rewards: of every player. The states are None if there is only one."""

    state: str | None
    moves: Mapping[str, Move]
    rewards: Sequence[float]
    next_state: str | None
    terminated: bool


def record(
    play: Callable[[int], Iterator[Step]],
    players: Sequence[str],
    episodes: int,
    steps: int | None,
    *,
    turn_based: bool = False,
) -> pl.DataFrame:
    """`play(episode)` gives the steps of a new episode, until it ends. `steps` cuts it short."""
    require_whole("episodes", episodes, least=1)
    if steps is not None:
        require_whole("steps", steps, least=1)
    played: list[Step] = []
    numbers: list[tuple[int, int]] = []
    for episode in range(episodes):
        own = list(islice(play(episode), steps or MAX_STEPS + 1))
        if steps is None and len(own) > MAX_STEPS:
            raise InputError(f"an episode is still running after {MAX_STEPS:,} steps; give `steps`")
        played += own
        numbers += ((episode, step) for step in range(len(own)))
    if not played:
        raise InputError("every episode ended before anyone moved")

    states = {"state": [step.state for step in played]}
    next_states = {"next_state": [step.next_state for step in played]}
    rewards = {
        f"reward_{player}": [float(step.rewards[seat]) for step in played]
        for seat, player in enumerate(players)
    }
    terminated = {"terminated": [bool(step.terminated) for step in played]}
    if turn_based:
        actions, legal = _turns(played)
        columns = [states, actions, rewards, next_states, terminated, legal]
    else:
        actions, legal = _joint_actions(played, players)
        columns = [states, next_states, actions, rewards, terminated, legal]
    frame = pl.DataFrame(numbers, ["episode", "step"], orient="row")
    frame = pl.concat([frame, *map(pl.DataFrame, columns)], how="horizontal")
    return frame.drop("state", "next_state") if played[0].state is None else frame


def _turns(played: Sequence[Step]) -> tuple[dict[str, list], dict[str, list]]:
    movers = [player for step in played for player in step.moves]
    moves = [move for step in played for move in step.moves.values()]
    actions, legal = _columns(moves)
    return {"player": movers, "action": actions}, {"legal_actions": legal}


def _joint_actions(played: Sequence[Step], players: Sequence[str]) -> tuple[dict[str, list], dict[str, list]]:
    actions, legal = {}, {}
    for player in players:
        name = "legal_actions" if len(players) == 1 else f"legal_actions_{player}"
        actions[f"action_{player}"], legal[name] = _columns([step.moves.get(player) for step in played])
    return actions, legal


def _columns(moves: Sequence[Move | None]) -> tuple[list[int] | list[str], list[str]]:
    """The actions, and the legal ones. None stands for a player who had no move."""
    legal = [spelt(move.legal, move.action) if move else WAIT for move in moves]
    if None in moves:
        return [str(move.action) if move else WAIT for move in moves], legal
    return [move.action for move in moves if move], legal
