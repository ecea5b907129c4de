"""Each concept is one function from a goal, and a player's reward, to requirements."""

from poisonlp.markov.goal.dominance import dominance
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.goal.requirements import Requirements


def requirements_of(goal: Goal, payee: int) -> Requirements:
    return dominance(goal, payee)
