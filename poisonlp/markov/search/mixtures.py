"""The search for a mixed target. What closed forms do for a pure one takes an L1 program here."""

from dataclasses import replace

from poisonlp.markov.program.costs import L1
from poisonlp.markov.program.spread_costs import L2, LInfinity
from poisonlp.markov.search.search import Search
from poisonlp.markov.search.strategy import optimise

# This share of the gap is spent on room for the L1 program, which would otherwise have no interior.
_ROOM = 0.01


def optimise_mixture(search: Search) -> None:
    cost = search.objective
    if isinstance(cost, L2) and not search.problem.model.bounded:
        _start(search)
    optimise(search)
    if isinstance(cost, LInfinity) and not (search.any_will_do or search.watch.expired):
        _edit_little(search, cost)


def _start(search: Search) -> None:
    """Any attack limits the moves worth making. Without a limit, quadratic solvers lose their digits."""
    first = Search(L1(search.sub), search.watch)
    first.any_will_do = True
    optimise(first)
    if (attack := first.findings.attack) is not None:
        search.offer(attack.means)


def _edit_little(search: Search, cost: LInfinity) -> None:
    """Many attacks share the least L∞ cost, and a solver's own may edit every cell."""
    if (attack := search.findings.attack) is None:
        return
    least = Search(L1(cost.latitude(attack.means, attack.value * (1 + _ROOM * search.gap))), search.watch)
    least.solve_near(attack)
    if (found := least.findings.attack) is not None:
        search.findings.attack = replace(found, value=cost.value(found.means), prices=attack.prices)
