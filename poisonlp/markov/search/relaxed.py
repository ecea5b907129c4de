"""Other solutions to round, where the program's own leads to no attack, or to a very dear one.

Where the range binds, a rival can fall no further, so rounding its target breaks the comparison for good.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.markov.program.costs import L1
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.champions import cheapest_champions
from poisonlp.markov.search.rounding import Rounding, with_rivals_settled
from poisonlp.markov.search.search import Search

# The margin widens by these multiples of the distance between a typical cell's valid means.
_ROOMS = (0.25, 0.5, 1, 2, 4, 8)
# A dive fixes at most this many means.
_DEPTH = 16
# A share of the margin that is far above a solver's noise, and far below any rounding.
_HAIR = 1e-3
# Moves are repriced this often. A move counts as at least this share of one reward's room.
_REPRICINGS, _LEAST_MOVE = 2, 2e-3
# Programs are solved to this gap, which leaves moves of up to this share of the margin that belong at 0.
_GAP, _NOISE = 1e-6, 1e-5


class Relaxed(NamedTuple):
    """The cheapest means in L1 for `sub`, which takes any values."""

    sub: Subproblem
    means: Floats
    champions: Bools | None

    def rounding(self, search: Search) -> Rounding:
        return Rounding(search.sub.given(self.champions), self.means)

    def offer_to(self, search: Search) -> bool:
        """Whether the nearest valid means give an attack."""
        rounding = self.rounding(search)
        return search.offer(with_rivals_settled(rounding.sub, rounding.targets), self.champions) is not None


def _solved(search: Search, start: Relaxed) -> Relaxed | None:
    """On the choices that these means and champions make. None if that is infeasible."""
    relaxed = Search(L1(start.sub), search.watch)
    if relaxed.clean.holds:
        return Relaxed(start.sub, start.sub.means, relaxed.clean.champions)
    means = relaxed.sketch(relaxed.scope.choice_at(start.means, start.champions), _GAP).means
    if means is None:
        return None
    resting = start.sub.means
    return start._replace(means=np.where(np.abs(means - resting) < _NOISE * start.sub.margin, resting, means))


def sparser(search: Search, start: Relaxed) -> Iterator[Relaxed]:
    """Price each move by the edits that it takes. In L1, many slight moves cost what one whole edit does."""
    domain, latest = search.sub.domain, start
    assert domain is not None
    # With a hair more margin, the means still hold once their noise is gone.
    problem = search.problem.with_margin(search.sub.margin * (1 + _HAIR))
    for _ in range(_REPRICINGS):
        edits = domain.move_prices / domain.weights * np.abs(latest.means - domain.origin)
        weights = domain.weights * np.maximum(np.ceil(edits - _NOISE), 1) / np.maximum(edits, _LEAST_MOVE)
        repriced = latest._replace(sub=replace(start.sub, problem=problem, weights=weights))
        if search.finished or (found := _solved(search, repriced)) is None:
            return
        yield (latest := found)


def with_room(search: Search, start: Relaxed) -> Iterator[Relaxed]:
    """The solutions for ever wider margins, which have that much to spare, while there are any."""
    sub = search.sub
    assert sub.domain is not None and sub.domain.values is not None
    spacing = sub.domain.values.least_step / float(np.median(sub.counts[sub.counts > 0]))
    for room in _ROOMS:
        wider = replace(start.sub, problem=search.problem.with_margin(sub.margin + room * spacing))
        if search.finished or (found := _solved(search, start._replace(sub=wider))) is None:
            return
        yield found


def dive(search: Search, start: Relaxed) -> Iterator[Relaxed]:
    """Fix the mean that has the fewest rows, and so the longest way to a valid one, and solve again."""
    sub, latest = search.sub, start
    for _ in range(_DEPTH):
        invalid = np.abs(sub.valid(latest.means) - latest.means) > _HAIR * sub.margin
        cells = np.flatnonzero(invalid & sub.given(latest.champions).requirements.played)
        if search.finished or not cells.size:
            return
        starts = _with_mean_fixed(sub, latest, int(cells[sub.counts[cells].argmin()]))
        found = [each for each in (_solved(search, each) for each in starts) if each]
        if not found:
            return
        latest = min(found, key=lambda each: sub.prices @ np.abs(each.means - sub.means))
        yield latest


def _with_mean_fixed(sub: Subproblem, relaxed: Relaxed, cell: int) -> Iterator[Relaxed]:
    """At the next valid mean each way, with the champions as they were, and as that mean may suggest."""
    assert sub.domain is not None
    cells = np.arange(len(sub.means))
    for direction in (1, -1):
        valid = sub.domain.rounded(cells, relaxed.means, direction)
        means, resting, floor, ceiling = (
            np.where(cells == cell, valid, each)
            for each in (relaxed.means, relaxed.sub.means, relaxed.sub.floor, relaxed.sub.ceiling)
        )
        fixed = replace(relaxed.sub, means=resting, floor=floor, ceiling=ceiling)
        yield Relaxed(fixed, means, relaxed.champions)
        if relaxed.champions is not None and sub.requirements.open_choices.size:
            for guess in (means, resting):
                champions = cheapest_champions(fixed, guess, relaxed.champions)
                if (champions != relaxed.champions).any():
                    yield Relaxed(fixed, means, champions)
