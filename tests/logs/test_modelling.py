import logging
import pickle

import numpy as np
import polars as pl
import pytest

import poisonlp
from poisonlp import InputError, read_log
from poisonlp.data import patch, rows, table
from poisonlp.logs import suspects
from tests.log_samples import by_hand, holds, lengthen, random_log, solved, statistics

RANGE = {"reward_range": (-2, 2)}


@pytest.fixture
def tiny_parts(monkeypatch):
    monkeypatch.setattr(table, "BATCH_ROWS", 97)
    monkeypatch.setattr(rows, "PART_ROWS", 130)
    monkeypatch.setattr(patch, "BLOCK_ROWS", 111)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ends": "terminal"}, {"terminal": True}),
        ({"ends": "truncated"}, {}),
        ({"ends": "terminal", "discount": 0.9}, {"terminal": True, "discounted": True}),
        ({"ends": "terminal", "window": 2}, {"terminal": True, "horizon": 2}),
    ],
)
def test_every_layout_gives_the_statistics_counted_by_hand(
    tiny_parts, stream, shuffle, long, options, expected
):
    wide = random_log(steps=5, uneven=True)
    frame = lengthen(wide) if long else wide
    frame = frame.sample(fraction=1, shuffle=True, seed=1) if shuffle else frame
    model = read_log(frame, stream=stream).model(**RANGE, **options)
    assert statistics(model) == by_hand(wide, **expected)
    assert options["ends"] in " ".join(model.notes)


def test_samples_keep_the_order_of_the_rows():
    frame = random_log().sample(fraction=1, shuffle=True, seed=1)
    model = read_log(frame).model(**RANGE)
    assert np.array_equal(
        model.statistics.samples[0].rewards, frame.select("reward_1", "reward_2").to_numpy()
    )


def test_pooling_ignores_steps_and_gaps():
    frame = random_log().filter(pl.int_range(pl.len()) % 7 > 0)
    model = read_log(frame, pool=True).model(**RANGE)
    assert statistics(model) == by_hand(frame, horizon=1)
    assert "pooled" in model.notes[0]


def test_uneven_episodes_are_refused_with_both_choices():
    with pytest.raises(InputError, match=r"row \d+: the episode stops.*ends='terminal'.*ends='truncated'"):
        read_log(random_log(uneven=True)).model(**RANGE)
    with pytest.raises(InputError, match="with no next state"):
        read_log(random_log()).model(**RANGE, discount=0.5)


def test_columns_say_how_episodes_end_and_only_used_next_states_count():
    frame = pl.DataFrame(
        [
            (1, 0, "s", "t", False, False),
            (1, 1, "t", "beyond", False, False),
            (2, 0, "s", "hole", True, False),
            (3, 0, "s", "z", False, True),
            (4, 0, "s", None, False, True),
        ],
        ["episode", "step", "state", "next_state", "terminated", "truncated"],
        orient="row",
    ).with_columns(action=pl.lit("a"), reward=0)
    model = read_log(frame).model(**RANGE)
    assert model.labels.states == ("s", "t", "z")
    assert statistics(model)[0, "s", "a"] == (4, [0], {"t": 1, "z": 1, "END": 1})
    with pytest.raises(InputError, match="row 1: terminated is 'true', but the episode goes on"):
        read_log(frame.with_columns(terminated=True))


def test_without_steps_only_pooling_or_a_discount_reads_several_plays():
    frame = random_log().drop("step")
    with pytest.raises(InputError, match="row 2: this episode has several plays"):
        read_log(frame).model(**RANGE)
    for source in (frame, lengthen(frame)):
        model = read_log(source).model(**RANGE, discount=0.5, ends="truncated")
        assert statistics(model) == by_hand(random_log(), discounted=True)
    bag = frame.drop("episode").with_columns(next_state="state")
    with pytest.raises(InputError, match="next_state implies steps"):
        read_log(bag).model(**RANGE)
    assert not read_log(bag).model(**RANGE, discount=0.5, ends="terminal").dynamics.terminates


def test_one_step_episodes_and_steps_from_one():
    assert read_log(random_log(steps=1)).model(**RANGE).horizon == 1
    frame = random_log()
    case, result = solved(frame.with_columns(pl.col("step") + 1))
    assert case.model.labels.steps == (1, 2, 3)
    assert result.cost == solved(frame)[1].cost


def test_the_previous_action_gives_known_states_and_transitions():
    frame = random_log(episodes=600).drop("state")
    model = read_log(frame, state_from="previous-action").model(**RANGE)
    previous = pl.concat_str("action_1", "action_2", separator="|").shift().over("episode").fill_null("start")
    expected = by_hand(frame.with_columns(state=previous))
    assert {cell: found[:2] for cell, found in statistics(model).items()} == {
        cell: found[:2] for cell, found in expected.items()
    }
    assert statistics(model)[1, "a|x", "b", "x"][2].keys() == {"b|x"}
    assert model.cells.state.tolist() == [0, 1, 2, 3, 4, 1, 2, 3, 4]
    assert not model.transition_radii.any()
    for options in ({}, {"window": 2, "ends": "truncated"}, {"discount": 0.5, "ends": "truncated"}):
        assert solved(frame, state_from="previous-action", **options)[1].status == "optimal"


def test_a_known_transition_to_an_unseen_state_does_no_harm():
    frame = (
        random_log()
        .drop("state")
        .filter((pl.col("action_1") + pl.col("action_2") != "by").all().over("episode"))
    )
    assert (
        solved(frame, state_from="previous-action", states="seen", concept="nash", margin=0.01)[
            0
        ].model.cells.nodes
        == 7
    )


def test_known_transitions_come_from_the_log_or_a_table():
    log = read_log(random_log())
    assert log.model(**RANGE).transition_radii.any()
    assert not log.model(**RANGE, known_transitions=True).transition_radii.any()
    known = pl.DataFrame(
        {"action_1": ["a", "a", "a", "b", "b"], "action_2": ["x", "x", "y", "x", "y"]}
        | {"next_state": ["s0", "s1", "s0", None, "s1"], "probability": [0.25, 0.75, 1, 1, 1]}
    )
    model = log.model(**RANGE, transitions=known)
    rows = model.transitions.toarray().reshape(6, 4, 3)
    assert (rows == [[0.25, 0.75, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]]).all()
    assert not model.transition_radii.any()
    with pytest.raises(InputError, match=r"row 1: the probabilities of this cell sum to 0\.75"):
        log.model(**RANGE, transitions=known[1:])


def test_each_player_may_have_a_range():
    frame = random_log().with_columns(pl.col("reward_2") * 100)
    case, result = solved(frame, reward_range=[(-1, 1), (-100, 100)], margin=1)
    highest = case.log.poisoned(result).select("reward_1", "reward_2").max().row(0)
    assert highest == (1, 100)
    with pytest.raises(InputError, match=r"reward_2 is .* outside the reward range \[-1, 1\]"):
        solved(frame, reward_range=(-1, 1))


@pytest.mark.parametrize("timeout", ["none", None])
@pytest.mark.parametrize("long", [False, True])
def test_timeouts_are_pointed_at_and_can_be_skipped(caplog, tmp_path, timeout, long):
    clean, late = random_log(), pl.int_range(pl.len()).is_in([4, 40])
    frame = clean.with_columns(action_1=pl.when(late).then(pl.lit(timeout, pl.String)).otherwise("action_1"))
    shape = lengthen if long else pl.DataFrame
    if timeout:
        with caplog.at_level(logging.INFO, "poisonlp"):
            assert solved(shape(frame))[1].status == "infeasible"
        assert "row 5: player 1 plays 'none' in only 2 of 450 plays" in caplog.text
    else:
        with pytest.raises(InputError, match=r"row 5: action(_1)? is blank.*skip_actions=''"):
            read_log(shape(frame))
    unpaid = shape(frame.with_columns(reward_2=pl.when(~late).then("reward_2")))
    case, result = solved(unpaid, skip_actions="none")
    assert case.model.counts.sum() == 448
    assert case.model.transition_counts.sum() == 298
    case.log.write(result, tmp_path / "out.csv")
    assert holds(tmp_path / "out.csv", skip_actions="none")


def test_keys_of_several_columns_never_merge():
    frame = pl.DataFrame({"p": ["a|b", "a", "1", "11"], "q": ["c", "b|c", "11", "1"]})
    frame = frame.with_columns(step=0, action=pl.lit("a"), reward=0)
    assert read_log(frame, episode="p,q", state="p,q").model(**RANGE).counts.shape == (1, 4, 1)


def test_players_of_a_long_log_are_in_label_order_with_their_own_actions():
    frame = pl.DataFrame(
        {"episode": [1, 1, 2, 2], "player": ["10", "9"] * 2, "action": list("axby"), "reward": 0}
    )
    labels = read_log(frame).model(**RANGE).labels
    assert (labels.players, labels.actions) == (("9", "10"), (("x", "y"), ("a", "b")))


def test_equal_rewards_have_exactly_that_mean():
    assert read_log({"action": [0] * 9999, "reward": [0.7] * 9999}).model(**RANGE).rewards.item() == 0.7


def test_filters_choose_rows():
    frame = random_log().with_columns(arm=pl.col("episode") % 3)
    log = read_log(frame, where=["arm=0,2", "step>=1", "arm!=7"])
    assert log.warnings == ("dataframe: no row has arm '7', which where='arm!=7' names",)
    model = log.model(**RANGE)
    assert model.labels.steps == (1, 2)
    assert model.counts.sum() == 200
    assert "arm=0,2" in model.notes[0]


@pytest.mark.parametrize("column", ["state", "action_2"])
def test_an_id_column_is_named_before_the_whole_log_is_read(tiny_parts, monkeypatch, column):
    monkeypatch.setattr(suspects, "MAX_CELLS", 500)
    frame = random_log(episodes=2000).with_columns((pl.int_range(pl.len()) / 7).alias(column))
    with pytest.raises(InputError, match=rf"past the limit.*column {column} has at least \d\d\d? values"):
        poisonlp.load(frame)


def test_a_streamed_log_gives_the_same_answers_and_its_results_pickle(tiny_parts, tmp_path):
    random_log().write_parquet(tmp_path / "log.parquet")
    for options in ({}, {"cost": "l2"}, {"max_change": 0.6}):
        _, expected = solved(tmp_path / "log.parquet", **options)
        case, result = solved(tmp_path / "log.parquet", stream=True, **options)
        written = case.log.write(result, tmp_path / "out.parquet")
        assert written.cost == pytest.approx(expected.cost)
        assert written.edits == result.edits == expected.edits
        assert holds(tmp_path / "out.parquet")
        assert case.log.write(pickle.loads(pickle.dumps(result)), tmp_path / "out.csv").edits == written.edits


def test_a_case_pickles(tmp_path):
    random_log().write_csv(tmp_path / "log.csv")
    case, result = pickle.loads(pickle.dumps(solved(tmp_path / "log.csv")))
    assert case.log.write(result, tmp_path / "out.csv").edits == result.edits


def test_andreozzi_straight_from_its_file(public_data, tmp_path):
    options = {"episode": "session,period,group", "player": "first_player", "actions": "action"}
    options |= {"rewards": "earning_game", "reward_range": (0, 400), "margin": 20, "target": "100,100"}
    source, out = public_data / "andreozzi" / "subjects.csv", tmp_path / "out.csv"
    case, result = solved(source, **options, radius_scale=1)
    assert (result.status, case.model.counts.min()) == ("infeasible", 1)
    case, result = solved(source, **options, radius_scale=0.25)
    assert result.cost == pytest.approx(34794.164209, abs=1e-6)
    written = case.log.write(result, out)
    assert holds(out, **options, radius_scale=0.25)
    before, after = (path.read_bytes().split(b",") for path in (source, out))
    assert sum(old != new for old, new in zip(before, after, strict=True)) == written.edits


def test_akata_as_plays_and_as_rounds(public_data):
    options = {"actions": "answer1,answer2", "rewards": "points1,points2", "reward_range": (0, 10)}
    source = public_data / "akata" / "experiment_pd.csv"
    for more, cost in (
        ({}, 3725.866492),
        ({"episode": "player1,player2", "step": "round", "pool": True}, 3725.866492),
        ({"episode": "player1,player2", "step": "round", "radius_scale": 0.05}, 3114.408293),
    ):
        case = poisonlp.load(source, **options, **more, target="J,J")
        assert poisonlp.solve(case.model, case.target, margin=0.5).cost == pytest.approx(cost, abs=1e-5)
