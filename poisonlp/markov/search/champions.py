"""Ways to choose a champion at each node, where several actions are allowed."""

from dataclasses import replace

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.goal.requirements import ALWAYS
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.valuation import Valued
from poisonlp.markov.search.bounds import costs_by_choice
from poisonlp.markov.search.closed_form import Gaps
from poisonlp.markov.search.discrete_columns import columns_of
from poisonlp.segments import sums_by

# A shortfall that no edit can make up counts this many times. Among free candidates, the higher wins.
_UNREACHABLE, _TIE_BREAK = 100.0, 1e-6
# A price below this share of the greatest is 0.
_NO_DEMAND = 1e-4


def futures_of_all(sub: Subproblem, means: Floats, chosen: Subproblem) -> Valued:
    """The values as `chosen` defines them, and the futures of every candidate's cells."""
    valued = sub.valuation.start()._replace(
        values=chosen.valuation.evaluate(chosen.signed_rewards(means)).values
    )
    for step in range(sub.problem.model.horizon):
        sub.valuation.look_ahead(step, valued)
    return valued


def cheapest_champions(sub: Subproblem, means: Floats, champions: Bools) -> Bools:
    """A tie keeps the given one."""
    costs = candidate_costs(sub, means, champions)
    return sub.problem.goal.champions_by(np.where(champions, np.nextafter(-costs, np.inf), -costs), sub.payee)


def promising_challengers(sub: Subproblem, means: Floats, champions: Bools, bound_prices: Floats) -> Ints:
    """The other candidates, best first. Only a champion whose value is in demand can be worth replacing."""
    definitions, menus = sub.requirements.definitions, sub.problem.model.cells.menus
    held = (definitions.choice != ALWAYS) & champions[definitions.choice]
    prices = np.maximum(bound_prices.ravel()[definitions.reads.indices[held]], 0)
    demand = menus.spread(sums_by(menus.owner[definitions.choice[held]], prices, len(menus)))
    costs = candidate_costs(sub, means, champions)
    others = sub.requirements.open_choices[~champions[sub.requirements.open_choices]]
    others = others[(demand[others] > _NO_DEMAND * demand.max()) & (costs[others] < np.inf)]
    regrets = costs[others] - menus.spread(menus.min(np.where(champions, costs, np.inf)))[others]
    return others[(regrets / demand[others]).argsort(kind="stable")]


def candidate_costs(sub: Subproblem, means: Floats, champions: Bools) -> Floats:
    """By choice: what it would cost to secure the value that these means do, and to beat the rivals."""
    valued = futures_of_all(sub, means, sub.given(champions))
    definitions = sub.requirements.definitions
    rows = definitions.choice != ALWAYS
    bounds, choices = definitions.reads.indices[rows], definitions.choice[rows]
    cells, signs = bounds // sub.requirements.sides, sub.requirements.signs[bounds % sub.requirements.sides]
    # A candidate starts from its logged mean, unless it had to move the other way.
    before = signs * np.maximum(signs * sub.means[cells], signs * means[cells])
    needed = signs * (valued.values[definitions.defines[rows]] - valued.futures[bounds])
    shortfalls = signs * (sub.estimate(before, bounds) - needed)
    lifted = sub.means.copy()
    lifted[cells] = np.where(shortfalls > sub.tie, needed - sub.side_radii[bounds], before)
    reachable = np.clip(lifted, sub.floor, sub.ceiling)
    lifts = np.abs(lifted[cells] - before) + _UNREACHABLE * np.abs(lifted - reachable)[cells]
    costs = sums_by(choices, sub.prices[cells] * lifts + _TIE_BREAK * shortfalls, len(champions))
    gaps = Gaps(sub)(slice(None), valued)
    for columns in columns_of(sub if sub.domain else replace(sub, means=reachable)):
        costs += costs_by_choice(sub, columns, columns.least_costs(gaps[columns.rows]))[0]
    return costs


def sturdiest_champions(sub: Subproblem) -> Bools:
    """Those that could be made surest of, which suits the extreme attack."""
    model = sub.problem.model
    scores = np.full(len(sub.problem.goal.allowed.choices), np.inf)
    widths = (
        sub.radii[:, 1]
        - sub.radii[:, 0]
        + np.ptp(sub.ceiling - sub.floor + sub.margin) * model.transition_radii
    )
    for player in sub.problem.goal.choosers(sub.payee):
        reach = sub.ceiling if player == sub.payee else -sub.floor
        np.minimum.at(scores, model.cells.choices(player), reach - widths / 2)
    return sub.problem.goal.champions_by(scores, sub.payee)
