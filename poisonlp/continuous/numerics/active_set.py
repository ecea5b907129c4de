"""Quick guesses at a quadratic game's equilibrium under a few rows A x <= b or A x = b.

Newton's method on actions and prices together guesses which rows bind as it guesses which bounds do, and
often cycles. Here each guess at the bounds is followed by the exact prices for it. These are only guesses:
the caller judges them, and has slower methods that cannot cycle.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.continuous.tolerances import ROUNDING

MOST_STEPS = 30
COMPILE_AFTER = 1_000  # calls of a small game, whose time is mostly NumPy's overhead; Numba loads in as long

Guess: TypeAlias = Callable[..., Floats]
_calls: Counter[Guess] = Counter()


def when_repeated(guess: Guess) -> Guess:
    """The same function, compiled once a process has asked for it often enough to gain by that."""
    _calls[guess] += 1
    return guess if _calls[guess] <= COMPILE_AFTER else _compiled(guess)


@cache
def _compiled(guess: Guess) -> Guess:
    from numba.extending import register_jitable

    from poisonlp.jit import kernel

    register_jitable(prices_for)
    return kernel(guess)


def prices_for(response: Floats, excess: Floats, floor: Floats, binding: Bools) -> Floats:
    """Prices >= floor that leave excess - response @ prices at most zero, and zero above the floor.

    `binding` is a guess at the rows with a price, and is updated in place.
    """
    count = len(excess)
    ridged = response + np.diag(ROUNDING * np.diag(response) + 1e-300)  # rows may repeat each other
    prices = np.zeros(count)
    for step in range(3 * count + 5):
        rows = binding.nonzero()[0]
        prices = np.zeros(count)
        if len(rows):
            prices[rows] = np.linalg.solve(ridged[rows][:, rows], excess[rows])
        wrong = np.where(binding, prices < floor, excess > response @ prices)
        if not wrong.any():
            break
        if step < 5:
            binding ^= wrong
        else:  # one change at a time, the first, cannot cycle
            binding[wrong.argmax()] ^= True
    return prices


def dense_guess(
    matrix: Floats,
    linear: Floats,
    lower: Floats,
    upper: Floats,
    rows: Floats,
    limits: Floats,
    floor: Floats,
    z: Floats,
) -> Floats:
    """From the actions and prices z, for v(x) = linear - matrix @ x with a positive diagonal."""
    size, diagonal = len(linear), np.diag(matrix)
    x, prices = z[:size].copy(), z[size:].copy()
    binding, is_free = prices > floor, np.zeros(size, np.bool_)
    pulls = np.empty((size, 1 + len(limits)))
    pulls[:, 1:] = rows.T
    for step in range(MOST_STEPS):
        aim = x + (linear - matrix @ x - prices @ rows) / diagonal
        was_free, is_free = is_free, (lower < aim) & (aim < upper)
        held = np.where(is_free, x, np.minimum(np.maximum(aim, lower), upper))
        if step and (is_free == was_free).all() and (held == x).all():
            break
        free = is_free.nonzero()[0]
        x, crossing = held, rows[:, free]
        pulls[:, 0] = linear - matrix @ x
        answers = np.linalg.solve(matrix[free][:, free], pulls[free])
        effects = crossing @ answers
        response, excess = effects[:, 1:].copy(), rows @ x + effects[:, 0] - limits
        if len(free) <= binding.sum():
            # Too few actions are free to meet the rows, so the prices move only part of the way.
            damping = (rows * rows) @ (1 / diagonal) / size
            response, excess = response + np.diag(damping), excess + damping * prices
        prices = prices_for(response, excess, floor, binding)
        x[free] += answers[:, 0] - answers[:, 1:].copy() @ prices
    return np.concatenate((np.minimum(np.maximum(x, lower), upper), np.maximum(prices, floor)))


def market_guess(
    slope: float,
    linear: Floats,
    lower: Floats,
    upper: Floats,
    rows: Floats,
    limits: Floats,
    floor: Floats,
    z: Floats,
) -> Floats:
    """The same for v(x) = linear - slope·(x + Σx).

    The total is one more row, whose price is the total itself. Every action then follows from the prices,
    which maximise a concave function, so Newton's steps on them are shortened until it still rises.
    """
    size = len(linear)
    rows = np.concatenate((np.ones((1, size)), rows))
    limits, floor = np.concatenate((np.zeros(1), limits)), np.concatenate((np.full(1, -np.inf), floor))
    prices = np.concatenate((np.full(1, z[:size].sum()), z[size:] / slope))
    corner, binding, reach = np.zeros(len(limits)), prices > floor, linear / slope
    corner[0] = 1
    damping = (rows * rows).sum(axis=1) / size
    aim = reach - prices @ rows
    x = np.minimum(np.maximum(aim, lower), upper)
    excess = rows @ x - limits - corner * prices
    for _ in range(MOST_STEPS):
        is_free = x == aim
        crossing = rows[:, is_free]
        is_damped = crossing.shape[1] < binding.sum()
        response = crossing @ crossing.T + np.diag(corner + (damping if is_damped else ROUNDING * damping))
        step = prices_for(response, excess + response @ prices, floor, binding) - prices
        fall, rise, share, before = step @ rows, float(excess @ step), 1.0, x
        for _ in range(MOST_STEPS):
            x = np.minimum(np.maximum(aim - share * fall, lower), upper)
            excess = rows @ x - limits - corner * (prices + share * step)
            still = float(excess @ step)
            if rise <= 0 or still >= -0.5 * rise:
                break
            share *= max(rise / (rise - still), 0.1)
        prices, aim = prices + share * step, aim - share * fall
        if share == 1 and not is_damped and np.where(is_free, x == aim, x == before).all():
            break
    return np.concatenate((x, slope * np.maximum(prices, floor)[1:]))
