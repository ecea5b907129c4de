"""What a simulation returns."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.errors import require_choice
from poisonlp.files import PathLike, atomic_write, check_output
from poisonlp.notebook import Columns, Tabular

SERIES = {
    "played_to_clean": "distance from the played action to the clean equilibrium",
    "played_to_corrupted": "distance from the played action to the corrupted equilibrium",
    "iterate_to_clean": "distance from the unperturbed iterate to the clean equilibrium",
    "iterate_to_corrupted": "distance from the unperturbed iterate to the corrupted equilibrium",
    "budget": "total absolute corruption so far",
    "played_welfare": "true welfare of the played action",
    "iterate_welfare": "true welfare of the unperturbed iterate",
}


@dataclass(frozen=True)
class Theory:
    """None where the theory makes no promise."""

    error_exponent: float | None = None
    budget_exponent: float | None = None
    paper_budget_exponent: float | None = None  # the paper's looser bound


@dataclass(frozen=True, eq=False)
class Simulation(Tabular):
    learner: str
    adversary: str
    phi: float | None
    rounds: Ints  # (records,) spaced evenly on a log scale
    series: dict[str, Floats]  # the names in SERIES, each (seeds, records)
    final_iterates: Floats  # (seeds, size)
    equilibrium: Floats  # (size,)
    corrupted_equilibrium: Floats  # (size,)
    clean_welfare: float  # at the two equilibria; NaN for a game without utilities
    corrupted_welfare: float
    predicted: str  # "clean" or "corrupted": where the theory, or else the run, puts the learners
    tolerance: float  # how near `final_actions` must be to count as settled
    attack_rounds: int  # the last round of the attack
    theory: Theory

    @property
    def final_actions(self) -> Floats:
        """The last unperturbed iterate, averaged over seeds."""
        return self.final_iterates.mean(axis=0)

    @property
    def total_corruption(self) -> float:
        """Averaged over seeds."""
        return float(self.series["budget"][:, -1].mean())

    @property
    def distance(self) -> float:
        """From `final_actions` to the predicted equilibrium."""
        goal = self.equilibrium if self.predicted == "clean" else self.corrupted_equilibrium
        return float(np.linalg.norm(self.final_actions - goal))

    @property
    def converged(self) -> bool:
        """The seeds' mean is within the tolerance, and it is not a lucky mean of runs that still wander."""
        spread = np.sqrt((self.series[f"iterate_to_{self.predicted}"][:, -1] ** 2).mean())
        return bool(self.distance <= self.tolerance and spread <= 4 * self.tolerance)

    @property
    def error_exponent(self) -> float | None:
        """The log-log slope of the played action's mean squared distance to the predicted equilibrium."""
        return _slope(self.rounds, (self.series[f"played_to_{self.predicted}"] ** 2).mean(axis=0))

    @property
    def corruption_exponent(self) -> float | None:
        """The log-log slope of the mean total corruption."""
        return _slope(self.rounds, self.series["budget"].mean(axis=0))

    # The SUSA paper's names for these two. Elsewhere, a budget is the limit on a shift's norm.
    budget = total_corruption
    budget_exponent = corruption_exponent

    @property
    def regret(self) -> float:
        """Σ_t E‖x̂_t - x*‖², which the phased attack inflates, by the trapezoid rule over the records."""
        errors = (self.series["played_to_clean"] ** 2).mean(axis=0)
        return float(np.trapezoid(errors, self.rounds) + (errors[0] + errors[-1]) / 2)

    def table(self) -> Columns:
        """One row per seed and recorded round, as columns that any dataframe library accepts."""
        seeds = len(self.final_iterates)
        keys = {"seed": np.repeat(np.arange(seeds), len(self.rounds)), "round": np.tile(self.rounds, seeds)}
        return keys | {name: values.ravel() for name, values in self.series.items()}

    def facts(self) -> dict[str, object]:
        names = "learner", "adversary", "converged", "predicted", "distance", "total_corruption"
        return {name: getattr(self, name) for name in (*names, "corruption_exponent", "error_exponent")}

    def write_table(self, path: PathLike) -> None:
        check_table_path(path)
        columns = self.table()
        with atomic_write(path) as draft, draft.open("w", newline="") as file:
            writer = csv.writer(
                file, delimiter="\t" if draft.suffix.lower() == ".tsv" else ",", lineterminator="\n"
            )
            writer.writerow(columns)
            rows = zip(*(column.tolist() for column in columns.values()), strict=True)
            writer.writerows(["" if np.isnan(cell) else cell for cell in row] for row in rows)


def check_table_path(path: PathLike, inputs: tuple[Path, ...] = ()) -> None:
    check_output(path, inputs)
    require_choice(f"{path}: a table's ending", Path(path).suffix.lower(), (".csv", ".tsv"))


def _slope(rounds: Ints, values: Floats) -> float | None:
    """Fitted over the last two decades of rounds, or the later half of a shorter run on a log scale."""
    late = rounds >= max(rounds[-1] / 100, np.sqrt(rounds[-1]))
    if late.sum() < 3 or not (values[late] > 0).all():
        return None
    return float(np.polyfit(np.log(rounds[late]), np.log(values[late]), 1)[0])
