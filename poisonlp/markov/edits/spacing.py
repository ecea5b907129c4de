"""Which of several interchangeable rows to edit.

They are spaced evenly through the log. Edits that sat together would be easy to see, and a learner that used
only a part of the log could miss them all.
"""

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.segments import Segments

_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Spacing:
    """Of the `rows` in each group, `chosen` are to be picked.

    They arrive in the log's order, in any batches.
    """

    def __init__(self, rows: Floats, chosen: Floats) -> None:
        self.rows = np.maximum(rows, 1).astype(np.int64)
        self.chosen = chosen.astype(np.int64)
        self.seen = np.zeros(len(rows), np.int64)
        # Each group starts at its own phase, or the groups with one edit would all put it in the same place.
        self.phase = ((0.5 + np.arange(len(rows)) * _GOLDEN_RATIO) % 1 * self.rows).astype(np.int64)

    def pick(self, groups: Ints) -> tuple[Ints, Ints]:
        """The positions in this batch that are picked, and how many of its group were picked before each."""
        # Narrow integers get a radix sort.
        order = groups.astype(np.min_scalar_type(len(self.rows))).argsort(kind="stable")
        groups = groups[order]
        runs = Segments.of_equal(groups)
        progress = (self.seen[groups] + runs.position) * self.chosen[groups] + self.phase[groups]
        turns, remainder = np.divmod(progress, self.rows[groups])
        picked = remainder + self.chosen[groups] >= self.rows[groups]
        self.seen[groups[runs.first]] += runs.lengths
        return order[picked], turns[picked]
