"""Other concepts, costs and limits, alone and combined."""

import numpy as np
import pytest

import poisonlp
from poisonlp import InputError, solve
from tests.markov.oracle import assert_matches, paper_cost, random_case, random_program


@pytest.mark.parametrize("seed", range(70))
def test_any_combination_matches_the_oracle(seed):
    model, target, options = random_program(seed)
    expected = paper_cost(model, target, **options)
    for solver in ("auto", "structured"):
        assert_matches(solve(model, target, solver=solver, **options), expected)


def plausible_game(model, means, random):
    """Rewards and transitions at random corners of the confidence sets."""
    rewards = np.clip(
        means + model.reward_radii(0).reshape(*model.shape, 1) * random.choice([-1, 1], means.shape), -1, 1
    )
    centres = model.transitions.toarray()[:, :-1]
    away = np.eye(centres.shape[1])[random.integers(centres.shape[1], size=len(centres))] - centres
    reach = model.transition_radii / np.maximum(np.abs(away).sum(axis=1), 1e-9)
    return rewards, (centres + np.minimum(reach, 1)[:, None] * away).reshape(*model.counts.shape, -1)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("future", ["separate", "shared"])
def test_the_target_is_dominant_in_sampled_plausible_games(future, seed):
    model, target = random_case(
        seed, 3, 1 + seed % 3, (2, 3), terminating=False, reward_radius=0.15, transition_radius=0.1
    )
    result = solve(model, target, margin=0.1, future=future, gap=0.1)
    random, states = np.random.default_rng(seed), np.arange(model.counts.shape[1])
    for _ in range(60):
        rewards, transitions = plausible_game(model, result.mean_rewards, random)
        values = np.zeros((len(states), 2))
        for step in reversed(range(3)):
            q = rewards[step] + transitions[step] @ values
            first, second = target[step].T
            gaps = q[states, first, None, :, 0] - q[..., 0], q[states, :, second, 1][..., None] - q[..., 1]
            assert all(((gap == 0) | (gap >= 0.1 - 1e-8)).all() for gap in gaps)
            values = q[states, first, second]


def test_a_shared_future_is_never_dearer_and_frees_repeated_games_of_the_horizon():
    for seed in range(8):
        case = random_case(seed, steps=3, reward_radius=0.05)
        separate, shared = (
            solve(*case, margin=0.1, intervals="unclipped", future=kind) for kind in ("separate", "shared")
        )
        assert separate.cost is None or shared.cost <= separate.cost * (1 + 1e-6)
    repeated = random_case(0, 40, 1, (2, 2), terminating=False, reward_radius=0.45)
    assert solve(*repeated, margin=1.1).status == "infeasible"
    assert solve(*repeated, margin=1.1, future="shared").status == "optimal"
    assert poisonlp.check(*repeated, margin=1.1, future="shared").coverage.theorem_holds


def test_a_discount_pools_the_steps():
    model, target = random_case(1, 3, 2, (2, 2), reward_radius=0.02, transition_radius=0.05)
    pooled = model.assuming(discount=0.7)
    assert (pooled.counts == model.counts.sum(axis=0)).all()
    expected = paper_cost(pooled, target[:1], 0.1)
    assert_matches(solve(model, target[0], margin=0.1, discount=0.7, intervals="unclipped"), expected)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("cost", ["l1", "l2", "linf"])
def test_a_budget_buys_the_margin_whose_cost_it_is(cost, seed):
    model, target = random_case(seed, 2, 2, (2, 2), reward_radius=0.05)
    options = {"cost": cost, "intervals": "unclipped"}
    budget = solve(model, target, margin=0.3, **options).cost
    purchase = poisonlp.largest_margin(model, target, budget=budget, **options)
    assert (purchase.status, purchase.margin) == ("optimal", pytest.approx(0.3, rel=1e-4))
    assert purchase.result.cost <= budget
    assert purchase.margin <= purchase.margin_bound


def test_budgets_too_small_and_too_large():
    model, target = random_case(1, 2, 2, (2, 2), reward_radius=0.05)
    assert poisonlp.largest_margin(model, target, budget=1e-3).status == "infeasible"
    widest = poisonlp.check(model, target).max_margin.achieved
    assert poisonlp.largest_margin(model, target, budget=1e6).margin == pytest.approx(widest, rel=1e-5)
    with pytest.raises(InputError, match="not both"):
        poisonlp.largest_margin(model, target, budget=1, margin=0.1)


def test_combinations_without_a_meaning_are_refused_by_name():
    with pytest.raises(InputError, match="zero-sum needs two players"):
        solve(*random_case(0, actions=(2, 2, 2)), concept="zero-sum")
    with pytest.raises(InputError, match="no weights by player"):
        solve(*random_case(0, actions=(2, 2), zero_sum=True), concept="zero-sum", weights=[1, 2])
