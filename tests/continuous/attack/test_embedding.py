import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from poisonlp import InputError, NoSolutionError, continuous
from poisonlp.continuous import QuadraticWelfare, embed, equilibrium, welfare
from tests.continuous.oracles import Plain, load


@pytest.mark.parametrize("seed", range(16))
def test_any_allowed_shift_has_its_equilibrium_and_no_other(seed):
    random = np.random.default_rng(seed)
    plain = Plain.random(
        random, decades=6 * (seed % 2), rows=seed % 3, equalities=seed % 5 // 4, vectors=seed % 4 == 0
    )
    embedding = embed(plain.game(), max_shift=4 * plain.action)
    shift = random.uniform(-4, 4, 3) * plain.action
    constraints = [*embedding.constraints, embedding.shift / plain.action == shift / plain.action]
    for sign in (1, -1):
        cp.Problem(cp.Minimize(sign * cp.sum(embedding.actions / plain.action)), constraints).solve(cp.HIGHS)
        assert_allclose(
            embedding.actions.value / plain.action, plain.equilibria(shift[None])[0] / plain.action, atol=1e-5
        )


def test_a_callers_norm_gives_what_welfare_does():
    game, weights = load("river-basin"), np.array([1, -1, 2])
    embedding = embed(game, victims=[0, 2])
    problem = cp.Problem(
        cp.Minimize(weights @ embedding.actions), [*embedding.constraints, cp.norm1(embedding.shift) <= 30]
    )
    expected = welfare(game, QuadraticWelfare(weights), victims=[0, 2], budget=30, norm=1)
    assert problem.solve(cp.HIGHS) == pytest.approx(expected.welfare)
    assert embedding.shift.value[1] == 0
    assert_allclose(embedding.multipliers.value, embedding.equilibrium().multipliers, atol=1e-6)


def test_prices_and_signs_of_the_callers_own():
    """The cheapest way to push firm 1 out of the market, by inflating the others alone."""
    embedding, prices = embed(load("cournot")), np.arange(1, 11)
    limits = [embedding.shift <= 0, embedding.shift[0] == 0, embedding.actions[0] <= 0]
    cp.Problem(cp.Minimize(-prices @ embedding.shift), [*embedding.constraints, *limits]).solve(cp.HIGHS)
    assert_allclose(embedding.equilibrium().actions, [0, 50, 50, 50, 30, 0, 0, 0, 0, 0], atol=1e-5)


def test_without_binaries_any_convex_program_will_do():
    game = load("cournot-mixed")
    embedding = embed(game, convex=True)
    goal = equilibrium(game).actions + 1
    cp.Problem(
        cp.Minimize(cp.norm(embedding.shift)), [*embedding.constraints, embedding.actions >= goal]
    ).solve()
    assert_allclose(embedding.shift.value, continuous.steer(game, to=goal).shift, atol=1e-4)


def test_an_answer_is_checked():
    embedding = embed(load("cournot"), victims=[0])
    with pytest.raises(NoSolutionError, match="solve a problem"):
        embedding.equilibrium()
    cp.Problem(cp.Minimize(cp.sum_squares(embedding.actions + 9) + cp.sum_squares(embedding.shift))).solve()
    with pytest.raises(NoSolutionError, match="not the equilibrium"):
        embedding.equilibrium()
    with pytest.raises(InputError, match="only quadratic games"):
        embed(load("kelly"))
