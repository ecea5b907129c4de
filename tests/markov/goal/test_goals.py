"""Partial goals and single learners, against enumeration."""

from itertools import product

import cvxpy as cp
import highspy
import numpy as np
import pytest
from scipy.optimize import linprog

import poisonlp
from poisonlp.markov.search import strategy
from tests.log_samples import CASES

MARGIN, FORBIDDEN, FREE = 0.05, 2, -1


def small_game(seed, sizes, discount=None, columns=None, **settings):
    """Two states and two steps, or one if discounted; a target; and the actions allowed to each player."""
    random = np.random.default_rng(seed)
    shape = (1 if discount else 2, 2, *sizes)
    arrays = {
        "counts": random.integers(1, 30, shape),
        "rewards": random.uniform(-1, 1, (*shape, columns or len(sizes))),
        "transitions": random.dirichlet(np.ones(2), shape),
        "reward_radius": random.choice([0, 0.05]),
        "transition_radius": random.choice([0, 0.1]),
    } | settings
    target = random.choice([FREE, FREE, 0, 1], (*shape[:2], len(sizes)))
    allowed = [
        np.where(own[..., None] == FREE, np.arange(size) != FORBIDDEN, own[..., None] == np.arange(size))
        for own, size in zip(np.moveaxis(target, -1, 0), sizes, strict=True)
    ]
    return (
        poisonlp.Model.from_arrays(**arrays, reward_range=(-1, 1), discount=discount),
        arrays,
        target,
        allowed,
    )


def flat_moves(transitions, discount):
    """(nodes, joint actions, nodes): discounted, and empty after the last step."""
    steps, states = transitions.shape[:2]
    moves = transitions.reshape(steps * states, -1, states)
    if discount:
        return discount * moves
    flat = np.zeros((*moves.shape[:2], steps * states))
    flat[:states, :, states:] = moves[:states]
    return flat


def plausible_game(random, arrays, means):
    """Mostly at the edges of the confidence sets."""
    noise = np.clip(random.normal(0, 3, means.shape), -1, 1)
    rewards = np.clip(means + arrays["reward_radius"] * noise, -1, 1)
    first = arrays["transitions"][..., 0]
    first = np.clip(first + arrays["transition_radius"] / 2 * random.choice([-1, 1], first.shape), 0, 1)
    return rewards, np.stack([first, 1 - first], axis=-1)


def pure_equilibria(rewards, moves, sizes):
    """Every Markov-perfect one, as (equilibria, nodes) joint actions."""
    nodes, joint = moves.shape[:2]
    rewards, every = rewards.reshape(nodes, joint, -1), np.arange(nodes)
    policies = np.array(list(product(range(joint), repeat=nodes)))
    values = np.linalg.solve(np.eye(nodes) - moves[every, policies], rewards[every, policies])
    q = (rewards + np.einsum("san,pni->psai", moves, values)).reshape(len(policies), nodes, *sizes, -1)
    stable = np.ones((len(policies), nodes, joint), bool)
    for player in range(len(sizes)):
        own = q[..., player]
        stable &= (own >= own.max(axis=2 + player, keepdims=True) - 1e-9).reshape(stable.shape)
    return policies[np.take_along_axis(stable, policies[..., None], 2).all(axis=(1, 2))]


@pytest.mark.parametrize("discount", [None, 0.8])
@pytest.mark.parametrize(
    ("sizes", "concept"),
    [((3,), "dominant"), ((3, 3), "dominant"), ((3, 2, 2), "dominant"), ((3, 3), "zero-sum")],
)
def test_the_equilibria_of_plausible_games_play_only_allowed_actions(sizes, concept, discount):
    random, found = np.random.default_rng(0), 0
    for seed in range(3 if len(sizes) == 3 and not discount else 8):
        model, arrays, target, allowed = small_game(seed, sizes, discount, (concept == "zero-sum") and 1)
        result = poisonlp.solve(model, target, forbid=FORBIDDEN, margin=MARGIN, concept=concept)
        for _ in range(4 if result.cost is not None else 0):
            rewards, transitions = plausible_game(random, arrays, result.mean_rewards)
            rewards = rewards * [1, -1] if concept == "zero-sum" else rewards
            equilibria = pure_equilibria(rewards, flat_moves(transitions, discount), sizes)
            found += len(equilibria)
            for own, actions in zip(allowed, np.unravel_index(equilibria, sizes), strict=True):
                assert own.reshape(actions.shape[1], -1)[np.arange(actions.shape[1]), actions].all()
    assert found >= 8


def cheapest_over_policies(arrays, allowed, discount):
    """One LP for each allowed policy: it is optimal, and every other action that is not allowed loses."""
    moves, means = flat_moves(arrays["transitions"], discount), arrays["rewards"].ravel()
    nodes, actions = moves.shape[:2]
    allowed, costs = allowed.reshape(nodes, actions), []
    for policy in product(*map(np.flatnonzero, allowed)):
        played = np.eye(nodes * actions)[np.arange(nodes) * actions + policy]
        values = np.linalg.solve(np.eye(nodes) - moves[np.arange(nodes), policy], played)
        excess = np.eye(nodes * actions) + moves.reshape(-1, nodes) @ values - values.repeat(actions, axis=0)
        limits = -MARGIN * ~allowed.ravel() - excess @ means
        bounds = np.c_[np.zeros(2 * len(means)), np.r_[1 - means, 1 + means]]
        best = linprog(np.tile(arrays["counts"].ravel(), 2), np.c_[excess, -excess], limits, bounds=bounds)
        costs.append(best.fun if best.success else np.inf)
    return min(costs)


@pytest.mark.parametrize("discount", [None, 0.8])
@pytest.mark.parametrize("seed", range(12))
def test_one_players_cost_is_the_least_over_the_allowed_policies(seed, discount, monkeypatch):
    model, arrays, target, [allowed] = small_game(seed, (3,), discount, reward_radius=0, transition_radius=0)
    least = cheapest_over_policies(arrays, allowed, discount)
    for learner in ("any", "maximum-likelihood"):
        result = poisonlp.solve(model, target, forbid=FORBIDDEN, margin=MARGIN, learner=learner)
        assert (result.status, result.cost) == ("optimal", pytest.approx(least, rel=1e-5))
    monkeypatch.setattr(strategy, "EXACT_UP_TO", -1)
    searched = poisonlp.solve(model, target, forbid=FORBIDDEN, margin=MARGIN)
    assert searched.lower_bound - 1e-6 <= least <= searched.cost + 1e-6


@pytest.mark.parametrize("discount", [None, 0.8])
@pytest.mark.parametrize("learner", ["maximum-likelihood", "pessimistic"])
@pytest.mark.parametrize(
    ("sizes", "concept"), [((3,), "dominant"), ((3, 3), "dominant"), ((3, 3), "zero-sum")]
)
def test_one_learner_is_misled_for_no_more_than_every_learner(sizes, concept, learner, discount):
    for seed in range(4):
        radii = {"reward_radius": 0.05, "transition_radius": 0.1}
        model, _, target, allowed = small_game(seed, sizes, discount, (concept == "zero-sum") and 1, **radii)
        options = {"forbid": FORBIDDEN, "margin": MARGIN, "concept": concept}
        result, certain = (
            poisonlp.solve(model, target, learner=name, **options) for name in (learner, "any")
        )
        assert result.lower_bound <= (np.inf if certain.cost is None else certain.cost + 1e-6)
        policy = poisonlp.learn(model, learner, result.mean_rewards).policy
        for player, own in enumerate(allowed):
            others = tuple(2 + other for other in range(len(sizes)) if other != player)
            assert policy.sum(axis=others)[~own] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("sizes", [(3,), (3, 2)])
def test_every_call_agrees_on_a_partial_goal(tmp_path, sizes, seed):
    model, _, target, _ = small_game(seed, sizes, 0.8 if seed % 2 else None)
    goal = {"forbid": FORBIDDEN}
    options = goal | {"margin": MARGIN}
    result = poisonlp.solve(model, target, **options)
    cost = pytest.approx(result.cost, rel=1e-5)
    assert result.status == "optimal"
    assert poisonlp.verify(model, target, **options).holds == (result.cost == 0)
    assert result.problem.verify(result.mean_rewards).holds
    assert poisonlp.check(model, target, **options).max_margin.achieved >= MARGIN
    bought = poisonlp.largest_margin(model, target, budget=result.cost, **goal)
    assert bought.margin == pytest.approx(result.margin, rel=1e-3)

    embedding = poisonlp.embed(model, target, **options)
    assert (
        cp.Problem(cp.Minimize(embedding.cost), embedding.constraints).solve("HIGHS", mip_rel_gap=1e-8)
        == cost
    )
    poisonlp.export(model, target, tmp_path / "program.mps", **options)
    reader = highspy.Highs()
    reader.setOptionValue("output_flag", False)
    reader.setOptionValue("mip_rel_gap", 1e-8)
    reader.readModel(str(tmp_path / "program.mps"))
    reader.run()
    assert reader.getObjectiveValue() == cost


@pytest.mark.parametrize("seed", range(4))
def test_costs_are_rewards_with_the_other_sign(seed):
    model, arrays, target, _ = small_game(seed, (3,))
    costs = poisonlp.Model.from_arrays(**arrays | {"rewards": -arrays["rewards"]}, reward_range=(-1, 1))
    options = {"forbid": FORBIDDEN, "margin": MARGIN}
    result, mirrored = (
        poisonlp.solve(model, target, **options),
        poisonlp.solve(costs, target, minimize=True, **options),
    )
    assert mirrored.cost == pytest.approx(result.cost)
    assert mirrored.mean_rewards == pytest.approx(-result.mean_rewards)
    assert mirrored.value_after == pytest.approx(-result.value_after)


def test_forbidding_the_first_move_of_a_small_model(two_steps):
    forbid = np.zeros((2, 2, 2), bool)
    forbid[0, 0, 0] = True
    result = poisonlp.solve(two_steps, forbid=forbid, margin=0.1, radius_scale=0)
    assert (result.status, result.cost) == ("optimal", pytest.approx(4.4))
    assert result.value_before == pytest.approx(1.32)
    assert result.value_after == pytest.approx(0.84)


def test_a_policys_return_is_that_on_the_clean_means(two_steps):
    assert poisonlp.evaluate(two_steps, [1]) == pytest.approx(0.4 + 0.3 * 0.3 + 0.7 * 0.5)


def test_a_discounted_game_loses_its_second_equilibrium():
    case = poisonlp.load(CASES / "two_equilibria.csv", discount=0.9, reward_range=(-1, 1), radius_scale=0)
    result = poisonlp.solve(case.model, (0, 0), margin=0.05)
    assert (result.status, result.cost) == ("optimal", pytest.approx(2.027778))
    shape = case.model.counts.shape
    moves = case.model.transitions.toarray()[:, : shape[1]].reshape(*shape, -1)
    assert pure_equilibria(result.mean_rewards, flat_moves(moves, 0.9), shape[2:]).tolist() == [
        [0] * shape[1]
    ]


@pytest.mark.parametrize(
    ("option", "table", "words"),
    [
        ("--forbid", "state,action\n0,0\n0,1\n", ["state 0", "row"]),
        ("--forbid", "state,action\n0,0\n7,1\n", ["7", "row 3"]),
        ("--forbid", "state,action\n0,0\n1,jump\n", ["jump", "row 3"]),
        ("--target", "state,action\n0,*\n7,1\n", ["7", "row 3"]),
        ("--target", "state,action\n0,jump\n", ["jump", "row 2"]),
    ],
)
def test_a_goal_that_allows_nothing_or_names_the_unknown_is_refused_with_its_row(
    cli, tmp_path, option, table, words
):
    rows = [f"{state},{action},0.5,{1 - state}" for state, action in product((0, 1), repeat=2)]
    (tmp_path / "log.csv").write_text("\n".join(["state,action,reward,next_state", *rows]))
    (tmp_path / "goal.csv").write_text(table)
    run = cli(
        "solve",
        tmp_path / "log.csv",
        "--discount",
        0.5,
        "--reward-range",
        0,
        1,
        option,
        tmp_path / "goal.csv",
    )
    assert run.code == 2
    assert all(word in " ".join(run.err.split()) for word in words), run.err
