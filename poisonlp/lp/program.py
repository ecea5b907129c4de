"""A plain sparse program, as general solvers take it."""

from dataclasses import dataclass

from scipy import sparse

from poisonlp.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise cost·x + curvature·x²/2 subject to matrix @ x <= limit and lower <= x <= upper.

    The columns marked `integer` take whole values.
    """

    cost: Floats
    curvature: Floats
    matrix: sparse.csr_array
    limit: Floats
    lower: Floats
    upper: Floats
    integer: Bools


@dataclass(frozen=True, eq=False)
class Claim:
    """What a solver returned, which is not yet believed.

    duals: one for each row, >= 0; they may instead be a ray that shows infeasibility.
    bound: a branch-and-bound solver's own lower bound, which no duals can confirm.
    """

    point: Floats | None = None
    duals: Floats | None = None
    bound: float | None = None
