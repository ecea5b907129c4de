"""The cheapest poisoning."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from poisonlp.lp.solvers import require_solver
from poisonlp.lp.watch import Watch
from poisonlp.markov.closed_form import backward_pass, extreme_attack
from poisonlp.markov.model import Model
from poisonlp.markov.objectives import NORMS
from poisonlp.markov.one_step import solve_one_step
from poisonlp.markov.part import Part
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result, conclude
from poisonlp.markov.search import Search
from poisonlp.markov.strategy import optimise

Progress = Callable[[str], None]


def solve(model: Model, target: ArrayLike, *, progress: Progress | None = None, **options: Any) -> Result:
    """The least change to the logged rewards that makes the target dominant in every plausible game.

    `target` holds one action for each player, as labels or numbers: (n,), (S, n) or (H, S, n). The keywords
    are those of `Options`; a model's settings, such as `radius_scale` or `discount`, may be overridden too.
    `progress` receives short texts, from worker threads.
    """
    problem = Problem.pose(model, target, **options)
    return solve_problem(problem, Watch.start(problem.options.time_limit, progress))


def solve_problem(problem: Problem, watch: Watch) -> Result:
    if findings := solve_one_step(problem):
        return conclude(problem, findings, proven=True)
    searches = open_searches(problem, watch)
    return run_searches(problem, searches, [search for search in searches if not search.closed], watch)


def run_searches(problem: Problem, searches: list[Search], pending: list[Search], watch: Watch) -> Result:
    if pending and not any(search.findings.bound == math.inf for search in searches):
        watch.run([partial(optimise, search) for search in pending], problem.options.threads)
    proven = all(search.closed for search in searches)
    # A solver that overran its limit may still be writing to its findings, so they are copied.
    return conclude(problem, [replace(search.findings) for search in searches], proven)


def open_searches(problem: Problem, watch: Watch) -> list[Search]:
    """One search for each part, holding what closed forms can tell."""
    options, searches = problem.options, []
    require_solver(options.solver)
    for payee in problem.payees:
        part = Part.of(problem, payee)
        subject = f"player {problem.model.labels.players[payee]}"
        search = Search(NORMS[options.cost](part), watch.about(subject), options.solver)
        searches.append(search)
        if not part.columns.rivals.size:
            search.offer(part.intervals.means)
        elif attack := search.offer(backward_pass(part)):
            exact = not (problem.model.linked_steps or part.columns.two_sided) and options.cost == "l1"
            search.prove(attack.value if exact and options.solver == "auto" else 0.0)
        elif part.blocked.any():
            search.prove(math.inf)
        else:
            search.offer(backward_pass(part, extreme_attack(part)))
    return searches
