"""One-step games, for all players at once.

With no future to make up for a bound at its edge, clipping never helps. A column's cost is then convex
in its target's mean, and least at a weighted quantile of the means that would spare each rival.
"""

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.columns import columns_of
from poisonlp.markov.pattern import Pattern, remembered
from poisonlp.markov.problem import Problem
from poisonlp.markov.search import Attack, Findings


def solve_one_step(problem: Problem) -> list[Findings] | None:
    """The verified optimum of a plain, feasible one-step game; None for any other problem."""
    model, options = problem.model, problem.options
    plain = options.solver == "auto" and options.cost == "l1" and not (options.restricted or problem.zero_sum)
    if model.linked_steps or not plain or min(model.action_counts) == 1 or not model.counts.all():
        return None
    entries, cells, players, genuine, columns = _entries(problem.pattern)
    means, rho, prices = (
        model.rewards.take(entries),
        model.rho.take(entries),
        model.counts.take(cells) * genuine,
    )
    if problem.weights is not None:
        prices *= problem.weights.take(entries)
    lo, hi = model.reward_range.T.take(players, axis=1)

    # Row 0 holds the targets. Raising one pays until the rivals still above it cost less than it does.
    gaps = rho[1:] + (rho[0] + problem.margin)
    sparing = means[1:] + gaps
    order = (-sparing).argsort(axis=0), columns
    best = np.where(prices[1:][order].cumsum(axis=0) > prices[0], sparing[order], means[0]).max(axis=0)
    best = np.minimum(np.maximum(np.maximum(best, means[0]), lo + gaps.max(axis=0)), hi)
    moved = np.concatenate([best[None], np.maximum(best - gaps, lo)])
    changes = moved - means
    changes[1:] *= -1
    # A tie must not become an edit of 1e-16.
    edited = changes > min(problem.certificate.tolerances) / 4
    poisoned = model.rewards.copy()
    poisoned.put(entries[edited], moved[edited])
    poisoned = poisoned.reshape(-1, poisoned.shape[-1]).T
    costs = np.bincount(players, (prices * changes * edited).sum(axis=0)).tolist()

    findings = []
    for payee, tightest in enumerate(problem.certificate.tightest_of(slice(0, len(poisoned)), poisoned)):
        if tightest.gap < problem.margin - problem.certificate.tolerances[payee] / 2:
            return None
        findings.append(Findings(costs[payee], Attack(poisoned[payee], costs[payee], tightest)))
    return findings


@remembered
def _entries(pattern: Pattern) -> tuple[Ints, Ints, Ints, Floats, Ints]:
    """Every player's columns side by side, as (1 + most rivals, columns) arrays.

    These are each entry's position among the rewards, its cell, each column's player, whether an entry is
    genuine, and the columns' numbers. A short column repeats its last rival, which then costs nothing.
    """
    sizes = pattern.shape[2:]
    rows, pieces = np.arange(max(sizes)), []
    for player, size in enumerate(sizes):
        columns = columns_of(pattern, player)
        pieces.append(np.vstack([columns.targets, columns.rivals.T])[np.minimum(rows, size - 1)])
    cells, players = np.hstack(pieces), np.repeat(np.arange(len(sizes)), [piece.shape[1] for piece in pieces])
    genuine = (rows[:, None] < np.array(sizes)[players]).astype(float)
    return cells * len(sizes) + players, cells, players, genuine, np.arange(len(players))
