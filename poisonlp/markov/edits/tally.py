"""Counting equal rewards together, so that memory follows the distinct ones and not the rows."""

from collections.abc import Iterable

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.segments import Segments

Tally = tuple[Ints, Floats, Floats]
"""Cells, values, and how many rewards have each pair; sorted."""


def tally(parts: Iterable[tuple[Ints, Floats, Floats | None]]) -> Tally:
    """Each part holds cells, values, and their copies if not one."""
    tallies: list[Tally] = [(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))]
    for cells, values, copies in parts:
        tallies.append(_counted(cells, values) if copies is None else merged(cells, values, copies))
        # Merging only once the new tallies are as long as the old one keeps the work near linear.
        if len(tallies[-1][0]) * len(tallies) > len(tallies[0][0]):
            tallies = [_joined(tallies)]
    return _joined(tallies)


def _joined(tallies: list[Tally]) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    return merged(*map(np.concatenate, zip(*tallies, strict=True)))


def merged(cells: Ints, values: Floats, amounts: Floats) -> Tally:
    """The amounts of equal pairs are summed. Each may be a row of several."""
    order = values.argsort()
    # Narrow integers get a radix sort.
    order = order[cells[order].astype(np.min_scalar_type(cells.max(initial=0))).argsort(kind="stable")]
    cells, values = cells[order], values[order]
    equal = Segments.of_equal(cells, values)
    return cells[equal.first], values[equal.first], equal.sum(amounts[order])


def _counted(cells: Ints, values: Floats) -> Tally:
    """A few whole numbers are counted in a table, which is many times faster than sorting them."""
    if len(values) and np.isfinite(ends := (values.min(), values.max())).all():
        least, width = ends[0], ends[1] - ends[0] + 1
        if width * (cells.max() + 1) <= len(values) and (values == np.rint(values)).all():
            table = np.bincount(cells * int(width) + (values - least).astype(np.int64))
            cells, steps = np.divmod(table.nonzero()[0], int(width))
            return cells, least + steps, table[table > 0].astype(float)
    return merged(cells, values, np.ones(len(cells)))
