"""Solving a problem briefly, with the help of its neighbours' answers.

An audit's problems differ in one setting at a time. An attack on a harder one also meets an easier one, and
the choices that it makes are seldom far from the best. So a neighbour's attack, one relaxation for the bound,
and one LP on the best attack's choices replace most of a full search. Every attack still passes the judge.
"""

import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial

from poisonlp.arrays import Floats
from poisonlp.lp.watch import Watch
from poisonlp.markov.explain.limits import is_small
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.branches import OPEN, in_question
from poisonlp.markov.program.costs import Cost
from poisonlp.markov.result import Result
from poisonlp.markov.search.findings import Attack
from poisonlp.markov.search.neighbour import solve_near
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


class _InThisThread(Watch):
    def run(self, jobs: Sequence[Callable[[], None]], threads: int | None = None) -> None:
        for job in jobs:
            job()


def watch_for(problem: Problem) -> Watch:
    """A quick solve gets no threads: they would only take turns, and HiGHS sets itself up anew in each.

    It also ends too soon to hold Ctrl-C for long.
    """
    quick = len(problem.model.cells) <= _QUICK_CELLS and not problem.persistent
    if quick and threading.current_thread() is threading.main_thread():
        return _InThisThread()
    return Watch.start(problem.options["time_limit"])


class _Brief(Search):
    """A search that counts as finished once it has an attack, and has solved its ration of programs.

    convex: one program is the whole answer.
    """

    def __init__(self, search: Search, ration: int) -> None:
        vars(self).update(vars(search))
        self.ration, self.solved = ration, 0
        self.convex = False

    @property
    def finished(self) -> bool:
        spent = self.solved >= self.ration or (self.solved > 0 and self.within(_CLOSE_ENOUGH))
        return super().finished or (spent and self.findings.attack is not None)

    def solve(self, choice: Choice, branch: Branching | None = None, gap: float | None = None) -> Step:
        self.solved += 1
        return super().solve(choice, branch, gap if self.convex or branch else _ROUGH_GAP)


def solve_among(problem: Problem, neighbours: Sequence[Result], programs: int | None) -> Result:
    """Solve from the neighbours' attacks, with at most this many programs for each reward once it has one.

    With None, or if the problem has a gap or a time limit, the search is that of `solve`.
    """
    watch = watch_for(problem)
    if find_unplayed(problem.goal):
        return Result.of(solve_problem(problem, watch))
    searches = open_searches(problem, watch)
    if not any(search.findings.refuted for search in searches):
        for search in searches:
            _offer_attacks(search, [each for each in neighbours if each.cost is not None])
    if programs is None or problem.persistent or not _is_plain(problem):
        return Result.of(
            run_searches(problem, searches, [each for each in searches if not each.closed], watch)
        )
    brief = [_Brief(search, programs) for search in searches]
    if not any(search.findings.refuted for search in brief):
        jobs = [partial(_improve, search, brief) for search in brief if not search.finished]
        watch.run(jobs, problem.options["threads"])
    return Result.of(run_searches(problem, list(brief), [], watch))


def _is_plain(problem: Problem) -> bool:
    """Whether the programs' solutions are attacks as they stand, with nothing to round or to repair."""
    continuous = problem.options["cost"] != "count" and problem.attacker.values is None
    return continuous and problem.goal.allowed.probability is None


def _offer_attacks(search: Search, neighbours: Sequence[Result]) -> None:
    """Each attack as it is, and then trimmed to what this problem needs."""
    sub, model = search.sub, search.problem.model
    for neighbour in neighbours:
        if search.closed or not _is_plain(search.problem):
            return
        logged = model.dynamics.by_cell(neighbour.entry_means[:, sub.payee], model.unvisited_mean(sub.payee))
        _offer_trimmed(search, sub.gains(logged))


def _offer_trimmed(search: Search, means: Floats) -> None:
    attack = search.offer(means)
    if attack is not None and isinstance(search.objective, Cost):
        chosen = search.sub.given(attack.champions)
        search.offer(settle(search.objective, chosen, attack.means, attack.value), attack.champions)


def _improve(search: _Brief, all_rewards: Sequence[Search]) -> None:
    if any(each.findings.refuted for each in all_rewards):
        return
    sub = search.scope.sub
    has_champions = bool(sub.requirements.open_choices.size)
    relaxable = sub.requirements.adverse.all() or sub.valuation.balls.spare is None
    search.convex = relaxable and not has_champions and not (in_question(sub) == OPEN).any()
    if search.convex or has_champions or not sub.requirements.adverse.all():
        optimise(search)
    else:
        _follow_clips(search)
    if is_tiny(search.problem) and not search.within(_TOO_WIDE):
        search.ration = sys.maxsize
        optimise(search)


def _follow_clips(search: _Brief) -> None:
    """The full search goes on from the relaxation's solution, but the best attack is the better start."""
    if search.findings.attack is None:
        optimise(search)
        return
    search.prove_in_scope(search.solve(Choice(in_question(search.scope.sub))).bound)
    start: Attack | None = None
    while not search.finished and (best := search.findings.attack):
        if start is not None and best.value > start.value * (1 - _WORTHWHILE):
            return
        start = best
        solve_near(search, best)
