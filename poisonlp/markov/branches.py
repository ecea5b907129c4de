"""The two branches of a clipped bound: the mean ± rho (INNER), or the range's edge (EDGE).

Fixing either gives a sound LP, and the true bound is the better of the two. A choice of branches is an
array (2, cells), for the low and the high bounds; OPEN leaves a bound undecided.
"""

from itertools import product

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.columns import HIGH, LOW
from poisonlp.markov.part import Part
from poisonlp.markov.skeleton import SIGNS

INNER, EDGE, OPEN = 0, 1, 2


def signed_bounds(part: Part, branches: Ints | int, means: Floats) -> Floats:
    """(2, cells): -low and high at these means."""
    intervals = part.intervals
    inner, edge = SIGNS * means + intervals.rho, np.array([[-intervals.lo], [intervals.hi]])
    return np.where(branches == INNER, inner, np.where(branches == EDGE, edge, np.minimum(inner, edge)))


def kinks(part: Part) -> Floats:
    """(2, cells): the means at which each bound meets its edge."""
    intervals = part.intervals
    return np.array([intervals.lo + intervals.rho, intervals.hi - intervals.rho])


def in_question(part: Part, at_margin: bool = True) -> Ints:
    """OPEN only where an attack (that meets the margin) could use either branch."""
    intervals, columns = part.intervals, part.columns
    branches = np.full((2, columns.cells), INNER)
    if part.problem.options.intervals == "unclipped":
        return branches
    ends, turning = (
        SIGNS * np.array([[intervals.ceiling, intervals.floor], [intervals.floor, intervals.ceiling]]),
        SIGNS * kinks(part),
    )
    branches[columns.needed & (ends[1] > turning)] = OPEN
    branches[columns.needed & (ends[0] >= turning)] = EDGE
    if at_margin and (branches == OPEN).any():
        # A bound at its edge is as bad as can be, which only a better future can make up for.
        winners, losers, gaps = columns.winners, columns.losers, part.least_gaps - part.tolerance
        branches[LOW, winners[intervals.lo < intervals.high(intervals.floor[losers], losers) + gaps]] = INNER
        branches[HIGH, losers[intervals.hi > intervals.low(intervals.ceiling[winners], winners) - gaps]] = (
            INNER
        )
    return branches


def active_at(part: Part, branches: Ints, means: Floats) -> Ints:
    """Decide the open bounds as these means would."""
    return np.where(branches == OPEN, np.where(SIGNS * (means - kinks(part)) > 0, EDGE, INNER), branches)


def priced_minimum(part: Part, branches: Ints, move_prices: Floats, bound_prices: Floats) -> Floats:
    """(cells,): each cell's share of a Lagrangian bound, which is its least cost at these prices.

    move_prices (cells,) is the cost of moving a mean by 1; bound_prices (2, cells) prices the signed bounds.
    """
    intervals = part.intervals
    turning = np.clip(kinks(part), intervals.floor, intervals.ceiling)
    costs = [
        move_prices * np.abs(means - intervals.means)
        + (bound_prices * signed_bounds(part, branches, means)).sum(axis=0)
        for means in (intervals.means, intervals.floor, intervals.ceiling, *turning)
    ]
    return np.min(costs, axis=0)


def edge_advantage(part: Part, branches: Ints, move_prices: Floats, bound_prices: Floats) -> Floats:
    """(2, cells): by how much each open bound's EDGE branch is priced below its INNER one."""
    advantage = np.zeros(branches.shape)
    for side, (branch, sign) in product((LOW, HIGH), ((INNER, 1), (EDGE, -1))):
        fixed = branches.copy()
        fixed[side, branches[side] == OPEN] = branch
        advantage[side] += sign * priced_minimum(part, fixed, move_prices, bound_prices)
    return advantage
