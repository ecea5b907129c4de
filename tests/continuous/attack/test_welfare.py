import numpy as np
import pytest
from numpy.testing import assert_allclose

from poisonlp import InputError, continuous
from poisonlp.continuous import AgentUtility, QuadraticWelfare, equilibrium, welfare
from tests.continuous.oracles import ball_points, by_enumeration, load, random_matrix


@pytest.mark.parametrize(
    ("name", "victims", "norm", "budget", "maximize", "value", "shift"),
    [
        ("cournot-mixed", None, 2, 5, False, 123.594260, None),
        ("cournot-mixed", None, 2, 5, True, 167.882890, None),
        ("cournot-mixed", [0], 2, 15, False, 128.446281, [-15]),
        ("cournot-mixed", [0], 2, 15, True, 158.322, [10.7]),
        ("cournot-mixed-100", [0], 2, 15, False, 24.3255, [2.15]),
        ("cournot-mixed-100", [0], 2, 15, True, 25.2, [-13]),
        ("cournot-mixed", [0, 7], 1, 20, False, 114.743802, [-10 / 11, -210 / 11]),
        ("cournot-mixed", [0, 7], 2, 20, False, 106.102034, None),
        ("cournot-mixed", [0, 7], 2, 20, True, 173.911111, None),
    ],
)
def test_reference_values(name, victims, norm, budget, maximize, value, shift):
    result = welfare(load(name), budget=budget, victims=victims, norm=norm, maximize=maximize)
    assert (result.status, result.welfare) == ("optimal", pytest.approx(value, abs=1e-6))
    if shift:
        assert_allclose(result.shift[victims], shift)


def test_the_box_as_a_constraint_would_miss_the_optimum():
    game = continuous.cournot(10, 0.05, [4.5, 5.5, 6, 6.5], (0, 50))
    result = welfare(game, budget=20, victims=[0], maximize=True)
    assert (result.status, result.welfare) == ("optimal", pytest.approx(107.777778, abs=1e-6))


def test_network_reference_value():
    result = welfare(load("two-cliques"), QuadraticWelfare(quadratic=np.eye(11)), budget=1, maximize=True)
    assert result.status == "optimal"
    assert (result.welfare_before, result.welfare) == pytest.approx((17.467747, 29.618393), abs=1e-6)


@pytest.mark.parametrize("seed", range(45))
def test_optima_are_proven_and_brute_force_finds_nothing_better(seed):
    random = np.random.default_rng(seed)
    norm, sides, budget = [1, 2, np.inf][seed % 3], random.integers(1, 5), random.choice([0.1, 1, 3])
    matrix, linear = random_matrix(random, 4), random.normal(size=4)
    root, slope = random.normal(size=(4, 4)), random.normal(size=4)
    bend = [0 * root, root @ root.T, -root @ root.T, root + root.T, root + root.T][seed % 5]
    game = continuous.quadratic(matrix, linear, (-1, 1))
    result = welfare(game, QuadraticWelfare(slope, bend), budget=budget, victims=range(sides), norm=norm)

    shifts = np.vstack(
        [result.shift, np.pad(budget * ball_points(random, sides, norm, 1500), [(0, 0), (0, 4 - sides)])]
    )
    x = by_enumeration(matrix, linear - shifts * np.diag(matrix), -1, 1)
    values = x @ slope + ((x @ bend) * x).sum(axis=1) / 2
    assert result.status == "optimal"
    assert np.linalg.norm(result.shift, norm) <= budget * (1 + 1e-12)
    assert result.welfare == pytest.approx(values[0], abs=1e-9)
    assert result.welfare <= values.min() + 1e-7


def test_the_trust_regions_hard_case():
    game = continuous.quadratic(np.eye(3), 0)
    result = welfare(game, QuadraticWelfare([0, 1, 0], np.diag([-2, 2, 2])), budget=1)
    assert (result.status, result.welfare) == ("optimal", pytest.approx(-1.125))


@pytest.mark.parametrize("norm", [1, "inf"])
@pytest.mark.parametrize("maximize", [False, True])
def test_many_victims_in_the_interior(norm, maximize):
    game = load("cournot-mixed")
    exact = welfare(game, budget=1, norm=norm, maximize=maximize)
    searched = welfare(game, lambda x: game.utilities(x).sum(), budget=1, norm=norm, maximize=maximize)
    assert (exact.status, searched.status) == ("optimal", "local")
    assert searched.welfare == pytest.approx(exact.welfare, abs=1e-5)


@pytest.mark.parametrize("norm", [1, "inf"])
@pytest.mark.parametrize("maximize", [False, True])
def test_five_victims_with_binding_bounds(norm, maximize):
    game, options = load("cournot-mixed"), {"victims": range(5, 10), "norm": norm, "maximize": maximize}
    exact = welfare(game, budget=9 if norm == "inf" else 20, **options)
    searched = welfare(game, lambda x: game.utilities(x).sum(), budget=9 if norm == "inf" else 20, **options)
    assert exact.status == "optimal"
    assert (exact.welfare - searched.welfare) * (1 if maximize else -1) >= -1e-6


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_units_do_not_matter(scale):
    game = continuous.cournot(10, 0.05 / scale, [0.5] + [0.6] * 6 + [0.7] * 3, (0, 50 * scale))
    result = welfare(game, budget=20 * scale, victims=[0, 7])
    assert (result.status, result.welfare / scale) == ("optimal", pytest.approx(106.102034))


def test_a_huge_budget_buys_only_what_is_needed():
    result = welfare(load("cournot-mixed"), budget=1e12, victims=[0], maximize=True)
    assert (result.status, result.shift[0]) == ("optimal", pytest.approx(10.7))


@pytest.mark.parametrize("maximize", [False, True])
def test_nonlinear_games_match_a_grid(maximize):
    game, sign = continuous.tullock(prizes=[1, 2, 3]), -1 if maximize else 1
    result = welfare(game, AgentUtility(2), budget=0.2, victims=[0, 2], maximize=maximize)
    shifts = 0.2 * ball_points(np.random.default_rng(0), 2, 2, 30)
    values = [game.utilities(equilibrium(game, [a, 0, b]).actions)[2] for a, b in shifts]
    assert result.status == "local"
    assert sign * result.welfare <= min(sign * np.array(values)) + 1e-10


@pytest.mark.parametrize(
    ("level", "budget"), [(123.594260378, 5), (167.882889601, 5), (146.14876033057851, 0)]
)
def test_the_least_budget_inverts_the_optimum(level, budget):
    result = welfare(load("cournot-mixed"), reach=level)
    assert (result.status, result.shift_norm) == ("optimal", pytest.approx(budget, abs=1e-6))
    assert result.welfare == pytest.approx(level)


def test_levels_on_a_plateau_and_out_of_reach():
    game = load("cournot-mixed")
    assert welfare(game, reach=158.322, victims=[0]).shift[0] == pytest.approx(10.7)
    result = welfare(game, reach=200, victims=[0])
    assert (result.status, result.welfare) == ("infeasible", pytest.approx(158.322))
    assert welfare(game, reach=120, budget=5).status == "infeasible"
    assert welfare(load("tullock"), reach=5).status == "unknown"


def test_the_best_victims():
    game = continuous.cournot(10, 0.05, [0.5, 1, 1.5, 2, 2.5], (0, 50))
    pairs = {(i, j): welfare(game, budget=15, victims=[i, j]).welfare for j in range(5) for i in range(j)}
    result = welfare(game, budget=15, best=2)
    assert (result.status, result.welfare) == ("optimal", pytest.approx(min(pairs.values())))
    assert tuple(result.victims) == min(pairs, key=pairs.get)
    greedy = welfare(load("cournot-mixed-100"), budget=0.05, best=8)
    assert (greedy.status, len(greedy.victims)) == ("local", 8)
    assert greedy.bound == pytest.approx(welfare(load("cournot-mixed-100"), budget=0.05).welfare)


def test_curves_pass_through_the_optimum():
    game = load("cournot-mixed")
    assert continuous.welfare_curve(game, budget=15, victims=[0]).welfare[0] == pytest.approx(128.446281)
    curve = continuous.welfare_curve(game, budget=5, maximize=True)
    assert (curve.against, curve.welfare[-1]) == ("budget", pytest.approx(167.882890))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give a budget"),
        ({"budget": -1}, "budget must be .* at least 0"),
        ({"budget": np.nan}, "budget must be a finite"),
        ({"budget": 1, "gap": 2}, "gap must be at most 1"),
        ({"budget": 1, "time_limit": 0}, "time_limit must be"),
        ({"budget": 1, "norm": 3}, "norm must be"),
        ({"budget": 1, "victims": [3]}, "victims must be"),
        ({"budget": 1, "best": 4}, "best must be"),
        ({"budget": 1, "welfare": "surplus"}, "surplus needs"),
        ({"budget": 1, "welfare": QuadraticWelfare([1, 2])}, "needs 3 numbers"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        welfare(load("tullock"), **options)


@pytest.mark.parametrize("budget", [1e3, 1e9, 1e14])
def test_a_vast_budget_does_not_hide_a_small_best_shift(budget):
    result = welfare(continuous.cournot(10, 0.05, [1] * 10), budget=budget, victims=[0], maximize=True)
    assert (result.welfare, result.shift[0]) == pytest.approx((145.8, 9))
    assert result.welfare <= result.bound


def test_the_curve_never_turns_back_even_where_nothing_is_proven():
    curve = continuous.welfare_curve(load("kelly"), budget=0.5, victims=[1, 2])
    assert (np.diff(curve.welfare) <= 0).all()


def test_a_level_has_a_bound_on_the_norm_or_else_on_welfare():
    reached = welfare(load("river-basin"), reach=60)
    assert (reached.status, reached.bounded) == ("optimal", "shift_norm")
    assert welfare(load("river-basin"), budget=reached.bound).welfare > 60
    missed = welfare(load("cournot-mixed"), reach=120, budget=5)
    assert (missed.bounded, missed.bound) == ("welfare", pytest.approx(123.594260))
    endless = welfare(continuous.cournot(10, 0.05, [1] * 3), reach=1e6)
    assert (endless.status, endless.bounded, endless.bound > 1e5) == ("unknown", "shift_norm", True)


def test_one_more_victim_in_an_auction_is_no_worse():
    """The best attack favours the two weakest bidders over all the others."""
    game = continuous.kelly([2.2707, 4.6909, 3.8902, 4.7097, 2.1586, 2.2048], a=0.5)
    known = game.utilities(continuous.equilibrium(game, [-1.2, 1.2, 1.2, 1.2, 0, -1.2]).actions).sum()
    for victims in ([0, 1, 2, 3, 5], None):
        assert welfare(game, budget=1.2, norm=np.inf, victims=victims).welfare <= known + 1e-9
