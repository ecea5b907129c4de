"""The interior point's passes over all its pairs of a slack and a dual."""

from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.jit import inner_kernel, kernel, unsigned

# A corrector leaves alone the products from the goal up to this many times it.
_LOOSEST_PRODUCT = 10
# Pairs that the search for the longest step tests together.
_BLOCK = 128


class Iterate(NamedTuple):
    """A point with its slacks and duals, or a step in them."""

    point: Floats
    slack: Floats
    dual: Floats


@inner_kernel
def complete(iterate: Iterate, step: Iterate, right: Floats, rows: int) -> tuple[float, float]:
    """Fill in the duals' step after the rows, and find how far the slacks, and the duals, stay positive.

    That is at most 2. An equality's dual may have any sign.
    """
    slack, dual, slack_step, dual_step = iterate.slack, iterate.dual, step.slack, step.dual
    primal_length = dual_length = 2.0
    for first in range(0, len(slack), _BLOCK):
        blocked, last = False, min(first + _BLOCK, len(slack))
        for i in range(unsigned(max(first, rows)), unsigned(last)):
            dual_step[i] = right[i] - dual[i] / slack[i] * slack_step[i]
        # Few blocks shorten a step, and a test without branches runs on vectors.
        for i in range(unsigned(first), unsigned(last)):
            blocked |= (slack[i] + primal_length * slack_step[i] < 0) | (
                (dual[i] + dual_length * dual_step[i] < 0) & (slack[i] > 0)
            )
        if not blocked:
            continue
        for i in range(first, last):
            if slack[i] + primal_length * slack_step[i] < 0:
                primal_length = -slack[i] / slack_step[i]
            if dual[i] + dual_length * dual_step[i] < 0 and slack[i] > 0:
                dual_length = -dual[i] / dual_step[i]
    return primal_length, dual_length


@kernel
def slackness_after(iterate: Iterate, step: Iterate, primal_length: float, dual_length: float) -> float:
    slack, dual, total = iterate.slack, iterate.dual, 0.0
    for i in range(len(slack)):
        total += (slack[i] + primal_length * step.slack[i]) * (dual[i] + dual_length * step.dual[i])
    return total


@kernel
def aim(iterate: Iterate, step: Iterate, importance: np.ndarray, goal: float, right: Floats) -> None:
    slack, dual = iterate.slack, iterate.dual
    for i in range(len(slack)):
        right[i] = (goal * importance[i] - step.slack[i] * step.dual[i]) / slack[i] - dual[i]


@kernel
def recentre(
    iterate: Iterate,
    step: Iterate,
    importance: np.ndarray,
    goal: float,
    primal_length: float,
    dual_length: float,
    right: Floats,
) -> None:
    """Pull the products that a longer step would leave below the goal, or far above it, toward it."""
    slack, dual = iterate.slack, iterate.dual
    for i in range(len(slack)):
        product = (slack[i] + primal_length * step.slack[i]) * (dual[i] + dual_length * step.dual[i])
        own = goal * importance[i]
        most = _LOOSEST_PRODUCT * own
        right[i] += max(min(max(product, own), most) - product, -most) / slack[i]


@kernel
def move(iterate: Iterate, step: Iterate, primal_length: float, dual_length: float) -> None:
    point, slack, dual = iterate
    for j in range(len(point)):
        point[j] += primal_length * step.point[j]
    for i in range(len(slack)):
        slack[i] += primal_length * step.slack[i]
        dual[i] += dual_length * step.dual[i]
