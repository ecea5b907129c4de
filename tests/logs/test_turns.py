import numpy as np
import polars as pl
import pytest

from poisonlp import InputError, load, read_log, solve, verify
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
MOVES_ALONE = GAMES.drop("reward_X", "reward_O")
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


def alternating_dilemma(steps=4, episodes=200):
    """Ann and Bob take turns. Giving costs the mover 1 and pays the other 3; Bob may also tip."""
    random = np.random.default_rng(0)
    paid = {"give": (-1, 3), "keep": (0, 0), "tip": (-0.5, 1)}
    found = []
    for episode in range(episodes):
        state = "start"
        for step in range(steps):
            player = ("ann", "bob")[step % 2]
            action = str(random.choice(["give", "keep"] if player == "ann" else list(paid)))
            rewards = paid[action] if player == "ann" else paid[action][::-1]
            found.append((episode, step, state, player, action, *map(float, rewards)))
            state = f"{action}|{WAIT}" if player == "ann" else f"{WAIT}|{action}"
    columns = ["episode", "step", "state", "player", "action", "reward_ann", "reward_bob"]
    return pl.DataFrame(found, columns, orient="row")


DILEMMA = {"turn_based": True, "target": "give", "reward_range": (-9, 9), "radius_scale": 0, "margin": 0.5}


def cost(source, **options):
    case = load(source, **DILEMMA | options)
    return solve(case.model, case.target, **case.options).cost


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("keys", [["player"], ["step"], ["state"]])
def test_a_payoff_table_pays_every_player_for_a_move(tmp_path, keys, stream):
    full = alternating_dilemma()
    bare = full.drop("reward_ann", "reward_bob")
    payoffs = full.select(*keys, "action", "reward_bob", "reward_ann").unique()
    options = DILEMMA | {"available": "seen", "stream": stream}
    case = load(bare, payoffs=payoffs, **options)
    assert moves(read_log(bare.with_columns(next_state="state"), turn_based=True, payoffs=payoffs)) == moves(
        read_log(full.with_columns(next_state="state"), turn_based=True)
    )
    result = solve(case.model, case.target, **case.options)
    assert result.cost == pytest.approx(cost(full, **options))
    case.log.write(result, tmp_path / "out.csv")
    copy = load(tmp_path / "out.csv", **options)
    assert verify(copy.model, copy.target, **copy.options).holds


@pytest.mark.parametrize("steps", [{}, {"window": 2}, {"discount": 0.5, "ends": "truncated"}])
def test_the_state_may_be_the_previous_move(steps):
    full = alternating_dilemma().filter(pl.col("action").ne("tip").all().over("episode"))
    model = load(full.drop("state"), state_from="previous-action", **DILEMMA | steps).model
    assert set(model.labels.states) == set(full["state"])
    # No node remembers a move that was out of turn, so every cell that exists was played.
    assert model.visits.all()
    derived = cost(full.drop("state"), state_from="previous-action", **steps)
    assert derived == pytest.approx(cost(full, states="seen", **steps))


def test_the_previous_move_costs_what_it_must_with_one_move_each():
    full = alternating_dilemma(steps=2).filter(pl.col("action").ne("tip").all().over("episode"))
    replies = full.filter(player="bob").group_by("state", "action").len()
    # Each mover must close a gap of 1, and the margin, in the rarest cell that can. For Ann that is one of
    # Bob's gifts, which are on her path and rarer than her own moves.
    bob = replies.group_by("state").min()["len"].sum()
    ann = replies.filter(action="give")["len"].min()
    expected = 1.5 * (ann + bob)
    assert cost(full.drop("state"), state_from="previous-action") == pytest.approx(expected)


def test_the_previous_move_must_say_whose_turn_it_is():
    other = pl.col("player").replace({"ann": "bob", "bob": "ann"})
    either_opens = alternating_dilemma().with_columns(
        player=pl.when(pl.col("episode") < 50).then(other).otherwise("player")
    )
    with pytest.raises(InputError, match="ann and bob both move at step 0, state start"):
        cost(either_opens.drop("state"), state_from="previous-action")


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
        (GAMES, {"payoffs": GAMES}, "has a column reward_O already"),
        (MOVES_ALONE, {"payoffs": GAMES.head(3)}, r"row 4: .* no payoffs for this play of d,\(waits\)"),
        (MOVES_ALONE, {"payoffs": LONE, "zero_sum": True}, "one reward column for each of the players"),
        (GAMES, {"state_from": "previous-action"}, "and no state column"),
        (GAMES, {"turn_based": False}, "give turn_based=True"),
        (LONE, {"turn_based": False}, "give turn_based=True"),
        (LONE.drop("episode", "step"), {"turn_based": False}, "give turn_based=True"),
    ],
)
def test_faults(frame, options, message):
    with pytest.raises(InputError, match=message):
        read_log(frame, **{"turn_based": True} | options)
