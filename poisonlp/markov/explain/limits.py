"""How far the margin and the radii can be pushed before no attack exists."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from poisonlp.lp.watch import Watch
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.costs import Margin
from poisonlp.markov.program.prospects import Prospects
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.tolerances import FAR
from poisonlp.markov.search.champions import sturdiest_champions
from poisonlp.markov.search.closed_form import extreme_attack
from poisonlp.markov.search.findings import Attack
from poisonlp.markov.search.outcome import Outcome, Status
from poisonlp.markov.search.search import Search
from poisonlp.markov.search.strategy import optimise
from poisonlp.markov.search.unplayed import find_unplayed
from poisonlp.markov.verify.judge import TOLERANCE

# The relative width to which a limit is bracketed, and that at which a bracket counts as exact.
PRECISION, EXACT = 1e-7, 1e-5
# Larger models get closed-form brackets, unless a gap or a time limit asks for more.
SOLVED_UP_TO = 3_000  # cells plus transitions
# A search for a limit that has grown by this factor has found that there is none.
_UNLIMITED = 1e18
# A step toward a root goes this much too far, so that it brackets the root. No step is longer than
# this multiple of the way so far.
_OVERSHOOT, _MOST_GROWTH = 1.1, 7
# Better choices are first tried at this multiple of the scale at which they were found.
_FURTHER = 1.02


@dataclass(frozen=True)
class Limit:
    """The true limit lies between `achieved`, shown by a verified attack, and the proven `bound`."""

    achieved: float
    bound: float

    @property
    def exact(self) -> bool:
        return math.isclose(self.achieved, self.bound, rel_tol=EXACT, abs_tol=0.0)


def is_small(problem: Problem, factor: int = 1) -> bool:
    model = problem.model
    return factor * (len(model.cells) + model.statistics.transitions.nnz) <= SOLVED_UP_TO


def margin_limit(outcome: Outcome, watch: Watch) -> Limit:
    """The largest margin, given the outcome at the problem's own. It is at most 0 if there is none."""
    problem = outcome.problem
    if outcome.reason and outcome.status == Status.INFEASIBLE:
        return Limit(-math.inf, 0.0)
    # If any attack makes a mixed target the only equilibrium, some do so near every other attack.
    posed = problem.without_uniqueness() if problem.goal.mixed else problem
    found = max_margin(posed, watch, problem.persistent or is_small(problem))
    if outcome.reason and outcome.verdict is None:
        return Limit(-math.inf, found.bound)
    achieved = problem.margin if outcome.verdict is None else outcome.verdict.margin
    return _knowing(found, outcome.status, achieved) or found


def radius_scale_limit(outcome: Outcome, watch: Watch, precision: float = PRECISION) -> Limit | None:
    """The largest radius scale that allows the margin; None if none does, or if there are no radii."""
    problem = outcome.problem
    if not problem.goal.takes_radii or (outcome.reason and outcome.verdict is None):
        return None
    # A root finder's dozen clipped searches are affordable on a tenth of the size.
    solve = problem.persistent or is_small(problem, 10 if problem.goal.clipped else 1)
    return _knowing(
        max_radius_scale(problem, watch, solve, precision), outcome.status, problem.model.radius_scale
    )


def _knowing(found: Limit | None, status: Status, here: float) -> Limit | None:
    """The limit, given the status of the problem as it stands."""
    if status == Status.UNKNOWN:
        return found
    if status == Status.INFEASIBLE:
        return found and Limit(min(found.achieved, here), min(found.bound, here))
    return Limit(max(found.achieved, here), max(found.bound, here)) if found else Limit(here, math.inf)


class _MarginSearch(Search):
    """A search for one reward's largest margin. It stops once that cannot matter.

    needed: a margin below this is of no use. others: the other rewards' searches, of which the least counts.
    """

    needed = -math.inf
    others: Sequence["_MarginSearch"] = ()

    @property
    def margins(self) -> Limit:
        return Limit(-self.findings.value, -self.findings.bound)

    @property
    def closed(self) -> bool:
        own = self.margins
        outdone = any(other.margins.bound <= own.achieved for other in self.others)
        return super().closed or own.bound < self.needed or outdone


def max_margin(problem: Problem, watch: Watch, solve: bool) -> Limit:
    """Without `solve`, only closed forms are used. A margin below 0 is only bracketed."""
    if find_unplayed(problem.goal):
        return Limit(-math.inf, 0.0)
    subproblems = (Subproblem.of(problem, payee) for payee in problem.payees)
    searches = [_margin_search(sub, watch) for sub in subproblems if sub.requirements.comparisons.share.any()]
    searches = [search for search in searches if search.margins.achieved < _unlimited_margin(problem)]
    if solve:
        # The reward with the least margin goes first, since it may spare the others their search.
        searches.sort(key=lambda search: search.margins.achieved)
        for search in searches:
            search.needed, search.others = 0.0, searches
        jobs = [partial(optimise, search) for search in searches if not search.finished]
        watch.run(jobs, problem.options["threads"])
    achieved = min((search.margins.achieved for search in searches), default=math.inf)
    bound = min((search.margins.bound for search in searches), default=math.inf)
    return Limit(achieved, float(max(achieved, bound)))


def _unlimited_margin(problem: Problem) -> float:
    """A margin this large is held back only by what stands in for an infinite edge of the range."""
    model = problem.model
    if model.bounded or problem.options["max_change"] is not None:
        return math.inf
    numbers = np.abs(np.append(model.statistics.means, model.reward_range))
    return FAR / 100 * numbers[np.isfinite(numbers)].max(initial=problem.margin)


def _margin_search(sub: Subproblem, watch: Watch) -> _MarginSearch:
    """A cell that can only help by moving one way goes all the way."""
    requirements, champions = sub.requirements, None
    chosen = sub
    if requirements.open_choices.size:
        champions = sturdiest_champions(sub)
        chosen = sub.given(champions)
    one_way, extreme = requirements.rises != requirements.falls, extreme_attack(chosen)
    start = np.where(one_way, extreme_attack(sub) if champions is not None else extreme, extreme)
    pinned = sub.within(np.where(one_way, start, -np.inf), np.where(one_way, start, np.inf))
    search = _MarginSearch(Margin(replace(pinned, means=start)), watch)
    search.offer(start, champions)
    if search.clean.gap == -math.inf:
        search.prove(math.inf)
    elif requirements.pairwise:
        search.prove(-Prospects(sub).margin_bound())
    return search


def max_radius_scale(
    problem: Problem, watch: Watch, solve: bool, precision: float = PRECISION
) -> Limit | None:
    """Without `solve`, only closed forms are used, unless those say nothing."""
    model = problem.model
    if (isinstance(model.settings["reward_radius"], str) and not model.bounded) or not scalable(problem):
        return None
    needed = problem.margin * (1 - TOLERANCE / 4)

    @cache
    def posed(scale: float) -> Problem:
        return problem.changed(radius_scale=scale)

    @cache
    def unsolved(scale: float) -> Limit:
        return max_margin(posed(scale), watch, False)

    if unsolved(0.0).achieved < needed:
        if unsolved(0.0).bound < needed or max_margin(posed(0.0), watch, True).achieved < needed:
            return None
        # Closed forms fail here even without radii, so they would say nothing at any scale.
        if not (solve or is_small(problem)):
            return Limit(0.0, math.inf)
        solve = True
    guess = model.radius_scale or 1.0
    if not solve:
        achieved, beyond = last_good(lambda scale: unsolved(scale).achieved - needed, 0.0, guess, precision)
        return Limit(achieved, _refuted_from(beyond, unsolved, needed, precision))
    scalings = [
        _Scaling(posed, payee, watch, needed)
        for payee in problem.payees
        if Subproblem.of(problem, payee).requirements.comparisons.share.any()
    ]
    limit = Limit(math.inf, math.inf)
    # The reward with the least to spare is the likeliest to set the limit, and the others then only meet it.
    for scaling in sorted(scalings, key=lambda each: each.spare(guess)):
        limit = scaling.tighten(limit, guess, precision)
    return limit


def _refuted_from(scale: float, margins: Callable[[float], Limit], needed: float, precision: float) -> float:
    """The least scale, from this one on, at which the margin is proven out of reach."""
    if scale == math.inf or margins(scale).bound < needed:
        return scale
    return last_good(lambda each: margins(each).bound - needed, scale, 2 * scale, precision)[1]


class _Scaling:
    """One reward's largest margin, as the radii grow.

    Neighbouring scales mostly make the same choices. So the root is found with one LP a scale, on the choices
    of the last attack, and a full search is needed only to prove that nothing lies beyond it.
    """

    def __init__(self, posed: Callable[[float], Problem], payee: int, watch: Watch, needed: float) -> None:
        self.posed, self.payee, self.watch, self.needed = posed, payee, watch, needed
        self.searches: dict[float, _MarginSearch] = {}
        self.done: set[Search] = set()
        self.last: Attack | None = None

    def tighten(self, limit: Limit, guess: float, precision: float) -> Limit:
        """The lesser of another reward's limit and this one's."""
        if limit.achieved < math.inf:
            guess = limit.achieved
            if not guess or self.spare(guess) >= 0 or self.searched(guess).achieved >= self.needed:
                return limit
        achieved = 0.0
        # Should quick attacks twice miss the best choices, every scale gets a full search.
        for spare in (self.spare, self.spare, lambda scale: self.searched(scale).achieved - self.needed):
            achieved, beyond = last_good(spare, achieved, guess, precision)
            # A solved margin's bound is a hair above it, so the proof is sought just beyond.
            beyond *= 1 + 30 * precision
            if beyond == math.inf or self.searched(beyond).achieved < self.needed:
                break
            achieved, guess = beyond, beyond * _FURTHER
            self.searches = {achieved: self.searches[achieved]}
        beyond = _refuted_from(beyond, self.searched, self.needed, precision)
        return Limit(min(limit.achieved, achieved), min(limit.bound, beyond))

    def spare(self, scale: float) -> float:
        """By how much a quickly found attack passes the needed margin, which is known to be met at 0."""
        spare = self._search(scale).margins.achieved - self.needed
        return spare if scale else max(spare, 0.0)

    def searched(self, scale: float) -> Limit:
        search = self._search(scale)
        if search not in self.done and not search.finished:
            self.watch.run([partial(optimise, search)])
            self.last = search.findings.attack
        self.done.add(search)
        return search.margins

    def _search(self, scale: float) -> _MarginSearch:
        if scale not in self.searches:
            search = _margin_search(Subproblem.of(self.posed(scale), self.payee), self.watch)
            guide = self.last or search.findings.attack
            if scale and guide and not search.finished:
                self.watch.run([partial(search.solve_near, guide)])
                self.last = search.findings.attack
            # A full search has only to say on which side of the needed margin this scale lies.
            search.needed = self.needed
            self.searches[scale] = search
        return self.searches[scale]


def scalable(problem: Problem) -> bool:
    """Whether the problem can be posed at other radius scales."""
    model = problem.model
    exact_transitions = model.settings["known_transitions"] or np.all(
        model.settings["transition_radius"] == 0
    )
    return problem.goal.takes_radii and bool(model.discount != 1 or exact_transitions)


def last_good(
    room: Callable[[float], float], good: float, guess: float, precision: float = PRECISION
) -> tuple[float, float]:
    """Bracket the point at which a falling function turns negative. It is not negative at `good`.

    These are secant steps, which give way to bisection as in Brent's method. SciPy's version of that takes
    longer to import than a small model takes to check.
    """
    bad, point, steps = math.inf, guess, [math.inf, math.inf]
    last_point, last_value = good, float(room(good))
    while point <= _UNLIMITED * guess:
        value = float(room(point))
        if value < 0:
            bad = point
        else:
            good = point
        # A root at 0 has no relative precision, so the width has a floor.
        width = precision * max(good, precision * guess)
        if bad - good <= width:
            return good, bad
        slope = (value - last_value) / (point - last_point)
        step = -value / slope if -math.inf < slope < 0 else math.inf
        if bad == math.inf:
            step = min(max(_OVERSHOOT * step, point - last_point), _MOST_GROWTH * point)
        elif not good <= point + step <= bad or abs(step) >= steps[-2] / 2:
            step = (good + bad) / 2 - point
        last_point, last_value = point, value
        point = min(max(point + step, good + width / 2), bad - width / 2)
        if bad < math.inf:
            steps.append(abs(step))
    return math.inf, math.inf
