"""An attack's means as poisoned rewards."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.markov.edits.attacker import Attacker
from poisonlp.markov.edits.spread import ROUNDING, Even, Fewest, Needs, Spread
from poisonlp.markov.model.statistics import Samples

SPREADS: dict[str, type[Spread]] = {"fewest": Fewest, "even": Even}


def poisoned_parts(attacker: Attacker, means: Floats) -> Iterator[tuple[Samples, Floats]]:
    """Each part of the samples, with its poisoned rewards. `means` are by entry of the statistics."""

    def plan(payee: int) -> Spread:
        return SPREADS[attacker.edits](Needs(attacker, payee, means[:, payee]))

    with ThreadPoolExecutor() as pool:
        spreads = list(pool.map(plan, attacker.goal.payees))
        for part in attacker.parts():
            rewards = part.rewards.copy(order="F")
            for done in [pool.submit(spread.apply, part, rewards) for spread in spreads]:
                done.result()
            if len(spreads) < rewards.shape[1]:
                edited = rewards[:, 0] != part.rewards[:, 0]
                rewards[edited, 1] = 0 - rewards[edited, 0]
            yield part, rewards


def count_edits(attacker: Attacker, means: Floats) -> int:
    """How many logged rewards change. Without samples, a cell is N equal rows."""
    goal = attacker.goal
    if goal.model.statistics.samples is not None:
        return sum(int(np.count_nonzero(new != old.rewards)) for old, new in poisoned_parts(attacker, means))
    edits = 0
    for payee in goal.payees:
        needs = Needs(attacker, payee, means[:, payee])
        rows = needs.counts
        if attacker.edits == "fewest":
            rooms = np.maximum(needs.rooms(np.arange(len(needs)), needs.before), needs.totals / needs.counts)
            rows = np.maximum(np.ceil(needs.totals * (1 - ROUNDING) / rooms), 1)
        edits += int(rows.sum())
    return edits * goal.model.reward_columns // len(goal.payees)
