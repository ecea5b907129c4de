import math
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from poisonlp import InputError
from poisonlp.continuous import Game, equilibrium, welfare
from tests.continuous.oracles import load


def logit(p):
    appeal = np.exp((2 - p) / 0.25)
    return (p - 1) * appeal / (1 + np.sum(appeal))


def by_assignment(p):
    out = np.zeros(2)
    out[:] = logit(p)
    return out


def by_math(p):
    appeal = [math.exp((2 - price) / 0.25) for price in p]
    return [(price - 1) * own / (1 + sum(appeal)) for price, own in zip(p, appeal, strict=True)]


def losing_a_term(p):
    """autograd sees no dependence through the plain copy."""
    appeal = np.exp((2 - np.array(getattr(p, "_value", p))) / 0.25)
    return (p - 1) * appeal / (1 + appeal.sum())


@pytest.mark.parametrize("utilities", [logit, by_assignment, by_math, losing_a_term])
def test_what_autograd_cannot_follow_is_differenced(utilities):
    game = Game.from_utilities(utilities, [0, 0], 10)
    assert game.functions.traced == (utilities is logit)
    assert_allclose(equilibrium(game).actions, 1.4729266600, atol=1e-8)


def test_autograd_is_optional_and_a_start_gives_the_size(monkeypatch):
    monkeypatch.setitem(sys.modules, "autograd", None)
    game = Game.from_utilities(logit, 0, np.inf, start=[1.2, 1.2])
    assert_allclose(equilibrium(game, [0.1, 0]).actions, equilibrium(load("logit-duopoly"), [0.1, 0]).actions)


@pytest.mark.parametrize("seed", range(6))
def test_a_differenced_game_is_the_same_in_units_far_apart(seed):
    random = np.random.default_rng(seed)
    action, money = 10.0 ** random.choice([-5, 5, 0], (2, 3))

    def utilities(x):
        y = np.array([float(value) for value in x]) / action
        return money * (y / (1 + y.sum()) - y**2 / 2)

    game = Game.from_utilities(utilities, [0] * 3, action if seed % 2 else np.inf)
    assert_allclose(equilibrium(game).actions / action, 0.382633012, atol=1e-7)


@pytest.mark.parametrize("maximize", [False, True])
def test_a_shift_may_leave_the_box_where_the_function_means_nothing(maximize):
    game = Game.from_gradient(
        lambda x: np.array([1, 2, 3]) * (x.sum() - x) / x.sum() ** 2 - 1,
        [0] * 3,
        3,
        utilities=lambda x: np.array([1, 2, 3]) * x / x.sum() - x,
    )
    given, built_in = (
        welfare(one, victims=[1], budget=0.4, maximize=maximize) for one in (game, load("kelly"))
    )
    assert given.welfare == pytest.approx(built_in.welfare)
    assert equilibrium(Game.from_gradient(lambda x: -np.log(x), [0.1], 5), [-1]).actions == pytest.approx(2)


def test_a_box_outside_the_functions_domain_is_refused():
    with pytest.raises(InputError, match="leaves the utility's domain"):
        equilibrium(Game.from_gradient(lambda x: -np.log(x), [-1], 5))
