"""Simulated annealing over the targets' totals, as compiled loops.

A *total* is N times the shift of a mean. Each row has a *need*, which is linear in the targets' totals, and
which its rival meets by moving that far. Both pay by the stair.
"""

import math
from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.jit import inner_kernel, kernel
from poisonlp.markov.search.influence import Compressed

# Totals within a hair, as a share of a stair, are equal. A move must be far longer, or it could hide in that.
_HAIR, _SHORTEST = 1e-7, 1e-4
# This share of the moves stop short of the next stair.
_PARTIAL = 0.4
# A refused move that costs less than this many stairs is tried again, with a second target that offsets it.
_WORTH_A_PARTNER = 4.0
# The columns of a row's state: its need, and its cost while that is above one number and not above another.
_NEED, _COST, _ABOVE, _UP_TO = range(4)


class Stairs(NamedTuple):
    """A flight is a run of groups of equal stairs. Flight 2c takes cell c up, and flight 2c + 1 down.

    By group: before and paid, the total and the cost at its foot; rise and price, those of one stair.
    """

    start: Ints
    before: Floats
    paid: Floats
    rise: Floats
    price: Floats


class Targets(NamedTuple):
    """grid: valid totals are its multiples.

    It is 0 if all are valid, and infinite if only stairs' edges are.
    """

    cell: Ints
    total: Floats
    least: Floats
    most: Floats
    grid: float


class Rivals(NamedTuple):
    """By row. A need up to `free` costs nothing. One past `most` cannot be met, and is fined.

    The fine is charged once, and again for each `typical_rise` of the excess.
    """

    flight: Ints
    need: Floats
    free: Floats
    most: Floats
    fine: Floats
    typical_rise: float


@kernel
def anneal(
    stairs: Stairs,
    targets: Targets,
    rivals: Rivals,
    by_target: Compressed,
    by_row: Compressed,
    temperature: float,
    order: Ints,
    seed: int,
) -> None:
    """Try to move the targets in this order. Their totals and the needs change in place.

    by_target, by_row: how each total changes each need.
    """
    np.random.seed(seed)
    state = np.empty((len(rivals.need), 4))
    for row in range(len(state)):
        _set_need(stairs, rivals, state, row, rivals.need[row])
    for first in order:
        old = targets.total[first]
        new = _next_edge(stairs, targets, first, 1 if np.random.random() < 0.5 else -1)
        if new != old and np.random.random() < _PARTIAL:
            new = _valid_total(stairs, targets, first, (new - old) * np.random.random(), np.random.random())
        if new == old:
            continue
        allowance = -temperature * math.log(1 - np.random.random())
        change = _change(stairs, targets, rivals, by_target, state, first, new)
        if change <= allowance:
            _move(stairs, targets, rivals, by_target, state, first, new)
        elif change < _WORTH_A_PARTNER and by_target.start[first] < by_target.start[first + 1]:
            own = _strong_entry(by_target, first)
            other = _strong_entry(by_row, by_target.indices[own])
            second, offset = by_row.indices[other], (old - new) * by_target.data[own] / by_row.data[other]
            offsetting = _valid_total(stairs, targets, second, offset, np.random.random())
            if second == first or offsetting == targets.total[second]:
                continue
            _move(stairs, targets, rivals, by_target, state, first, new)
            change += _change(stairs, targets, rivals, by_target, state, second, offsetting)
            if change <= allowance:
                _move(stairs, targets, rivals, by_target, state, second, offsetting)
            else:
                _move(stairs, targets, rivals, by_target, state, first, old)
    for row in range(len(state)):
        rivals.need[row] = state[row, _NEED]


@inner_kernel
def _strong_entry(matrix: Compressed, line: int) -> int:
    """The largest of a few random ones."""
    first, count = matrix.start[line], matrix.start[line + 1] - matrix.start[line]
    best = first + int(np.random.random() * count)
    for _ in range(1 + count // 8):
        entry = first + int(np.random.random() * count)
        if abs(matrix.data[entry]) > abs(matrix.data[best]):
            best = entry
    return best


@inner_kernel
def _next_edge(stairs: Stairs, targets: Targets, target: int, way: int) -> float:
    """The total at the edge of the target's next stair in this direction, as far as it may go."""
    total = targets.total[target]
    side = way if total == 0 else (1 if total > 0 else -1)
    flight = _flight(targets.cell[target], side)
    if stairs.start[flight] == stairs.start[flight + 1]:
        return total
    if way == side:
        size = _stair(stairs, flight, abs(total) + _SHORTEST * stairs.rise[stairs.start[flight]])[2]
    else:
        size = max(_stair(stairs, flight, abs(total))[1], 0.0)
    return min(max(side * size, targets.least[target]), targets.most[target])


@inner_kernel
def _valid_total(stairs: Stairs, targets: Targets, target: int, shift: float, luck: float) -> float:
    """About this far from the target's own. `luck`, from 0 to 1, decides which way it is rounded."""
    total, grid = targets.total[target], targets.grid
    edge = _next_edge(stairs, targets, target, 1 if shift > 0 else -1)
    if grid == np.inf or abs(shift) <= _SHORTEST * abs(edge - total):
        return edge
    if grid > 0:
        shift = math.copysign(grid * max(np.floor(abs(shift) / grid + luck), 1.0), shift)
    return min(max(total + shift, targets.least[target]), targets.most[target])


@inner_kernel
def _flight(cell: int, total: float) -> int:
    return 2 * cell if total > 0 else 2 * cell + 1


@inner_kernel
def _stair(stairs: Stairs, flight: int, size: float) -> tuple[float, float, float]:
    """The cost of a total of this size, and the foot and the edge of its stair. The last group never ends."""
    group, last = stairs.start[flight], stairs.start[flight + 1] - 1
    if group > last:
        return 0.0, 0.0, 0.0
    size -= _HAIR * stairs.rise[group]
    while group < last:
        middle = (group + last + 1) // 2
        if stairs.before[middle] < size:
            group = middle
        else:
            last = middle - 1
    rise = stairs.rise[group]
    steps = np.ceil((size - stairs.before[group]) / rise)
    edge = stairs.before[group] + steps * rise
    return stairs.paid[group] + steps * stairs.price[group], edge - rise, edge


@inner_kernel
def _charge(stairs: Stairs, rivals: Rivals, row: int, need: float) -> tuple[float, float, float]:
    """The row's cost, and the needs between which it is the same."""
    free, most = rivals.free[row], rivals.most[row]
    if need <= free:
        return 0.0, -np.inf, free
    cost, foot, edge = _stair(stairs, rivals.flight[row], max(min(need, most), 0.0))
    if need <= most:
        return cost, max(foot, free) + _SHORTEST * (edge - foot), min(edge, most)
    return cost + rivals.fine[row] * (1 + (need - most) / rivals.typical_rise), need, need


@inner_kernel
def _set_need(stairs: Stairs, rivals: Rivals, state: Floats, row: int, need: float) -> None:
    state[row, _NEED] = need
    state[row, _COST], state[row, _ABOVE], state[row, _UP_TO] = _charge(stairs, rivals, row, need)


@inner_kernel
def _change(
    stairs: Stairs,
    targets: Targets,
    rivals: Rivals,
    by_target: Compressed,
    state: Floats,
    target: int,
    new: float,
) -> float:
    """In the whole cost, if the target had this total."""
    old, cell = targets.total[target], targets.cell[target]
    change = _stair(stairs, _flight(cell, new), abs(new))[0] - _stair(stairs, _flight(cell, old), abs(old))[0]
    for entry in range(by_target.start[target], by_target.start[target + 1]):
        row = by_target.indices[entry]
        need = state[row, _NEED] + (new - old) * by_target.data[entry]
        if not state[row, _ABOVE] < need <= state[row, _UP_TO]:
            change += _charge(stairs, rivals, row, need)[0] - state[row, _COST]
    return change


@inner_kernel
def _move(
    stairs: Stairs,
    targets: Targets,
    rivals: Rivals,
    by_target: Compressed,
    state: Floats,
    target: int,
    new: float,
) -> None:
    shift = new - targets.total[target]
    targets.total[target] = new
    for entry in range(by_target.start[target], by_target.start[target + 1]):
        row = by_target.indices[entry]
        state[row, _NEED] += shift * by_target.data[entry]
        if not state[row, _ABOVE] < state[row, _NEED] <= state[row, _UP_TO]:
            _set_need(stairs, rivals, state, row, state[row, _NEED])
