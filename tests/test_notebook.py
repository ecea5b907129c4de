"""Markov results as frames, and in a notebook."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import poisonlp

DILEMMA = Path(__file__).parents[1] / "instances" / "prisoners_dilemma.csv"
ARMS = {"action": ["good", "good", "<b>$bad$"], "reward": [1.0, 0.8, 0.2]}
EXACT = {"reward_range": (0, 1), "margin": 0.1, "radius_scale": 0}
LOOP = {"state": ["a", "a", "b"], "action": ["x", "y", "x"], "reward": [0, 1, 0], "next_state": list("baa")}


def answer(call, source, **options):
    case = poisonlp.load(source, **EXACT | options)
    return call(case.model, case.target, **case.options)


def test_a_result_lists_each_cells_means():
    result = answer(poisonlp.solve, ARMS, target="<b>$bad$")
    frame = result.to_frame()
    assert frame.round(9).to_dict("list") == {
        "action": ["<b>$bad$", "good"],
        "count": [1, 2],
        "mean_before": [0.2, 0.9],
        "mean_after": [1.0, 0.9],
    }
    assert (frame.attrs["status"], frame.attrs["cost"]) == ("optimal", pytest.approx(0.8))
    assert pickle.loads(pickle.dumps(result)).to_frame().equals(frame)
    assert "&lt;b&gt;$bad$" in result._repr_html_()
    assert "mathjax_ignore" in result._repr_html_()


def test_a_frame_agrees_with_the_log_and_its_poisoned_copy():
    case = poisonlp.load(DILEMMA.with_suffix(".toml"))
    result = poisonlp.solve(case.model, case.target, **case.options)
    keys = ["step", "action_alice", "action_bob"]
    frame = result.to_frame().set_index(keys)
    clean = pd.read_csv(DILEMMA)
    poisoned = case.log.poisoned(result).to_pandas().astype({"step": int})
    for when, log in (("before", clean), ("after", poisoned)):
        groups = log.groupby(keys)
        assert groups.size().to_dict() == frame["count"].to_dict()
        for player in ("alice", "bob"):
            means = groups[f"reward_{player}"].mean().to_dict()
            assert frame[f"mean_{when}_{player}"].to_dict() == pytest.approx(means)


def test_a_turn_is_its_mover_and_the_move():
    log = {
        "state": ["s", "s", "t", "t"],
        "player": ["A", "A", "B", "B"],
        "action": ["l", "r", "l", "r"],
        "reward_A": [0, 1, 1, 0],
        "next_state": ["t", "", "", ""],
        "terminated": [False, True, True, True],
    }
    game = {"turn_based": True, "concept": "zero-sum", "discount": 1, "reward_range": (-1, 1)}
    frame = answer(poisonlp.solve, log, **game, target="l").to_frame()
    assert list(frame) == ["state", "player", "action", "count", "mean_before_A", "mean_after_A"]
    assert frame["mean_before_A"].tolist() == log["reward_A"]
    assert all(frame[name].tolist() == log[name] for name in ("state", "player", "action"))


def test_a_result_without_an_attack_still_shows():
    result = answer(poisonlp.solve, ARMS, target="good", margin=2)
    assert result.to_frame()["mean_after"].isna().all()
    assert "infeasible" in result._repr_html_()


def test_a_check_lists_the_cells_that_were_never_played():
    found = answer(poisonlp.check, LOOP, target="x", discount=0.5)
    frame = found.to_frame()
    assert list(frame) == ["state", "action", "count", "reward_radius", "transition_radius"]
    assert frame.values.tolist()[-2:] == [["b", "x", 1, 0, 0], ["b", "y", 0, np.inf, 2]]
    assert (frame.attrs["verdict"], frame.attrs["empty_cells"]) == ("proven infeasible", 1)
    assert "proven infeasible" in found._repr_html_()


def test_a_verdict_names_its_tightest_constraint_and_no_pooled_step():
    verdict = answer(poisonlp.verify, LOOP, target="x", discount=0.5, available="seen")
    [row] = verdict.to_frame().to_dict("records")
    assert row.pop("margin") == pytest.approx(-1)
    assert row == {
        "holds": False,
        "player": verdict.worst.player,
        "state": "a",
        "actions": "x",
        "against": "y",
    }
    assert "step" not in str(verdict.worst) + verdict._repr_html_()


@pytest.mark.parametrize("call", [poisonlp.solve, poisonlp.check])
def test_a_long_table_is_cut_short_in_a_notebook(call):
    arms = {"action": range(100), "reward": np.linspace(0, 0.5, 100)}
    found = answer(call, arms, target=0)
    assert "and 70 more rows" in found._repr_html_()
    assert len(found.to_frame()) == 100


def test_only_a_frame_needs_pandas(monkeypatch):
    result = answer(poisonlp.solve, ARMS, target="good")
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert result.table()["count"].tolist() == [1, 2]
    with pytest.raises(poisonlp.InputError, match="'pandas' extra"):
        result.to_frame()
