"""From a shift to a better one nearby."""

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.attack.closed_forms import Quadratic
from poisonlp.continuous.attack.pieces import MOST_ENTRIES, Piece
from poisonlp.continuous.attack.trials import Trial, Trials
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.tolerances import BINDING, PROVEN, ROUNDING, TIED

MOST_POLISHED_SIDES = 120
MOST_WALLS = 300
MOST_CROSSINGS = 12


def descend(trials: Trials, here: Trial, steps: int) -> Trial:
    """Projected gradient steps, with each coordinate in units of its own."""
    if here.value == np.inf:
        return here
    lengths, step, last = trials.lengths(here), 0.25, None
    for _ in range(steps):
        place, slope = trials.values(here) / lengths, trials.slope(here) * lengths
        steepness = float(np.linalg.norm(slope))
        if not steepness or trials.effort.is_late():
            break
        if last is not None:
            # Barzilai and Borwein's step, as a distance.
            moved = place - last[0]
            bend = float(moved @ (slope - last[1]))
            ideal = steepness * float(moved @ moved) / bend if bend > 0 else np.inf
            step = min(ideal, 8 * step, 100.0 * len(place))
        there, step = _backtracked(trials, here, lengths, slope, step)
        if there is here:
            break
        last, here = (place, slope), there
    return here


def _backtracked(
    trials: Trials, here: Trial, lengths: Floats, slope: Floats, step: float
) -> tuple[Trial, float]:
    """A better trial down the slope and the step that led to it, or else `here`."""
    shift, steepness = trials.values(here), np.linalg.norm(slope)
    for _ in range(20):
        ahead = trials.allowed.project(shift - step * lengths * slope / steepness, lengths)
        if slope @ ((shift - ahead) / lengths) <= TIED * abs(here.value):
            break
        if (there := trials.at(ahead, here)).value < here.value:
            return there, step
        if there.value < np.inf and (there.point.free != here.point.free).any():
            # The step crossed a kink. The shortest mixture of the steps that its two sides want runs along
            # it.
            wanted = shift - step * lengths**2 * trials.slope(there) / steepness
            moves = (np.array([ahead, trials.allowed.project(wanted, lengths)]) - shift) / lengths
            if (there := trials.at(shift + lengths * _shortest_between(*moves), here)).value < here.value:
                return there, step
        step /= 4
    return here, step


def _shortest_between(one: Floats, other: Floats) -> Floats:
    apart = other - one
    return one + apart * np.clip(-(one @ apart) / (apart @ apart or 1.0), 0, 1)


def _can_polish(trials: Trials) -> bool:
    game, sides = trials.attacker.game, len(trials.attacker.movable)
    is_quadratic = isinstance(game, QuadraticGame) and trials.objective.hessian is not None
    return (
        is_quadratic
        and sides <= MOST_POLISHED_SIDES
        and game.size * (sides + game.rows.count) <= MOST_ENTRIES // 30
    )


def improve(trials: Trials, here: Trial, steps: int) -> Trial:
    """Gradient steps stall at a kink. In a quadratic game, each piece between kinks is a smooth problem."""
    if here.value == np.inf or not _can_polish(trials):
        return descend(trials, here, steps)
    inside = here
    for _ in range(MOST_CROSSINGS):
        shift, onward = _on_piece(trials, inside)
        there = trials.at(shift, inside)
        if there.value < here.value - TIED * abs(here.value):
            here = there
        elif inside is not here:
            break
        if onward is None or trials.effort.is_late():
            break
        beyond = trials.attacker.spread(shift + onward)
        inside = Trial(beyond, trials.attacker.settle(beyond, there.point), there.value)
        if not inside.point.solved:
            break
    return here


def _on_piece(trials: Trials, trial: Trial) -> tuple[Floats, Floats | None]:
    """A local minimum while the same bounds bind, and a step through the walls that stop it, if any do."""
    attacker = trials.attacker
    assert isinstance(attacker.game, QuadraticGame)
    piece = Piece(attacker.game, attacker.movable, trial.point)
    shift, lengths = trials.values(trial), trials.lengths(trial)
    f = piece.objective(trials.objective, piece.levels_only(piece.per_shift) * lengths)
    near = piece.walls(lengths)
    # Identical players have identical walls, and one of them will do.
    rounded = np.column_stack([near.room, near.rows]).round(11)
    distinct = np.unique(rounded, axis=0, return_index=True)[1][:MOST_WALLS]
    walls, room = near.rows[distinct], near.room[distinct]
    move = _local_minimum(trials, f, shift / lengths, lengths, walls, room)
    stopped = room - walls @ move < BINDING
    stopped &= walls @ (f.g + f.H @ move) < 0
    onward = PROVEN * lengths * walls[stopped].sum(axis=0) if stopped.any() else None
    if onward is None and np.abs(move).max() > 0.5:  # the edge of the neighbourhood may have stopped it
        onward = np.zeros(len(move))
    return shift + lengths * move, onward


def _local_minimum(
    trials: Trials, f: Quadratic, start: Floats, lengths: Floats, walls: Floats, room: Floats
) -> Floats:
    """The move from `start`, in units of `lengths`."""
    from scipy.optimize import minimize

    allowed, scale = trials.allowed, f.scale
    if not scale:
        return np.zeros(len(start))
    box = allowed.box.scaled(1 / lengths) & Interval.around(start, np.ones(len(start)))
    costs = lengths / allowed.budget
    parts, first = np.eye(len(start)), box.nearest(start)
    rows, limits = walls, room + walls @ start
    norm = allowed.ball.norm if allowed.ball_cuts else np.inf
    if norm == 1:
        # A rise and a fall for each coordinate make the ball one more wall.
        parts = np.hstack([parts, -parts])
        first = np.maximum(np.concatenate([first, -first]), 0)
        box = Interval(np.zeros(len(first)), np.concatenate([box.high, -box.low]))
        rows, limits = np.vstack([walls @ parts, np.tile(costs, 2)]), np.append(limits, 1)
    constraints = [{"type": "ineq", "fun": lambda u: limits - rows @ u, "jac": lambda u: -rows}]
    if norm == 2:
        constraints.append(
            {
                "type": "ineq",
                "fun": lambda u: 1 - (costs * u) @ (costs * u),
                "jac": lambda u: -2 * costs**2 * u,
            }
        )

    def cost(u: Floats) -> tuple[float, Floats]:
        move = parts @ u - start
        slope = f.g + f.H @ move
        return float((f.g + slope) @ move / 2 / scale), slope @ parts / scale

    options = {"ftol": ROUNDING / 10, "maxiter": 60}
    limits_of_u = np.column_stack([box.low, box.high])
    found = minimize(
        cost, first, jac=True, method="SLSQP", bounds=limits_of_u, constraints=constraints, options=options
    )
    trials.count += int(5 + found.nit * (0.3 + len(first) ** 2 * (len(first) + len(rows)) / 100_000))
    u = np.where(np.abs(found.x) < ROUNDING, 0.0, np.nan_to_num(found.x))
    return parts @ u - start
