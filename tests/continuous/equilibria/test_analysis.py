import numpy as np
import pytest
from numpy.testing import assert_allclose

from poisonlp import continuous
from poisonlp.continuous import AgentUtility, analyze, corrupted_utilities, corruption, equilibrium, hessian
from poisonlp.continuous.numerics.matrices import RankOne
from tests.continuous.oracles import load, on_first


def test_cournot_constants_are_exact():
    game = load("cournot")
    result = analyze(game, on_first(game, -10))
    assert_allclose(hessian(game), -0.05 * (1 + np.eye(10)))
    assert (result.beta.value, result.beta.exact) == (pytest.approx(0.05), True)
    assert (result.smoothness.value, result.safe_shift.value) == (0, np.inf)
    assert_allclose(result.predicted_shift, result.true_shift)
    assert result.predicted_shift[0] == pytest.approx(200 / 11)
    assert result.shift_bound.value == pytest.approx(10 / 11)


def test_theorem_1_needs_interior_equilibria():
    result = analyze(continuous.cournot(10, 0.05, [1, 1], (0, 50)), [10, 0])
    assert_allclose([result.clean.actions, result.corrupted.actions], 50)
    assert result.shift_bound is None


def test_tullock_constants_are_estimates_within_the_papers_bounds():
    result = analyze(load("tullock"), [0.05, 0, 0])
    assert not (result.beta.exact or result.smoothness.exact or result.safe_shift.exact)
    assert 1 + 1 / 64 <= result.beta.value < 1.1
    # At x = 0 the own curvature's gradient is (6, 4, 4).
    assert result.smoothness.value == pytest.approx(68**0.5, rel=0.02)
    assert 0 < result.shift_bound.value <= np.linalg.norm(result.true_shift)
    matrix = hessian(load("tullock"), [0.1, 0.5, 0.9])
    assert not np.allclose(matrix, matrix.T)


@pytest.mark.parametrize(
    "name", ["cournot-mixed", "tullock", "five-firms", "kelly", "two-markets", "two-cliques"]
)
@pytest.mark.parametrize("welfare", ["profit", AgentUtility(1), lambda x: np.sin(x).sum()])
def test_first_order_effects_match_small_shifts(name, welfare):
    game = load(name)
    shift = 1e-6 * np.random.default_rng(0).random(game.size) * (game.owner > 0)
    result = analyze(game, shift, welfare=welfare)
    assert_allclose(result.predicted_shift, result.true_shift, atol=1e-10)
    effect = result.welfare
    assert effect.gradient @ shift == pytest.approx(effect.after - effect.before, rel=1e-3)


def test_isoelastic_surplus_is_the_area_under_demand():
    from scipy.integrate import quad

    result = analyze(load("five-firms"), [1e-5, 0, 0, 0, 0], welfare="surplus")
    total = result.clean.actions.sum()
    area = quad(lambda q: (5000 / q) ** (1 / 1.1) - (5000 / total) ** (1 / 1.1), 0, total)[0]
    assert result.welfare.before - analyze(load("five-firms")).welfare.before == pytest.approx(area)
    assert result.welfare.gradient[0] * 1e-5 == pytest.approx(
        result.welfare.after - result.welfare.before, rel=1e-3
    )


def test_victims_are_ranked_and_corollary_1_holds_for_small_shifts_only():
    game = load("cournot-mixed")
    assert analyze(game).welfare.ranking.tolist() == [7, 8, 9, 1, 2, 3, 4, 5, 6, 0]
    assert analyze(game, on_first(game, -1)).welfare.guarantee_holds is True
    assert analyze(game, on_first(game, -1000)).welfare.guarantee_holds is False
    assert analyze(game, on_first(game, 1)).welfare.guarantee is None


@pytest.mark.parametrize(("name", "cost"), [("cournot", 1.0), ("cournot-50", 8.2), ("cournot-100", 9.1)])
def test_the_printed_offset_pays_for_ever_on_a_bound(name, cost):
    game = load(name)
    x = equilibrium(game, shift := on_first(game, 10)).actions
    assert np.abs(corruption(game, x, shift, offset="paper")).sum() == pytest.approx(cost)
    assert_allclose(corruption(game, x, shift), 0, atol=1e-12)


@pytest.mark.parametrize("name", ["cournot", "tullock", "five-firms", "two-markets", "two-cliques"])
def test_corrupted_utilities_have_the_corrupted_gradient_and_cost_nothing_at_rest(name):
    game = load(name)
    shift = 0.1 * (game.owner == 0)
    assert_allclose(corruption(game, equilibrium(game, shift).actions, shift), 0, atol=1e-7)
    x = 1.1 * equilibrium(game).actions
    assert_allclose(corruption(game, x, shift), corruption(game, x, shift, offset="paper"), atol=1e-8)
    up, down = (corrupted_utilities(game, x + on_first(game, step), shift) for step in (1e-4, -1e-4))
    assert (up - down)[0] / 2e-4 == pytest.approx(game.gradient(x, shift)[0], rel=1e-5)
    twin = continuous.Game.from_gradient(game.gradient, game.lower, game.upper, sizes=np.diff(game.starts))
    assert_allclose(corruption(twin, x, shift), corruption(game, x, shift), atol=1e-6)


def test_structured_eigenvalues_match_dense_ones():
    random = np.random.default_rng(0)
    matrix = RankOne(random.uniform(1, 2, 450), random.normal(size=450) / 100, np.ones(450))
    dense = matrix.toarray()
    assert matrix.least_eigenvalue() == pytest.approx(np.linalg.eigvalsh(dense + dense.T)[0] / 2, rel=1e-5)
    assert matrix.norm() == pytest.approx(np.linalg.norm(dense, 2), rel=1e-3)
    ring = continuous.network([(i, (i + 1) % 500) for i in range(500)], 0.3)
    assert (analyze(ring).beta.value, analyze(ring).beta.exact) == (pytest.approx(0.4, rel=1e-3), False)
    assert_allclose(hessian(continuous.cournot(10, 1, 1, players=6000)) @ np.ones(6000), -6001)
