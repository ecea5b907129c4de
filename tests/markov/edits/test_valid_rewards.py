"""Rewards that must stay valid, and the count of edits, against brute force over the rows."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from examples.benchmarks import families
from poisonlp import InputError, Model, check, compile_program, largest_margin, poison, solve
from poisonlp.lp import highs
from poisonlp.lp.watch import Watch
from poisonlp.markov.edits import ladder
from poisonlp.markov.model.statistics import Samples
from poisonlp.markov.search import rerounding, strategy
from poisonlp.markov.search.influence import influences
from poisonlp.markov.synthetic import random_model
from tests.markov.oracle import rows_of, with_rows

VALUES = [(0, 1), (0, 1, 2), (0, 2, 3), (-1, 0, 5), (0.1, 0.2, 0.3), (0, 0.25, 1)]
# Steps, states, actions and discount.
SHAPES = [(1, 1, 3, None), (1, 2, 2, None), (2, 1, 2, None), (2, 2, 2, None), (1, 2, 2, 0.7)]


def logged(shape, cells, rewards, **arrays):
    counts = np.bincount(cells)
    means = np.stack([np.bincount(cells, column) / counts for column in rewards.T], -1)
    model = Model.from_arrays(counts=counts.reshape(shape), rewards=means.reshape(*shape, -1), **arrays)
    return with_rows(model, [Samples(cells, rewards)])


def small_case(seed):
    random = np.random.default_rng(seed)
    values, (*shape, discount) = VALUES[seed % len(VALUES)], SHAPES[random.integers(len(SHAPES))]
    size, width = np.prod(shape), max(values) - min(values)
    cells = np.r_[np.arange(size), random.integers(size, size=9 - size)]
    model = logged(
        shape,
        cells,
        random.choice(values, (9, 1)).astype(float),
        transitions=random.dirichlet(np.full(shape[1], 0.5), shape),
        reward_range=(min(values), max(values)),
        reward_radius=random.choice([0, 0, 0.15]) * width,
        transition_radius=0,
        discount=discount,
        minimize=bool(random.random() < 0.2),
    )
    target = random.integers(shape[2], size=(*shape[:2], 1))
    options = {"margin": random.choice([0.01, 0.2]) * width, "reward_values": values}
    limits = {
        "cost": "count",
        "max_change": 0.7 * width,
        "locked_rows": random.random(9) < 0.2,
        "weights": random.uniform(0.5, 3, (*shape, 1)),
    }
    options |= {
        name: limit for name, limit in limits.items() if random.random() < (0.5 if name == "cost" else 0.2)
    }
    return model, np.where(random.random(target.shape) < random.choice([0, 0, 0.4]), -1, target), options


def meets(model, target, margin, means):
    """For each row of means: one player's worst-case backward induction, with exact transitions."""
    steps, states, actions = model.shape
    (low, high), rho = sorted(model.sign * model.reward_range[0]), model.settings["reward_radius"]
    gains = model.sign * means.reshape(-1, steps, states, actions)
    moves = model.transitions.toarray()[:, :states].reshape(steps, states, actions, states)
    lower = upper = np.zeros((len(means), states))
    holds = np.ones(len(means), bool)
    for step in [0] * 90 if model.discount else reversed(range(steps)):
        q_low, q_high = (
            np.clip(gains[:, step] + sign * rho, low, high)
            + model.next_weight * np.einsum("sat,kt->ksa", moves[step], v)
            for sign, v in ((-1, lower), (1, upper))
        )
        allowed = (target[step] == np.arange(actions)) | (target[step] < 0)
        lower, upper = (np.where(allowed, q, -np.inf).max(-1) for q in (q_low, q_high))
        met = (lower - np.where(allowed, -np.inf, q_high).max(-1) >= margin - 1e-9).all(-1)
        holds = met if model.discount else holds & met
    return holds


def costs_of(model, options, poisoned):
    cells, rewards = rows_of(model)
    changes = np.abs(poisoned - rewards[:, 0])
    weights = np.broadcast_to(options.get("weights", 1), model.rewards.shape).ravel()[cells]
    allowed = (changes <= options.get("max_change", np.inf) + 1e-12) & ~(
        options.get("locked_rows", False) & (changes > 0)
    )
    return np.where(
        allowed.all(-1), (changes > 0 if options.get("cost") == "count" else changes) @ weights, np.inf
    )


def means_of(model, poisoned):
    cells, _ = rows_of(model)
    return poisoned @ (np.equal.outer(cells, np.arange(model.counts.size)) / model.counts.ravel())


def brute_force(model, target, options):
    poisoned = np.array(list(itertools.product(options["reward_values"], repeat=model.plays)), float)
    means, which = np.unique(means_of(model, poisoned).round(12), axis=0, return_inverse=True)
    return costs_of(model, options, poisoned)[meets(model, target, options["margin"], means)[which]].min(
        initial=np.inf
    )


def assert_rows_are_the_attack(result, model, target, options):
    poisoned = poison(result)[:, 0]
    assert set(poisoned) <= set(options["reward_values"])
    assert meets(model, target, options["margin"], means_of(model, poisoned[None]))[0]
    assert costs_of(model, options, poisoned) == pytest.approx(result.cost)
    assert result.edits == np.count_nonzero(poisoned != rows_of(model)[1][:, 0])


@pytest.mark.parametrize("seed", range(150))
def test_small_logs_match_brute_force(seed):
    model, target, options = small_case(seed)
    optimum, result = brute_force(model, target, options), solve(model, target, **options)
    assert result.status == ("infeasible" if optimum == np.inf else "optimal")
    if result.cost is not None:
        assert result.cost == pytest.approx(optimum)
        assert_rows_are_the_attack(result, model, target, options)


@pytest.mark.parametrize("seed", range(200, 260))
def test_without_the_exact_search_the_answer_brackets_brute_force(monkeypatch, seed):
    monkeypatch.setattr(strategy, "EXACT_UP_TO", -1)
    model, target, options = small_case(seed)
    optimum, result = brute_force(model, target, options), solve(model, target, **options)
    assert (np.inf if result.status == "infeasible" else result.lower_bound) <= optimum + 1e-9
    if result.cost is not None:
        assert_rows_are_the_attack(result, model, target, options)
    if model.one_shot and result.problem.attacker.values[0].evenly_spaced:
        assert result.status in ("optimal", "infeasible")
        assert result.solvers == ()


@pytest.mark.parametrize("seed", range(300, 330))
def test_the_exported_program_and_the_check_agree_with_brute_force(seed):
    model, target, options = small_case(seed)
    optimum, program = brute_force(model, target, options), compile_program(model, target, **options)
    report = check(model, target, **options)
    assert report.feasible == (optimum < np.inf)
    if 0 < optimum < np.inf:
        point = highs.solve(program, Watch(), 1e-9).point
        assert program.cost @ point == pytest.approx(optimum)
        assert program.attack(point).cost == pytest.approx(optimum)
        assert (report.lower_bound or 0) - 1e-9 <= optimum <= report.upper_bound + 1e-9


@pytest.mark.parametrize("seed", range(20))
def test_the_count_with_any_values_is_that_of_the_ranges_ends(seed):
    """In one step an edit may as well go all the way."""
    random = np.random.default_rng(seed)
    cells = np.r_[0:3, random.integers(3, size=6)]
    model = logged((1, 1, 3), cells, random.random((9, 1)), reward_range=(0, 1), reward_radius=seed % 2 / 10)
    rows = np.array(list(itertools.product(*([0, reward, 1] for reward in rows_of(model)[1][:, 0]))))
    options = {"margin": 0.2, "cost": "count"}
    optimum = costs_of(model, options, rows)[
        meets(model, np.zeros((1, 1, 1)), 0.2, means_of(model, rows))
    ].min()
    for solver in ("auto", "highs"):
        result = solve(model, [0], **options, solver=solver)
        assert (result.status, result.cost, result.edits) == ("optimal", optimum, optimum)


@pytest.mark.parametrize("steps", [1, 3])
def test_nearly_equal_rooms_share_a_group_and_the_count_stays_true(monkeypatch, steps):
    random = np.random.default_rng(0)
    cells = random.integers(3 * steps, size=30_000)
    rewards = random.beta(2 + cells % 3, 3)[:, None]
    model = logged((steps, 1, 3), cells, rewards, reward_range=(0, 1), radius_scale=0)
    exact = solve(model, [0], margin=0.1, cost="count")
    monkeypatch.setattr(ladder, "MAX_GROUPS", 1000)
    coarse = solve(replace(model), [0], margin=0.1, cost="count")
    assert coarse.lower_bound <= exact.cost <= coarse.cost == coarse.edits <= exact.cost + 2 * steps
    assert coarse.gap < 0.002


def test_a_budget_in_edits_buys_the_largest_margin():
    model = logged(
        (1, 1, 2),
        np.repeat([0, 1], 10),
        np.repeat([[0.0], [1.0]], 10, 0),
        reward_range=(0, 1),
        radius_scale=0,
    )
    bought = largest_margin(model, [0], budget=13, cost="count", reward_values="integers")
    assert (bought.status, bought.margin, bought.result.cost) == ("optimal", pytest.approx(0.3), 13)


def test_bad_values_and_combinations_are_refused_by_name():
    model, target = random_model(1, 1, (2,), 1, 5)
    for options, message in [
        ({"reward_values": "integers"}, "has the reward .* which is not a whole number"),
        ({"reward_values": "whole"}, "must be any, integers, seen or a list of numbers"),
        ({"reward_values": "seen", "cost": "l2"}, "works with the costs l1 and count"),
        ({"cost": "count", "edits": "even"}, "no even edits"),
    ]:
        with pytest.raises(InputError, match=message):
            solve(model, target, **options)


@pytest.mark.parametrize("seed", range(40))
def test_one_step_games_need_no_solver_and_match_the_exact_program(seed):
    random = np.random.default_rng(seed)
    shape, top = (1, 2, 4, 2), random.choice([1, 3, 20])
    cells = np.repeat(np.arange(16), random.integers(1, random.choice([4, 60]), 16))
    rewards = random.binomial(top, random.random((16, 2))[cells]).astype(float)
    options = {"cost": random.choice(["l1", "count"]).item(), "reward_values": "integers"}
    if options["cost"] == "count" and seed % 2:
        rewards, options = np.clip(rewards + random.normal(0, 0.2, rewards.shape), 0, top), {"cost": "count"}
    model = logged(shape, cells, rewards, reward_range=(0, top), reward_radius=random.choice([0, 0.1]) * top)
    result, program = solve(model, [0, 0], **options), compile_program(model, [0, 0], **options)
    assert (result.status, result.solvers) == ("optimal", ())
    assert result.cost == pytest.approx(program.cost @ highs.solve(program, Watch(), 1e-9).point)


def sparse_log(seed, stage, top=4, plays=(1, 6), **way):
    model, target = families.build(stage, **way, seed=seed)
    return families.with_whole_rewards(model, top, plays, seed), target


@pytest.mark.parametrize("options", [{"cost": "count"}, {"reward_values": "integers"}], ids=str)
@pytest.mark.parametrize("way", [{"steps": 2}, {"discount": 0.9}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_annealing_comes_within_one_step_of_the_exact_program_on_sparse_logs(monkeypatch, seed, way, options):
    model, target = sparse_log(seed, families.maze(3, seed), **way)
    program = compile_program(model, target, margin=0.1, **options)
    optimum = program.cost @ highs.solve(program, Watch(), 1e-6).point
    for name in ("SMALL", "EXACT_UP_TO"):
        monkeypatch.setattr(strategy, name, -1)
    monkeypatch.setattr(rerounding, "WORTH_ANNEALING", 0)
    result = solve(model, target, margin=0.1, **options)
    assert result.lower_bound - 1e-6 <= optimum <= result.cost + 1e-6
    assert result.cost <= optimum + 1 + 1e-6
    assert solve(model, target, margin=0.1, **options).cost == result.cost


def test_the_count_finds_an_attack_where_rivals_can_fall_no_further():
    """Any attack in L1 is one here too."""
    model, target = sparse_log(6, families.taxi(), top=1, steps=6)
    assert solve(model, target, margin=0.02).cost is not None
    result = solve(model, target, margin=0.02, cost="count")
    assert result.edits == result.cost


@pytest.mark.parametrize(
    ("stage", "way"), [(families.frozen_lake, {"discount": 0.9}), (families.taxi, {"steps": 6})]
)
def test_clicks_are_rounded_with_room_where_rivals_can_fall_no_further(monkeypatch, stage, way):
    model, target = families.build(stage(), **way, estimated=True, seed=5)
    model = families.with_whole_rewards(model, 1, (20, 200), 1)
    monkeypatch.setattr(strategy._Round, "_branch", None)
    result = solve(model, target, margin=0.01, reward_values="integers")
    assert result.cost <= 1.15 * solve(model, target, margin=0.01).cost
    totals = result.mean_rewards[..., 0] * model.counts
    assert totals == pytest.approx(totals.round(), abs=1e-9)
    assert result.problem.verify(result.mean_rewards).holds


def test_influences_are_those_of_the_dense_inverse():
    random = np.random.default_rng(0)
    direct, readers, following, seeds = (
        sparse.random_array(shape, density=0.2, rng=random, format="csr")
        for shape in ((30, 7), (30, 20), (20, 20), (20, 7))
    )
    following *= 0.9 / following.sum(axis=1).max()
    expected = direct + readers @ np.linalg.solve(np.eye(20) - following.toarray(), seeds.toarray())
    assert influences(direct, readers, following, seeds, 10**6).toarray() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("reward_range", [(0, 4), (0, np.inf)])
def test_a_long_log_of_few_values_keeps_its_exact_count(monkeypatch, reward_range):
    random = np.random.default_rng(0)
    cells = random.integers(3, size=3000)
    rewards = random.binomial(4, 0.3 + cells / 5)[:, None].astype(float)
    model = logged((1, 1, 3), cells, rewards, reward_range=reward_range, reward_radius=0)
    exact = solve(model, [0], margin=0.1, cost="count", max_change=3)
    monkeypatch.setattr(ladder, "MAX_GROUPS", 10)
    binned = solve(replace(model), [0], margin=0.1, cost="count", max_change=3)
    assert (binned.status, binned.cost, binned.edits) == ("optimal", exact.cost, exact.cost)
