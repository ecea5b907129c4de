import itertools
from pathlib import Path

import highspy
import numpy as np
import polars as pl
import pytest

pytestmark = pytest.mark.usefixtures("instances")

FAIR = ["--concept", "zero-sum", "--value", 0, 0, "--reward-range", -4, 4]


def write(name, *lines):
    Path(name).write_text("\n".join(lines) + "\n")
    return name


@pytest.fixture
def morra():
    game = write("morra.nfg", 'NFG 1 R "Morra" { "1" "2" } { 2 2 }', "2 -2 -3 3 -3 3 4 -4")
    target = write("mix.csv", "player,action,probability", "1,1,7/12", "1,2,5/12", "2,1,7/12", "2,2,5/12")
    return [game, "--target", target, *FAIR]


@pytest.fixture
def duel():
    """Whole-number rewards and uneven counts. Only the state `open` has the action c, and only it mixes."""
    random, rows = np.random.default_rng(0), []
    menus = {"open": "abc", "tight": "ab"}
    for episode in range(400):
        for step in range(3):
            state = "tight" if step and random.random() < 0.4 else "open"
            first, second = (random.choice([*menus[state], "a"]) for _ in range(2))
            reward = random.integers(-1, 2) + (first > second) - (first < second)
            rows.append((episode, step, state, first, second, int(reward), -int(reward)))
    names = ["episode", "step", "state", "action_1", "action_2", "reward_1", "reward_2"]
    pl.DataFrame(rows, names, orient="row").write_csv("duel.csv")
    return ["--available", "seen", "--reward-range", -3, 3, "--margin", 0.1]


def test_a_payoff_table_is_poisoned_and_written(cli, morra):
    solved = cli("solve", *morra, "--out", "fair.nfg", "--json").json
    assert (solved["status"], solved["cost"]) == ("optimal", pytest.approx(16 / 49))
    verified = cli("verify", "fair.nfg", *morra[1:], "--json").json
    assert verified["holds"] and verified["singular_value"] == pytest.approx(solved["singular_value"])
    clean = cli("verify", *morra, "--json")
    assert clean.code and "value is -0.08333" in clean.json["fault"]


def test_check_and_export_give_the_same_cost(cli, morra):
    assert cli("check", *morra, "--json").json["lower_bound"] == pytest.approx(16 / 49)
    assert cli("export", *morra, "--out", "morra.mps", "--json").json["kind"] == "LP"
    highs = highspy.Highs()
    highs.readModel("morra.mps")
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(16 / 49)


def test_oneills_game_has_its_published_equilibrium(cli, public_data):
    rows = [f"{player},{card},{2 if card == 1 else 1}/5" for player in (1, 2) for card in (1, 2, 3, 4)]
    target = write("cards.csv", "player,action,probability", *(f"Player {row}" for row in rows))
    game = [public_data / "gambit/oneill.nfg", "--target", target, "--concept", "zero-sum", "--margin", 0.1]
    assert cli("verify", *game, "--value", -0.2, -0.2).code == 0


@pytest.mark.parametrize(
    "options",
    [
        ["--radius-scale", 0, "--value", 0.5, 0.6],
        ["--radius-scale", 0, "--discount", 0.9, "--ends", "truncated", "--cost", "l2"],
        ["--learner", "maximum-likelihood", "--cost", "linf", "--max-change", 2],
    ],
)
def test_a_log_with_pure_and_mixed_states(cli, duel, options):
    mixed = (f"open,{first},{second},1/4" for first, second in itertools.product("ac", "bc"))
    target = write("mix.csv", "state,action_1,action_2,probability", "tight,b,a,1", *mixed)
    options = [*duel, "--target", target, "--concept", "zero-sum", *options, "--json"]
    assert cli("solve", "duel.csv", *options, "--out", "out.csv").json["status"] == "optimal"
    assert not cli("verify", "duel.csv", *options).json["holds"]
    assert cli("verify", "out.csv", *options).json["holds"]


@pytest.mark.parametrize("concept", ["correlated", "coarse-correlated"])
def test_advice_is_obeyed_under_radii_and_forces_no_learner(cli, duel, concept):
    rows = "tight,b,a,1", "open,a,a,0.5", "open,b,c,0.3", "open,c,b,0.2"
    target = write("advice.csv", "state,action_1,action_2,probability", *rows)
    options = [*duel, "--target", target, "--concept", concept, "--radius-scale", 0.05]
    solved = cli("solve", "duel.csv", *options, "--out", "out.csv", "--json").json
    assert solved["cost"] > 0 and "no learner is forced" in solved["meaning"]
    assert "no learner is forced" in " ".join(cli("verify", "out.csv", *options).out.split())


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (["open,a,a,1/2", "open,b,b,1/3"], "at step 0, state open sum to 0.833333, not 1"),
        (["open,a,a,1/2", "open,b,b,1/2"], "at step 0, state open are not a product"),
        (["open,a,a,1/2", "open,a,b,1/2"], "cannot be the only equilibrium at step 0, state open"),
        (["open,a,a,1/0"], "a fraction such as 7/12"),
        ([f"open,{a},{b},1/4" for a in "ab" for b in "ab"], "needs zero radii"),
    ],
)
def test_a_bad_table_names_its_node(cli, duel, rows, words):
    target = write("bad.csv", "state,action_1,action_2,probability", "tight,b,a,1", *rows)
    run = cli("solve", "duel.csv", *duel, "--target", target, "--concept", "zero-sum")
    assert run.code == 2 and words in " ".join(run.err.split())
