"""Ways to choose a champion at each node, where several actions are allowed."""

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.valuation import Valued
from poisonlp.markov.search.bounds import costs_by_choice
from poisonlp.markov.search.closed_form import Gaps
from poisonlp.markov.search.discrete_columns import columns_of


def futures_of_all(sub: Subproblem, means: Floats, champions: Bools) -> Valued:
    """The values under these champions, and the futures of every candidate's cells."""
    chosen = sub.requiring(sub.requirements.given(champions))
    valued = sub.valuation.start()._replace(
        values=chosen.valuation.evaluate(chosen.signed_rewards(means)).values
    )
    for step in range(sub.problem.model.horizon):
        sub.valuation.look_ahead(step, valued)
    return valued


def cheapest_champions(sub: Subproblem, means: Floats, champions: Bools) -> Bools:
    """Those whose own columns cost least, if later values stay as they are. A tie keeps the given one."""
    gaps = Gaps(sub)(slice(None), futures_of_all(sub, means, champions))
    costs = sum(costs_by_choice(sub, each, each.least_costs(gaps[each.rows]))[0] for each in columns_of(sub))
    return sub.problem.goal.champions_by(np.where(champions, np.nextafter(-costs, np.inf), -costs), sub.payee)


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
