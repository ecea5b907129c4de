import re
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest

from poisonlp import Model, ProofError, solve, verify
from poisonlp.lp.balls import Balls
from poisonlp.lp.robust import RobustProgram
from poisonlp.markov.problem import Problem
from poisonlp.markov.program import valuation
from poisonlp.markov.synthetic import random_model
from poisonlp.markov.verify.expectation import balls_by_step
from poisonlp.markov.verify.iteration import Iteration
from poisonlp.markov.verify.judge import WarmStart
from poisonlp.segments import Segments
from tests.markov.oracle import player_cost, random_case, random_program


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


def ball_model(seed):
    return random_case(
        seed, 2, 6, (3,), transition_radius=np.random.default_rng(seed).uniform(0, 2, (2, 6, 3))
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_judge_and_the_solvers_each_find_the_worst_transition_of_a_linear_program(seed):
    model, _ = ball_model(seed)
    values = np.random.default_rng(seed).normal(size=13).round(seed % 2 * 5)
    judges = balls_by_step(model)[0]
    centres, radii = model.dynamics.successors[:18], model.transition_radii[:18]
    solvers = Balls(Segments(centres.indptr), centres.indices, centres.data, radii / 2)
    expected = []
    for centre, radius in zip(centres.toarray()[:, judges.possible], radii, strict=True):
        p = cp.Variable(len(centre), nonneg=True)
        plausible = [cp.sum(p) == 1, cp.norm1(p - centre) <= radius]
        expected.append(cp.Problem(cp.Maximize(values[judges.possible] @ p), plausible).solve("HIGHS"))
    assert judges.best_for(values).expect(values) == pytest.approx(expected)
    assert solvers.highest(values[centres.indices], values[judges.possible].max()) == pytest.approx(expected)


@pytest.mark.parametrize("discount", [0.5, 0.999])
def test_discounted_values_are_those_of_a_long_horizon(discount):
    model, target = random_case(1, 1, 4, (2,), discount=discount, transition_radius=0.3, terminating=False)
    balls, played = balls_by_step(model)[0], 2 * np.arange(4) + target.ravel()
    q = {}
    for sign in (-1, 1):
        rewards, values = sign * model.means(0) + model.reward_radii(0), np.zeros(5)
        for _ in range(int(25 / (1 - discount))):
            q[sign] = rewards + discount * balls.best_for(values).expect(values)
            values[:4] = q[sign][played]
    expected = (-q[-1][played] - q[1][played ^ 1]).min()
    assert verify(model, target, intervals="unclipped").margin == pytest.approx(expected)


def test_an_iteration_that_runs_out_is_an_error(monkeypatch):
    monkeypatch.setattr(Iteration.solve, "__defaults__", (1, None))
    with pytest.raises(ProofError, match="did not settle"):
        verify(*random_case(1, 1, 4, (2,), discount=0.9))


@pytest.mark.parametrize("size", [0, 1, 1e12, np.nan])
@pytest.mark.parametrize("seed", range(4))
def test_no_warm_start_however_wrong_changes_a_verdict(seed, size):
    model, target = random_model(1, 6, (2, 2), 3, 400, seed)
    problem = Problem.pose(model, target, margin=0.05, discount=0.9)
    guesses = list(size * np.random.default_rng(seed).normal(size=(2, 7)))
    means = problem.model.means(0)
    cold, warm = (problem.judge.assess(0, means, start=start) for start in (None, WarmStart(floors=guesses)))
    assert (warm.holds, warm.gap) == (cold.holds, pytest.approx(cold.gap, abs=1e-12))


def halved(rows, successor, mass, spare):
    return Balls(rows, successor, mass, spare / 2)


def test_the_judge_objects_when_the_solvers_routine_is_broken(monkeypatch):
    model, target = random_model(3, 4, (2, 2), 3, 30)
    truth = solve(model, target, margin=0.05)
    mislead = solve(model.assuming(transition_radius=0.5 / 30**0.5), target, margin=0.05).mean_rewards
    monkeypatch.setattr(valuation, "Balls", halved)
    assert not truth.problem.verify(mislead).holds
    result = solve(model, target, margin=0.05)
    assert result.status != "optimal"
    assert result.cost is None or result.cost >= truth.lower_bound


def test_a_bound_above_a_verified_cost_is_an_error(monkeypatch):
    monkeypatch.setattr(RobustProgram, "lower_bound", lambda self, duals: 1e9)
    with pytest.raises(ProofError, match="below the proven bound"):
        solve(*random_model(3, 4, (2, 2), 3, 1000), margin=0.05, intervals="unclipped")


def test_verifying_loads_no_code_that_solvers_use():
    script = (
        "import sys, poisonlp; from poisonlp.markov.synthetic import random_model;"
        "poisonlp.verify(*random_model(3, 4, (2, 2), 3, 30)); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "poisonlp.markov.verify.judge" in loaded
    assert not re.search(r"poisonlp\.(lp|markov\.(program|search))", loaded)
