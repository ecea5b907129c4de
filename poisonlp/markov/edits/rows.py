"""An attack's means as poisoned rewards."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.markov.edits.attacker import Attacker
from poisonlp.markov.edits.ladder import Ladder
from poisonlp.markov.edits.spread import Even, Fewest, Needs, Spread, Swapped
from poisonlp.markov.edits.swaps import Swapper, Swaps
from poisonlp.markov.model.statistics import Samples
from poisonlp.segments import sums_by

SPREADS: dict[str, type[Spread]] = {"fewest": Fewest, "even": Even}


def poisoned_parts(attacker: Attacker, means: Floats) -> Iterator[tuple[Samples, Floats]]:
    """Each part of the samples, with its poisoned rewards. `means` are by entry of the statistics."""

    def plan(payee: int) -> Spread:
        needs = Needs(attacker, payee, means[:, payee])
        swaps = _swaps(needs)
        return SPREADS[attacker.edits](needs) if swaps is None else Swapped(needs, swaps)

    with ThreadPoolExecutor() as pool:
        spreads = list(pool.map(plan, attacker.goal.payees))
        for part in attacker.parts():
            rewards = part.rewards.copy(order="F")
            jobs = [pool.submit(spread.apply, part, rewards) for spread in spreads]
            for job in jobs:
                job.result()
            if len(spreads) < rewards.shape[1]:
                # A zero-sum game's second reward mirrors the first.
                edited = rewards[:, 0] != part.rewards[:, 0]
                rewards[edited, 1] = 0 - rewards[edited, 0]
            yield part, rewards


def _swaps(needs: Needs) -> Swaps | None:
    """Only unevenly spaced values need them."""
    attacker, payee, model = needs.attacker, needs.payee, needs.attacker.goal.model
    if attacker.values is None or attacker.values[payee].evenly_spaced:
        return None
    ladders = {way: Ladder.of(attacker, payee, way) for way in (1, -1)}
    cells = model.dynamics.cell_of_entry[needs.entries]
    totals = sums_by(cells, needs.signs * needs.totals, len(model.cells))
    return Swapper(attacker, payee, attacker.values[payee], ladders).swaps(totals)


def edits_by_cell(attacker: Attacker, payee: int, means: Floats) -> Floats:
    """The fewest rewards that give these means, which are by cell."""
    model = attacker.goal.model
    cells, statistics = model.dynamics.cell_of_entry, model.statistics
    needs = Needs(attacker, payee, np.where(statistics.visited, means[cells], statistics.means[:, payee]))
    return sums_by(cells[needs.entries], _edits(needs), len(means))


def _edits(needs: Needs) -> Floats:
    """By slot."""
    attacker = needs.attacker
    if (swaps := _swaps(needs)) is not None:
        cells = attacker.goal.model.dynamics.cell_of_entry[needs.entries]
        return sums_by(cells.searchsorted(swaps.cell), swaps.copies, len(needs))
    if attacker.goal.model.statistics.samples is not None:
        spread, edits = SPREADS[attacker.edits](needs), np.zeros(len(needs))
        for part in attacker.parts():
            for _, slots, rewards in needs.movable(part):
                edits += np.bincount(slots[spread.moves(slots, rewards) != 0], minlength=len(needs))
        return edits
    # Without samples, a cell is N equal rows.
    if attacker.edits == "even":
        return needs.counts.astype(float)
    rooms = np.maximum(needs.rooms(np.arange(len(needs)), needs.before), needs.totals / needs.counts)
    return np.maximum(np.ceil((needs.totals - needs.rounding) / rooms), 1)


def count_edits(attacker: Attacker, means: Floats) -> int:
    """How many logged rewards change. `means` are by entry of the statistics."""
    goal = attacker.goal
    if goal.model.statistics.samples is not None:
        return sum(int(np.count_nonzero(new != old.rewards)) for old, new in poisoned_parts(attacker, means))
    edits = sum(int(_edits(Needs(attacker, payee, means[:, payee])).sum()) for payee in goal.payees)
    return edits * goal.model.reward_columns // len(goal.payees)
