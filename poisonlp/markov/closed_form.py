"""Attacks that need no solver: the optimum of one column, and the backward pass built from it."""

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.columns import HIGH, LOW
from poisonlp.markov.part import Intervals, Part
from poisonlp.markov.worst_case import highest_discounted_value, highest_expectation


def extreme_attack(part: Part) -> Floats:
    """Every winner as high as it can go, and every other loser as low."""
    intervals, needed = part.narrowed().intervals, part.columns.needed
    means = np.where(needed[LOW], intervals.ceiling, intervals.floor)
    if part.columns.two_sided:
        # A zero-sum target must both win and lose, so it sits between its rivals.
        targets, rivals, below = part.columns.targets, part.columns.rivals, part.columns.below
        if below:
            beaten = intervals.high(means[rivals], rivals)[:, :below].max(axis=1)
            beating = intervals.low(means[rivals], rivals)[:, below:].min(axis=1)
        middle = (beaten + beating) / 2 if below else -np.inf
        means[targets] = np.clip(middle, intervals.floor[targets], intervals.ceiling[targets])
    return means


def backward_pass(part: Part, anchor: Floats | None = None, pinned: Bools | None = None) -> Floats:
    """Solve each step's columns given the steps after it. The result may fail the margin.

    Pinned targets, by default the pivots, keep the anchor's mean as far as their rivals allow. If the
    anchor's pivots are optimal, so is the result. Without an anchor every column looks out for itself.
    """
    model, columns, intervals = part.problem.model, part.columns, part.intervals
    if anchor is None and (columns.two_sided or model.discount is not None):
        anchor = intervals.means
    if anchor is not None and pinned is None:
        pinned = columns.pivots
    means = intervals.means.copy()
    futures = np.zeros((2, len(means)))
    for step in reversed(range(model.horizon)):
        here = columns.at(step)
        targets, rivals = columns.targets[here], columns.rivals[here]
        gaps = np.full(rivals.shape, part.problem.margin)
        if step < model.linked_steps:
            gaps += _future_gaps(part, step, means if model.discount is None else np.asarray(anchor), futures)
        if anchor is None or pinned is None:
            means[targets] = _cheapest_targets(part, intervals, targets, rivals, gaps)
        else:
            means[targets] = _anchored_targets(part, anchor[targets], pinned[targets], targets, rivals, gaps)
        for sign, side, among in _sides(part):
            settled = _settled_rivals(
                part, side, sign * means[targets], targets, rivals[:, among], gaps[:, among]
            )
            means[rivals[:, among]] = sign * settled
    return means


def column_costs(part: Part, gaps: Floats) -> Floats:
    """(K,): the least L1 cost of each column alone, given its pairs' gaps (-inf for no constraint).

    Of a zero-sum column, this is the cost of its dearer half.
    """
    costs, targets, prices = [], part.columns.targets, part.counts * part.weights
    for _, side, among in _sides(part):
        rivals = part.columns.rivals[:, among]
        best = _cheapest_targets(part, side, targets, rivals, gaps[:, among])
        drops = side.means[rivals] - _settled_rivals(part, side, best, targets, rivals, gaps[:, among])
        costs.append(prices[targets] * (best - side.means[targets]) + (prices[rivals] * drops).sum(axis=1))
    return np.max(costs, axis=0)


def _sides(part: Part) -> list[tuple[int, Intervals, slice]]:
    """Rivals that must beat the target are rivals that must lose to it in the negated reward."""
    below = part.columns.below
    sides = [(1, part.intervals, slice(below))] if below else []
    return [*sides, (-1, part.intervals.mirrored, slice(below, None))] if part.columns.two_sided else sides


def _future_gaps(part: Part, step: int, means: Floats, futures: Floats) -> Floats:
    """What the future adds to each pair's gap. Fills in the step's `futures`: max P·(-L) and max P·U."""
    model, columns, intervals = part.problem.model, part.columns, part.intervals
    following, (centres, tau, successors) = model.next_step(step), model.balls[step]
    policy = columns.policy[following]
    values = np.zeros((2, len(policy) + 1))
    values[:, :-1] = -intervals.low(means[policy], policy), intervals.high(means[policy], policy)
    values[:, :-1] *= model.active[following]
    if model.discount is None:
        values[:, :-1] += futures[:, policy]
    else:
        balls = centres[policy], tau[policy], successors
        values = model.discount * np.array(
            [highest_discounted_value(*balls, side[:-1], model.discount) for side in values]
        )
    futures[:, step * len(tau) : (step + 1) * len(tau)] = highest_expectation(
        centres, tau, successors, values
    )
    here, width = columns.at(step), columns.rivals.shape[1]
    gaps = futures[LOW, columns.winners[here]] + futures[HIGH, columns.losers[here]]
    if part.problem.options.future == "shared":
        gaps -= (part.shared_mass[here.start * width : here.stop * width] @ values.sum(axis=0)).reshape(
            gaps.shape
        )
    return gaps


def _cheapest_targets(part: Part, side: Intervals, targets: Ints, rivals: Ints, gaps: Floats) -> Floats:
    """Each target's best mean, when its low bound must beat each rival's high bound by the gap.

    The cost is piecewise linear in that low bound, with a jump wherever a clipped interval starts to
    move, so the best level is one at which a rival is just spared, or an end.
    """
    means, rho, rival_means = side.means[targets], side.rho[targets], side.means[rivals]
    resting = side.low(means, targets)
    sparing = side.high(rival_means, rivals) + gaps
    most = np.minimum(side.low(side.ceiling[targets], targets), np.maximum(sparing.max(axis=1), resting))
    least = np.minimum(np.maximum(_least_level(side, rivals, gaps), resting), most)
    # The ends join in as rivals that cost nothing.
    levels = np.concatenate([least[:, None], most[:, None], sparing], axis=1)
    prices, offsets = np.zeros((2, *levels.shape))
    prices[:, 2:] = part.counts[rivals] * part.weights[rivals] * (sparing > least[:, None] + part.tolerance)
    offsets[:, 2:] = np.maximum(rival_means + side.rho[rivals] + gaps - resting[:, None], 0)
    columns = np.arange(len(targets))
    order = columns[:, None], (-levels).argsort(axis=1)
    levels, prices, paid = levels[order], prices[order], (prices * offsets)[order]
    rises = np.maximum(levels - resting[:, None], 0)
    costs = paid.cumsum(axis=1) - paid - rises * (prices.cumsum(axis=1) - prices)
    lifts = np.where(rises > part.tolerance, levels + (rho - means)[:, None], 0)
    costs += (part.counts[targets] * part.weights[targets])[:, None] * lifts
    costs[(levels < least[:, None]) | (levels > most[:, None] + part.tolerance)] = np.inf
    return np.minimum(means + lifts[columns, costs.argmin(axis=1)], side.ceiling[targets])


def _anchored_targets(
    part: Part, anchor: Floats, pinned: Bools, targets: Ints, rivals: Ints, gaps: Floats
) -> Floats:
    for sign, side, among in _sides(part):
        level = _least_level(side, rivals[:, among], gaps[:, among])
        short = side.low(sign * anchor, targets) < level - part.tolerance
        raised = np.where(short, level + side.rho[targets], sign * anchor)
        if not pinned.all():
            raised = np.where(pinned, raised, _cheapest_targets(part, side, targets, rivals, gaps))
        anchor = sign * np.clip(raised, side.floor[targets], side.ceiling[targets])
    return anchor


def _least_level(side: Intervals, rivals: Ints, gaps: Floats) -> Floats:
    """The low bound that a target needs once its rivals have fallen as far as they can."""
    return (side.high(side.floor[rivals], rivals) + gaps).max(axis=1)


def _settled_rivals(
    part: Part, side: Intervals, means: Floats, targets: Ints, rivals: Ints, gaps: Floats
) -> Floats:
    """Each rival's mean, lowered no further than its target's mean requires."""
    allowed, resting = side.low(means, targets)[:, None] - gaps, side.means[rivals]
    spared = side.high(resting, rivals) <= allowed + part.tolerance
    return np.where(spared, resting, np.maximum(allowed - side.rho[rivals], side.floor[rivals]))
