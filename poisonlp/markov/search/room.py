"""Solutions that leave room for rounding.

Where the range binds, a rival can fall no further, so rounding its target breaks the comparison for good. The
solution for a wider margin has that much to spare.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from poisonlp.markov.program.catalogue import cost_of
from poisonlp.markov.search.rounding import Rounding
from poisonlp.markov.search.search import Search, Step

# The margin widens by these multiples of the distance between a typical cell's valid means.
_ROOMS = (0.25, 0.5, 1, 2, 4, 8)
_GAP = 1e-3


def roomier_roundings(search: Search, step: Step) -> Iterator[Rounding]:
    """Of the programs on the step's choices at ever wider margins, for as long as they are feasible."""
    sub, domain = search.sub, search.sub.domain
    if step.rounding is None or domain is None or domain.values is None:
        return
    spacing = domain.values.least_step / float(np.median(sub.counts[sub.counts > 0]))
    for room in _ROOMS:
        if search.finished:
            return
        problem = search.problem.with_margin(sub.margin + room * spacing)
        wider = Search(cost_of(replace(sub, problem=problem)), search.watch)
        means = wider.sketch(wider.scope.choice_at(step.rounding.anchor, step.champions), _GAP).means
        if means is None:
            return
        yield Rounding(step.rounding.sub, means)
