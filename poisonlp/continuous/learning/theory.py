"""The exponents that the theory promises: the efficiency-robustness trade-off, and the defender's choice.

A learner has rate α if E‖x̂_t - x*‖² = O(t^-2α). An adversary has exponent ρ if it spends O(t^ρ).
"""

from dataclasses import dataclass

from poisonlp.continuous.inputs import number
from poisonlp.errors import require_choice

LEARNERS = ("md-scb", "mamd")
DEFAULT_PHI = {"md-scb": 1 / 2, "mamd": 1 / 3}


@dataclass(frozen=True)
class TradeOff:
    """Budget exponents for learners of rate α, from Corollaries 2 and 4."""

    alpha: float
    resists_shift_below: float  # MD-SCB still converges to the clean equilibrium
    shifted_above: float  # SUSA moves any learner's limit
    keeps_rate_below: float  # MD-SCB does not even slow down
    slowed_above: float  # the phased attack slows any learner


@dataclass(frozen=True)
class Defense:
    learner: str
    rho: float
    phi: float  # the step-size exponent to choose
    error_exponent: float | None  # of the squared error under attack; None if no φ guarantees convergence
    trade_off: TradeOff  # at this φ's rate without an attack

    @property
    def alpha(self) -> float | None:
        """The rate that remains under attack."""
        return None if self.error_exponent is None else -self.error_exponent / 2


def trade_off(alpha: float) -> TradeOff:
    alpha = number("alpha", alpha, 0, 1 / 4)
    return TradeOff(alpha, 1 - alpha, 1 - 2 * alpha / 3, 1 - 3 * alpha, (1 - 2 * alpha / 3) * (1 - 2 * alpha))


def checked_phi(learner: str, phi: float | None) -> float:
    require_choice("learner", learner, LEARNERS)
    if phi is None:
        return DEFAULT_PHI[learner]
    if learner == "md-scb":
        return number("phi for md-scb", phi, 0, 1, above=True)
    # 0.333 and 0.334 both stand for a third.
    return number("phi for mamd", phi, 0.25, 0.334)


def clean_rate(learner: str, phi: float) -> float:
    """α without an attack."""
    return min(phi, 1 - phi) / 2 if learner == "md-scb" else phi / 2


def attacked_error_exponent(learner: str, phi: float, rho: float) -> float | None:
    """Theorem 3 and Proposition 4: the squared error's exponent against any adversary of exponent ρ."""
    exponent = max(-2 * clean_rate(learner, phi), rho - ((phi + 1) / 2 if learner == "md-scb" else 2 * phi))
    return exponent if exponent < -1e-12 else None


def defend(rho: float, *, learner: str = "md-scb", phi: float | None = None) -> Defense:
    """The φ that leaves the best guaranteed rate against a budget of order t^ρ, or what a given φ leaves."""
    rho = number("rho", rho, 0, 1)
    if phi is None and learner == "md-scb":
        phi = max(1 / 2, (2 * rho + 1) / 3)
    phi = checked_phi(learner, phi)
    return Defense(
        learner, rho, phi, attacked_error_exponent(learner, phi, rho), trade_off(clean_rate(learner, phi))
    )
