import numpy as np
import pytest

from poisonlp.continuous import defend, trade_off


@pytest.mark.parametrize(
    ("rho", "phi", "exponent"), [(0, 0.5, -0.5), (0.25, 0.5, -0.5), (0.7, 0.8, -0.2), (1, 1, None)]
)
def test_theorem_3(rho, phi, exponent):
    result = defend(rho)
    assert (result.phi, result.error_exponent) == pytest.approx((phi, exponent))


@pytest.mark.parametrize(("learner", "phis"), [("md-scb", (0.01, 1)), ("mamd", (0.25, 1 / 3))])
@pytest.mark.parametrize("rho", [0.1, 0.4, 0.6])
def test_no_other_phi_leaves_a_better_rate(learner, phis, rho):
    others = [defend(rho, learner=learner, phi=phi).error_exponent or 0 for phi in np.linspace(*phis, 200)]
    assert defend(rho, learner=learner).error_exponent <= min(others) + 1e-12


def test_proposition_4():
    assert defend(0.5, learner="mamd").alpha == pytest.approx(1 / 12)
    assert defend(2 / 3, learner="mamd").alpha is None


def test_corollaries_2_and_4():
    assert list(vars(trade_off(0.25)).values()) == pytest.approx([0.25, 0.75, 5 / 6, 0.25, 5 / 12])


@pytest.mark.parametrize("alpha", [0.05, 0.25])
def test_the_sharper_cost_closes_the_band_of_figure_1_only(alpha):
    bounds = trade_off(alpha)
    assert bounds.resists_shift_below == bounds.sharp_shifted_above < bounds.shifted_above
    assert bounds.keeps_rate_below < bounds.sharp_slowed_above < bounds.slowed_above
