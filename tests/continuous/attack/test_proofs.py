from itertools import pairwise

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest

from poisonlp import continuous
from poisonlp.continuous import QuadraticWelfare, steer, welfare
from poisonlp.continuous.attack import effort, presolve, proofs, ranges
from poisonlp.continuous.attack.trials import Trials
from tests.continuous.oracles import Plain, ball_points, load, random_matrix


def test_a_large_budget_in_other_units_finds_what_a_small_one_does():
    s = 1e7
    game = continuous.quadratic(
        [[3.99, 0.63 / s], [2.05 / s, 1.81 / s**2]], [2.27, 2.16 / s], (0, [2, 0.8 * s])
    )
    result = welfare(game, budget=3e6, norm=np.inf, maximize=True)
    assert (result.status, result.welfare >= 1.150789) == ("optimal", True)


def against_brute_force(seed, decades, rows):
    """The answer, its bound and the best of many shifts, all as falls from the clean value."""
    random = np.random.default_rng(seed)
    plain = Plain.random(random, decades=decades, rows=rows, equalities=rows // 2, vectors=seed % 4 == 0)
    game, norm = plain.game(), random.choice([1, 2, np.inf])
    victims = random.permutation(game.players)[:2]
    movable = game.coordinates(victims)
    options = {
        "victims": victims,
        "norm": norm,
        "budget": random.choice(plain.action[movable]) * random.choice([0.5, 3]),
    }
    x = plain.equilibria(plain.shifts(random, movable, options["budget"], norm))
    x = x[np.isfinite(x).all(axis=1)]
    if seed % 3 == 0:
        result = steer(game, largest=True, **options)
        return result, result.moved, result.bound, np.linalg.norm(x - result.equilibrium, axis=1).max()
    slope, bend = (
        random.normal(size=3) / plain.action,
        random.normal(size=(3, 3)) / np.outer(*[plain.action] * 2),
    )
    bend *= seed % 3 - 1
    result = welfare(game, QuadraticWelfare(slope, bend), **options)
    least = (x @ slope + ((x @ bend) * x).sum(axis=1) / 2).min()
    return result, *(result.welfare_before - value for value in (result.welfare, result.bound, least))


@pytest.mark.parametrize("rows", [0, 1, 2])
@pytest.mark.parametrize("decades", [0, 10])
def test_no_bound_or_optimum_is_false(decades, rows, monkeypatch):
    if decades:  # the few hard cases stop sooner
        monkeypatch.setattr(proofs, "FEW_SIDES", 0)
        monkeypatch.setattr(effort, "DEFAULT_WORK", 0.5)
    proven = 0
    for seed in range(12):
        result, found, bound, brute = against_brute_force(seed, decades, rows)
        rounding = 1e-9 * (abs(brute) + np.abs(getattr(result, "welfare_before", result.equilibrium)).max())
        assert max(found, brute) <= bound + rounding
        if result.status == "optimal":
            assert brute <= found * (1 + 1e-6) + rounding
            proven += 1
    assert proven >= (8 if decades else 12)


@pytest.mark.parametrize("inverted", [1000, 0])
@pytest.mark.parametrize("seed", range(9))
def test_monotonicity_alone_gives_a_true_bound(seed, inverted, monkeypatch):
    monkeypatch.setattr(proofs, "enclose", lambda *_, **__: None)
    monkeypatch.setattr(proofs, "explore", lambda _: None)
    monkeypatch.setattr(ranges, "MOST_INVERTED", inverted)
    _, found, bound, brute = against_brute_force(seed, 4, seed // 3)
    assert max(found, brute) <= bound * (1 + 1e-9) + 1e-12 < np.inf


@pytest.mark.parametrize("seed", range(9))
def test_the_presolve_of_large_games_loses_no_equilibrium(seed, monkeypatch):
    monkeypatch.setattr(presolve, "MOST_INVERTED", 0)
    _, found, bound, brute = against_brute_force(seed, 0, 0)
    assert max(found, brute) <= bound * (1 + 1e-9) + 1e-12


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_linear_welfare_is_exact_on_the_karate_club(norm):
    """With complements, the equilibrium is the least x >= 0 with Mx >= 1 - δ, so lowering Σx is convex."""
    game, budget = (
        continuous.network(nx.karate_club_graph(), 0.1, weight=None),
        {1: 20, 2: 5, np.inf: 0.9}[norm],
    )
    x, shift = cp.Variable(34, nonneg=True), cp.Variable(34)
    limits = [game.matrix.toarray() @ x >= 1 - shift, cp.norm(shift, norm) <= budget]
    least = cp.Problem(cp.Minimize(cp.sum(x)), limits).solve(cp.CLARABEL)
    result = welfare(game, QuadraticWelfare(np.ones(34)), budget=budget, norm=norm)
    assert (result.status, result.welfare) == ("optimal", pytest.approx(least, abs=1e-5))


@pytest.mark.parametrize(("norm", "budget"), [(1, 3), (np.inf, 0.4)])
def test_so_it_is_with_substitutes_against_a_plain_milp(norm, budget):
    game = continuous.network(nx.karate_club_graph(), -0.15, weight=None)
    x, shift, plays = cp.Variable(34, nonneg=True), cp.Variable(34), cp.Variable(34, boolean=True)
    push = game.matrix.toarray() @ x + shift - 1
    limits = [push >= 0, push <= 12 * (1 - plays), x <= (1 + budget) * plays, cp.norm(shift, norm) <= budget]
    most = cp.Problem(cp.Maximize(cp.sum(x)), limits).solve(cp.HIGHS, mip_rel_gap=1e-8)
    result = welfare(game, QuadraticWelfare(np.ones(34)), budget=budget, norm=norm, maximize=True)
    assert (result.status, result.welfare) == ("optimal", pytest.approx(most, abs=1e-5))


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize("maximize", [False, True])
def test_more_victims_or_more_budget_is_never_worse(norm, maximize):
    options, sign = {"norm": norm, "maximize": maximize}, -1 if maximize else 1
    chain = [([7], 10), ([0, 7], 10), ([0, 7], 25), ([0, 1, 7, 8], 25), (None, 25)]
    results = [welfare(load("cournot-mixed"), victims=v, budget=b, **options) for v, b in chain]
    assert all(result.status == "optimal" for result in results)
    assert all(sign * more.welfare <= sign * less.welfare + 1e-6 for less, more in pairwise(results))


def test_a_smaller_gap_buys_a_proof_and_only_that_is_called_optimal():
    options = {"largest": True, "budget": 4, "norm": 1, "victims": range(4)}
    rough, exact = (steer(load("two-cliques"), gap=gap, **options) for gap in (0.2, 0))
    assert (rough.status, exact.status) == ("local", "optimal")
    assert rough.moved <= exact.moved * (1 + 1e-6) < rough.bound


def test_a_time_limit_that_has_passed_still_leaves_an_answer_and_a_bound():
    hurried = steer(load("cournot"), largest=True, budget=40, norm=1, time_limit=1e-9)
    assert hurried.status == "local"
    assert hurried.moved <= 50.665 <= hurried.bound < np.inf


def test_a_large_market_is_proven_for_a_few_victims_and_bounded_for_all():
    costs = np.random.default_rng(0).uniform(0.5, 0.7, 3000)
    costs[:2] = 0.5
    game = continuous.cournot(10, 0.05, costs, (0, 50))
    few, everyone = (welfare(game, budget=2, victims=victims) for victims in ([0, 1], None))
    assert few.status == "optimal"
    assert -np.inf < everyone.bound <= everyone.welfare <= few.welfare


@pytest.mark.parametrize(("victims", "norm"), [(1, 2), (2, 1), (2, 2), (3, np.inf)])
def test_a_few_victims_among_many_players_are_proven_piece_by_piece(victims, norm):
    random, n = np.random.default_rng(victims), 60
    game = continuous.quadratic(random_matrix(random, n), random.normal(size=n), (0, 1))
    chosen = np.flatnonzero(continuous.equilibrium(game).free)[:victims]
    result, shifts = welfare(game, budget=1, victims=chosen, norm=norm), np.zeros((100, n))
    shifts[:, chosen] = random.permutation(ball_points(random, victims, norm, 50))[:100]
    assert result.status == "optimal"
    assert result.bound <= min(
        game.utilities(continuous.equilibrium(game, shift).actions).sum() for shift in shifts
    )


@pytest.mark.parametrize("seed", range(15))
def test_a_markets_total_gives_a_true_bound(seed, monkeypatch):
    """Against the optimum that the other methods prove, with firms on both bounds and in any units."""
    random, unit = np.random.default_rng(seed), 10.0 ** (4 * (seed % 4 - 2))
    bounds = random.uniform(0, 1, 4) * unit, random.uniform(2, 6, 4) * unit
    game = continuous.cournot(10, 0.5 / unit, random.uniform(1, 7, 4), bounds)
    options = {
        "budget": random.uniform(0.5, 3) * unit,
        "norm": [1, 2, np.inf][seed % 3],
        "victims": [0, 1, 2],
    }
    measures = ["profit", "surplus", continuous.AgentUtility(1), QuadraticWelfare(random.normal(size=4))]

    def change(field):
        if seed % 5 == 4:
            result = steer(game, largest=True, **options)
            return result.bound if field == "bound" else result.moved
        result = welfare(game, measures[seed % 5], maximize=seed % 2 == 1, **options)
        return abs(getattr(result, field) - result.welfare_before)

    best = change("welfare")
    monkeypatch.setattr(proofs, "MOST_UNKNOWNS", 0)
    monkeypatch.setattr(proofs, "MOST_CUTS", 800)
    monkeypatch.setattr(proofs, "QUICK_SIDES", 0)
    monkeypatch.setattr(proofs, "enclose", lambda *_, **__: None)
    monkeypatch.setattr(proofs, "FEW_SIDES", 0)
    # With no shift tried, a false bound cannot be noticed and dropped.
    monkeypatch.setattr(Trials, "offer", lambda *_: None)
    assert best * (1 - 1e-9) <= change("bound")


def test_the_total_bounds_a_large_market_closely():
    game = continuous.cournot(10, 0.05, np.random.default_rng(1).uniform(0.5, 1, 1000), (0, 50))
    assert welfare(game, budget=5, gap=0.05).gap <= 0.05
    assert welfare(game, budget=5).gap <= 0.05
