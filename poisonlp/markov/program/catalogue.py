"""The costs, by name."""

from poisonlp.markov.program.costs import L1, Cost
from poisonlp.markov.program.discrete_costs import Count, ValidL1
from poisonlp.markov.program.spread_costs import L2, LInfinity
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.options.solving import Options

COSTS: dict[str, type[Cost]] = {"l1": L1, "l2": L2, "linf": LInfinity, "count": Count}


def cost_kind(options: Options) -> type[Cost]:
    return COSTS[options["cost"]]


def cost_of(sub: Subproblem) -> Cost:
    kind = cost_kind(sub.problem.options)
    return ValidL1(sub) if kind is L1 and sub.domain is not None else kind(sub)
