"""Chooses how the reduced system is solved, from the work that each method would take."""

from typing import Protocol

from poisonlp.arrays import Floats
from poisonlp.lp.structured.cholesky import CholeskySystem
from poisonlp.lp.structured.elimination import Factors
from poisonlp.lp.structured.iterative import IterativeSystem
from poisonlp.lp.structured.layout import Layout, supports
from poisonlp.lp.structured.symbolic import best_ordering, matrix_entries
from poisonlp.lp.watch import Watch

# An iteration by conjugate gradients costs about this many dense operations for each entry of the matrix.
_ITERATIVE_WORK = 5_000


class System(Protocol):
    def factorise(self, factors: Factors, regularisation: float, shift: float) -> bool:
        """False if the matrix, with `shift` added to its diagonal relatively, is not positive definite."""

    def solve(self, vector: Floats, energy: float, imbalance: float) -> None:
        """Overwrite the vector with a solution, to this energy of the error and L1 norm of the residual."""


def choose_system(layout: Layout, watch: Watch) -> System:
    support = supports(layout)
    iterative_work = _ITERATIVE_WORK * matrix_entries(support)
    ordering = best_ordering(support, layout.shared, iterative_work)
    if ordering.work > iterative_work > 0:
        return IterativeSystem(layout, support, watch)
    return CholeskySystem(layout, support, ordering, watch)
