from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from poisonlp import continuous
from poisonlp.continuous.equilibria.conditions import conditions, first_guess
from poisonlp.continuous.numerics import active_set
from tests.continuous.oracles import random_matrix


def test_the_guesses_are_equilibria_whether_compiled_or_not(monkeypatch):
    random, n = np.random.default_rng(0), 40
    rows = {"constraints": (random.random((5, n)), 3), "equalities": (random.normal(size=(1, n)), 0.5)}
    monkeypatch.setattr(active_set, "COMPILE_AFTER", 0)
    for game in (
        continuous.cournot(10, 0.5, random.random(n), (0, 5), **rows),
        continuous.quadratic(random_matrix(random, n), random.normal(size=n), (0, 1), **rows),
    ):
        plain, compiled = (first_guess(game, np.zeros(n), may_compile=flag) for flag in (False, True))
        assert conditions(game, np.zeros(n)).at(plain).solved
        assert_allclose(compiled, plain, atol=1e-10)


@pytest.mark.parametrize("count", [1, 10, 40])
def test_the_guesses_need_no_slower_method_under_many_tight_rows(count):
    """Undamped Newton steps cycle on most of the dense games with 40 rows."""
    n = 100
    for seed in range(5):
        random = np.random.default_rng(seed)
        uses, costs, linear = random.random((count, n)), random.uniform(0.5, 1.5, n), random.normal(size=n)
        for build in (
            partial(continuous.cournot, 10, 0.05, costs, (0, 50)),
            partial(continuous.quadratic, random_matrix(random, n), linear, (0, 1)),
        ):
            game = build(constraints=(uses, 0.7 * uses @ continuous.equilibrium(build()).actions))
            assert conditions(game, np.zeros(n)).at(first_guess(game, np.zeros(n))).solved
