"""The optimum under clipped intervals."""

import itertools

import numpy as np
import pytest

from examples.benchmarks import families
from poisonlp import Model, check, compile_program, generate, load, solve
from poisonlp.lp import highs
from poisonlp.lp.watch import Watch
from poisonlp.markov.search import outcome, strategy
from poisonlp.markov.synthetic import random_model
from tests.markov.oracle import assert_matches, paper_cost, player_cost, random_case


def brute_force(model, target, margin, **options):
    """One player, one state, two actions: the best LP over every choice of the branches that are read."""
    steps, costs = model.horizon, []
    played = 2 * np.arange(steps) + target.ravel()
    # With one state no future can help, so only the bound that U reads can sit at its edge.
    for choice in itertools.product((0, 1), repeat=steps):
        edges = np.zeros((2, 2 * steps))
        edges[1, played] = choice
        costs.append(player_cost(model, target, margin, 0, edges=edges, **options))
    return min((cost for cost in costs if cost is not None), default=None)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("cost", ["l1", "l2", "linf"])
def test_bounds_and_cost_bracket_brute_force(cost, seed):
    model, target = random_case(seed, 3, 1, (2,), terminating=False, reward_radius=0.2 + 0.04 * seed)
    optimum = brute_force(model, target, 0.1, cost=cost)
    assert_matches(solve(model, target, margin=0.1, cost=cost), optimum)
    if optimum is not None:
        report = check(model, target, margin=0.1, cost=cost)
        assert max(report.lower_bounds.values(), default=0) <= optimum + 1e-6
        assert min(report.upper_bounds.values()) >= optimum - 1e-6


@pytest.mark.parametrize("seed", range(25))
def test_small_problems_match_a_milp_with_a_binary_for_every_bound(seed):
    model, target = random_case(seed, steps=2 + seed % 2, states=2, actions=[(2,), (3,), (2, 2)][seed % 3])
    optimum = paper_cost(model, target, 0.1, intervals="clipped")
    assert_matches(solve(model, target, margin=0.1), optimum)
    report = check(model, target, margin=0.1)
    assert report.feasible == (optimum is not None)
    assert all(bound <= optimum + 1e-6 for bound in report.lower_bounds.values())
    assert all(bound >= optimum - 1e-6 for bound in report.upper_bounds.values())


@pytest.mark.parametrize("seed", range(6))
def test_the_local_search_is_honest_and_never_dearer_than_unclipped(monkeypatch, seed):
    model, target = random_case(seed, 3, 3, (2, 2), reward_radius=0.2, terminating=False)
    optimum = solve(model, target, margin=0.05).cost
    for name in ("SMALL", "EXACT_UP_TO"):
        monkeypatch.setattr(strategy, name, -1)
    result = solve(model, target, margin=0.05)
    assert result.lower_bound <= optimum * (1 + 1e-6) <= result.cost * (1 + 2e-6)
    assert result.cost <= solve(model, target, margin=0.05, intervals="unclipped").cost * (1 + 1e-6)
    assert (result.status == "optimal") == (result.gap <= 1e-6)
    assert solve(model, target, margin=0.05, gap=1e-6).cost == pytest.approx(optimum)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("options", "factor"),
    [
        ({}, 5),
        ({"intervals": "unclipped"}, 8),
        ({"discount": 0.8, "future": "separate"}, 6),
        ({"discount": 0.8, "future": "separate", "intervals": "unclipped"}, 10),
    ],
)
def test_a_true_theorem_always_yields_an_attack(options, factor, seed):
    model, target = random_model(4, 1 + seed, (2, 2), 3, 10, seed)
    model = model.assuming(reward_radius=1.9 / factor, transition_radius=0.2 * seed)
    target = target[0] if "discount" in options else target
    report = check(model, target, margin=0.1, **options)
    assert report.verdict == "guaranteed by the theorem"
    assert solve(model, target, margin=0.1, time_limit=1e-9, **options).margin >= 0.1 - 2e-9
    assert not check(model, target, margin=0.101, time_limit=1e-9, **options).coverage.theorem_holds


def test_programs_in_which_no_clip_can_bind_cost_one_lp():
    model, target = random_model(4, 5, (2, 2), 3, 100)
    result = solve(model, target, margin=0.05, reward_radius=0)
    assert result.status == "optimal"
    assert [len(part.solvers) for part in result.findings] == [1, 1]


@pytest.mark.parametrize("seed", [0, 4, 5, 23, 33])
def test_flipping_branches_reaches_optima_that_descent_misses(monkeypatch, seed):
    model, target = random_case(seed, 4, 2, (2, 2), reward_radius=0.3, terminating=False)
    optimum = solve(model, target, margin=0.05).cost
    monkeypatch.setattr(strategy, "EXACT_UP_TO", -1)
    assert solve(model, target, margin=0.05).cost == pytest.approx(optimum)


@pytest.mark.parametrize("seed", [5, 12, 31])
def test_flipping_champions_reaches_optima_that_descent_misses(monkeypatch, seed):
    model, _ = random_model(1, 8, (3,), 2, 50, seed)
    options = {"discount": 0.9, "radius_scale": 0, "forbid": 0, "margin": 0.05}
    optimum = solve(model, **options).cost
    monkeypatch.setattr(strategy, "EXACT_UP_TO", -1)
    assert solve(model, **options).cost == pytest.approx(optimum)


@pytest.mark.parametrize("way", [{"steps": 3}, {"discount": 0.9}], ids=str)
def test_the_local_search_seldom_misses_the_exact_programs_champions(monkeypatch, way):
    monkeypatch.setattr(strategy, "EXACT_UP_TO", -1)
    misses = 0
    for seed in range(6):
        model, _ = families.build(families.maze(2 if "steps" in way else 3, seed), **way, seed=seed)
        options = {"forbid": seed % 4, "margin": 0.05}
        program, result = compile_program(model, None, **options), solve(model, **options)
        optimum = program.cost @ highs.solve(program, Watch(), 1e-6).point
        assert result.lower_bound - 1e-4 <= optimum <= result.cost + 1e-4
        if result.cost > 1.01 * optimum:
            misses += 1
    assert misses <= 1


@pytest.mark.parametrize("way", [{"steps": 8}, {"discount": 0.9}], ids=str)
def test_smoothing_beats_choosing_champions_and_values_in_turn(monkeypatch, way):
    models = [
        families.build(families.maze(7 if "steps" in way else 18), **way, seed=seed)[0] for seed in range(3)
    ]
    monkeypatch.setattr(strategy, "SMALL", -1)
    smoothed = [solve(model, forbid=0, margin=0.05) for model in models]
    for module in (strategy, outcome):
        monkeypatch.setattr(module, "can_smooth", lambda sub: False)
    in_turn = [solve(model, forbid=0, margin=0.05) for model in models]
    assert sum(result.cost for result in smoothed) < 0.97 * sum(result.cost for result in in_turn)
    assert len(smoothed[0].findings[0].solvers) == 2 < len(in_turn[0].findings[0].solvers)


@pytest.mark.parametrize("way", [{"steps": 6}, {"discount": 0.9}], ids=str)
@pytest.mark.parametrize("stage", [families.pricing(5), families.fishery(15)], ids=["pricing", "fishery"])
def test_a_large_partial_goal_costs_no_more_than_a_harder_problem(monkeypatch, stage, way):
    model, target = families.build(stage, **way, estimated=True, seed=1)
    full = np.broadcast_to(target, (*model.shape[:2], target.shape[-1]))
    half = np.where(np.random.default_rng(0).random((*full.shape[:2], 1)) < 0.5, full, -1)
    monkeypatch.setattr(strategy, "SMALL", -1)
    cost = solve(model, half, margin=0.05).cost
    assert cost <= solve(model, full, margin=0.05).cost
    assert cost <= 1.02 * solve(model, half, margin=0.05, intervals="unclipped").cost


def test_a_large_search_is_no_dearer_than_the_backward_pass_where_clips_pay(tmp_path):
    sizes = {"steps": 4, "states": 200, "actions": 2, "episodes": 1_200_000}
    case = load(generate("random", tmp_path / "log.parquet", seed=11, **sizes).problem)
    greedy = solve(case.model, case.target, **case.options, time_limit=1e-9)
    result = solve(case.model, case.target, **case.options)
    assert (
        result.cost
        <= greedy.cost
        < 0.9 * solve(case.model, case.target, **case.options, intervals="unclipped").cost
    )


def test_a_large_search_goes_on_where_clips_save_much(tmp_path):
    sizes = {"steps": 3, "width": 3, "height": 3, "slip": 0.1, "episodes": 1_500_000}
    case = load(generate("grid", tmp_path / "log.parquet", seed=3, **sizes).problem)
    assert solve(case.model, case.target, **case.options).gap < 0.02


@pytest.mark.parametrize("scale", [0.5, 1e-3, 10])
def test_a_future_helps_by_fractions_where_episodes_end(scale):
    """The rival is locked at the top and ends the episode, so only the next step can beat it."""
    model = Model.from_arrays(
        counts=np.ones((2, 1, 2)),
        rewards=scale * np.array([[1, 1], [0, 0]]).reshape(2, 1, 2, 1),
        transitions=np.broadcast_to(np.eye(2), (2, 1, 2, 2)),
        reward_range=(0, scale),
        radius_scale=0,
    )
    locked = np.array([[False, True], [False, False]]).reshape(2, 1, 2, 1)
    weights = np.array([[1, 1], [5, 1]]).reshape(2, 1, 2, 1)
    result = solve(model, [[[0]], [[-1]]], margin=0.2 * scale, locked=locked, weights=weights)
    assert (result.status, result.cost) == ("optimal", pytest.approx(0.2 * scale))
