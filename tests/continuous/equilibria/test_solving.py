import pickle

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize, minimize_scalar

from poisonlp import InputError, NoSolutionError, continuous
from poisonlp.continuous import Game, analyze, equilibrium
from tests.continuous.oracles import CASES, Plain, by_enumeration, load, on_first, random_matrix


@pytest.mark.parametrize(
    ("name", "shift", "victim", "others", "profit", "surplus"),
    [
        ("cournot", 0, 180 / 11, [180 / 11], 133.884298, 803.305785),
        ("cournot", 10, 0, [18], 145.8, 801.9),
        ("cournot", -10, 380 / 11, [160 / 11], 120.330579, 804.710744),
        ("cournot-50", -10, 1180 / 51, [160 / 51], 27.743176, 809.753941),
        ("cournot-100", 10, 0, [1.8], 16.038, 809.919),
        ("cournot-mixed", 0, 214 / 11, [192 / 11, 170 / 11], 146.148760, 873.292562),
        ("cournot-mixed", -15, 514 / 11, [162 / 11, 140 / 11], 128.446281, 879.032231),
        ("cournot-mixed-100", 0, 430 / 101, [430 / 101, 228 / 101, 26 / 101], 24.450152, 886.957749),
        ("cournot-mixed-100", -15, 2410 / 71, [280 / 71, 138 / 71, 0], 25.025193, 890.449216),
    ],
)
def test_cournot_reference_values(name, shift, victim, others, profit, surplus):
    game = load(name)
    result = analyze(game, on_first(game, shift))
    by_cost = np.unique(-game.linear[1:], return_inverse=True)[1]
    assert_allclose(result.corrupted.actions, [victim, *np.array(others)[by_cost]], atol=1e-11)
    assert result.corrupted.residual < 1e-11
    assert result.welfare.after == pytest.approx(profit, abs=1e-6)
    assert analyze(game, on_first(game, shift), welfare="surplus").welfare.after == pytest.approx(
        surplus, abs=1e-6
    )


@pytest.mark.parametrize(
    ("name", "shift", "expected", "accuracy"),
    [
        ("five-firms", 0, [36.932511, 41.818142, 43.706579, 42.659240, 39.178953], 1e-6),
        ("tullock", 0, [0.382633012] * 3, 1e-9),
        ("tullock", 0.05, [0.331650267, 0.387415675, 0.387415675], 1e-9),
        ("kelly", 0, [0, 0.48, 0.72], 1e-12),
        ("two-cliques", 0, [1.751592, 1.878981, 1.719745], 1e-6),
    ],
)
def test_other_reference_values(name, shift, expected, accuracy):
    game = load(name)
    assert_allclose(
        equilibrium(game, on_first(game, shift)).actions[: len(expected)], expected, atol=accuracy
    )


def random_market(random):
    """A built-in game, and its utility written out again."""
    n, kind = random.integers(2, 7), random.integers(4)
    c, k, p, g = random.uniform([[0.1], [0], [1.5], [1]], [[1], [1], [3], [5]], (4, n))
    bounds = (0.1, random.uniform(0.3, 3))

    def cost(i, y):
        return c[i] * y + k[i] * abs(y) ** p[i] / p[i]

    shape = {"curvature": k, "powers": p}
    return [
        (continuous.cournot(3, 0.7, c, bounds), lambda i, y, total: y * (3 - 0.7 * total - c[i])),
        (
            continuous.isoelastic_cournot(9, 1.4, c, bounds, **shape),
            lambda i, y, total: y * (9 / total) ** (1 / 1.4) - cost(i, y),
        ),
        (
            continuous.tullock(0.5, bounds, prizes=g, costs=c, **shape),
            lambda i, y, total: g[i] * y / (0.5 + total) - cost(i, y),
        ),
        (continuous.kelly(g, bounds), lambda i, y, total: g[i] * y / total - y),
    ][kind]


@pytest.mark.parametrize("seed", range(40))
def test_every_player_best_responds_in_markets(seed):
    random = np.random.default_rng(seed)
    game, utility = random_market(random)
    shift = random.uniform(-0.05, 0.1, game.size) * (random.random(game.size) < 0.5)
    x = equilibrium(game, shift).actions
    for i in range(game.size):
        assert game.utilities(x)[i] == pytest.approx(utility(i, x[i], x.sum()))
        best = minimize_scalar(
            lambda y, i=i: -utility(i, y + shift[i], x.sum() - x[i] + y + shift[i]),
            bounds=(game.lower[i], game.upper[i]),
            options={"xatol": 1e-9},
        )
        assert x[i] == pytest.approx(best.x, abs=1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_costs_that_are_steep_at_zero_and_scales_that_differ(seed):
    random, n = np.random.default_rng(seed), 30
    costs, curvature, prizes = 10 ** random.uniform([[-3], [-2], [0]], [[0], [2], [1]], (3, n))
    powers, prizes = random.uniform(1.1, 4, n), prizes * 10 ** random.uniform(-2, 4)
    game = continuous.tullock(
        seed % 2, (0, np.inf), prizes=prizes, costs=costs, curvature=curvature, powers=powers
    )
    x = equilibrium(game).actions
    step = np.full(n, 1e-7 * x.max() + 1e-20)
    assert (game.gradient(x, step) <= 0).all()
    assert (game.gradient(x, -step)[x > step] >= 0).all()


@pytest.mark.parametrize("seed", range(20))
def test_vector_players_best_respond(seed):
    random, sizes = np.random.default_rng(seed), [2, 1, 3]
    matrix, linear, shift = (
        random_matrix(random, 6, 2, sizes),
        random.normal(size=6),
        random.normal(size=6) / 2,
    )
    game = continuous.quadratic(
        sparse.csr_array(matrix) if seed % 2 else matrix, linear, (-0.5, 1), sizes=sizes
    )
    x = equilibrium(game, shift).actions
    for k, size in enumerate(sizes):
        own = game.owner == k
        field, block = linear[own] - matrix[own][:, ~own] @ x[~own], matrix[own][:, own]

        def loss(y, own=own, field=field, block=block):
            seen = y + shift[own]
            return seen @ block @ seen / 2 - field @ seen, block @ seen - field

        best = minimize(loss, np.zeros(size), jac=True, bounds=[(-0.5, 1)] * size, tol=1e-15)
        assert_allclose(x[own], best.x, atol=1e-6)


@pytest.mark.parametrize("skew", [0, 1, 30])
@pytest.mark.parametrize(("action", "money"), [(1, 1), (1e-9, 1e12), (1e9, 1e-12)])
def test_quadratic_games_match_enumeration_at_any_scale(skew, action, money):
    random = np.random.default_rng(skew)
    matrix, linears = random_matrix(random, 5, skew), random.normal(size=(25, 5)) * (1 + skew / 3)
    for linear, expected in zip(linears, by_enumeration(matrix, linears, 0, 1), strict=True):
        game = continuous.quadratic(matrix * money / action**2, linear * money / action, (0, action))
        assert_allclose(equilibrium(game).actions / action, expected, atol=1e-9)


@pytest.mark.parametrize("bounds", [(0, 1), (0, np.inf), (-np.inf, np.inf)])
@pytest.mark.parametrize("kind", ["cournot", "symmetric", "asymmetric", "sparse"])
def test_cvxpy_programs_have_the_same_answer(kind, bounds):
    random = np.random.default_rng(3)
    matrix = random_matrix(random, 8, skew=kind != "symmetric")
    game = continuous.quadratic(
        sparse.csr_array(matrix) if kind == "sparse" else matrix, random.normal(size=8), bounds
    )
    game = continuous.cournot(3, 0.5, random.random(8) * 2, bounds) if kind == "cournot" else game
    shift = cp.Parameter(8, value=random.normal(size=8) / 3)
    for given in (shift, shift.value):
        program = continuous.to_cvxpy(game, given)
        program.problem.solve(cp.CLARABEL)
        assert_allclose(program.actions.value, equilibrium(game, shift.value).actions, atol=1e-4)


def test_large_games_are_solved_without_dense_arrays():
    random, n = np.random.default_rng(0), 200_000
    costs = random.uniform(0.5, 0.7, n)
    x = equilibrium(continuous.cournot(10, 0.05, costs, (0, 50))).actions
    assert_allclose(x, np.clip((10 - costs) / 0.05 - x.sum(), 0, 50), atol=1e-9)

    n = 100_000
    links = sparse.csr_array((np.ones(3 * n), random.integers(n, size=(2, 3 * n))), shape=(n, n))
    links = sparse.triu(links, 1) + sparse.triu(links, 1).T
    benefits = random.normal(1, 1, n)
    x = equilibrium(continuous.network(links, 0.1, (0, 3), benefits=benefits)).actions
    assert_allclose(x, np.clip(benefits + 0.1 * links @ x, 0, 3), atol=1e-9)

    values = random.uniform(1, 2, 5000)
    x = equilibrium(continuous.kelly(values)).actions
    assert_allclose(x, np.maximum(x.sum() * (1 - x.sum() / values), 0), atol=1e-9)


def test_networks_follow_their_nodes_weights_and_directions():
    graph = nx.DiGraph([("b", "a", {"weight": 2})])
    graph.add_node("c")
    game = continuous.network(graph, 0.25)
    assert game.names == ("a", "b", "c")
    assert_allclose(equilibrium(game).actions, [1, 1.5, 1])
    assert_allclose(equilibrium(continuous.network([(10, 2), (2, 10)], 0.5)).actions, [2, 2])
    assert_allclose(equilibrium(continuous.network(nx.MultiGraph([(0, 1), (0, 1)]), 0.25)).actions, [2, 2])


def tullock_utilities(x):
    return x / (1 + np.sum(x)) - x**2 / 2


def tullock_gradient(x):
    return (1 + x.sum() - x) / (1 + x.sum()) ** 2 - x


@pytest.mark.parametrize(
    "build",
    [
        lambda: Game.from_gradient(tullock_gradient, [0] * 3, 1),
        lambda: Game.from_gradient(
            tullock_gradient,
            0,
            [1] * 3,
            jacobian=lambda x: sparse.csr_array(continuous.hessian(load("tullock"), x)),
        ),
        lambda: Game.from_utilities(tullock_utilities, [0] * 3, 1),
        lambda: Game.from_utilities([lambda x, i=i: tullock_utilities(x)[i] for i in range(3)], 0, 1),
    ],
)
def test_a_users_game_shifts_only_the_victims_own_view(build):
    shift = [0.05, 0, -0.1]
    ours, built_in = analyze(build(), shift), analyze(load("tullock"), shift)
    assert_allclose(ours.corrupted.actions, built_in.corrupted.actions, atol=1e-10)
    assert_allclose(ours.predicted_shift, built_in.predicted_shift, atol=1e-7)
    assert ours.smoothness.value == pytest.approx(built_in.smoothness.value, rel=1e-2)


@pytest.mark.parametrize(
    ("gradient", "lower", "upper", "expected"),
    [
        (lambda x: np.array([1, 2, 3]) * (x.sum() - x) / x.sum() ** 2 - 1, [0] * 3, 3, [0, 0.48, 0.72]),
        (lambda x: -np.arctan(50 * (x - 3)), [-100], 100, [3]),
        (lambda x: -(x**3) - x, [-np.inf] * 2, np.inf, [0, 0]),
        (lambda x: 2 - np.exp(x), [-5], 300, [np.log(2)]),
        (lambda x: 1 / np.sqrt(x) - 1000, [0], 1, [1e-6]),
    ],
)
def test_awkward_gradients(gradient, lower, upper, expected):
    assert_allclose(equilibrium(Game.from_gradient(gradient, lower, upper)).actions, expected, atol=1e-11)


@pytest.mark.parametrize(
    "game",
    [
        continuous.quadratic([[1, 3], [3, 1]], 1, (0, 1)),
        continuous.network(nx.complete_graph(5), 0.3),
        continuous.network(nx.star_graph(500), 0.05),
        Game.from_gradient(lambda x: 1 - np.array([[1, 3], [3, 1]]) @ x, [0, 0], 1),
        Game.from_gradient(lambda x: x - x**3, [-2], 3),
    ],
)
def test_games_that_are_not_monotone_are_refused(game):
    with pytest.raises(InputError, match="not monotone"):
        equilibrium(game)


def test_bad_shifts_are_refused():
    with pytest.raises(InputError, match="shift breaks monotonicity: both"):
        equilibrium(
            Game.from_gradient(lambda x: -x + 0.9 * np.tanh(5 * x[::-1] - 9) + 0.9, [-5] * 2, 5), [-0.9] * 2
        )
    with pytest.raises(InputError, match="shift needs 3 numbers"):
        equilibrium(load("tullock"), [0.1])


def test_weaker_guarantees_are_reported():
    assert equilibrium(load("kelly"), [0, 0.1, 0]).monotone == "local"
    pennies = equilibrium(continuous.quadratic([[0, 1], [-1, 0]], [0.3, -0.6], (0, 1)))
    assert pennies.monotone == "weak"
    assert_allclose(pennies.actions, [0.6, 0.3])


@pytest.mark.parametrize(
    "game",
    [
        continuous.quadratic([[1, 1], [1, 1]], [1, 2]),
        continuous.quadratic([[0.1, 0.3], [0.3, 0.9]], [1, 2]),
        continuous.quadratic([[1, 1, 0], [1, 1, 0], [0, 0, 1]], [1, 2, 1e12]),
        Game.from_gradient(lambda x: np.array([1, 2]) - x.sum(), [-np.inf] * 2, np.inf),
    ],
)
def test_a_game_without_an_equilibrium_says_so(game):
    """Far enough out, any residual is small beside the actions."""
    result = equilibrium(game)
    assert result.status == "unconverged"
    with pytest.raises(NoSolutionError):
        _ = result.actions


def test_games_and_results_pickle_and_own_their_arrays():
    costs = np.ones(3)
    game = continuous.cournot(10, 0.05, costs, (0, 50))
    costs[:] = 9
    for one in (game, load("two-cliques"), Game.from_utilities(tullock_utilities, [0] * 3, 1)):
        copy, result = pickle.loads(pickle.dumps((one, analyze(one))))
        assert_allclose(equilibrium(copy).actions, result.clean.actions)
    assert_allclose(equilibrium(game).actions, 45)


def test_a_huge_shift_that_pins_its_victim_leaves_the_others_exact():
    assert_allclose(equilibrium(continuous.quadratic(np.eye(2) + 1, 3, (0, 5)), [1e15, 0]).actions, [0, 1.5])
    rest = equilibrium(continuous.tullock(players=2)).actions
    assert_allclose(equilibrium(load("tullock"), [1e13, 0, 0]).actions, [0, *rest])


@pytest.mark.parametrize("nodes", [3, 5])
def test_a_numpy_adjacency_matrix_is_not_read_as_edges(nodes):
    game = continuous.network(1 - np.eye(nodes), 0.1)
    assert_allclose(equilibrium(game).actions, np.full(nodes, 1 / (1 - 0.1 * (nodes - 1))))


def test_an_array_that_may_be_a_matrix_or_edges_is_refused():
    with pytest.raises(InputError, match="a matrix or two edges"):
        continuous.network(np.array([[0, 2], [2, 0]]), 0.1)


def test_numpy_scalars_and_whole_floats_count_as_numbers():
    assert continuous.tullock(costs=np.array(0.1), prizes=[1, 2]).players == 2
    assert continuous.cournot(10, 1, 1, players=1e2).players == 100
    with pytest.raises(InputError, match="give players"):
        continuous.cournot(10, 1, np.array(1.0))


def test_each_coordinate_is_judged_on_its_own_scale():
    result = equilibrium(continuous.read_game(CASES / "flat_players.toml"))
    assert_allclose(result.actions, [21.1448, 16.0279, 2.7260, 0.5744, 0], atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_no_equilibrium_is_false_in_units_that_are_far_apart(seed):
    random = np.random.default_rng(seed)
    for _ in range(15):
        plain = Plain.random(
            random,
            decades=random.choice([10, 20]),
            rows=random.choice([0, 0, 1, 3]),
            equalities=random.choice([0, 0, 1]),
            size=random.integers(2, 5),
            vectors=seed % 3 == 0,
        )
        shift = random.normal(size=len(plain.action)) * plain.action
        result = equilibrium(plain.game(), shift)
        assert result.monotone == "strict"
        assert_allclose(
            result.actions / plain.action, plain.equilibria(shift[None])[0] / plain.action, atol=1e-8
        )


def test_a_profit_in_other_units_is_the_same_game():
    game = continuous.quadratic([[40, 20], [1, 2]], [180, 9], (0, np.inf))
    assert_allclose(equilibrium(game).actions, [3, 3])
    assert continuous.steer(game, to=[2, 3.5], victims=[0]).shift[0] == pytest.approx(0.75)
    twin = Game.from_gradient(game.gradient, [0, 0], 10)
    assert (equilibrium(twin).monotone, analyze(twin).beta.value > 0) == ("sampled", True)
    pennies = equilibrium(continuous.quadratic([[0, 1e6], [-1, 0]], [3e5, -0.6], (0, 1)))
    assert (pennies.monotone, pennies.actions.tolist()) == ("weak", pytest.approx([0.6, 0.3]))


def test_a_start_is_checked_and_changes_no_unique_answer():
    game = load("five-firms")
    assert_allclose(equilibrium(game, start=99).actions, equilibrium(game).actions)
    with pytest.raises(InputError, match=r"start\[0\] is 5.0, but must be within the bounds"):
        equilibrium(game, start=5)
