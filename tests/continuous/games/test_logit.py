import numpy as np
import pytest
from numpy.testing import assert_allclose

from poisonlp import continuous
from poisonlp.continuous import analyze, corruption, equilibrium
from tests.continuous.oracles import by_best_responses, load


def test_the_duopoly_of_calvano_et_al():
    for game in (load("logit-duopoly"), continuous.logit_bertrand(2, 1, 0.25, players=2)):
        assert_allclose(equilibrium(game).actions, 1.472927, atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_every_firm_best_responds(seed):
    random = np.random.default_rng(seed)
    qualities, costs, shift = random.uniform([[0], [0.5], [-0.5]], [[4], [2], [0.5]], (3, 3))
    mu, outside = 10 ** random.uniform(-1.5, 0), random.normal()

    def log_profit(i, own, x):
        others = np.exp(outside / mu) + np.delete(np.exp((qualities - x) / mu), i).sum()
        margin = np.where(own > costs[i], np.log(own - costs[i]), -np.inf)
        return margin + (qualities[i] - own) / mu - np.logaddexp((qualities[i] - own) / mu, np.log(others))

    game = continuous.logit_bertrand(qualities, costs, mu, (0, 9), outside=outside)
    x = equilibrium(game, shift).actions
    assert_allclose(x, by_best_responses(log_profit, [0] * 3, [9] * 3, shift, x + 0.1), atol=1e-4)
    assert_allclose(corruption(game, x, shift), 0, atol=1e-9)


@pytest.mark.parametrize("welfare", ["profit", "surplus"])
def test_derivatives_match_small_shifts(welfare):
    game, shift = continuous.logit_bertrand([2, 3, 1], [1, 1.5, 0.5], 0.4), np.array([1e-6, -2e-6, 0])
    result = analyze(game, shift, welfare=welfare)
    assert_allclose(result.predicted_shift, result.true_shift, atol=1e-10)
    assert result.welfare.gradient @ shift == pytest.approx(
        result.welfare.after - result.welfare.before, rel=1e-4
    )


def test_a_firm_that_nobody_buys_from_still_has_its_price():
    game = continuous.logit_bertrand([2, -500], 1, 0.01)
    assert equilibrium(game).actions[1] == pytest.approx(1.01)


def test_a_shift_buys_the_collusive_price():
    result = continuous.welfare(load("logit-duopoly"), budget=1, maximize=True)
    assert_allclose(result.corrupted_equilibrium, 1.924981, atol=1e-4)
