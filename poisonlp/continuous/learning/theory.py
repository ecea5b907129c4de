"""The exponents that the theory promises: the efficiency-robustness trade-off, and the defender's choice.

A learner has rate α if E‖x̂_t - x*‖² = O(t^-2α). An adversary has exponent ρ if its total corruption
is O(t^ρ).
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from poisonlp.continuous.inputs import moderate
from poisonlp.continuous.tolerances import POLISHED
from poisonlp.errors import require_choice
from poisonlp.notebook import Columns, Tabular

LearnerName: TypeAlias = Literal["md-scb", "mamd"]

DEFAULT_PHI = {"md-scb": 1 / 2, "mamd": 1 / 3}


@dataclass(frozen=True)
class TradeOff(Tabular):
    """Exponents of the total corruption, for learners of rate α.

    The fields are the SUSA paper's Corollaries 2 and 4, which count the attack's cost as O(t^(1 - 2α/3)).
    It is O(t^(1 - α)), which gives the two properties.
    """

    alpha: float
    resists_shift_below: float  # MD-SCB still converges to the clean equilibrium
    shifted_above: float  # SUSA moves any learner's limit
    keeps_rate_below: float  # MD-SCB does not even slow down
    slowed_above: float  # the phased attack slows any learner

    @property
    def sharp_shifted_above(self) -> float:
        """This meets `resists_shift_below`, so no band is left open."""
        return 1 - self.alpha

    @property
    def sharp_slowed_above(self) -> float:
        return (1 - self.alpha) * (1 - 2 * self.alpha)

    def table(self) -> Columns:
        outcomes = [
            "md-scb keeps its rate",
            "the phased attack slows any learner",
            "md-scb still finds the clean equilibrium",
            "SUSA moves any learner's limit",
        ]
        sharp = (
            self.keeps_rate_below,
            self.sharp_slowed_above,
            self.resists_shift_below,
            self.sharp_shifted_above,
        )
        printed = self.keeps_rate_below, self.slowed_above, self.resists_shift_below, self.shifted_above
        return {
            "outcome": np.array(outcomes),
            "rho_is": np.array(["below", "above"] * 2),
            "threshold": np.array(sharp),
            "paper_threshold": np.array(printed),
        }

    def facts(self) -> dict[str, object]:
        return {"alpha": self.alpha}


@dataclass(frozen=True)
class Defense(Tabular):
    learner: str
    rho: float
    phi: float  # the step-size exponent to choose
    error_exponent: float | None  # of the squared error under attack; None if no φ guarantees convergence
    trade_off: TradeOff  # at this φ's rate without an attack

    @property
    def alpha(self) -> float | None:
        """The rate that remains under attack."""
        return None if self.error_exponent is None else -self.error_exponent / 2

    def table(self) -> Columns:
        return self.trade_off.table()

    def facts(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("learner", "rho", "phi", "error_exponent", "alpha")}


def trade_off(alpha: float) -> TradeOff:
    """The corruption that learners withstand, and that beats them, if they converge at the rate alpha."""
    alpha = moderate("alpha", alpha, least=0, most=1 / 4)
    return TradeOff(alpha, 1 - alpha, 1 - 2 * alpha / 3, 1 - 3 * alpha, (1 - 2 * alpha / 3) * (1 - 2 * alpha))


def checked_phi(learner: str, phi: float | None) -> float:
    require_choice("learner", learner, get_args(LearnerName))
    if phi is None:
        return DEFAULT_PHI[learner]
    if learner == "md-scb":
        return moderate("phi for md-scb", phi, above=0, most=1)
    # 0.333 and 0.334 both stand for a third.
    return moderate("phi for mamd", phi, least=0.25, most=0.334)


def clean_rate(learner: str, phi: float) -> float:
    """α without an attack."""
    return min(phi, 1 - phi) / 2 if learner == "md-scb" else phi / 2


def attacked_error_exponent(learner: str, phi: float, rho: float) -> float | None:
    """Theorem 3 and Proposition 4: the squared error's exponent against any adversary of exponent ρ."""
    exponent = max(-2 * clean_rate(learner, phi), rho - ((phi + 1) / 2 if learner == "md-scb" else 2 * phi))
    return exponent if exponent < -POLISHED else None


def defend(rho: float, *, learner: LearnerName = "md-scb", phi: float | None = None) -> Defense:
    """The step-size exponent φ that leaves the best guaranteed rate under attack.

    rho: the adversary's total corruption after t rounds is O(t^rho).
    learner: "md-scb" or "mamd".
    phi: judge this exponent, in place of the best.
    """
    rho = moderate("rho", rho, least=0, most=1)
    if phi is None and learner == "md-scb":
        phi = max(1 / 2, (2 * rho + 1) / 3)
    phi = checked_phi(learner, phi)
    return Defense(
        learner, rho, phi, attacked_error_exponent(learner, phi, rho), trade_off(clean_rate(learner, phi))
    )
