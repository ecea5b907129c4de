"""Solving a problem briefly, with the help of its neighbours' answers.

An audit's problems differ in one setting at a time. An attack on a harder one also meets an easier one, and
the choices that it makes are seldom far from the best. So a neighbour's attack, one relaxation for the bound,
and one LP on the best attack's choices replace most of a full search. Every attack still passes the judge.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial

from poisonlp.lp.watch import Watch
from poisonlp.markov.explain.limits import is_small
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.costs import Cost
from poisonlp.markov.result import Result
from poisonlp.markov.search.champions import cheapest_champions
from poisonlp.markov.search.outcome import open_searches, run_searches, solve_problem
from poisonlp.markov.search.scope import Choice
from poisonlp.markov.search.search import Branching, Search, Step, settle
from poisonlp.markov.search.strategy import optimise
from poisonlp.markov.search.unplayed import find_unplayed

# A brief search ends once its attack is proven this near the cheapest, or an LP gains less than this.
_CLOSE_ENOUGH, _WORTHWHILE = 0.01, 0.005
# Up to this many cells, a solve takes about a second at most.
_QUICK_CELLS = 5_000
# A tiny model, which is this fraction of a small one, gets the full search rather than a wider bracket.
_TINY_FRACTION, _TOO_WIDE = 30, 0.05
# Unless one program is the whole answer, the bound stays further off than this, and more digits are wasted.
_ROUGH_GAP = 2e-3


def is_tiny(problem: Problem) -> bool:
    return is_small(problem, _TINY_FRACTION)


def is_quick(problem: Problem) -> bool:
    return len(problem.model.cells) <= _QUICK_CELLS and not problem.persistent


class _InThisThread(Watch):
    def run(self, jobs: Sequence[Callable[[], None]], threads: int | None = None) -> None:
        for job in jobs:
            job()


def watch_for(problem: Problem) -> Watch:
    """A quick solve gets no threads: they would only take turns, and HiGHS sets itself up anew in each.

    It also ends too soon to hold Ctrl-C for long.
    """
    return _InThisThread() if is_quick(problem) else Watch.start(problem.options["time_limit"])


class _Brief(Search):
    """A search that counts as finished once it has an attack, and has solved its ration of programs."""

    def __init__(self, search: Search, ration: int) -> None:
        vars(self).update(vars(search))
        self.ration, self.solved = ration, 0

    @property
    def finished(self) -> bool:
        spent = self.solved >= self.ration or (self.solved > 0 and self.within(_CLOSE_ENOUGH))
        return super().finished or (spent and self.findings.attack is not None)

    def solve(self, choice: Choice, branch: Branching | None = None, gap: float | None = None) -> Step:
        self.solved += 1
        return super().solve(choice, branch, gap if self.scope.convex or branch else _ROUGH_GAP)


def solve_among(
    problem: Problem, harder: Result | None, programs: int | None, searches_champions: bool = True
) -> Result:
    """Solve from a harder problem's attack, with at most this many programs for each reward once it has one.

    With None, or if the problem has a gap or a time limit, the search is that of `solve`.
    Without `searches_champions`, the champions are only those that the attacks on the way suggest.
    """
    watch = watch_for(problem)
    if find_unplayed(problem.goal):
        return Result.of(solve_problem(problem, watch))
    searches = open_searches(problem, watch)
    pending = [search for search in searches if not search.closed]
    if any(search.findings.refuted for search in searches) or not _is_plain(problem):
        return Result.of(run_searches(problem, searches, pending, watch))
    if harder is not None and harder.cost is not None:
        for search in pending:
            _offer_trimmed(search, harder)
    if programs is None or problem.persistent:
        return Result.of(run_searches(problem, searches, pending, watch))
    brief = [_Brief(search, programs) for search in searches]
    jobs = [partial(_improve, search, brief, searches_champions) for search in brief if not search.finished]
    watch.run(jobs, problem.options["threads"])
    return Result.of(run_searches(problem, list(brief), [], watch))


def _is_plain(problem: Problem) -> bool:
    """Whether the programs' solutions are attacks as they stand, with nothing to round or to repair."""
    continuous = problem.options["cost"] != "count" and problem.attacker.values is None
    return continuous and problem.goal.allowed.probability is None


def _offer_trimmed(search: Search, neighbour: Result) -> None:
    """If trimming spoils the attack, it is offered as it is."""
    sub, model = search.sub, search.problem.model
    logged = model.dynamics.by_cell(neighbour.entry_means[:, sub.payee], model.unvisited_mean(sub.payee))
    means, champions = sub.gains(logged), None
    if sub.requirements.open_choices.size:
        attack = search.offer(means)
        if attack is None:
            return
        champions = attack.champions
    assert isinstance(search.objective, Cost)
    trimmed = settle(search.objective, sub.given(champions), means, search.objective.value(means))
    if not search.offer(trimmed, champions):
        search.offer(means)


def _improve(search: _Brief, all_rewards: Sequence[Search], searches_champions: bool) -> None:
    if any(each.findings.refuted for each in all_rewards):
        return
    sub = search.scope.sub
    has_champions = bool(sub.requirements.open_choices.size)
    if search.scope.convex or not sub.requirements.adverse.all() or search.findings.attack is None:
        optimise(search)
    elif not has_champions:
        _follow_clips(search)
    elif searches_champions:
        optimise(search)
    else:
        _follow_champions(search)
    if is_tiny(search.problem) and not search.within(_TOO_WIDE):
        search.ration = sys.maxsize
        optimise(search)


def _follow_clips(search: _Brief) -> None:
    """The full search goes on from the relaxation's solution, but the best attack is the better start."""
    search.prove_in_scope(search.solve(Choice(search.scope.branches)).bound)
    last = math.inf
    while not search.finished and (best := search.findings.attack) and best.value < last * (1 - _WORTHWHILE):
        last = best.value
        search.solve_near(best)


def _follow_champions(search: _Brief) -> None:
    """Solve on the best attack's champions, and then on those that are cheapest at the solution."""
    if attack := search.findings.attack:
        search.solve_near(attack)
    while not search.finished and (attack := search.findings.attack):
        champions = cheapest_champions(search.scope.sub, attack.means, attack.champions)
        if (champions == attack.champions).all():
            return
        search.solve(search.scope.choice_at(attack.means, champions))
