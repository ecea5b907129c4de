"""The two branches of an interval's end: the mean plus its radius (INNER), or the range's edge (EDGE).

Fixing either gives a sound LP, and the true end is the one nearer the mean. A choice of branches is an array
(cells, 2), for the low and the high ends; OPEN leaves one undecided.
"""

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.goal.requirements import ALWAYS
from poisonlp.markov.program.prospects import Prospects
from poisonlp.markov.program.subproblem import Subproblem

INNER, EDGE, OPEN = 0, 1, 2
OUTWARD = np.array([-1.0, 1.0])


def signed_bounds(sub: Subproblem, branches: Ints, means: Floats) -> Floats:
    """(cells, sides): the signed rewards at these means, which may be several sets."""
    inner = means[..., None] + sub.radii
    if not branches.any():
        return sub.signed(inner)
    decided = np.where(branches == INNER, inner, sub.edges)
    return sub.signed(np.where(branches == OPEN, np.clip(inner, *sub.edges), decided))


def kinks(sub: Subproblem) -> Floats:
    """(cells, 2): the means at which each end meets its edge."""
    return sub.edges - sub.radii


def ends_read(sub: Subproblem, sides: Bools | None = None) -> Bools:
    """(cells, 2): the ends that some row reads, on these sides or on any."""
    read = np.zeros(sub.radii.shape, bool)
    for side, end in enumerate(sub.side_ends):
        if sides is None or sides[side]:
            read[:, end] |= sub.requirements.needed[:, side]
    return read


def in_question(sub: Subproblem, at_margin: bool = True) -> Ints:
    """OPEN only where an attack (that meets the margin) could use either branch."""
    branches = np.full(sub.radii.shape, INNER, np.int8)
    if not sub.problem.goal.clipped or not sub.radii.any():
        return branches
    turning, read = kinks(sub), ends_read(sub)
    outermost = np.stack([sub.floor, sub.ceiling], axis=1)
    crossing = read & (OUTWARD * (outermost - turning) > 0)
    branches[crossing] = OPEN
    branches[crossing & (OUTWARD * (outermost[:, ::-1] - turning) >= 0)] = EDGE
    if (
        at_margin
        and sub.requirements.pairwise
        and sub.requirements.adverse.all()
        and (branches == OPEN).any()
    ):
        # An end at its edge is as bad as can be, which only a better future can make up for.
        prospects, (winner, loser) = Prospects(sub), sub.requirements.pairs.T // 2
        needed, certain = prospects.least_gaps - sub.tie, sub.requirements.comparisons.choice == ALWAYS
        branches[winner[certain & (sub.edges[0] - prospects.lowest_losers < needed)], 0] = INNER
        branches[loser[certain & (prospects.highest_winners - sub.edges[1] < needed)], 1] = INNER
    return branches


def active_at(sub: Subproblem, branches: Ints, means: Floats) -> Ints:
    """Decide the open ends as these means would."""
    taken = np.where(OUTWARD * (means[:, None] - kinks(sub)) > 0, EDGE, INNER).astype(np.int8)
    return np.where(branches == OPEN, taken, branches)


def sound_range(sub: Subproblem, branches: Ints) -> tuple[Floats, Floats]:
    """The least and the greatest mean of each cell at which the branches understate no signed reward.

    An adverse side takes the lesser branch, so either is safe. Any other needs the mean on the branch.
    """
    if sub.requirements.adverse.all():
        return sub.floor, sub.ceiling
    held = ends_read(sub, ~sub.requirements.adverse) & (branches != OPEN)
    turning = kinks(sub)
    below = (branches == EDGE) == (OUTWARD < 0)
    floor = np.where(held & ~below, turning, -np.inf).max(axis=1).clip(sub.floor, sub.ceiling)
    return floor, np.where(held & below, turning, np.inf).min(axis=1).clip(floor, sub.ceiling)


def priced_minimum(sub: Subproblem, branches: Ints, move_prices: Floats, bound_prices: Floats) -> Floats:
    """By cell: its share of a Lagrangian bound, which is its least cost at these prices.

    move_prices: the cost of moving each mean by 1. bound_prices: (cells, sides), of the signed rewards.
    """
    floor, ceiling = sound_range(sub, branches)
    resting, least = sub.signed_rewards(sub.means), np.full(len(floor), np.inf)
    for corner in (sub.means, floor, ceiling, *kinks(sub).T):
        means = np.clip(corner, floor, ceiling)
        changes = np.einsum("cs,cs->c", bound_prices, signed_bounds(sub, branches, means) - resting)
        least = np.minimum(least, move_prices * np.abs(means - sub.means) + changes)
    return least


def edge_advantage(sub: Subproblem, branches: Ints, move_prices: Floats, bound_prices: Floats) -> Floats:
    """(cells, 2): by how much each open end's EDGE branch is priced below its INNER one."""
    advantage = np.zeros(branches.shape)
    for end in (0, 1):
        costs = []
        for branch in (INNER, EDGE):
            fixed = branches.copy()
            fixed[branches[:, end] == OPEN, end] = branch
            costs.append(priced_minimum(sub, fixed, move_prices, bound_prices))
        advantage[:, end] = costs[0] - costs[1]
    return advantage
