import numpy as np
import pytest
from numpy.testing import assert_allclose

from poisonlp import continuous
from poisonlp.continuous import corrupted_utilities, corruption, equilibrium, welfare
from poisonlp.continuous.games import shares
from tests.continuous.oracles import CASES, by_best_responses, load, share_utility

FIVE = continuous.read_game(CASES / "five_firms.toml")
STANDARD = {
    "isoelastic": (
        FIVE,
        share_utility(FIVE.gains, 1 / 1.1, FIVE.costs, FIVE.cost_curvature, FIVE.powers),
        20,
    ),
    "kelly": (load("kelly"), share_utility([1, 2, 3]), 0.6),
    "tullock": (continuous.tullock(0, players=3), share_utility([1] * 3, costs=0, curvature=1), 0.4),
}


def test_a_lower_bound_that_never_binds_forbids_no_shift():
    result = welfare(FIVE, victims=[0], budget=5)
    assert (result.shift[0], result.welfare) == pytest.approx((-5, 1579.4074), abs=1e-4)


@pytest.mark.parametrize("name", STANDARD)
@pytest.mark.parametrize("maximize", [False, True])
def test_the_worst_attack_is_found_with_the_default_bounds(name, maximize):
    game, utility, budget = STANDARD[name]
    result, sign = welfare(game, victims=[1], budget=budget, maximize=maximize), -1 if maximize else 1
    x, values = result.equilibrium, []
    for amount in (result.shift[1], *np.linspace(-budget, budget, 5)):
        x = by_best_responses(utility, game.lower, np.minimum(game.upper, 200), amount * (game.owner == 1), x)
        values.append(sum(utility(i, x[i], x) for i in range(game.size)))
    assert result.welfare == pytest.approx(values[0], rel=1e-5)
    assert sign * result.welfare <= min(sign * np.array(values)) + 1e-5 * abs(result.welfare)


@pytest.mark.parametrize("name", STANDARD)
def test_more_victims_or_more_budget_is_never_worse(name):
    game, _, budget = STANDARD[name]
    table = [
        [welfare(game, victims=v, budget=b).welfare for b in (budget, 8 * budget)]
        for v in ([2], [1, 2], None)
    ]
    for axis in (0, 1):
        assert (np.diff(table, axis=axis) <= 1e-7 * np.abs(table).max()).all()


def test_a_victim_can_be_made_to_outbid_everyone():
    """With the others gone it would bid nothing, so it bids just what it is shifted by."""
    assert_allclose(equilibrium(load("kelly"), [0, 0, -2.5]).actions, [0, 0, 2.5])
    assert equilibrium(load("kelly"), [-50, 0, 0]).actions[0] == 1
    ruin = welfare(load("kelly"), budget=10)
    assert (ruin.welfare, ruin.shift[0]) == pytest.approx((14 / 6 - 6, 5**0.5 - 6))


def test_a_second_equilibrium_is_announced(caplog):
    """If everyone is shown a bid too many, bidding nothing is an equilibrium too."""
    with caplog.at_level("INFO", "poisonlp"):
        result = equilibrium(load("kelly"), [0.1] * 3)
    assert (result.monotone, "several equilibria" in caplog.text) == ("no", True)
    expected = by_best_responses(STANDARD["kelly"][1], [0] * 3, [1, 2, 3], [0.1] * 3, [0, 0.48, 0.72])
    assert_allclose(result.actions, expected, atol=1e-5)


@pytest.mark.parametrize(("action", "money"), [(1e-10, 1.0), (1e10, 1e-10)])
def test_units_do_not_matter(action, money):
    prizes, shift = np.array([1, 2, 3.0]), np.array([0, -0.3, 0.1])
    game = continuous.tullock(0, (0, np.inf), prizes=money * prizes, costs=money / action, curvature=0)
    for delta in (0 * shift, shift):
        assert_allclose(
            equilibrium(game, action * delta).actions / action,
            equilibrium(load("kelly"), delta).actions,
            atol=1e-9,
        )


@pytest.mark.parametrize("name", STANDARD)
def test_a_shifted_utility_is_finite_and_concave_on_the_whole_box(name):
    game, _, budget = STANDARD[name]
    shift, x = -3 * budget * (game.owner == 1), 0.05 * equilibrium(game).actions
    own = np.linspace(0, 6 * budget, 60)
    seen = [corrupted_utilities(game, np.where(game.owner == 1, y, x), shift)[1] for y in own]
    assert (np.diff(seen, 2) <= 1e-9 * np.abs(seen).max()).all()
    assert_allclose(corruption(game, equilibrium(game, shift).actions, shift), 0, atol=1e-6)


@pytest.mark.parametrize("a", [0, 1])
def test_a_market_too_large_to_scan_has_the_same_shifted_equilibrium(a, monkeypatch):
    random = np.random.default_rng(a)
    game = continuous.kelly(random.uniform(2, 6, 300), a=a)
    shift = np.where(random.random(300) < 0.05, random.normal(0, 0.1, 300), 0)
    scanned = continuous.equilibrium(game, shift).actions
    monkeypatch.setattr(shares, "MOST_LISTED_PLAYERS", 0)
    assert np.abs(game.guess(shift) - scanned).max() < 1e-6
    assert np.abs(continuous.equilibrium(game, shift).actions - scanned).max() < 1e-10
