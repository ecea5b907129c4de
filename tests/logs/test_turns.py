import numpy as np
import polars as pl
import pytest

from poisonlp import InputError, read_log
from poisonlp.data import rows, table
from poisonlp.data.plays import End
from poisonlp.data.turns import WAIT

GAMES = pl.DataFrame(
    [
        (1, 0, "open", "X", "a", 0, 0, "left", False),
        (1, 1, "left", "O", "c", -1, 1, "won", True),
        (2, 0, "open", "X", "b", 0, 0, "right", False),
        (2, 1, "right", "O", "d", 0, 0, "last", False),
        (2, 2, "last", "X", "a", 1, -1, "won", True),
    ],
    ["episode", "step", "state", "player", "action", "reward_X", "reward_O", "next_state", "terminated"],
    orient="row",
)
MOVES = [
    ("open", "a", WAIT, 0, 0, "left"),
    ("left", WAIT, "c", -1, 1, "END"),
    ("open", "b", WAIT, 0, 0, "right"),
    ("right", WAIT, "d", 0, 0, "last"),
    ("last", "a", WAIT, 1, -1, "END"),
]
LONE = GAMES.drop("reward_O").rename({"reward_X": "reward"})
SHAPES = [[], ["step"], ["episode"], ["episode", "step"], ["episode", "step", "next_state"]]


def moves(log):
    """By row of the table: the state, each player's action, the rewards and what followed."""
    found, names = {}, log.names
    for plays in log.parts:
        actions = np.transpose(np.unravel_index(plays.joint, list(map(len, names.actions))))
        for play, [row] in enumerate(plays.rows):
            played = (labels[action] for labels, action in zip(names.actions, actions[play], strict=True))
            after = "END" if plays.ends[play] == End.TERMINATED else names.states[plays.following[play]]
            found[row] = (names.states[plays.states[play]], *played, *plays.rewards[play], after)
    return dict(sorted(found.items()))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dropped", SHAPES)
def test_a_move_is_a_play_in_which_the_others_wait(monkeypatch, dropped, stream):
    monkeypatch.setattr(table, "BATCH_ROWS", 2)
    monkeypatch.setattr(rows, "PART_ROWS", 2)
    log = read_log(GAMES.drop(dropped), turn_based=True, stream=stream)
    assert (log.names.players, log.names.actions) == (("X", "O"), (("a", "b", WAIT), ("c", "d", WAIT)))
    assert list(moves(log).values()) == MOVES
    assert {plays.joint.dtype for plays in log.parts} == {np.dtype(np.int32)}
    assert "take turns" in log.notes[0]
    assert not log.warnings


def test_rows_in_any_order_with_locks():
    log = read_log(GAMES.with_columns(keep=pl.col("step") == 2).reverse(), turn_based=True, lock_rows="keep")
    assert list(moves(log).values()) == MOVES[::-1]
    assert next(iter(log.parts)).locked.tolist() == [[True], [False], [False], [False], [False]]


def test_skipped_and_filtered_rows():
    assert list(moves(read_log(GAMES, turn_based=True, skip_actions="d"))) == [0, 1, 2, 4]
    assert list(moves(read_log(GAMES, turn_based=True, where="episode=2"))) == [2, 3, 4]


@pytest.mark.parametrize(
    ("names", "options", "players"),
    [
        ({"reward_X": "x", "reward_O": "o"}, {"rewards": "o,x"}, ("O", "X")),
        ({"reward_O": "o"}, {"rewards": "reward_X,o"}, ("X", "O")),
        ({}, {"rewards": "reward_O,reward_X"}, ("O", "X")),
        ({"reward_X": "Reward x"}, {}, ("X", "O")),
        ({"reward_X": "x"}, {"zero_sum": True}, ("O", "X")),
        ({"reward_O": "o"}, {"zero_sum": True}, ("X", "O")),
    ],
)
def test_the_players_are_in_the_order_of_their_rewards(names, options, players):
    log = read_log(GAMES.rename(names), turn_based=True, **options)
    assert log.names.players == players
    assert moves(log)[4][3] == (1 if players[0] == "X" else -1)


@pytest.mark.parametrize("dropped", SHAPES)
def test_a_bare_reward_is_refused_if_the_opener_is_not_first_by_label(dropped):
    def players(x, o):
        frame = LONE.drop(dropped).with_columns(pl.col("player").replace({"X": x, "O": o}))
        return read_log(frame, turn_based=True, zero_sum=True).names.players

    with pytest.raises(InputError, match="X always opens; name it reward_X or reward_O"):
        players("X", "O")
    assert players("black", "white") == ("black", "white")
    assert players("1", "-1") == ("-1", "1")


def test_joint_actions_past_32_bits():
    seats, actions = np.divmod(np.arange(12 * 9), 9)
    rewards = {f"reward_{seat}": 0 for seat in range(12)}
    log = read_log({"state": seats, "player": seats, "action": actions, **rewards}, turn_based=True)
    [plays] = log.parts
    assert plays.joint.dtype == np.int64
    assert plays.joint[[0, -1]].tolist() == [10**11 - 1, 10**12 - 2]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (GAMES.drop("player"), {}, "says who moves; name it with player="),
        (GAMES.with_columns(reward_total=0), {}, "the rewards are reward_X, reward_O, reward_total"),
        (GAMES.rename({"reward_O": "reward_2"}), {}, "reward_2 is named for none of the players"),
        (LONE, {}, "reward alone serves only two, under concept='zero-sum'"),
        (GAMES.with_columns(pl.col("action").replace("d", None)), {}, "row 4: action is blank"),
        (GAMES.with_columns(pl.col("action").replace("d", WAIT)), {}, "stands for not being the mover"),
        (GAMES.with_columns(pl.col("reward_O").replace(1, None)), {}, "row 2: reward_O is blank"),
        (GAMES.with_columns(pl.col("step").replace(2, 1)), {}, "step 1 of episode 2 is repeated"),
        (GAMES, {"payoffs": GAMES}, "takes no payoffs="),
        (GAMES, {"state_from": "previous-action"}, "takes no state_from="),
        (GAMES, {"turn_based": False}, "give turn_based=True"),
        (LONE, {"turn_based": False}, "give turn_based=True"),
        (LONE.drop("episode", "step"), {"turn_based": False}, "give turn_based=True"),
    ],
)
def test_faults(frame, options, message):
    with pytest.raises(InputError, match=message):
        read_log(frame, **{"turn_based": True} | options)
