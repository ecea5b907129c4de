"""How exact a solver must be. Programs are scaled so that their numbers are about 1."""

# A point that breaks no row by more than this counts as feasible.
FEASIBILITY = 1e-8
# What solvers are asked for, which leaves room for the check above.
REQUESTED_FEASIBILITY = 1e-10
# Objectives this close are equal, whatever the relative gap. It matters where the optimum is 0.
ABSOLUTE_GAP = 1e-12
# A proof of infeasibility must clear this share of its own terms, or rounding could have made it.
PROOF_ROUNDING = 1e-12
# A value this close to a whole number is one.
INTEGRALITY = 1e-9
# HiGHS drops smaller coefficients, and allows no lower threshold.
SMALLEST_COEFFICIENT = 1e-12


def feasibility_for(gap: float, least: float) -> float:
    """How far a point may break a row, if its objective need only be within this gap."""
    return max(min(100 * gap**2, gap), least)
