import cvxpy as cp
import numpy as np
import pytest

from poisonlp.continuous.numerics.semidefinite import Products, certified, relax


def box_and_ball(random, size):
    """A random cost, with (1 + w)(1 - w) >= 0 for each coordinate and 1 - ‖w‖² >= 0."""
    units, cost = np.eye(size + 1), random.normal(size=(size + 1, size + 1))
    forms = np.vstack([units[0], units[0] + units[1:], units[0] - units[1:], units[1:], -units[1:]])
    each = 1 + np.arange(size)
    left, right = np.r_[0, each, 0, each + 2 * size], np.r_[0, each + size, 0, each + 3 * size]
    return cost + cost.T, Products(forms, left, right, np.arange(size + 2))


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_is_that_of_a_general_solver(seed):
    cost, products = box_and_ball(np.random.default_rng(seed), 6)
    moments = cp.Variable((7, 7), PSD=True)
    limits = [moments[0, 0] == 1, cp.trace(moments) <= 2]
    expected = cp.Problem(cp.Minimize(cp.trace(cost @ moments)), limits).solve(cp.CLARABEL)
    assert relax(cost, products, np.inf, 1e-9, lambda: True).bound == pytest.approx(expected, abs=1e-6)


def test_any_multipliers_give_a_true_bound():
    random = np.random.default_rng(0)
    cost, products = box_and_ball(random, 3)
    best = relax(cost, products, np.inf, 1e-9, lambda: True)
    for spread in np.geomspace(1e-6, 10, 50):
        assert certified(cost, products, best.multipliers + random.normal(0, spread, 5)) <= best.bound + 1e-8
