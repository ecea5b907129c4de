"""Chooses how the reduced system is solved, from the work that each method would take."""

import math
from typing import Protocol

from poisonlp.arrays import Floats
from poisonlp.lp.robust import RobustProgram
from poisonlp.lp.structured.cholesky import CholeskySystem
from poisonlp.lp.structured.elimination import Factors
from poisonlp.lp.structured.iterative import IterativeSystem
from poisonlp.lp.structured.layout import arrange, supports
from poisonlp.lp.structured.symbolic import best_ordering, matrix_entries
from poisonlp.lp.watch import Watch

# An iteration by conjugate gradients costs about this many dense operations for each entry of the matrix.
_ITERATIVE_WORK = 5_000
# The most dense operations that one step may take.
MOST_WORK = 5e11


class System(Protocol):
    def factorise(self, factors: Factors, regularisation: float, shift: float, precision: type) -> bool:
        """False if the matrix, with `shift` added to its diagonal relatively, is not positive definite.

        `precision` is the least that the factor must have.
        """

    def solve(self, vector: Floats, energy: float, imbalance: float) -> None:
        """Overwrite the vector with a solution, to this energy of the error and L1 norm of the residual."""


class Plan:
    """order: the program's number for each of the layout's rows. work: of one step, in dense operations."""

    def __init__(self, program: RobustProgram, ceiling: float) -> None:
        """Past the `ceiling` on the work, another method will be used."""
        self.layout, self.order = arrange(program)
        self.support = supports(self.layout)
        iterative_work = _ITERATIVE_WORK * matrix_entries(self.support)
        self.ordering = best_ordering(self.support, self.layout.shared, min(iterative_work, ceiling))
        self.iterative = self.ordering.work > iterative_work > 0
        self.work = min(self.ordering.work, iterative_work)

    @property
    def likely_work(self) -> float:
        """Conjugate gradients start at their predicted work, and may end at the exact factor's."""
        return math.sqrt(self.work * self.ordering.work)

    def factor_exactly(self) -> None:
        self.iterative, self.work = False, self.ordering.work

    def system(self, watch: Watch, last: System | None = None) -> System:
        """The one for the next step.

        Conjugate gradients grow dearer, and give way once a factor is cheaper.
        """
        if isinstance(last, IterativeSystem) and self.ordering.work < min(last.work, MOST_WORK):
            self.factor_exactly()
        elif last is not None:
            return last
        if self.iterative:
            return IterativeSystem(self.layout, self.support, watch)
        return CholeskySystem(self.layout, self.support, self.ordering, watch)
