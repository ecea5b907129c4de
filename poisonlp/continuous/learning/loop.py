"""The one loop behind every game, learner and adversary. It runs as written, or compiled."""

from typing import Any, NamedTuple

from poisonlp.arrays import Floats, Ints


class State(NamedTuple):
    x: Floats  # (size,) the unperturbed iterate
    played: Floats  # (size,)
    z: Floats  # (size,) this round's directions
    feedback: Floats  # (size,) the owner's observed utility
    utilities: Floats  # (players,)
    baseline: Floats  # (players,)
    owner: Ints  # (size,)


def play_rounds(
    payoffs: Any,
    learner: Any,
    adversary: Any,
    state: State,
    first: int,
    directions: Floats,
    noise: Floats,
    spent: float,
) -> float:
    """Play one round per row of `directions`, and return the budget spent so far. `noise` may be empty."""
    x, played, z, feedback, utilities, baseline, owner = state
    for row in range(len(directions)):
        t = first + row
        for j in range(len(z)):
            z[j] = directions[row, j]
        learner.play(t, x, z, played)
        payoffs.observe(played, utilities)
        spent += adversary.corrupt(t, payoffs, played, spent, utilities)
        if len(noise):
            for k in range(len(utilities)):
                utilities[k] += noise[row, k]
        if len(utilities) == len(x):
            for j in range(len(x)):
                feedback[j] = utilities[j] - baseline[j]
        else:
            for j in range(len(x)):
                feedback[j] = utilities[owner[j]] - baseline[owner[j]]
        learner.update(t, x, z, feedback)
    return spent
