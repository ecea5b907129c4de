import numpy as np
import pytest
from numpy.testing import assert_allclose

from poisonlp import InputError
from poisonlp.continuous import Game, equilibrium


@pytest.mark.parametrize(("action", "money"), [(1, 1), (1e-5, 1e5), (1e5, 1e-5)])
@pytest.mark.parametrize("given", ["utilities", "gradient"])
def test_a_stationary_point_that_a_player_would_leave_is_refused(given, action, money):
    """A Tullock contest with the power 3 has no pure equilibrium."""

    def utilities(x):
        return money * (x**3 / np.sum(x**3) - x / action)

    def gradient(x):
        return money * (3 * x**2 * (np.sum(x**3) - x**3) / np.sum(x**3) ** 2 - 1 / action)

    build, function = (
        (Game.from_utilities, utilities) if given == "utilities" else (Game.from_gradient, gradient)
    )
    with pytest.raises(InputError, match="no pure equilibrium") as refusal:
        equilibrium(build(function, [0.01 * action] * 2, action))
    assert f"gains {0.24 * money:.4g} by playing ({0.01 * action:.4g})" in str(refusal.value)


def bump(y, at, width):
    return np.exp(-(((y - at) / width) ** 2))


@pytest.mark.parametrize("seed", range(12))
def test_no_solved_game_with_two_peaks_leaves_a_gain_on_a_fine_grid(seed):
    random = np.random.default_rng(seed)
    at, height, width = random.uniform([[0], [0], [0.03]], [[1], [0.4], [0.2]], (3, 2))
    action, money = 10.0 ** random.choice([-5, 5], (2, 2))

    def own(y, other):
        return -((y - 0.4 - 0.2 * other) ** 2) + height * bump(y, at, width)

    game = Game.from_utilities(lambda x: money * own(x / action, (x / action)[::-1]), [0, 0], action)
    try:
        y = equilibrium(game).actions / action
    except InputError as refusal:
        assert "not monotone" in str(refusal)
    else:
        assert (own(np.linspace(0, 1, 5001)[:, None], y[::-1]).max(axis=0) <= own(y, y[::-1]) + 1e-9).all()


def test_the_search_leaves_a_lower_peak_for_the_highest():
    game = Game.from_utilities(lambda x: bump(x, 5, 1) + 2 * bump(x, 9, 0.5), [0], 10)
    assert equilibrium(game).actions == pytest.approx(9, abs=1e-4)


def test_a_vector_player_is_tested_off_the_axes():
    """Neither coordinate gains alone."""
    game = Game.from_utilities(
        lambda x: [-x @ x + 9 * (x[0] * x[1]) ** 3], [-1, -1], [1, 0.9], sizes=[2], start=[0.1, 0.1]
    )
    assert_allclose(equilibrium(game).actions, [-1, -1])


def test_a_gain_that_the_constraints_forbid_does_not_count():
    def utilities(x):
        return [-np.sum((x - 0.5) ** 2) + 5 * bump(x[0] + x[1], 2, 0.2)]

    game = Game.from_utilities(utilities, [0, 0], 1, sizes=[2], equalities=([1, 1], 1))
    assert_allclose(equilibrium(game).actions, 0.5)


@pytest.mark.parametrize("game", [Game.from_gradient(np.cos, [1], 2), Game.from_utilities(np.sin, [1], 2)])
def test_a_victim_is_tested_on_all_that_it_is_shown(game):
    """Shown the valley of the sine, it does best at one end, though its gradient is at rest at both."""
    assert equilibrium(game, [3.2]).actions == 1
    assert equilibrium(game, [3.25], start=1).actions == 2
