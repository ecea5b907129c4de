"""How far the margin and the radii can be pushed before no attack exists, or none within a budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.errors import InputError
from poisonlp.lp.watch import Watch
from poisonlp.markov import validation
from poisonlp.markov.closed_form import extreme_attack
from poisonlp.markov.model import Model
from poisonlp.markov.objectives import Margin
from poisonlp.markov.part import FAR, Part
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result, Status
from poisonlp.markov.search import Search
from poisonlp.markov.solving import Progress, solve_problem
from poisonlp.markov.strategy import optimise

PRECISION = 1e-7
# Larger models get closed-form brackets, unless a gap or a time limit asks for more.
SOLVED_UP_TO = 3_000  # cells plus transitions


@dataclass(frozen=True)
class Limit:
    """The true limit lies between `achieved`, shown by a verified attack, and the proven `bound`."""

    achieved: float
    bound: float

    @property
    def exact(self) -> bool:
        return math.isclose(self.achieved, self.bound, rel_tol=1e-5, abs_tol=0.0)


@dataclass(frozen=True, eq=False)
class Purchase:
    """The largest margin that a budget buys. `result` is the attack at that margin, or why there is none."""

    status: Status
    budget: float
    margin: float | None
    margin_bound: float
    result: Result


def at_least(found: Limit | None, achieved: float) -> Limit:
    """The limit, given that a verified attack achieves this much."""
    if found is None:
        return Limit(achieved, math.inf)
    return Limit(max(found.achieved, achieved), max(found.bound, achieved))


def worth_solving(problem: Problem, repeatedly: bool = False) -> bool:
    """A root finder's dozen clipped searches are affordable on a tenth of the size."""
    size = problem.model.counts.size + problem.model.transitions.nnz
    slow = repeatedly and problem.options.intervals == "clipped"
    return problem.options.persistent or size * (10 if slow else 1) <= SOLVED_UP_TO


def max_margin(problem: Problem, watch: Watch, solve: bool) -> Limit:
    """At most 0 if no margin can be had. Without `solve`, only closed forms are used."""
    searches = []
    for payee in problem.payees:
        part = Part.of(problem, payee)
        if not part.columns.rivals.size:
            continue
        extreme, pivots = extreme_attack(part), part.columns.pivots
        pinned = part.within(np.where(pivots, -np.inf, extreme), np.where(pivots, np.inf, extreme))
        pinned = replace(pinned, intervals=replace(pinned.intervals, means=extreme))
        search = Search(Margin(pinned), watch, problem.options.solver)
        search.offer(extreme)
        if search.findings.value > -FAR * part.unit / 100:
            with np.errstate(invalid="ignore"):
                room = np.where(part.best_gaps == -np.inf, -np.inf, part.best_gaps - part.least_gaps)
            search.prove(-(float(room.min()) + problem.margin))
            searches.append(search)
    if solve:
        ceiling = min((-search.findings.bound for search in searches), default=math.inf)
        pending = [search for search in searches if -search.findings.value < ceiling and not search.finished]
        watch.run([partial(optimise, search) for search in pending], problem.options.threads)
    achieved = min((-search.findings.value for search in searches), default=math.inf)
    bound = min((-search.findings.bound for search in searches), default=math.inf)
    return Limit(achieved, float(max(achieved, bound)))


def max_radius_scale(problem: Problem, watch: Watch, solve: bool) -> Limit | None:
    """None if no scale allows the margin, or if the radii cannot be scaled."""
    model = problem.model
    if isinstance(model.reward_radius, str) and not model.bounded:
        return None
    needed = problem.margin - min(problem.certificate.tolerances) / 4

    @cache
    def margins(scale: float) -> Limit:
        scaled = problem.assuming(radius_scale=scale)
        found = max_margin(scaled, watch, solve)
        # To say that no scale will do takes a proof.
        undecided = scale == 0 and not solve and found.achieved < needed <= found.bound
        return max_margin(scaled, watch, solve=True) if undecided else found

    if margins(0.0).achieved < needed:
        return None
    achieved, beyond = _last_good(
        lambda scale: margins(scale).achieved - needed, 0.0, model.radius_scale or 1.0
    )
    if beyond < math.inf and margins(beyond).bound >= needed:
        # A solved margin's bound is a hair above it, so look just beyond before searching further.
        beyond *= 1 + 30 * PRECISION
        if margins(beyond).bound >= needed:
            _, beyond = _last_good(lambda scale: margins(scale).bound - needed, beyond, 2 * beyond)
    return Limit(achieved, beyond)


def largest_margin(
    model: Model, target: ArrayLike, *, budget: float, progress: Progress | None = None, **options: Any
) -> Purchase:
    """The largest margin whose cheapest attack costs at most `budget`. The keywords are those of `solve`."""
    budget = validation.number("budget", budget, least=0)
    if options.pop("margin", None) is not None:
        raise InputError("give a margin or a budget, not both: a budget asks for the largest margin")
    width = float(np.ptp(model.reward_range, axis=1).min())
    size = min(width, 2 * max(model.magnitudes) or math.inf)
    size = size if size < math.inf else 1.0
    problem = Problem.pose(model, target, margin=size * PRECISION, **options)
    watch = Watch.start(problem.options.time_limit, progress)
    results: dict[float, Result] = {}

    def spare(margin: float) -> float:
        if margin not in results:
            results[margin] = solve_problem(problem.with_margin(margin), watch)
        cost = results[margin].cost
        return -budget - size if cost is None else budget - cost

    def ruled_out(result: Result) -> bool:
        return result.lower_bound is None or result.lower_bound > budget

    free = problem.verify().margin
    start = max(problem.margin, min(free, FAR * size))
    if spare(start) < 0:
        proven = ruled_out(results[start])
        return Purchase(
            Status.INFEASIBLE if proven else Status.UNKNOWN,
            budget,
            None,
            start if proven else math.inf,
            results[start],
        )
    if free == math.inf:
        return Purchase(Status.OPTIMAL, budget, free, free, results[start])
    margin, _ = _last_good(spare, start, max(size, 2 * start))
    spare(margin * (1 + 90 * PRECISION))
    bound = min((tried for tried, result in results.items() if ruled_out(result)), default=math.inf)
    status = Status.OPTIMAL if Limit(margin, bound).exact else Status.FEASIBLE
    return Purchase(status, budget, margin, bound, results[margin])


def _last_good(room: Callable[[float], float], good: float, guess: float) -> tuple[float, float]:
    """Bracket the point at which a falling function turns negative. It is not negative at `good`."""
    from scipy.optimize import brentq

    bracket = [good, math.inf]

    def probe(point: float) -> float:
        value = float(room(point))
        bracket[value < 0] = min(bracket[1], point) if value < 0 else max(bracket[0], point)
        # Zero counts as good, and the search goes on past a flat stretch.
        return float(np.clip(value, -1e150, 1e150)) or 1e-150

    for _ in range(20):
        if probe(guess) < 0:
            brentq(probe, *bracket, xtol=1e-12 * guess, rtol=PRECISION, maxiter=200, disp=False)
            return bracket[0], bracket[1]
        guess *= 8
    return math.inf, math.inf
