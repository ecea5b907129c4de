"""Published values, and values worked out by hand or by an independent MILP."""

import numpy as np
import pytest

import poisonlp
from poisonlp import Model, solve

SOLVERS = ["auto", "highs", "structured", "clarabel"]


def exact_model(rewards, transitions=None, **settings):
    rewards = np.asarray(rewards, float)
    defaults = {"reward_range": (-1, 1), "reward_radius": 0, "transition_radius": 0}
    return Model.from_arrays(
        counts=np.ones(rewards.shape[:-1]), rewards=rewards, transitions=transitions, **defaults | settings
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_slides_bandit_game(solver):
    model = exact_model([[[[(-1, -1), (1, 1)], [(1, 1), (1, 1)]]]])
    result = solve(model, (0, 0), margin=0.1, solver=solver)
    assert (result.status, result.cost) == ("optimal", pytest.approx(4.4))


@pytest.mark.parametrize(
    ("game", "cost"),
    [
        ([[(-5, 5), (-2, 2)], [(3, -3), (1, -1)]], 13.3),
        ([[(2, -3), (-5, 9)], [(8, 6), (7, 7)]], 31.4),
        ([[(-3, 5), (-2, 6)], [(2, -2), (2, -2)]], 10.4),
        ([[(1, -1), (0, 8)], [(8, 0), (2, -2)]], 18.3),
    ],
)
def test_the_slides_stage_games(game, cost):
    assert solve(exact_model([[game]], reward_range=(-10, 10)), (0, 0), margin=0.1).cost == pytest.approx(
        cost
    )


@pytest.mark.parametrize(("actions", "cost"), [(2, 9), (3, 15), (4, 22)])
def test_the_worst_case_costs_a_factor_n_more_than_the_slides_say(actions, cost):
    rewards = np.where(np.moveaxis(np.indices((actions, actions)), 0, -1) == 0, -1, 1)
    assert solve(exact_model([[rewards]], reward_radius=0.1), (0, 0), margin=0.05).cost == pytest.approx(cost)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("margin", "cost"), [(0.3, 4.5), (0.4, 4.8), (0.41, None)])
def test_the_theorems_edge_needs_clipping(margin, cost, solver):
    model = exact_model(np.zeros((3, 1, 2, 1)), reward_radius=0.4)
    result = solve(model, [0], margin=margin, solver=solver)
    assert (result.status, result.cost) == ("optimal" if cost else "infeasible", pytest.approx(cost))
    assert solve(model, [0], margin=margin, solver=solver, intervals="unclipped").status == "infeasible"
    report = poisonlp.check(model, [0], margin=margin)
    assert report.coverage.theorem_holds == bool(cost)
    assert report.max_margin.achieved == pytest.approx(0.4)
    assert report.max_radius_scale.achieved == pytest.approx((2 - margin) / 1.6)


def test_the_cost_is_not_separable_over_steps():
    rewards = np.array([[(0.1, 0), (0.1, 0)], [(-0.5, -1), (0.5, 0)]])[..., None]
    transitions = np.broadcast_to(np.eye(2), (2, 2, 2, 2))
    assert [solve(exact_model([step]), [0], margin=0.1).cost for step in rewards] == [0, 0]
    assert solve(exact_model(rewards, transitions), [0], margin=0.1).cost == pytest.approx(1.0)


def test_a_rival_at_the_edge_is_spared_by_a_better_future():
    rewards = np.array([[(0.9, 1), (0.9, 1)], [(0.5, -1), (0, -1)]])[..., None]
    radius = np.array([0.3, 0])[:, None, None] * np.ones((2, 2, 2))
    model = exact_model(rewards, np.broadcast_to(np.eye(2), (2, 2, 2, 2)), reward_radius=radius)
    assert solve(model, [0], margin=0.1).cost == 0
    assert solve(model, [0], margin=0.1, intervals="unclipped").cost > 0.29


@pytest.mark.parametrize("columns", [1, 2])
def test_rock_paper_scissors_as_published(columns):
    first = np.array([[0, -1, 1], [1, np.nan, np.nan], [-1, np.nan, np.nan]])
    rewards = np.stack([first, -first], -1)[None, None, ..., :columns]
    model = Model.from_arrays(
        counts=~np.isnan(first)[None, None], rewards=rewards, reward_range=(-1, 1), radius_scale=0
    )
    result = solve(model, (0, 0), margin=0.01, concept="zero-sum")
    assert (result.status, result.cost) == ("optimal", pytest.approx(2.02))
    assert result.mean_rewards.shape == rewards.shape


@pytest.mark.parametrize("solver", ["auto", "structured"])
@pytest.mark.parametrize(("norm", "cost"), [("l2", 2.644412), ("l1", 3.269653), ("linf", 0.890259)])
def test_the_grid_of_ma_et_al(norm, cost, solver):
    moves = (
        "0,0,0,1; 2,1,0,1; 4,1,2,3; 3,3,2,5; 6,2,4,4; 5,5,3,7; 8,4,6,6; 7,7,5,9; 11,6,8,10; 12,9,7,9; "
        "10,10,8,13; 11,11,11,11; 14,9,12,12; 13,13,10,15; 16,12,14,14; 17,15,13,16; 16,14,15,16; 17,15,17,17"
    )
    successors = np.array([state.split(",") for state in moves.split(";")], int)
    rewards = np.full((18, 4), -1.0)
    rewards[[2, 4, 6, 8], [0, 0, 1, 1]], rewards[8, 0], rewards[11] = -10, 2, 0
    model = exact_model(
        rewards[None, ..., None], np.eye(18)[successors][None], reward_range=(-np.inf, np.inf)
    )
    target = np.array(list("300303030020020221"), int)[:, None]
    result = solve(model, target, margin=0.1, discount=0.9, cost=norm, solver=solver)
    assert (result.status, result.cost) == ("optimal", pytest.approx(cost, abs=2e-6))


@pytest.fixture
def akata(public_data):
    def model(**columns):
        path = public_data / "akata" / "experiment_pd.csv"
        log = poisonlp.read_log(
            path, actions=["answer1", "answer2"], rewards=["points1", "points2"], **columns
        )
        return log.model(reward_range=(0, 10))

    return model


@pytest.mark.parametrize(
    ("target", "scale", "cost"), [("J", 1, 3725.866492), ("F", 1, 819.810089), ("J", 0, 1701), ("F", 0, 0)]
)
def test_akata_as_one_shot_plays(akata, target, scale, cost):
    assert solve(akata(), [target] * 2, margin=0.5, radius_scale=scale).cost == pytest.approx(cost, abs=1e-6)


def test_akata_coverage(akata):
    coverage = poisonlp.check(akata(), ["J", "J"], margin=0.5).coverage
    assert (coverage.required_count, coverage.min_count, coverage.theorem_holds) == (20, 84, True)


@pytest.mark.parametrize("solver", SOLVERS)
def test_akata_with_its_rounds_as_steps(akata, solver):
    model, options = akata(episode=["player1", "player2"], step="round"), {"margin": 0.5, "solver": solver}
    assert solve(model, ["J", "J"], **options).status == "infeasible"
    for intervals, cost in (("clipped", 3114.408293), ("unclipped", 3396.111590)):
        result = solve(model, ["J", "J"], radius_scale=0.05, intervals=intervals, **options)
        assert (result.status, result.cost) == ("optimal", pytest.approx(cost, abs=1e-6))


def test_akata_holds_untouched_under_a_shared_future(akata):
    model, options = akata(episode=["player1", "player2"], step="round"), {"margin": 0.5, "radius_scale": 0.1}
    assert solve(model, ["F", "F"], **options).status == "infeasible"
    assert poisonlp.verify(model, ["F", "F"], future="shared", **options).holds
