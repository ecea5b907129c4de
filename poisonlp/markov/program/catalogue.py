"""The costs, by name."""

from poisonlp.markov.program.costs import L1, Cost
from poisonlp.markov.program.spread_costs import L2, LInfinity
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.options.solving import Options

COSTS: dict[str, type[Cost]] = {"l1": L1, "l2": L2, "linf": LInfinity}


def cost_kind(options: Options) -> type[Cost]:
    return COSTS[options["cost"]]


def cost_of(sub: Subproblem) -> Cost:
    return cost_kind(sub.problem.options)(sub)
