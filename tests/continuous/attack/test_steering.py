import numpy as np
import pytest
from numpy.testing import assert_allclose

from poisonlp import continuous
from poisonlp.continuous import equilibrium, steer
from tests.continuous.oracles import Plain, ball_points, by_enumeration, load, on_first, random_matrix


@pytest.mark.parametrize("name", ["cournot-mixed", "tullock", "five-firms", "two-markets", "two-cliques"])
def test_steering_recovers_the_shift_behind_a_point(name):
    game = load(name)
    shift = -0.1 * (game.owner == 0)
    result = steer(game, to=equilibrium(game, shift).actions, victims=[0])
    assert result.status == "optimal"
    assert_allclose(result.shift, shift, atol=1e-9)


def test_a_victim_on_a_bound_gets_the_least_shift():
    result = steer(load("cournot"), to=[0] + [18] * 9)
    assert_allclose(result.shift, [9] + [0] * 9, atol=1e-12)


def test_a_goal_typed_with_few_digits_is_reached():
    result = steer(load("cournot"), to=[34.5455] + [14.5455] * 9, victims=[0])
    assert (result.status, result.shift[0]) == ("optimal", pytest.approx(-10, abs=1e-3))


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_a_vector_victim_on_a_bound_gets_the_least_of_its_shifts(norm):
    matrix, linear, goal = np.array([[2, 1.5], [1.5, 2]]), np.array([1, 4]), np.array([0, 1])
    result = steer(continuous.quadratic(matrix, linear, (0, 5), sizes=[2]), to=goal, norm=norm)
    slack = np.linspace(0, 4, 400_001)[:, None] * [1, 0]
    shifts = np.linalg.solve(matrix, (linear - matrix @ goal + slack).T).T
    assert result.status == "optimal"
    assert result.shift_norm == pytest.approx(np.linalg.norm(shifts, norm, axis=1).min(), abs=1e-5)
    assert_allclose(result.corrupted_equilibrium, goal, atol=1e-9)


def test_a_direction_needs_minus_d_inverse_h_v():
    game, move = load("cournot"), np.linspace(-1, 2, 10)
    matrix = continuous.hessian(game)
    result = steer(game, direction=move)
    assert_allclose(result.shift, -matrix @ move / np.diag(matrix))
    assert_allclose(result.corrupted_equilibrium - result.equilibrium, move, atol=1e-12)


def test_a_direction_with_a_budget_goes_as_far_as_budget_and_box_allow():
    game, move = load("cournot"), [10] + [-1] * 9
    assert_allclose(steer(game, direction=move, victims=[0], budget=4).shift, on_first(game, -4))
    assert steer(game, direction=move, victims=[0], budget=400).corrupted_equilibrium[0] == pytest.approx(50)
    assert steer(game, direction=on_first(game, 1), victims=[0], budget=4).status == "infeasible"


@pytest.mark.parametrize(("matrix", "gain"), [([[1, 1.5], [1.5, 4]], 4.7654), ([[1, 3], [-3, 1]], 0.3162)])
def test_the_largest_move_follows_the_top_singular_vector(matrix, gain):
    result = steer(continuous.quadratic(matrix, 0), largest=True, budget=1)
    assert (result.status, result.moved) == ("optimal", pytest.approx(gain, abs=1e-4))


@pytest.mark.parametrize("seed", range(20))
def test_the_nearest_reachable_point_beats_brute_force(seed):
    random = np.random.default_rng(seed)
    matrix, linear, goal = random_matrix(random, 4), random.normal(size=4), random.uniform(-1.2, 1.2, 4)
    budget = [None, 0.7][seed % 2]
    result = steer(continuous.quadratic(matrix, linear, (-1, 1)), to=goal, victims=[0, 1], budget=budget)
    shifts = np.pad((budget or 8) * ball_points(random, 2, 2), [(0, 0), (0, 2)])
    x = by_enumeration(matrix, linear - shifts * np.diag(matrix), -1, 1)
    assert result.status == "infeasible"
    assert "nearer point" not in result.reason
    assert result.miss <= np.linalg.norm(x - goal, axis=1).min() + 1e-7


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("cournot", {"to": 60}, "outside the bounds"),
        ("cournot", {"to": 10, "budget": 1}, "needs a budget of 110.6797"),
        ("tullock", {"to": 0.2, "victims": [0]}, "not a best response for 2"),
    ],
)
def test_an_unreachable_goal_says_why(name, options, reason):
    result = steer(load(name), **options)
    assert (result.status, result.reached) == ("infeasible", False)
    assert reason in result.reason
    assert result.miss < np.linalg.norm(result.equilibrium - result.goal)


@pytest.mark.parametrize("options", [{"victims": [0]}, {"budget": 1}])
def test_a_large_coordinate_does_not_excuse_missing_a_small_one(options):
    result = steer(continuous.quadratic(np.eye(2), [1e6, 1]), to=[1e6, 5], **options)
    assert result.status == "infeasible"


def test_an_auction_without_bids_is_reached_only_by_a_shift_that_truly_empties_it():
    result = steer(load("kelly"), to=0)
    assert (result.status, result.bound) == ("local", None)
    assert not equilibrium(load("kelly"), result.shift).actions.any()


def test_a_direction_finds_the_one_length_at_which_a_non_victim_leaves_its_bound():
    # Player 2 plays max(0, x_1 - 2), so the ray from (1, 0) meets its response only at (3, 1).
    game = continuous.quadratic([[1, 0], [-1, 1]], [1, -2], (0, 10))
    result = steer(game, direction=[20, 10], victims=[0], budget=5)
    assert result.status == "optimal"
    assert_allclose(result.corrupted_equilibrium, [3, 1])


def test_a_direction_whose_cost_falls_at_first_goes_as_far_as_it_can():
    # At length s the shift is -(s, 2 - s/2), which fits the budget only from s = 2/5 to 6/5.
    game = continuous.quadratic([[1, 0], [-1, 1]], [1, -3], (0, 10))
    result = steer(game, direction=[1, 0.5], budget=3.4**0.5)
    assert result.status == "optimal"
    assert_allclose(result.corrupted_equilibrium, [2.2, 0.6])


def test_the_largest_move_is_no_less_with_more_victims():
    two = steer(load("cournot"), largest=True, budget=40, norm=1, victims=[0, 1])
    assert (two.status, two.moved) == ("optimal", pytest.approx(50.665, abs=1e-3))
    everyone = steer(load("cournot"), largest=True, budget=40, norm=1, gap=0.05)
    assert two.moved * (1 - 1e-9) <= everyone.moved <= everyone.bound
    assert everyone.gap == pytest.approx(1 - everyone.moved / everyone.bound, abs=1e-9)
    assert (everyone.status, 1e-6 < everyone.gap <= 0.05) == ("local", True)


def test_every_answer_in_a_quadratic_game_has_a_bound():
    game = load("cournot")
    answers = {
        "shift_norm": steer(game, to=10),
        "moved": steer(game, direction=[10] + [-1] * 9, victims=[0], budget=4),
        "miss": steer(game, to=10, budget=1),
    }
    for name, result in answers.items():
        assert (result.bounded, result.gap <= 1e-6) == (name, True)
        assert result.bound == pytest.approx(getattr(result, name), rel=1e-6)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_prices_can_stand_in_for_part_of_a_shift(norm):
    """On the river's first limit, any price will do, and each one needs another shift."""
    game = load("river-basin")
    goal = equilibrium(game, [3, 0, 0]).actions
    prices = np.linspace(0, 1, 200_001)[:, None]
    shifts = (game.gradient(goal) - prices * game.rows.matrix[0]) / game.matrix.diagonal
    result = steer(game, to=goal, norm=norm)
    assert result.status == "optimal"
    assert result.shift_norm == pytest.approx(np.linalg.norm(shifts, norm, axis=1).min(), abs=1e-3)
    assert_allclose(result.corrupted_equilibrium, goal, rtol=1e-7)


def test_steering_under_constraints_says_what_stands_in_the_way():
    game = load("river-basin")
    typed = equilibrium(game, [3, 0, 0]).actions.round(4)
    assert steer(game, to=typed, victims=[0]).shift[0] == pytest.approx(3, abs=1e-3)
    assert "breaks constraints row 1" in steer(game, to=[30, 15, 2]).reason
    assert "at any prices" in steer(game, to=[20, 15, 2], victims=[0], budget=9).reason
    # Leaving the limit ends its price, and the shift must make up for all of it.
    assert steer(game, direction=[-1, 0, 0], budget=20).status == "infeasible"
    assert steer(game, direction=[-1, 0, 0], budget=90).shift_norm == pytest.approx(90)


@pytest.mark.parametrize("seed", range(30))
def test_the_move_of_a_known_shift_is_matched_in_any_units(seed):
    random = np.random.default_rng(seed)
    plain = Plain.random(random, decades=10 * (seed % 2), rows=seed % 3, vectors=seed % 5 == 0)
    game, norm = plain.game(), random.choice([1, 2, np.inf])
    victims = range(random.integers(1, game.players + 1))
    shift = random.normal(size=3) * plain.action * np.isin(game.owner, victims)
    clean, goal = plain.equilibria(np.array([0 * shift, shift]))
    goal = np.where(np.abs(goal - clean) < 1e-12 * plain.action, clean, goal)
    length = np.linalg.norm(shift, norm)
    to_goal = steer(game, to=goal, victims=victims, norm=norm)
    assert to_goal.reached
    assert to_goal.bound <= length * (1 + 1e-6)
    assert to_goal.shift_norm <= length * (1 + 1e-6)
    if (goal != clean).any():
        along = steer(game, direction=goal - clean, victims=victims, norm=norm, budget=length * (1 + 1e-7))
        assert along.reached
        assert along.moved >= np.linalg.norm(goal - clean) * (1 - 1e-4)


def test_a_function_may_have_another_peak_so_its_least_shift_is_not_proven():
    game = load("tullock")
    twin = continuous.Game.from_gradient(game.gradient, game.lower, game.upper)
    built_in, given = (steer(one, to=0.3) for one in (game, twin))
    assert (built_in.status, given.status) == ("optimal", "local")
    assert_allclose(given.shift, built_in.shift)


def test_more_budget_comes_no_less_near_where_a_victim_must_stay_just_in_play():
    game = continuous.kelly(np.random.default_rng(133).uniform(2, 6, 7)[1:], a=0.5)
    options = {"to": [0.32, 0.35, 1.51, 1.17, 0, 1.31], "victims": [0, 1, 2, 4, 5], "norm": np.inf}
    less, more = (steer(game, budget=budget, **options).miss for budget in (0.45, 1.2))
    assert more <= less


def test_the_largest_move_is_followed_along_the_edge_where_bidders_drop_out():
    game = continuous.kelly(np.random.default_rng(622).uniform(2, 6, 6)[1:])
    known = np.array([-1.1023, 0.1064, 0.2715, 0.3741, 0])
    known *= 1.2 / np.linalg.norm(known)
    move = continuous.equilibrium(game, known).actions - continuous.equilibrium(game).actions
    assert steer(game, largest=True, budget=1.2).moved >= np.linalg.norm(move) * (1 - 2e-4)
