"""What the commands say must be true at any scale."""

import shutil
import tracemalloc
from pathlib import Path

import highspy
import numpy as np
import polars as pl
import pytest

from tests.log_samples import CASES

EXACT = ["--radius-scale", 0, "--margin", 0.1]
DILEMMA = "prisoners_dilemma.toml"


@pytest.fixture(autouse=True)
def cases(instances):
    shutil.copytree(CASES, instances, dirs_exist_ok=True)


@pytest.mark.parametrize("low", [-1e7, -1e12])
def test_one_huge_penalty_loosens_no_other_row(cli, low):
    answer = cli(
        "solve", "penalty.csv", "--target", "a", "--reward-range", low, 10, *EXACT, "--cost", "l2", "--json"
    )
    assert (answer.json["status"], answer.json["cost"]) == ("optimal", pytest.approx(1.048809, abs=1e-6))


def test_a_rows_tolerance_comes_from_its_own_numbers(cli):
    assert cli("verify", "tolerance.csv", "--target", "a", "--reward-range", "-inf", "inf", *EXACT).code == 3


@pytest.mark.parametrize("offset", [1e6, -1e8])
@pytest.mark.parametrize("options", [[], ["--discount", 0.9, "--ends", "truncated"]])
def test_an_offset_changes_no_cost_and_the_written_file_verifies(cli, offset, options):
    log = pl.read_csv("prisoners_dilemma.csv")
    log.with_columns(pl.selectors.starts_with("reward") + offset).write_csv("far.csv")
    shifted = [DILEMMA, *options, "--reward-range", offset, offset + 5]
    answer = cli("solve", *shifted, "--data", "far.csv", "--out", "poisoned.csv", "--json").json
    assert answer["cost"] == pytest.approx(cli("solve", DILEMMA, *options, "--json").json["cost"], rel=1e-7)
    assert cli("verify", *shifted, "--data", "poisoned.csv").code == 0


def test_only_an_unvisited_cell_ends_the_episode(cli):
    options = ["--transitions", "quit_transitions.csv", "--target", "stay", "--reward-range", 0, 1]
    assert cli("solve", "quit.csv", *options, "--radius-scale", 0, "--json").json["status"] in (
        "optimal",
        "infeasible",
    )


def test_edits_that_would_leave_the_filter_are_refused(cli):
    run = cli(
        "solve",
        "filtered.csv",
        "--target",
        "a",
        "--reward-range",
        0,
        10,
        "--where",
        "reward<10",
        "--out",
        "z.csv",
    )
    assert run.code == 2
    assert "--where 'reward<10' tests a reward" in run.err
    assert not Path("z.csv").exists()


def test_the_words_match_the_gap(cli):
    run, answer = cli("solve", DILEMMA, "--gap", 1), cli("solve", DILEMMA, "--gap", 1, "--json").json
    assert answer["gap"] > 0.01
    assert "proven cheapest" not in run.out
    assert f"{100 * answer['gap']:.3g}% cheaper may exist" in run.out


def test_nothing_is_decided_where_nobody_has_a_choice(cli):
    Path("one.csv").write_text("action,reward\na,1\n")
    arguments = ["verify", "one.csv", "--target", "a", "--reward-range", 0, 1]
    assert "nothing was decided" in cli(*arguments).out
    assert cli(*arguments, "--json").json["decided"] is False


@pytest.mark.parametrize("scale", [1, 20])
@pytest.mark.parametrize("cost", ["l1", "l2", "linf"])
def test_an_export_with_huge_rewards_solves(cli, cost, scale):
    header, payoffs = Path("big.nfg").read_text().splitlines()
    Path("big.nfg").write_text(
        f"{header}\n{' '.join(str(int(payoff) * scale) for payoff in payoffs.split())}\n"
    )
    arguments = ["big.nfg", "--target", "1,1", "--margin", 1000, "--cost", cost, "--json"]
    assert cli("export", *arguments, "--out", "x.mps").code == 0
    highs = highspy.Highs()
    highs.silent()
    highs.readModel("x.mps")
    highs.run()
    expected = cli("solve", *arguments).json["cost"] ** (2 if cost == "l2" else 1)
    assert highs.getInfo().objective_function_value == pytest.approx(expected, rel=1e-6)


def test_pooled_steps_state_what_the_radii_assume(cli):
    for pooling in (["--pool"], ["--discount", 0.9, "--ends", "truncated"]):
        assert "independent draws" in " ".join(
            cli("verify", DILEMMA, *pooling, "--json").json["assumptions"]["notes"]
        )


def test_a_second_equilibrium_is_removed_too(cli):
    options = [
        "--target",
        "0,0",
        "--discount",
        0.9,
        "--reward-range",
        -1,
        1,
        "--radius-scale",
        0,
        "--margin",
        0.05,
    ]
    assert cli("solve", "two_equilibria.csv", *options, "--json").json["cost"] == pytest.approx(
        2.027778, abs=1e-6
    )


@pytest.mark.parametrize("command", ["solve", "check"])
@pytest.mark.parametrize("concept", ["dominant", "nash"])
def test_a_few_rows_of_many_players_are_answered_without_the_grid(cli, command, concept):
    random, seats = np.random.default_rng(0), range(1, 21)
    columns = {f"action_{seat}": random.integers(2, size=200) for seat in seats}
    pl.DataFrame(columns | {f"reward_{seat}": random.random(200) for seat in seats}).write_csv("crowd.csv")
    tracemalloc.start()
    try:
        run = cli(
            command, "crowd.csv", "--target", ",".join("0" * 20), "--reward-range", 0, 1, "--concept", concept
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert run.code == 3
    # One number for each of the million cells and 20 players would take 168 MB.
    assert peak < 120e6
