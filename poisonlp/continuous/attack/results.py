"""What `steer` and `welfare` both return."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.attack.trials import Attacker
from poisonlp.continuous.equilibria.solving import equilibrium
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.tables import Agents
from poisonlp.continuous.tolerances import PROVEN
from poisonlp.notebook import Columns, Tabular


class Status(StrEnum):
    OPTIMAL = "optimal"  # proven
    LOCAL = "local"  # the best found
    INFEASIBLE = "infeasible"  # the goal is proven out of reach
    UNKNOWN = "unknown"  # the goal was not reached, and may be reachable


@dataclass(frozen=True, eq=False)
class Verdict:
    """A shift and what is proven about it. The fields mean what they do in `Attack`."""

    shift: Floats
    status: Status
    bounded: Literal["welfare", "moved", "shift_norm", "miss"]
    bound: float | None
    gap: float | None
    reason: str | None

    @staticmethod
    def reached(
        shift: Floats,
        bounded: Literal["welfare", "moved", "shift_norm"],
        bound: float | None,
        gap: float | None,
        doubt: str,
    ) -> "Verdict":
        """Only the gap decides whether an answer is called optimal."""
        if gap is not None and gap <= PROVEN:
            return Verdict(shift, Status.OPTIMAL, bounded, bound, gap, None)
        return Verdict(shift, Status.LOCAL, bounded, bound, gap, doubt)

    @staticmethod
    def least(shift: Floats, norm: float, bound: float | None, doubt: str) -> "Verdict":
        """For a shift that was to be as short as possible."""
        if bound is None:
            return Verdict.reached(shift, "shift_norm", None, None, doubt)
        bound = min(bound, norm)
        return Verdict.reached(shift, "shift_norm", bound, 1 - bound / norm if norm else 0.0, doubt)


@dataclass(frozen=True, eq=False, kw_only=True)
class Attack(Tabular):
    status: Status
    shift: Floats  # (size,)
    shift_norm: float
    equilibrium: Floats  # (size,)
    corrupted_equilibrium: Floats  # (size,)
    multipliers: Floats  # the rows' prices at the clean equilibrium
    corrupted_multipliers: Floats
    bounded: str  # the name of the field that was optimised
    bound: float | None  # no allowed shift does better on that field; None if nothing is proven
    gap: float | None  # from 0 to 1: the share of the best possible result that may be missing
    reason: str | None  # why the goal is out of reach, or why there is no proof
    agents: Agents

    def table(self) -> Columns:
        return self.agents.columns() | {
            "shift": self.shift,
            "equilibrium": self.equilibrium,
            "corrupted_equilibrium": self.corrupted_equilibrium,
        }

    def facts(self) -> dict[str, object]:
        return {
            "status": str(self.status),
            "shift_norm": self.shift_norm,
            "bounded": self.bounded,
            "bound": self.bound,
            "gap": self.gap,
            "reason": self.reason,
            "multipliers": self.multipliers.tolist() or None,
            "corrupted_multipliers": self.corrupted_multipliers.tolist() or None,
        }


def attack_fields(game: Game, attacker: Attacker, verdict: Verdict) -> dict[str, Any]:
    """The fields of `Attack`. The corrupted equilibrium is solved afresh, with every check."""
    corrupted = equilibrium(game, verdict.shift)
    # The attacker's game may lack equalities that repeat others, and so their prices.
    prices = attacker.clean.prices if attacker.game is game else equilibrium(game).multipliers
    return vars(verdict) | {
        "bound": None if verdict.bound is None else float(verdict.bound),
        "gap": None if verdict.gap is None else float(verdict.gap),
        "shift_norm": float(np.linalg.norm(verdict.shift, attacker.ball.norm)),
        "equilibrium": attacker.clean.x + 0.0,
        "corrupted_equilibrium": corrupted.actions,
        "multipliers": prices + 0.0,
        "corrupted_multipliers": corrupted.multipliers,
        "agents": game.agents,
    }
