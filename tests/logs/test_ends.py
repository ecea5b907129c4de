"""End flags, as reinforcement-learning libraries name and use them."""

import polars as pl
import pytest

import poisonlp
from poisonlp import InputError, read_log
from poisonlp.data import rows, table
from tests.log_samples import CASES, EXACT, by_hand, exact_cost, lengthen, random_log, statistics

RANGE = {"reward_range": (-2, 2)}
LAST = pl.col("step") == pl.col("step").max().over("episode")
EPISODES = random_log(steps=4, uneven=True)


def test_done_needs_ends_even_with_a_next_state():
    options = EXACT | {"target": "L", "discount": 0.9}
    with pytest.raises(InputError, match=r"row 2: done is '1', which does not say why.*ends='terminal'"):
        poisonlp.load(CASES / "done.csv", **options)
    case = poisonlp.load(CASES / "done.csv", **options, ends="terminal")
    assert poisonlp.verify(case.model, case.target, **case.options).margin == pytest.approx(-0.3)
    assert "6 episodes that stop early are taken as terminal" in case.model.notes
    assert exact_cost(CASES / "done.csv", **options, ends="terminal") == pytest.approx(0.8)
    assert exact_cost(CASES / "done.csv", **options, terminated="done") == pytest.approx(0.8)
    assert exact_cost(CASES / "done.csv", **options, ends="truncated") == 0
    assert exact_cost(CASES / "done.csv", **options, done="") == 0


@pytest.mark.parametrize("named", [{}, {"terminated": "terminals", "truncated": "timeouts"}])
def test_a_flat_log(named):
    assert exact_cost(CASES / "flat.csv", discount=0.9, **named) == pytest.approx(2.8)


@pytest.mark.parametrize(
    ("flags", "terminal"),
    [
        ({"terminations": LAST, "truncations": False}, True),
        ({"terminateds": False, "truncateds": LAST}, False),
        ({"terminal": LAST.cast(pl.Float32), "timeout": 0.0}, True),
        ({"terminal": False, "timeout": LAST}, False),
        ({"dones": LAST, "timeouts": False}, True),
        ({"done": LAST, "TimeLimit.truncated": LAST}, False),
        ({"terminals": False, "episode_terminals": LAST}, False),
        ({"is_terminal": LAST, "is_last": LAST}, True),
        ({"terminated": pl.concat_list(LAST)}, True),
    ],
)
@pytest.mark.parametrize("dropped", [[], ["episode"], ["episode", "step"]])
def test_flags_end_episodes_and_cut_them_if_no_column_does(monkeypatch, flags, terminal, dropped):
    monkeypatch.setattr(table, "BATCH_ROWS", 97)
    monkeypatch.setattr(rows, "PART_ROWS", 130)
    log = read_log(EPISODES.with_columns(**flags).drop(dropped), stream=True)
    model = log.model(**RANGE, discount=0.5)
    assert statistics(model) == by_hand(EPISODES, discounted=True, terminal=terminal)


def test_flags_cut_a_long_log():
    frame = lengthen(EPISODES.with_columns(terminated=LAST)).sort("episode", "step").drop("episode")
    assert statistics(read_log(frame).model(**RANGE)) == by_hand(EPISODES, terminal=True)


def test_one_episode_and_a_buffer_with_next_states_may_be_shuffled():
    single = random_log(episodes=1, steps=9).with_columns(terminated=LAST)
    shuffled = single.drop("episode").sample(fraction=1, shuffle=True, seed=0)
    assert statistics(read_log(shuffled).model(**RANGE)) == by_hand(single)
    buffer = EPISODES.with_columns(terminated=LAST, new_obs=pl.col("state").shift(-1)).rename(
        {"state": "obs"}
    )
    buffer = buffer.drop("episode", "step").sample(fraction=1, shuffle=True, seed=0)
    model = read_log(buffer, state="obs").model(**RANGE, discount=0.5)
    assert statistics(model) == by_hand(EPISODES, discounted=True, terminal=True)
    assert "truncated" not in " ".join(model.notes)


def test_steps_that_count_through_all_episodes():
    frame = EPISODES.with_columns(terminated=LAST, step=pl.int_range(pl.len())).drop("episode")
    with pytest.raises(InputError, match="ignore them with step=''"):
        read_log(frame)


def test_a_lone_timeout_column_rides_along():
    assert not read_log(EPISODES.with_columns(timeout=True)).layout.flags


def test_a_column_that_seems_meant_for_an_empty_role_is_pointed_at():
    frame = EPISODES.with_columns(done_1=LAST).rename({"state": "observation"})
    state, done = read_log(frame).warnings
    assert state.endswith("column observation is not read; if it is the state, give state='observation'")
    assert done.endswith("give done='done_1'")
    assert not read_log(frame, state="", done="done_1").warnings


def test_a_participant_is_not_a_seat():
    columns = {"episode": "Interaction index", "actions": "Actions", "rewards": "Score"}
    with pytest.raises(InputError, match="player= is the seat in the game, not the participant"):
        read_log(CASES / "no_seat.csv", player="Player index", **columns)
