"""One program, on the choices of an attack that is already known."""

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.markov.program.branches import active_at, in_question
from poisonlp.markov.search.findings import Attack
from poisonlp.markov.search.scope import Choice
from poisonlp.markov.search.search import Search


def solve_near(search: Search, attack: Attack) -> None:
    """Solve the one LP that keeps this attack's choices. The attack may be a neighbouring problem's."""
    search.solve(choice_at(search, attack.means, attack.champions))


def choice_at(search: Search, means: Floats, champions: Bools) -> Choice:
    sub = search.scope.sub
    means = np.clip(means, sub.floor, sub.ceiling)
    branches = active_at(sub, in_question(sub, search.objective.at_margin), means)
    has_champions = sub.requirements.open_choices.size
    adverse = sub.requirements.adverse.all()
    return Choice(branches, champions if has_champions else None, None if adverse else means)
