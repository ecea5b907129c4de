import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog

from poisonlp import InputError, continuous
from poisonlp.continuous import Game, analyze, equilibrium
from tests.continuous.oracles import Plain, load, random_matrix


def test_the_river_basin_as_published():
    result = equilibrium(load("river-basin"))
    assert_allclose(result.actions, [21.144796, 16.027853, 2.725963], atol=1e-6)
    assert_allclose(result.multipliers, [0.57436, 0], atol=1e-6)
    assert (result.binding.tolist(), result.interior) == ([True, False], False)


def capped():
    return continuous.quadratic([[2, 8 / 3], [5 / 4, 2]], [34, 24.25], (0, 10), constraints=([[1, 1]], [12]))


def test_an_asymmetric_game_with_a_cap_has_the_variational_equilibrium():
    program = continuous.to_cvxpy(capped())
    program.problem.solve(cp.CLARABEL)
    result = equilibrium(capped())
    assert_allclose([*result.actions, *result.multipliers], [10, 2, 7.75])
    assert_allclose([*program.actions.value, *program.multipliers], [10, 2, 7.75], atol=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_cvxpy_programs_agree_on_actions_and_prices(seed):
    game = Plain.random(np.random.default_rng(seed), rows=1, equalities=seed % 2, size=4).game()
    program, result = continuous.to_cvxpy(game, [0.3, 0, 0, 0]), equilibrium(game, [0.3, 0, 0, 0])
    program.problem.solve(cp.CLARABEL)
    assert_allclose(program.actions.value, result.actions, atol=1e-3)
    assert_allclose(program.multipliers, result.multipliers, atol=1e-2)


def test_a_matrix_game_on_simplices_has_the_minimax_strategies():
    payoff = np.random.default_rng(0).normal(size=(4, 4))
    zeros, simplices = np.zeros((4, 4)), (np.kron(np.eye(2), np.ones(4)), 1)
    matrix = np.block([[zeros, -payoff], [payoff.T, zeros]])
    result = equilibrium(continuous.quadratic(matrix, 0, (0, 1), sizes=[4, 4], equalities=simplices))
    guarantee = np.column_stack([-payoff.T, np.ones(4)])
    best = linprog(
        [0] * 4 + [-1], guarantee, np.zeros(4), [[1] * 4 + [0]], [1], [(0, 1)] * 4 + [(None, None)]
    )
    assert_allclose([*result.actions[:4], result.multipliers[0]], best.x, atol=1e-9)


def test_own_rows_allow_each_utility_its_own_unit():
    random, simplices = np.random.default_rng(1), (np.kron(np.eye(2), np.ones(2)), 1)
    matrix, linear, money = (
        random_matrix(random, 4, sizes=[2, 2]),
        random.normal(size=4),
        np.repeat([1e4, 1], 2),
    )
    plain, scaled = (
        continuous.quadratic(
            unit[:, None] * matrix, unit * linear, (0, 1), sizes=[2, 2], equalities=simplices
        )
        for unit in (np.ones(4), money)
    )
    assert_allclose(equilibrium(scaled).actions, equilibrium(plain).actions, atol=1e-10)
    assert_allclose(equilibrium(scaled).multipliers, equilibrium(plain).multipliers * [1e4, 1])
    far = [continuous.steer(game, largest=True, budget=1) for game in (plain, scaled)]
    assert (far[1].status, far[1].moved) == ("optimal", pytest.approx(far[0].moved))


def test_a_shared_price_needs_one_unit_for_an_attack():
    game = continuous.quadratic([[40, 20], [1, 2]], [180, 9], (0, 9), constraints=([1, 1], 7))
    assert (equilibrium(game).monotone, equilibrium(game).actions.tolist()) == (
        "local",
        pytest.approx([3, 3]),
    )
    with pytest.raises(InputError, match="in one unit"):
        continuous.welfare(game, budget=1)


CAP = {"constraints": ([[1, 1, 1], [1, -1, 0]], [0.8, 0.1])}


@pytest.mark.parametrize(
    "game",
    [
        continuous.kelly([3, 2, 3], **CAP),
        continuous.tullock(prizes=[4, 2, 3], **CAP),
        continuous.isoelastic_cournot(9, 1.4, [1, 2, 2], **CAP),
        continuous.logit_bertrand([1, 0.5, 0.7], 0.1, 0.25, **CAP),
        continuous.cournot(3, 1, [1, 2, 1.5], **CAP),
        continuous.network([(0, 1), (1, 2)], 0.2, **CAP),
        Game.from_utilities(lambda x: np.array([4, 2, 3]) * x / (1 + np.sum(x)) - x**2, [0] * 3, 1, **CAP),
    ],
    ids=repr,
)
def test_in_every_kind_each_player_does_its_best_within_what_the_others_leave(game):
    shift = np.array([0.05, 0, 0])
    result = equilibrium(game, shift)
    x, (rows, limits) = result.actions, map(np.array, CAP["constraints"])
    assert result.multipliers[0] > 0
    assert (rows @ x <= limits + 1e-12).all()
    for player, unit in enumerate(np.eye(3)):
        steps = np.linspace(-x[player], 1, 201)
        feasible = [step for step in steps if (rows @ (x + step * unit) <= limits).all()]
        seen = [game.utilities(x + (step + shift[player]) * unit)[player] for step in (0, *feasible)]
        assert max(seen) <= seen[0] + 1e-12
    # Every player who is inside its bounds pays the same prices.
    assert_allclose(game.gradient(x, shift)[x > 0], (result.multipliers @ rows)[x > 0], atol=1e-9)


def test_first_order_effects_keep_to_the_binding_rows():
    result = analyze(load("river-basin"), [1e-3, 0, 0])
    assert_allclose(result.predicted_shift, result.true_shift, atol=1e-12)
    assert result.welfare.gradient[0] * 1e-3 == pytest.approx(
        result.welfare.after - result.welfare.before, rel=1e-3
    )
    assert result.shift_bound is None


def test_rows_may_repeat_each_other():
    once = continuous.cournot(10, 1, [1, 2, 3], equalities=([1, 1, 1], 4), constraints=([1, 0, 0], 2))
    twice = continuous.cournot(
        10, 1, [1, 2, 3], equalities=([[1, 1, 1], [2, 2, 2]], [4, 8]), constraints=([[1, 0, 0]] * 2, 2)
    )
    assert_allclose(equilibrium(twice).actions, equilibrium(once).actions)
    one, two = (continuous.welfare(game, budget=3) for game in (once, twice))
    assert (two.status, two.welfare, len(two.multipliers)) == ("optimal", pytest.approx(one.welfare), 4)


@pytest.mark.parametrize("kind", ["cournot", "sparse", "dense"])
@pytest.mark.parametrize("count", [3, 80])
def test_larger_games_minimise_their_potential(kind, count):
    random, n = np.random.default_rng(count), 480
    rows = sparse.random_array((count, n), density=0.05, rng=random, format="csr")
    options, linear = {"bounds": (0, 2), "constraints": (rows, 0.05)}, random.uniform(0, 2, n)
    matrix = sparse.diags_array([0.3, 1, 0.3], offsets=[-1, 0, 1], shape=(n, n))
    if kind == "cournot":
        game = continuous.cournot(2, 0.01, 2 - linear, **options)
    else:
        game = continuous.quadratic(matrix if kind == "sparse" else matrix.toarray(), linear, **options)
    x, hessian = cp.Variable(n, bounds=[0, 2]), game.matrix.toarray()
    form = (
        0.01 * (cp.sum_squares(x) + cp.sum(x) ** 2)
        if kind == "cournot"
        else cp.quad_form(x, cp.psd_wrap(matrix))
    )
    least = cp.Problem(cp.Minimize(form / 2 - linear @ x), [rows @ x <= 0.05]).solve(cp.CLARABEL)
    found = equilibrium(game).actions
    assert (rows @ found <= 0.05 + 1e-12).all()
    assert found @ hessian @ found / 2 - linear @ found == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("decades", [0, 10])
@pytest.mark.parametrize(
    ("constraints", "equalities", "named"),
    [
        (
            ([[1, 1, 0], [0, 0, 1], [-1, -1, 0]], [2, 5, -3]),
            None,
            "constraints row 1, constraints row 3 cannot all",
        ),
        (([[0, 0, 1], [1, 1, 0]], [5, -1]), None, "feasible: constraints row 2 cannot hold"),
        (
            ([[0, 0, 1]], [5]),
            ([[1, -1, 0], [2, -2, 0]], [1, 2.001]),
            "feasible: equalities row 1, equalities row 2 c",
        ),
        (([[0, 0, 0]], [-1]), None, "constraints row 1 cannot hold"),
    ],
)
def test_an_empty_feasible_set_names_a_least_set_of_rows(constraints, equalities, named, decades):
    units = 10.0 ** (decades * np.array([0.5, -0.5, 0]))
    rows = {"constraints": constraints, "equalities": equalities}
    rows = {name: (np.array(pair[0]) / units, pair[1]) for name, pair in rows.items() if pair}
    game = continuous.quadratic(np.diag(units**-2), 1 / units, (0, np.inf), **rows)
    for ask in (equilibrium, continuous.to_cvxpy, continuous.embed):
        with pytest.raises(InputError, match=named):
            ask(game)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 1, 1]], "must be a pair"),
        (([[1, 1]], [1]), "needs rows of 3 numbers"),
        (([[1, 1, 1]], [1, 2]), "limits needs 1 numbers"),
        (([[1, np.nan, 1]], [1]), r"matrix\[0, 1\] is nan"),
    ],
)
def test_bad_rows(rows, message):
    with pytest.raises(InputError, match=message):
        continuous.cournot(10, 1, [1, 2, 3], constraints=rows)


def test_rows_that_fix_the_actions_leave_nothing_to_attack():
    game = continuous.quadratic([[1, 0.2], [0, 1]], 1, (0, 2), equalities=([[1, 1], [1, -1]], [1, 0]))
    for result in (continuous.welfare(game, budget=1), continuous.steer(game, largest=True, budget=1)):
        assert (result.status, result.shift_norm) == ("optimal", 0)


def test_an_attack_leaves_the_game_as_it_was():
    """Each player is alone on its simplex, so no shift can raise the total."""
    simplices = np.kron(np.eye(2), np.ones(3)), 1
    game = continuous.quadratic(
        3 * np.eye(6), [4, -2, 0, -1, 0, -1], (0, 1), sizes=[3, 3], equalities=simplices
    )
    result = continuous.welfare(game, budget=3, victims=[1], norm=1, maximize=True)
    assert (result.status, result.welfare) == ("optimal", pytest.approx(13 / 9))
    assert_allclose(equilibrium(game).actions, [1, 0, 0, 2 / 9, 5 / 9, 2 / 9])
