"""One player's champions, from a smoothed cost of the nodes' values.

Given the values, each cell that stands too high pays to fall, and at each node the cheapest candidate pays to
rise. That choice gives the cost many local minima. Smoothing it heavily, and then ever less, ends in a better
one than choosing champions and values in turn. L and U shift together, and transitions are as logged.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats
from poisonlp.markov.goal.requirements import HIGH, LOW
from poisonlp.markov.program.costs import typical
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.champions import futures_of_all
from poisonlp.segments import Segments

# Corners are rounded over these multiples of a typical gap: at first, in a second pass, and at the end.
WIDE, NARROW, _LAST_WIDTH = 4.0, 0.5, 0.05
# That gap is this quantile of them all, or this many times what a node needs, down to this share of it.
_TYPICAL_QUANTILE, _GAP_PER_NEED, _LEAST_SHARE = 0.6, 3.0, 1e-3
# Gradient steps: between these many, as this many cells in all allow.
_STEPS, _WORK = (120, 600), 2_000_000
_MOMENTUM = 0.95
# Candidates share a node while their costs are within this share of a typical move across the width.
_SOFTNESS = 0.3
# A move beyond a cell's room costs this many times more.
_BEYOND = 5
# Single precision halves the time, and can hold gaps of up to this many typical ones.
_FARTHEST = 1e4


def can_smooth(sub: Subproblem) -> bool:
    model = sub.problem.model
    return model.cells.players == 1 and not model.one_shot and bool(sub.requirements.open_choices.size)


def smoothed_champions(sub: Subproblem, means: Floats, champions: Bools, width: float) -> Bools:
    """Starting from the values that these means and champions give."""
    model, needed = sub.problem.model, sub.requirements.needed
    cells = model.cells
    candidates = np.flatnonzero(sub.problem.goal.allowed.choices & needed[:, LOW])
    by_node = Segments.of_equal(cells.node[candidates])
    falls, lifts = _gaps(sub, means, champions)
    unit = _typical_gap(falls[needed[:, HIGH]], by_node.min(lifts[candidates]), sub.margin)
    lengths = falls, sub.means - sub.floor, lifts[candidates], (sub.ceiling - sub.means)[candidates]
    falls, fall_rooms, lifts, lift_rooms = (_single(each / unit) for each in lengths)
    prices = _single(np.where(sub.counts > 0, sub.prices / typical(sub.prices[sub.counts > 0]), 1))
    fall_prices, lift_prices = np.where(needed[:, HIGH], prices, 0), prices[candidates]

    # How the values' shifts move each cell against its own node.
    own = sparse.csr_array((np.ones(len(cells)), cells.node, np.arange(len(cells) + 1)))
    relative = (model.next_weight * model.dynamics.successors[:, : cells.nodes] - own).astype(np.float32)
    curvatures = (prices * abs(relative).sum(axis=1)) @ abs(relative)
    descent = sparse.diags_array(1 / np.where(curvatures > 0, curvatures, 1)) @ relative.T.tocsr()

    shifts, velocity = np.zeros((2, cells.nodes), np.float32)
    for rounding in np.geomspace(width, _LAST_WIDTH, np.clip(_WORK // len(cells), *_STEPS)).tolist():
        ahead = shifts + _MOMENTUM * velocity
        changes = relative @ ahead
        slopes = fall_prices * _slopes(falls + changes, fall_rooms, rounding)
        needs = lifts - changes[candidates]
        costs = lift_prices * (_hinge(needs / rounding) + _BEYOND * _hinge((needs - lift_rooms) / rounding))
        shares = np.exp((by_node.spread(by_node.min(costs)) - costs) / _SOFTNESS)
        shares /= by_node.spread(by_node.sum(shares))
        slopes[candidates] -= shares * lift_prices * _slopes(needs, lift_rooms, rounding)
        velocity = ahead - rounding * (descent @ slopes) - shifts
        shifts += velocity
    scores = np.where(champions, -np.finfo(float).max, -np.inf)
    # Of the candidates that cost nothing, the highest wins.
    scores[candidates] = -np.where(costs > 0, costs, needs)
    return sub.problem.goal.champions_by(scores, sub.payee)


def _gaps(sub: Subproblem, means: Floats, champions: Bools) -> tuple[Floats, Floats]:
    """By cell: how far its logged mean must fall to fit its node's values, and rise to be the champion."""
    cells = sub.problem.model.cells
    needed = sub.requirements.needed
    allowed = sub.problem.goal.allowed.choices
    # The champions' own play takes one linear solve, where the best of all allowed play would take many.
    given = sub.requirements.given(champions)
    own = given.definitions.where(champions[given.definitions.reads.indices // given.sides])
    futures = futures_of_all(sub, means, sub.requiring(replace(given, definitions=own))).futures.reshape(
        -1, 2
    )
    present = sub.signed_rewards(means) + futures
    logged = sub.signed_rewards(sub.means) + futures
    upper = cells.by_node.max(np.where(needed[:, HIGH] & allowed, present[:, HIGH], -np.inf))
    # Where nothing reads L, it may as well be U. Where nothing reads either, no cell is needed.
    lower = np.where(needed[champions, LOW], -present[champions, LOW], np.where(upper > -np.inf, upper, 0))
    lower, upper = lower[cells.node], np.maximum(upper, lower)[cells.node]
    return logged[:, HIGH] - np.where(allowed, upper, lower - sub.margin), lower + logged[:, LOW]


def _typical_gap(falls: Floats, least_lifts: Floats, margin: float) -> float:
    """Where the values nearly meet the goal, it is less, lest smoothing lose what little needs doing."""
    gap = max(float(np.quantile(np.abs(falls), _TYPICAL_QUANTILE)), margin)
    needed = np.maximum(falls, 0).sum() + np.maximum(least_lifts, 0).sum()
    return float(np.clip(_GAP_PER_NEED * needed / len(least_lifts), _LEAST_SHARE * gap, gap))


def _single(numbers: Floats) -> Floats:
    return numbers.clip(-_FARTHEST, _FARTHEST).astype(np.float32)


def _hinge(moves: Floats) -> Floats:
    """max(move, 0), with its corner rounded from -1/2 to 1/2."""
    slopes = (moves + 0.5).clip(0, 1)
    return slopes * (moves + 0.5 - slopes / 2)


def _slopes(moves: Floats, rooms: Floats, rounding: float) -> Floats:
    """Of the hinges at 0 and at the room."""
    return (moves / rounding + 0.5).clip(0, 1) + _BEYOND * ((moves - rooms) / rounding + 0.5).clip(0, 1)
