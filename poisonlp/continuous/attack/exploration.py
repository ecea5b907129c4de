"""Looking for good shifts all over the ball. This proves nothing; it gives the bounds something to meet."""

from collections.abc import Iterable, Iterator

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.descent import descend, improve
from poisonlp.continuous.attack.trials import Trial, Trials
from poisonlp.continuous.tolerances import PROVEN

MOST_TRIALS = 4_000  # in a small built-in game
SWAPS = 12
RELEASE_STEPS = 4  # of Newton's method
NUDGE = 1e-3  # of a victim's natural shift
SHARES = (1.0, 0.5, 0.2)  # of a coordinate's range


def downhill(trials: Trials) -> Trial:
    """The whole budget, spent along the clean gradient."""
    return trials.at(trials.allowed.budget * trials.allowed.ball.steepest(trials.slope(trials.unshifted)))


def _most_trials(trials: Trials) -> float:
    return max(trials.effort.thoroughness * MOST_TRIALS / trials.cost, 12)


def explore(trials: Trials) -> None:
    """Descend from scattered starts, and then from changes to the best shift, until none helps."""
    sides, most = len(trials.attacker.movable), _most_trials(trials)
    limit, random = trials.count + most, np.random.default_rng(0)
    steps = int(np.clip(most / 10, 10, 200))
    improve(trials, descend(trials, downhill(trials), steps), steps)
    if sides == 1:
        _scan(trials, int(np.clip(most / 20, 8, 60)), steps)
        return
    _from_best_of(trials, _starts(trials, random, int(most / 30)), 6, steps, trials.count + most / 2)
    _from_best_of(trials, _corners(trials, int(most / 30)), 3, steps, trials.count + most / 6)
    while trials.count < limit and not trials.effort.is_late():
        before = trials.best
        _from_best_of(trials, _changes(trials, before, random), 5, steps, limit)
        if trials.best.value > before.value - PROVEN * (trials.unshifted.value - before.value):
            break
    improve(trials, trials.best, steps)


def _from_best_of(trials: Trials, shifts: Iterable[Floats], count: int, steps: int, limit: float) -> None:
    near, tried, halfway = trials.best, [], (trials.count + limit) / 2
    for shift in shifts:
        if trials.count >= halfway or trials.effort.is_late():
            break
        tried.append(trials.at(shift, near))
    # Identical players give many starts of one value, and one of them will do.
    distinct = {f"{trial.value - trials.unshifted.value:.7g}": trial for trial in reversed(tried)}
    for trial in sorted(distinct.values(), key=lambda trial: trial.value)[:count]:
        if trials.count < limit:
            improve(trials, descend(trials, trial, min(steps, 4)), min(steps, 40))


def _scan(trials: Trials, count: int, steps: int) -> None:
    """One victim with one coordinate: a grid, on even and on log scales, and a descent from each dip."""
    box = trials.allowed.box
    small = np.geomspace(_least_share(trials), 0.5, count // 3)
    shifts = np.unique(
        [*np.linspace(box.low[0], box.high[0], count), *small * box.low[0], *small * box.high[0]]
    )
    tried = [trials.at(np.array([shift])) for shift in shifts if not trials.effort.is_late()]
    values = np.array([np.inf, *(trial.value for trial in tried), np.inf])
    dips = np.flatnonzero((values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:]))
    for dip in dips[np.argsort(values[1 + dips])[:4]]:
        improve(trials, tried[dip], steps)


def _least_share(trials: Trials) -> float:
    """The share of the ranges at which a shift is small beside the game's own actions."""
    ranges = trials.allowed.box.magnitude
    return max(0.03 * float((trials.natural_shifts[ranges > 0] / ranges[ranges > 0]).min()), 1e-20)


def _shortlist(trials: Trials, trial: Trial, random: np.random.Generator) -> Ints:
    """The coordinates with the steepest slopes or the largest actions, those in use, and some at random."""
    ranges, quarter = trials.allowed.box.magnitude, int(max(_most_trials(trials) / 50, 2))
    if len(ranges) <= 4 * quarter:
        return random.permutation(len(ranges))
    order = np.argsort(-np.abs(trials.slope(trial) * ranges), kind="stable")
    used = random.permutation(np.flatnonzero(trials.values(trial)))
    largest = np.argsort(-np.abs(trial.point.x[trials.attacker.movable]), kind="stable")
    others = random.choice(len(ranges), quarter)
    return random.permutation(np.unique([*order[:quarter], *largest[:quarter], *used[:quarter], *others]))


def _starts(trials: Trials, random: np.random.Generator, count: int) -> Iterator[Floats]:
    allowed = trials.allowed
    box, sides = allowed.box, len(allowed.box.low)
    slope = trials.slope(trials.unshifted)
    yield from (allowed.budget * allowed.ball.steepest(g) for g in (-slope, np.ones(sides), -np.ones(sides)))
    for share in np.geomspace(_least_share(trials), 0.3, 5):
        yield share * allowed.budget * allowed.ball.steepest(slope)
        yield -share * np.sign(slope) * box.magnitude
    yield from _changes(trials, trials.unshifted, random)
    for _ in range(count):
        ends = np.where(random.random(sides) < random.random(), box.low, box.high)
        sizes = random.random(sides) ** 0.3 * np.abs(ends)
        if random.random() < 0.5:
            sizes = np.where(random.random(sides) < 0.8, random.random(sides) * trials.natural_shifts, sizes)
        yield np.where(random.random(sides) < random.random() + 1 / sides, np.sign(ends) * sizes, 0)


def _corners(trials: Trials, count: int) -> Iterator[Floats]:
    """Favouring a few victims over all the rest can be best, when no change of one shift leads there."""
    box, random = trials.allowed.box, np.random.default_rng(0)
    for _ in range(min(count, 2 * 2 ** min(len(box.low), 10))):
        yield np.where(random.random(len(box.low)) < 0.5, box.low, box.high)


@np.errstate(all="ignore")
def _releasing(trials: Trials, trial: Trial) -> Floats:
    """For each victim on a bound, the shift that just takes it off, and NaN for the others.

    Short of that shift the objective is flat, so no descent finds it.
    """
    attacker, point = trials.attacker, trial.point
    game, movable, shift = attacker.game, attacker.movable, trial.shift.copy()
    is_held, paid = ~point.free[movable], game.rows.matrix.T @ point.prices
    if not is_held.any():
        return np.full(len(movable), np.nan)
    for _ in range(RELEASE_STEPS):
        steps = (game.gradient(point.x, shift) - paid) / game.curvature(point.x, shift).row_scale
        ahead = trials.allowed.box.nearest((shift + np.nan_to_num(steps))[movable])
        shift[movable[is_held]] = ahead[is_held]
    inward = np.where(point.x <= game.lower, -1.0, 1.0)[movable] * NUDGE * trials.natural_shifts
    return np.where(is_held, shift[movable] + inward, np.nan)


def _changes(trials: Trials, trial: Trial, random: np.random.Generator) -> Iterator[Floats]:
    """Set one coordinate anew and give the others what is left, or swap two."""
    allowed, shift = trials.allowed, trials.values(trial)
    shortlist, norm = _shortlist(trials, trial, random), allowed.ball.norm
    releasing = _releasing(trials, trial)
    for share in SHARES:
        for j in shortlist:
            values = [share * allowed.box.low[j], share * allowed.box.high[j]]
            if share == 1 and shift[j]:
                values += [0.0, -shift[j]]
            if share == 1 and allowed.box.low[j] < releasing[j] < allowed.box.high[j]:
                values.append(releasing[j])
            for value in values:
                changed = shift.copy()
                changed[j] = 0
                if norm < np.inf and changed.any():
                    left = allowed.budget * max(1 - abs(value / allowed.budget) ** norm, 0) ** (1 / norm)
                    changed *= min(left / allowed.ball.length(changed), 1 if value else 2)
                changed[j] = value
                yield changed
        yield from _swaps(shift, shortlist, random)


def _swaps(shift: Floats, shortlist: Ints, random: np.random.Generator) -> Iterator[Floats]:
    if not shift.any():
        return
    for _ in range(SWAPS):
        i, j = random.choice(np.flatnonzero(shift)), random.choice(shortlist)
        if shift[i] != shift[j]:
            changed = shift.copy()
            changed[[i, j]] = shift[[j, i]]
            yield changed
