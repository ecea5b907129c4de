"""One program, on the choices of an attack that is already known."""

import numpy as np

from poisonlp.markov.program.branches import active_at, in_question
from poisonlp.markov.search.findings import Attack
from poisonlp.markov.search.scope import Choice
from poisonlp.markov.search.search import Search


def solve_near(search: Search, attack: Attack) -> None:
    """Solve the one LP that keeps this attack's choices. The attack may be a neighbouring problem's."""
    sub = search.scope.sub
    means = np.clip(attack.means, sub.floor, sub.ceiling)
    branches = active_at(sub, in_question(sub, search.objective.at_margin), means)
    champions = attack.champions if sub.requirements.open_choices.size else None
    search.solve(Choice(branches, champions, None if sub.requirements.adverse.all() else means))
