import math
import pickle

import numpy as np
import pytest

from poisonlp import Model, check, solve
from poisonlp.markov.explain.limits import PRECISION, last_good
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.prospects import Prospects
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.synthetic import random_model
from tests.markov.oracle import paper_cost, player_cost, random_case, random_program


@pytest.mark.parametrize("seed", range(100, 130))
def test_verdict_bounds_and_largest_margin_match_the_oracle(seed):
    model, target, options = random_program(seed)
    report, optimum = check(model, target, **options), paper_cost(model, target, **options)
    assert report.feasible == (optimum is not None)
    assert bool(report.blocking) == (optimum is None)
    assert all(bound <= optimum + 1e-5 for bound in report.lower_bounds.values())
    assert all(bound >= optimum - 1e-5 for bound in report.upper_bounds.values())
    if model.bounded:
        options |= {"margin": None, "cost": "l1"}
        widest = min(player_cost(model, target, player=player, **options) for player in report.problem.payees)
        assert report.max_margin.achieved == pytest.approx(widest, abs=2e-6)
        assert report.max_margin.bound == pytest.approx(widest, abs=2e-6)
    assert pickle.loads(pickle.dumps(report)).verdict == report.verdict


@pytest.mark.parametrize("seed", range(5))
def test_the_largest_radius_scale_is_the_edge_of_feasibility(seed):
    case = random_case(seed, 3, 2, (2, 2), reward_radius=0.1, transition_radius=0.1)
    limit = check(*case, margin=0.2).max_radius_scale
    assert limit.exact
    assert solve(*case, margin=0.2, radius_scale=limit.achieved * 0.9999).cost is not None
    assert solve(*case, margin=0.2, radius_scale=limit.achieved * 1.0001).status == "infeasible"


def test_a_large_model_is_checked_without_a_solver():
    report = check(*random_model(8, 40, (3, 3), 6, 20_000), margin=0.05)
    assert (report.verdict, report.result.solvers) == ("guaranteed by the theorem", ())
    assert 0 < report.lower_bound < report.upper_bound
    assert 0.05 < report.max_margin.achieved <= report.max_margin.bound < 2


def test_bounds_appear_only_where_they_hold():
    model, target = random_model(3, 4, (2, 2), 2, 1000)
    assert "sum_of_steps" not in check(model, target).lower_bounds
    vague = check(model, target, transition_radius=2)
    steps = [
        Model.from_arrays(
            counts=model.counts[[h]],
            rewards=model.rewards[[h]],
            reward_range=(-1, 1),
            reward_radius=model.settings["reward_radius"],
        )
        for h in range(3)
    ]
    alone = [solve(step, target[h]).cost for h, step in enumerate(steps)]
    assert vague.lower_bounds["sum_of_steps"] == pytest.approx(sum(alone))
    assert vague.lower_bounds["last_step"] == pytest.approx(alone[-1])
    assert vague.upper_bounds["universal"] == 2 * 2 * model.counts.sum()
    assert check(model, target, cost="l2").lower_bounds == {}
    assert "last_step" not in check(model, target[0], discount=0.5).lower_bounds
    assert check(model, target, concept="nash").coverage.theorem_holds is None
    assert check(*random_case(0, steps=3, terminating=True)).coverage.theorem_holds is None


def thin_model(count):
    counts = np.full((2, 1, 2, 2), 5000)
    counts[1, 0, 0, 1] = count
    return Model.from_arrays(counts=counts, rewards=np.zeros((2, 1, 2, 2, 2)), reward_range=(0, 1))


def test_the_required_count_is_the_least_that_meets_the_theorem():
    coverage = check(thin_model(3), (0, 0), margin=0.1).coverage
    assert coverage.required_count == math.ceil(9 * math.log(8 / 0.05) / 0.81)
    assert (coverage.short_cells, coverage.more_episodes) == (
        1,
        math.ceil(20_000 * (coverage.required_count / 3 - 1)),
    )
    holds = [
        check(thin_model(coverage.required_count - less), (0, 0), margin=0.1).coverage.theorem_holds
        for less in (0, 1)
    ]
    assert holds == [True, False]


def test_infeasibility_names_the_thin_cell_and_remedies_that_work():
    obstacles = solve(thin_model(6), (0, 0), margin=0.1).obstacles
    [blocker] = obstacles.cells
    assert (str(blocker.cell), blocker.count) == ("step 1, state 0, actions 0,1", 6)
    samples, *others = obstacles.remedies
    assert samples.text.startswith("more samples: 57 in every cell")
    assert solve(thin_model(57), (0, 0), margin=0.1).cost
    assert [list(remedy.options) for remedy in others] == [["margin"], ["radius_scale"], ["learner"]]
    costs = [solve(thin_model(6), (0, 0), **{"margin": 0.1} | remedy.options).cost for remedy in others]
    assert all(costs) and costs[-1] == others[-1].cost


def test_a_lock_is_named_as_the_cause():
    obstacles = solve(thin_model(5000), (0, 0), margin=0.1, locked=[False, True]).obstacles
    assert {(blocker.player, blocker.cause) for blocker in obstacles.cells} == {("1", "restricted")}
    assert [remedy.text for remedy in obstacles.remedies] == ["lifting the locks and the cap works"]


def test_empty_cells_are_told_apart_by_reachability():
    counts = np.zeros((2, 3, 2))
    counts[0, 0], counts[1, 1, 0] = 9, 18
    transitions = np.broadcast_to(np.eye(3)[1], (2, 3, 2, 3))
    model = Model.from_arrays(
        counts=counts, rewards=np.zeros((2, 3, 2, 1)), transitions=transitions, reward_range=(0, 1)
    )
    coverage = check(model, [0]).coverage
    assert (coverage.empty_cells, coverage.unreachable_cells, coverage.min_count) == (9, 8, 0)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("cost", ["l1", "l2", "linf"])
def test_shadow_prices_give_the_costs_slope(cost, seed):
    model, target = random_case(seed, 1 + seed % 3, actions=(2, 3), reward_radius=0.03)
    model = model.assuming(transition_radius=0.05)
    below, result, above = (
        solve(model, target, margin=0.2 + h, cost=cost, intervals="unclipped") for h in (-1e-3, 0, 1e-3)
    )
    drivers = result.drivers
    assert (
        (result.cost - below.cost) / 1e-3 - 0.02 <= drivers.slope <= (above.cost - result.cost) / 1e-3 + 0.02
    )
    prices = [binding.price for binding in drivers]
    assert prices == sorted(prices, reverse=True) and sum(prices) == pytest.approx(drivers.slope)
    dearest = drivers[0].constraint
    assert sum(a != b for a, b in zip(dearest.target.actions, dearest.rival.actions, strict=True)) == 1


@pytest.mark.parametrize("discount", [None, 0.7])
@pytest.mark.parametrize("seed", range(15))
def test_no_means_pass_the_bound_on_a_pessimists_margin(seed, discount):
    random, shape = np.random.default_rng(seed), (1 if discount else 3, 3, 2)
    radii = {"reward_radius": random.uniform(0, 3, shape), "transition_radius": random.uniform(0, 3, shape)}
    model, target = random_case(seed, *shape[:2], (2,), discount=discount, learner="pessimistic", **radii)
    problem = Problem.pose(model, target)
    bound = Prospects(Subproblem.of(problem, 0)).margin_bound()
    for means in random.choice([-1.0, 1.0], (100, *shape, 1)):
        assert problem.verify(means).margin <= bound + 1e-9


def test_a_pessimist_that_trusts_no_transition_is_decided_without_a_program():
    """Every action then has the same future, so each step stands alone."""
    options = {"learner": "pessimistic", "transition_radius": 2, "margin": 0.1}
    model, target = random_case(0, 3, 3, (3,), reward_radius=0.2)
    steps = [
        Model.from_arrays(
            counts=model.counts[[step]],
            rewards=model.rewards[[step]],
            reward_range=(-1, 1),
            reward_radius=0.2,
        )
        for step in range(3)
    ]
    alone = [solve(each, own, **options).cost for each, own in zip(steps, target, strict=True)]
    result = solve(model, target, **options)
    assert (result.status, result.solvers, result.cost) == ("optimal", (), pytest.approx(sum(alone)))
    assert solve(model, target, reward_radius=2, **options).status == "infeasible"


def test_radii_that_no_count_could_narrow_have_no_required_count():
    model, target = random_model(2, 2, (2,), 2, 100)
    report = check(model, target, reward_radius="hoeffding", radius_scale=1e200)
    assert (report.feasible, report.coverage.required_count) == (False, None)


@pytest.mark.parametrize("root", [1e-6, 0.3, 1.0, 7e5])
@pytest.mark.parametrize(
    "shape",
    [
        lambda ratio: 1 - ratio,
        lambda ratio: 1 - ratio**9,
        lambda ratio: min(0.0, 1 - ratio),
        lambda ratio: 1.0 if ratio <= 1 else -math.inf,
    ],
    ids=["straight", "steep", "flat", "jump"],
)
def test_the_root_finder_brackets_the_last_good_point(shape, root):
    probes = []

    def room(point):
        probes.append(point)
        return shape(point / root)

    good, bad = last_good(room, 0.0, 1.0)
    assert good <= root < bad <= good * (1 + PRECISION) * (1 + 1e-12)
    assert len(probes) < 120
    assert last_good(lambda point: 1 / (1 + point), 0.0, root) == (math.inf, math.inf)
