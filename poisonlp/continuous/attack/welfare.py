"""The shift that lowers or raises welfare most, the least that reaches a level, and the best victims."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.search import Found, Search, Status
from poisonlp.continuous.attack.shifts import shift_gradient, spread
from poisonlp.continuous.equilibria.solving import settle
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.objectives import Objective, Welfare, objective_for
from poisonlp.continuous.inputs import number, whole
from poisonlp.errors import InputError

MOST_VICTIM_SETS = 2_000
SHORTLIST = 30

Progress = Callable[[int, int], object]


@dataclass(frozen=True, eq=False)
class WelfareResult:
    """If a level was out of reach, the fields describe the closest attempt."""

    status: Status
    shift: Floats  # (size,)
    shift_norm: float
    victims: Ints  # the players with a shift
    welfare: float  # at the true corrupted equilibrium
    welfare_before: float
    equilibrium: Floats  # (size,)
    corrupted_equilibrium: Floats  # (size,)
    reason: str | None  # why there is no proof


@dataclass(frozen=True, eq=False)
class WelfareCurve:
    against: str  # "shift" for one scalar victim, else "budget"
    amounts: Floats
    welfare: Floats  # NaN where the game has no equilibrium


def welfare(
    game: Game,
    welfare: Welfare = "profit",
    *,
    budget: float | None = None,
    maximize: bool = False,
    victims: Sequence[int] | None = None,
    norm: float | str = 2,
    reach: float | None = None,
    best: int | None = None,
    progress: Progress | None = None,
) -> WelfareResult:
    """Lower (or raise) welfare as far as a shift with ‖δ‖ ≤ budget can.

    `welfare` is "profit", "surplus", an `AgentUtility`, a `QuadraticWelfare` or a function of x. With
    `reach`, find the least shift that takes welfare to that level, up or down. With `best`, use only that
    many of the victims (everyone by default), chosen best.
    """
    measure = objective_for(game, welfare)
    if budget is None and reach is None:
        raise InputError("give a budget for the shift, or a welfare level to reach")
    limit = np.inf if budget is None else number("budget", budget, 0)
    search = Search.on(game, victims, norm)
    before = measure.value(search.clean.x)
    if reach is not None:
        if maximize and number("reach", reach) < before:
            raise InputError(
                f"reach is below the present welfare, {before:g}; leave out maximize to lower it"
            )
        maximize = number("reach", reach) > before
    objective = measure.negated() if maximize else measure
    minimise = _minimiser(search, objective, best, progress)
    if reach is None:
        found, met = minimise(limit), True
    else:
        found, met = _least_budget(search, objective, minimise, -reach if maximize else reach, limit)
    proven, unproven = (Status.OPTIMAL, Status.LOCAL) if met else (Status.INFEASIBLE, Status.UNKNOWN)
    corrupted = search.outcome(found.shift)
    return WelfareResult(
        status=unproven if found.doubt else proven,
        shift=found.shift,
        shift_norm=float(search.ball.length(found.shift)),
        victims=game.victims_of(found.shift),
        welfare=measure.value(corrupted),
        welfare_before=before,
        equilibrium=search.clean.x,
        corrupted_equilibrium=corrupted,
        reason=found.doubt,
    )


def welfare_curve(
    game: Game,
    welfare: Welfare = "profit",
    *,
    budget: float,
    maximize: bool = False,
    victims: Sequence[int] | None = None,
    norm: float | str = 2,
    best: int | None = None,
    progress: Progress | None = None,
) -> WelfareCurve:
    """Welfare against the shift of one scalar victim; otherwise the best welfare against the budget."""
    measure, search = objective_for(game, welfare), Search.on(game, victims, norm)
    budget = number("budget", budget, 0)
    by_shift = len(search.movable) == 1
    minimise = _minimiser(search, measure.negated() if maximize else measure, best, None)
    lowest = max(-budget, game.shift_floor * (1 - 1e-3))
    amounts = np.linspace(lowest, budget, 201) if by_shift else np.linspace(0, budget, 17)
    values = []
    for done, amount in enumerate(amounts, 1):
        point = settle(game, spread(game, search.movable, amount)) if by_shift else minimise(amount).point
        values.append(measure.value(point.x) if point.solved else np.nan)
        if progress:
            progress(done, len(amounts))
    return WelfareCurve("shift" if by_shift else "budget", amounts, np.array(values))


def _minimiser(
    search: Search, objective: Objective, best: int | None, progress: Progress | None
) -> Callable[[float], Found]:
    """The minimum as a function of the budget, over all the victims or over the best few."""
    if best is None:
        return lambda budget: search.minimise(objective, budget)
    game = search.game
    candidates = np.unique(game.owner[search.movable])
    count = whole("best", best, 1, len(candidates))
    slope = shift_gradient(game, search.clean, objective.gradient(search.clean.x))
    ranked = candidates[np.argsort(-game.per_player(slope**2)[candidates].astype(np.float32), kind="stable")]

    def least_of(groups: Iterable[tuple[int, ...]], budget: float) -> tuple[tuple[int, ...], Found]:
        groups, winner, doubt = list(groups), None, None
        for done, group in enumerate(groups, 1):
            found = replace(search, movable=game.coordinates(group)).minimise(objective, budget)
            doubt = doubt or found.doubt
            if winner is None or search.better(winner[1], found) is found:
                winner = group, found
            if progress:
                progress(done, len(groups))
        assert winner is not None
        return winner[0], replace(winner[1], doubt=doubt)

    def greedy(budget: float) -> Found:
        group: tuple[int, ...] = tuple(ranked[: max(0, count - 5)])
        shortlist = ranked[: count + int(np.clip(20_000 // game.size, 2, SHORTLIST))]
        while len(group) < count:
            group, found = least_of([(*group, player) for player in shortlist if player not in group], budget)
        return replace(found, doubt="the sets of victims are too many to try, so they were chosen greedily")

    sets = math.comb(len(candidates), min(count, len(candidates) - count, 20))
    if sets > min(MOST_VICTIM_SETS, max(1, 5_000_000 // game.size)):
        return greedy
    return lambda budget: least_of(combinations(candidates, count), budget)[1]


def _least_budget(
    search: Search, objective: Objective, minimise: Callable[[float], Found], level: float, limit: float
) -> tuple[Found, bool]:
    """The minimum never rises with the budget, so find where it crosses the level."""
    from scipy.optimize import brentq

    tried = {0.0: minimise(0.0)}
    needed = tried[0.0].value - level
    allowance = 1e-10 * needed + 1e-14 * abs(level)

    def shortfall(budget: float) -> float:
        if budget not in tried:
            tried[budget] = minimise(budget)
        return tried[budget].value - level - allowance

    if shortfall(0.0) <= 0:
        return tried[0.0], True
    slope = shift_gradient(search.game, search.clean, objective.gradient(search.clean.x))[search.movable]
    typical = float(np.abs(search.clean.x).max()) or 1.0
    limit = min(limit, search.saturation)
    ceiling = limit if np.isfinite(limit) else 1e4 * typical * len(search.movable)
    low, high = 0.0, min(needed / max(float(search.ball.support(slope)), needed / typical), ceiling)
    while shortfall(high) > 0:
        if high >= ceiling:
            doubt = None if np.isfinite(limit) else f"no budget up to {ceiling:g} reaches the level"
            return replace(tried[high], doubt=tried[high].doubt or doubt), False
        low, high = high, min(4 * high, ceiling)
    brentq(shortfall, low, high, xtol=1e-300, rtol=1e-10, disp=False)
    found = min(
        (tried[at] for at in tried if shortfall(at) <= 0),
        key=lambda one: float(search.ball.length(one.shift)),
    )
    # The proof: a slightly smaller budget is known to fall short.
    less = float(search.ball.length(found.shift)) * (1 - 1e-5)
    doubt = None if shortfall(less) > 0 else "a slightly smaller budget may do as well"
    return replace(found, doubt=tried[less].doubt or doubt), True
