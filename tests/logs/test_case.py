import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import poisonlp
from poisonlp import InputError
from poisonlp.data.formats import write_frame
from poisonlp.markov.problem import Problem
from tests.log_samples import holds, lengthen, random_log, solved

POLICY = pl.DataFrame({"state": ["s1", "s0", "unseen"], "action_1": list("abz"), "action_2": list("yxz")})


def cost_of(case, target=None):
    target = case.target if target is None else target
    return poisonlp.solve(case.model, target, **case.options).cost


def test_a_problem_file_is_relative_to_itself_and_options_override_it(tmp_path):
    random_log().write_csv(tmp_path / "log.csv")
    random_log(episodes=9).write_csv(tmp_path / "other.csv")
    POLICY.write_csv(tmp_path / "policy.csv")
    problem = tmp_path / "problem.toml"
    problem.write_text(
        'data = "log.csv"\ntarget = "policy.csv"\nreward_range = [-1, 1]\nmargin = 1\ndelta = 0.1'
    )
    case = poisonlp.load(problem, margin=0.2, delta=None, radius_scale=0)
    assert (case.options, case.model.settings["delta"]) == ({"margin": 0.2}, 0.1)
    assert cost_of(case) == cost_of(case, [[1, 0], [0, 1]])
    assert {path.name for path in case.inputs} == {"log.csv", "policy.csv", "problem.toml"}
    assert poisonlp.load(problem, budget=5).options == {"budget": 5}
    assert poisonlp.load(problem, data=tmp_path / "other.csv").log.plays == 27


def test_numbers_in_a_target_are_labels():
    frame = pl.DataFrame(
        {"action_1": [100, 0, 50], "action_2": [1.0, 0.5, 1.0], "reward_1": 0, "reward_2": 0}
    )
    assert poisonlp.load(frame, target=[100, 1.0], reward_range=(0, 1)).target.tolist() == [2, 1]


def test_a_target_table_may_be_long_or_by_step():
    policy = POLICY.join(pl.DataFrame({"step": [0, 1, 2]}), how="cross").with_columns(reward_1=0, reward_2=0)
    for target in (policy, lengthen(policy)):
        case, result = solved(lengthen(random_log()), target=target)
        assert result.cost == cost_of(case, [[1, 0], [0, 1]]) != cost_of(case, [1, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": POLICY[1:]}, "row 2: state is 'unseen', but the log has only s0, s1"),
        ({"target": POLICY.drop("action_2")}, "no column 'action_2'"),
        (
            {"target": POLICY.with_columns(action_1=pl.lit("c"))},
            "row 1: action_1 is 'c', but player 1 has only a, b",
        ),
        ({"target": POLICY[:2].drop("state")}, "row 2: this contradicts row 1"),
        ({"weights": {"stat": ["s0"], "weight": [2]}}, "column 'stat' is not one of"),
        ({"weights": {"state": ["s9"], "weight": [2]}}, "row 1: state is 's9', but the log has only s0, s1"),
        ({"weights": {"state": ["s0"], "weight": [0]}}, "a weight must be above 0"),
        ({"weights": "1,2,3"}, "one for each of the players"),
        ({"weights": "1,0"}, "the weight of player 2 must be"),
        ({"lock_cells": {"step": [3]}}, "step is '3'"),
        ({"lock_cells": {"step": [0]}, "pool": True}, "has no steps"),
    ],
)
def test_faults_in_side_tables(options, message):
    with pytest.raises(InputError, match=message):
        solved(random_log(), **options)


def test_tables_of_weights_and_locks_act_as_arrays_do():
    weights = {"step": [1, 2], "player": ["2", "1"], "weight": [3, 0.5]}
    case, _ = solved(
        random_log(), weights=weights, lock_cells={"state": ["s1"], "action_2": ["y"]}, lock_players=1
    )
    expected, locked = np.ones((3, 2, 2, 2, 2)), np.zeros((3, 2, 2, 2, 2), bool)
    expected[1, ..., 1], expected[2, ..., 0] = 3, 0.5
    locked[..., 0] = locked[:, 1, :, 1] = True
    attacker = Problem.pose(case.model, case.target, **case.options).attacker
    for player in (0, 1):
        assert (attacker.weights(player) == expected[..., player].ravel()).all()
        assert (attacker.locked(player) == locked[..., player].ravel()).all()
    assert solved(random_log(), weights="2,2")[1].cost == pytest.approx(2 * solved(random_log())[1].cost)


@pytest.mark.parametrize("shape", [pl.DataFrame, lengthen])
@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl", ".xlsx"])
def test_a_payoff_table_gives_the_rewards_and_the_output_gains_them(tmp_path, shape, suffix):
    payoffs = pl.DataFrame(
        {
            "action_1": list("aabb"),
            "action_2": list("xyxy"),
            "reward_1": [0.0, -1, 1, 0.5],
            "reward_2": [0.0, 1, -1, 0.25],
        }
    )
    full = shape(
        random_log().drop("^reward.*$").join(payoffs, on=["action_1", "action_2"], maintain_order="left")
    )
    source, out = tmp_path / f"log{suffix}", tmp_path / f"out{suffix}"
    write_frame(full.drop("^reward.*$").lazy(), source)
    case, result = solved(source, payoffs=payoffs)
    assert result.cost == pytest.approx(solved(full)[1].cost)
    case.log.write(result, out)
    assert holds(out)
    with pytest.raises(InputError, match="drop payoffs="):
        solved(out, payoffs=payoffs)
    with pytest.raises(InputError, match="no payoffs for this play of a,x"):
        solved(source, payoffs=payoffs[1:])


def test_an_nfg_file_can_be_the_payoff_table(tmp_path):
    (tmp_path / "game.nfg").write_text('NFG 1 R "" {"P" "Q"} {{"b" "a"} {"x" "y"}} 1 2 3 4 5 6 7 8')
    model = poisonlp.read_log(random_log().drop("^reward.*$"), payoffs=tmp_path / "game.nfg").model(
        reward_range=(0, 8)
    )
    assert model.rewards[0, 0].tolist() == [[[3, 4], [7, 8]], [[1, 2], [5, 6]]]


def test_a_small_log_loads_no_heavy_library(tmp_path):
    random_log().write_csv(tmp_path / "log.csv")
    script = (
        "import sys, poisonlp; poisonlp.load(sys.argv[1], reward_range=(-1, 1));"
        "print(sys.modules.keys() & {'numba', 'pydantic', 'cvxpy', 'narwhals', 'openpyxl', 'pandas'})"
    )
    run = subprocess.run([sys.executable, "-c", script, tmp_path / "log.csv"], capture_output=True, text=True)
    assert run.stdout == "set()\n"
