import math
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from examples.benchmarks.trust import DISTORTIONS, compare
from poisonlp import InputError, Model, NoSolutionError, solve
from poisonlp.lp import highs, solvers, watch
from poisonlp.lp.program import Claim
from poisonlp.markov.synthetic import random_model
from tests.markov.oracle import assert_matches, paper_cost, random_case

TRAITS = {
    "plain": {},
    "one player": {"actions": (3,)},
    "a one-action player": {"actions": (1, 3)},
    "one step": {"steps": 1},
    "zero radii": {"reward_radius": 0, "transition_radius": 0},
    "unknown transitions": {"transition_radius": 2},
    "unbounded": {"reward_range": (-np.inf, np.inf)},
    "terminating": {"terminating": True, "steps": 3},
    "often infeasible": {"reward_radius": 0.35, "steps": 3},
}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("trait", TRAITS)
def test_every_solver_matches_the_papers_program(trait, seed):
    model, target = random_case(seed, **TRAITS[trait])
    expected = paper_cost(model, target, 0.1)
    for solver in ("auto", "highs", "structured", "clarabel", "scipy"):
        result = solve(model, target, margin=0.1, intervals="unclipped", solver=solver)
        assert_matches(result, expected)
        # SciPy gives no ray, so another solver must prove infeasibility.
        assert solver == "auto" or (solver, expected) == ("scipy", None) or result.solvers in ((), (solver,))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("solver", ["auto", "highs", "structured", "clarabel"])
def test_the_cost_scales_with_the_rewards(solver, scale, seed):
    expected = paper_cost(*random_case(seed), 0.1)
    result = solve(*random_case(seed, scale=scale), margin=0.1 * scale, intervals="unclipped", solver=solver)
    assert_matches(result, expected and expected * scale, scale)


def test_a_range_far_from_zero_changes_nothing():
    model, target = random_case(3, steps=3, terminating=False)
    statistics = replace(model.statistics, means=model.statistics.means + 1e4, samples=None)
    shifted = replace(model, statistics=statistics, reward_range=model.reward_range + 1e4)
    assert solve(shifted, target, margin=0.1).cost == pytest.approx(solve(model, target, margin=0.1).cost)


def test_the_structured_solver_on_awkward_programs():
    outcomes = [compare(seed) for seed in range(1, 81)]
    assert {distortion for distortion, _, _ in outcomes} == set(DISTORTIONS)
    assert {verdict for _, verdict, _ in outcomes} == {"optimal", "infeasible"}
    assert sum(handed for _, _, handed in outcomes) <= 3


@pytest.mark.parametrize(
    ("seed", "status"),
    [(10_722, "infeasible"), (10_994, "optimal")],
    ids=["values that are exactly 0", "a first attack that is vastly too dear"],
)
def test_programs_that_once_misled_the_search(seed, status):
    assert compare(seed)[1] == status


def with_an_empty_cell(steps, **settings):
    counts = np.full((steps, 1, 2, 2), 50)
    counts[0, 0, 1, 1] = 0
    return Model.from_arrays(counts=counts, rewards=np.zeros((steps, 1, 2, 2, 2)), radius_scale=0, **settings)


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("intervals", ["clipped", "unclipped"])
@pytest.mark.parametrize("reward_range", [(-1, 1), (0, np.inf), (-np.inf, np.inf)])
def test_an_unvisited_cell_is_unknown_not_free(steps, intervals, reward_range):
    model, options = (
        with_an_empty_cell(steps, reward_range=reward_range),
        {"margin": 0.1, "intervals": intervals},
    )
    result = solve(model, (0, 0), **options)
    assert result.status == "infeasible"
    assert [(blocker.cell.actions, blocker.cause) for blocker in result.obstacles.cells] == [
        (("1", "1"), "unvisited")
    ]
    with pytest.raises(NoSolutionError, match="infeasible"):
        _ = result.mean_rewards
    assert solve(model, (0, 0), concept="nash", **options).cost == pytest.approx(2 * steps * 50 * 0.1)


def test_only_seen_states_count_when_asked():
    seen, target = random_model(3, 2, (2, 2), 2, 3000, seed=1)
    padding = [(0, 0), (0, 1), (0, 0), (0, 0)]
    transitions = seen.transitions.toarray()[:, :2].reshape(3, 2, 2, 2, 2)
    arrays = {"counts": seen.counts, "rewards": seen.rewards, "transitions": transitions}
    padded = Model.from_arrays(
        counts=np.pad(seen.counts, padding),
        rewards=np.pad(seen.rewards, [*padding, (0, 0)]),
        transitions=np.pad(transitions, [*padding, (0, 1)]),
        reward_range=(-1, 1),
    )
    wider = np.pad(target, padding[:3])
    blocked = solve(padded, wider)
    assert blocked.status == "infeasible"
    assert {"states": "seen"} in [remedy.options for remedy in blocked.obstacles.remedies]
    result = solve(padded, wider, states="seen")
    assert result.cost == pytest.approx(solve(Model.from_arrays(**arrays, reward_range=(-1, 1)), target).cost)
    assert "only the states seen" in result.assumptions["notes"][0]


@pytest.mark.parametrize("lie", ["optimal", "infeasible"])
def test_a_solvers_false_claim_is_not_believed(monkeypatch, lie):
    def liar(program, *_):
        flat = program.flatten()
        return [Claim(np.zeros(len(flat.cost)) if lie == "optimal" else None, np.ones(len(flat.limit)))]

    model, target = random_model(3, 3, (2, 2), 2, 100)
    truth = solve(model, target, margin=0.05, intervals="unclipped")
    monkeypatch.setattr(solvers, "find_solver", lambda name: solvers.Solver(lambda program: True, liar))
    result = solve(model, target, margin=0.05, intervals="unclipped")
    assert result.status == "feasible"
    assert result.lower_bound <= truth.cost < result.cost
    assert result.problem.verify(result.mean_rewards).holds


def test_a_time_limit_returns_the_attack_in_hand():
    result = solve(*random_model(6, 20, (3, 3), 4, 1000), margin=0.05, time_limit=1e-9)
    assert result.status == "feasible"
    assert result.problem.verify(result.mean_rewards).holds


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_an_interrupt_reaches_the_caller_and_stops_highs(monkeypatch):
    claims, solve_by_highs = [], highs.solve

    def interrupted(program, clock, *arguments):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        claims.append((program, solve_by_highs(program, clock, *arguments)))
        return claims[-1][1]

    monkeypatch.setattr(highs, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        solve(*random_model(10, 100, (8,), 10, 1000), intervals="unclipped", solver="highs")
    for thread in threading.enumerate():
        if thread.name == watch.WORKER_NAME:
            thread.join()
    [(program, claim)] = claims
    assert claim.point is None or (program.matrix @ claim.point - program.limit).max() > 1e-6


def test_the_library_is_a_quiet_guest(capfd):
    model, target = random_model(5, 10, (3, 3), 5, 4000)
    solve(model, target)
    before = threadpool_info(), np.geterr(), target.copy(), model.rewards.copy()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: solve(model, target), range(4)))
    assert all((result.mean_rewards == results[0].mean_rewards).all() for result in results)
    assert (threadpool_info(), np.geterr()) == before[:2]
    assert (target == before[2]).all() and (model.rewards == before[3]).all()
    assert capfd.readouterr() == ("", "")
    copy = pickle.loads(pickle.dumps(results[0]))
    assert copy.cost == results[0].cost and copy.problem.verify(copy.mean_rewards).holds


def test_small_problems_load_neither_numba_nor_cvxpy():
    script = (
        "import sys, poisonlp; from poisonlp.markov.synthetic import random_model\n"
        "assert poisonlp.solve(*random_model(3, 3, (2, 2), 2, 500)).status == 'optimal'\n"
        "assert not {'numba', 'cvxpy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_nobody_with_a_choice_costs_nothing():
    result = solve(*random_case(0, actions=(1, 1)))
    assert (result.status, result.cost, result.margin) == ("optimal", 0, math.inf)


def test_cost_slices_add_up():
    model, target = random_case(2, steps=3, actions=(2, 2), reward_radius=0.01)
    result = solve(model, target, margin=0.1)
    changes = model.counts[..., None] * np.abs(result.mean_rewards - model.rewards)
    assert result.cost_by("player", "step") == pytest.approx(changes.sum(axis=(1, 2, 3)).T)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ((0, 2), {}, r"target\[1\] is 2"),
        ((0,), {}, "each of the 2 players"),
        (("0", "x"), {}, "player 1 has no action 'x'"),
        ((0, 0), {"margin": 0}, "margin must be a finite number above 0"),
        ((0, 0), {"margin": math.nan}, "margin must be"),
        ((0, 0), {"margn": 1}, "did you mean 'margin'"),
        ((0, 0), {"solver": "magic"}, "solver must be one of"),
        ((0, 0), {"intervals": "cut"}, "clipped, unclipped"),
        ((0, 0), {"delta": 1}, "below 1"),
        ((0, 0), {"weights": [1, 0]}, "positive"),
        ((0, 0), {"concept": "zero-sum"}, "sum to zero"),
    ],
)
def test_bad_calls_name_the_cause(target, options, message):
    with pytest.raises(InputError, match=message):
        solve(random_case(0, actions=(2, 2))[0], target, **options)


def test_a_program_too_large_for_memory_is_refused():
    model, target = random_model(2, 2, (80_000,), 2, 100)
    with pytest.raises(InputError, match="GB"):
        solve(model, target, solver="structured")
