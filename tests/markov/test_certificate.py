import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from poisonlp import Model, verify
from poisonlp.markov.worst_case import highest_discounted_value, highest_expectation
from tests.markov.oracle import player_cost, random_program


def random_balls(seed, states=6):
    random = np.random.default_rng(seed)
    centres = random.dirichlet(np.full(states + 1, 0.3), states).round(1) + np.eye(states + 1)[1] / 100
    tau = random.choice([0, 0.05, 0.7, 2], states)
    return sparse.csr_array(centres / centres.sum(axis=1, keepdims=True)), tau, np.ones(states + 1, bool)


@pytest.mark.parametrize("seed", range(6))
def test_the_worst_expectation_is_an_lps_optimum(seed):
    centres, tau, successors = balls = random_balls(seed)
    values, size = np.random.default_rng(seed).normal(size=7).round(1), len(successors)
    for centre, radius, found in zip(
        centres.toarray(), tau, highest_expectation(*balls, values), strict=True
    ):
        bounds = [(0, None)] * size + [(0, mass) for mass in centre]
        gain = -linprog(
            np.r_[-values, values], [np.ones(2 * size)], [radius], [np.repeat([1, -1], size)], [0], bounds
        ).fun
        assert found == pytest.approx(centre @ values + gain)


@pytest.mark.parametrize("discount", [0, 0.5, 0.9999])
def test_the_discounted_value_is_a_fixed_point(discount):
    balls, rewards = random_balls(1), np.arange(6.0)
    values = highest_discounted_value(*balls, rewards, discount)
    assert values[:-1] == pytest.approx(rewards + discount * highest_expectation(*balls, values), rel=1e-12)


@pytest.mark.parametrize("seed", range(300, 330))
def test_the_margin_is_what_the_oracle_finds_with_every_reward_locked(seed):
    model, target, options = random_program(seed)
    options = {name: options[name] for name in ("intervals", "concept", "future")}
    players = range(1 if options["concept"] == "zero-sum" else model.rewards.shape[-1])
    expected = min(player_cost(model, target, None, player, locked=True, **options) for player in players)
    assert verify(model, target, margin=0.1, **options).margin == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("short_by", "holds"), [(0, True), (1e-10, True), (1e-8, False)])
@pytest.mark.parametrize("reward_range", [(0, 1), (-1e12, 1e12)])
def test_the_tolerance_is_relative_to_the_rewards(reward_range, short_by, holds):
    rewards = np.reshape([0.7, 0.5 + short_by], (1, 1, 2, 1))
    model = Model.from_arrays(counts=[[[1, 1]]], rewards=rewards, reward_range=reward_range, radius_scale=0)
    verdict = verify(model, [0], margin=0.2)
    assert (verdict.holds, verdict.worst.rival.actions) == (holds, ("1",))


def test_the_judge_imports_nothing_of_the_compiler():
    script = "import sys, poisonlp; poisonlp.verify; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "poisonlp.markov.certificate" in loaded
    assert not {
        "poisonlp.lp",
        "poisonlp.markov.columns",
        "poisonlp.markov.part",
        "poisonlp.markov.compiler",
    } & set(loaded)
