"""Each concept is one function from a goal, and a player's reward, to requirements."""

from poisonlp.markov.goal.dominance import dominance
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.goal.indifference import indifference
from poisonlp.markov.goal.obedience import obedience
from poisonlp.markov.goal.requirements import Requirements


def requirements_of(goal: Goal, payee: int) -> Requirements:
    if not goal.mixed:
        return dominance(goal, payee)
    return indifference(goal) if goal.zero_sum else obedience(goal, payee)
