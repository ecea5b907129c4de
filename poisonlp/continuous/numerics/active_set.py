"""Quick guesses at a quadratic game's equilibrium under a few rows A x <= b or A x = b.

Each is Newton's method on the actions and the prices together: guess which bounds and rows bind, and solve
for the rest. The caller judges the result, and has slower methods that cannot cycle. A small game's time is
mostly NumPy's overhead, so these loops make few calls, and use `dot`, which is quicker than `@`.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.tolerances import ROUNDING

MOST_STEPS = 100
SWEEPS = 4  # of projected gradient steps, which together cost less than a solve and save about two
DAMPING = 0.3  # of the prices, in a step that changes every side
FEW_CHANGES = 2  # of side, after which a step is likely to be the last
MARKET_DAMPING = 1e-3  # of the prices, where too few firms are free to meet the rows
COMPILE_AFTER = 1_000  # calls of a small game

Guess: TypeAlias = Callable[..., Floats]
_calls: Counter[Guess] = Counter()


def when_repeated(guess: Guess) -> Guess:
    """The same function, compiled once a process has asked for it often enough to gain by that."""
    _calls[guess] += 1
    return guess if _calls[guess] <= COMPILE_AFTER else _compiled(guess)


@cache
def _compiled(guess: Guess) -> Guess:
    from poisonlp.jit import kernel

    return kernel(guess)


def dense_guess(
    matrix: Floats,
    scale: Floats,
    constants: Floats,
    lower: Floats,
    upper: Floats,
    z: Floats,
    size: int,
    sweeps: int,
) -> Floats:
    """From z, for the field constants - matrix @ z. The entries after the first `size` are prices.

    Plain steps often cycle, since too few actions are free to meet the rows. So the prices move only part of
    the way while many sides still change.
    """
    softness, half_step = scale.copy(), 0.5 / scale
    softness[:size] = 0
    for _ in range(sweeps):
        z = np.minimum(np.maximum(z + half_step * (constants - matrix.dot(z)), lower), upper)
    sides, damping = np.full(len(z), np.nan), DAMPING
    for _ in range(MOST_STEPS):
        aim = z + (constants - matrix.dot(z)) / scale
        held = np.minimum(np.maximum(aim, lower), upper)
        before, sides = sides, np.sign(aim - held)
        changes = int(np.count_nonzero(sides != before))
        if not changes and not damping:
            break
        damping = DAMPING * max(changes - FEW_CHANGES, 0) / len(z)
        z, free = held, (aim == held).nonzero()[0]
        crossing = matrix[free]
        block = crossing[:, free].copy()
        # Rows may repeat each other, so the damping never quite ends.
        block.ravel()[:: len(free) + 1] += (damping + ROUNDING) * softness[free]
        z[free] += np.linalg.solve(block, constants[free] - crossing.dot(z))
    # An answer of zero has no digits to get right, so it must be hit exactly.
    energies = z * z * scale
    z[energies < ROUNDING**2 * energies.max()] = 0
    return np.minimum(np.maximum(z, lower), upper)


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
    which maximise a concave function, so a step on them is shortened until that function still rises.
    """
    size, count = len(linear), 1 + len(limits)
    rows = np.concatenate((np.ones((1, size)), rows))
    limits = np.concatenate((np.zeros(1), limits))
    floor = np.concatenate((np.array([-np.inf]), floor))
    prices = z[size - 1 :] / slope
    prices[0] = z[:size].sum()
    reach, scale = linear / slope, (rows * rows).sum(axis=1) + 1e-300
    corner = ROUNDING * scale
    corner[0] = 1
    x, sides, binds = z[:size], np.zeros(size), prices > floor
    step, rise, is_exact = np.zeros(count), 0.0, False
    for _ in range(MOST_STEPS):
        aim = reach - prices.dot(rows)
        x = np.minimum(np.maximum(aim, lower), upper)
        excess = rows.dot(x) - limits
        excess[0] -= prices[0]
        before, sides = sides, np.sign(aim - x)
        bound_before, binds = binds, prices + excess / scale > floor
        if is_exact and not np.count_nonzero(sides != before) and not np.count_nonzero(binds != bound_before):
            break
        still = excess.dot(step)
        if still < -rise / 2 < 0:
            share = max(rise / (rise - still), 0.1)
            prices = prices - (1 - share) * step
            step, rise, is_exact = share * step, share * rise, False
            continue
        binding, crossing = binds.nonzero()[0], rows.take((aim == x).nonzero()[0], axis=1)
        response = crossing.dot(crossing.T)
        is_exact = crossing.shape[1] >= len(binding) - 1
        response.ravel()[:: count + 1] += corner if is_exact else corner + MARKET_DAMPING * scale / size
        block = response.take(binding, axis=0).take(binding, axis=1)
        wanted = excess + response.dot(prices)
        ahead = np.zeros(count)
        ahead[binding] = np.linalg.solve(block, wanted[binding])
        step, prices = ahead - prices, ahead
        rise = excess.dot(step)
    return np.concatenate((x, slope * np.maximum(prices, floor)[1:]))
