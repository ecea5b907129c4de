"""Whether a typed goal counts as reached, and the least shift that reaches it."""

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.attack.shifts import Goal, Least, least_shift
from poisonlp.continuous.attack.trials import Attacker
from poisonlp.continuous.equilibria.conditions import game_curvature
from poisonlp.continuous.equilibria.solving import solved_point
from poisonlp.continuous.tolerances import POLISHED, TYPED
from poisonlp.errors import InputError, NoSolutionError


def tolerance_for(attacker: Attacker, typed: Floats) -> Floats:
    """How far each coordinate may miss: by the rounding of its own number, and of those it responds to."""
    clean, sizes = attacker.clean, np.abs(typed)
    matrix, size = game_curvature(clean), attacker.game.size
    felt = np.minimum(abs(matrix) @ sizes / matrix.row_scale, sizes.max())
    rounding = np.where(clean.free[:size], attacker.own_sizes, np.abs(clean.x))
    return TYPED * felt + POLISHED * rounding


def snapped(attacker: Attacker, x: Floats, tolerance: Floats) -> Goal:
    """A goal that rounding left a hair inside a bound would need a victim to be indifferent there."""
    game, hair = attacker.game, POLISHED / TYPED * tolerance
    on_bounds = np.select([x <= game.lower + hair, x >= game.upper - hair], [game.lower, game.upper], x)
    return Goal.at(attacker, on_bounds, tolerance)


def landing(attacker: Attacker, x: Floats, tolerance: Floats) -> Least | None:
    """The least shift whose true equilibrium is x, if there is one."""
    least = least_shift(snapped(attacker, x, tolerance))
    if least is None:
        return None
    try:
        # Starting at the goal would accept a singular point, such as an auction without bids.
        point = solved_point(attacker.game, least.shift)
    except (InputError, NoSolutionError):
        return None
    return least if (np.abs(point.x - x) <= tolerance).all() else None
