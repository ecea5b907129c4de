"""Attacks that need no solver, for pairwise comparisons whose champions are chosen."""

from collections.abc import Iterator

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.valuation import Valued
from poisonlp.markov.search.columns import Columns
from poisonlp.markov.search.discrete_columns import columns_of

# Under a discount, raising a target changes the future that it was raised for. This many passes follow that.
_DISCOUNTED_PASSES = 12
# The passes are given up once they raise ever more targets, beyond a few.
_FEW_TARGETS = 20


def extreme_attack(sub: Subproblem) -> Floats:
    """Every winner as high as it can go, and every other loser as low."""
    sub, requirements = sub.narrowed(), sub.requirements
    means = np.where(requirements.rises, sub.ceiling, sub.floor)
    if not sub.problem.goal.zero_sum or not requirements.pairwise:
        return means
    # A zero-sum target must both win and lose, so it sits between its rivals.
    least, most = np.full(len(means), -np.inf), np.full(len(means), np.inf)
    for columns in Columns.of(sub):
        level = columns.direction * columns.least_levels(np.zeros(len(columns.rivals.cell)))
        (least if columns.direction > 0 else most)[columns.targets.cell] = level
    between = requirements.rises & requirements.falls
    least = np.maximum(least, sub.floor)[between]
    most = np.minimum(most, sub.ceiling)[between]
    means[between] = np.clip((least + most) / 2, sub.floor[between], sub.ceiling[between])
    return means


class Gaps:
    """How far each winner's reward must beat its loser's, given the future."""

    def __init__(self, sub: Subproblem) -> None:
        self.margin, self.pairs = sub.margin, sub.requirements.pairs
        sharing = sub.problem.goal.shared_future and not sub.problem.model.one_shot
        self.shared = sub.requirements.shared_mass if sharing else None

    def __call__(self, rows: slice, valued: Valued) -> Floats:
        futures = valued.futures.take(self.pairs[rows])
        gaps = futures[:, 0] + futures[:, 1] + self.margin
        return gaps if self.shared is None else gaps - self.shared[rows] @ valued.values


def backward_pass(sub: Subproblem, anchor: Floats | None = None, pinned: Bools | None = None) -> Floats:
    """Solve each step's columns given the steps after it. The result may fail the margin.

    Pinned cells, by default those that values read, keep the anchor's mean as far as their rivals allow. If
    those means are optimal, so is the result. Without an anchor every column looks out for itself.
    """
    model, valuation = sub.problem.model, sub.valuation
    if anchor is None and (sub.problem.goal.zero_sum or model.discount is not None):
        anchor = sub.means
    if anchor is None:
        pinned = np.zeros(len(sub.means), bool)
    elif pinned is None:
        pinned = _read_twice(sub)
    # A rival falls only as far as it must, even where every other cell is pinned.
    pinned = pinned.copy()
    pinned[sub.requirements.comparisons.rival] = False
    means = sub.means.copy() if anchor is None else sub.valid(np.where(pinned, anchor, sub.means))
    families, gaps = columns_of(sub), Gaps(sub)

    def all_at_once(means: Floats) -> tuple[Floats, int]:
        """Every column, given the future of these means; and how many of the cells that it reads moved."""
        valued, solved = valuation.evaluate(sub.signed_rewards(means)), np.where(pinned, means, sub.means)
        _solve_columns(families, [gaps(columns.rows, valued) for columns in families], solved, pinned)
        return solved, int(np.count_nonzero((solved != means)[sub.requirements.played]))

    if model.discount is not None:
        fewest = len(means)
        for _ in range(_DISCOUNTED_PASSES):
            means, raised = all_at_once(means)
            if not raised or raised > 2 * fewest + _FEW_TARGETS:
                break
            fewest = min(fewest, raised)
        return means
    if pinned[sub.requirements.played].all():
        # A good anchor's future stands, and then no step need wait for the next.
        solved, raised = all_at_once(means)
        if not raised:
            return solved
    valued = valuation.start()
    for step, here in by_step(sub, families):
        valuation.look_ahead(step, valued)
        _solve_columns(here, [gaps(columns.rows, valued) for columns in here], means, pinned)
        back_up(sub, step, means, valued)
    return means


def back_up(sub: Subproblem, step: int, means: Floats, valued: Valued) -> None:
    """Fill in the step's values at these means."""
    read, sides = sub.valuation.stages[step].read, sub.valuation.sides
    sub.valuation.back_up(
        step, sub.requirements.signs[read % sides] * sub.estimate(means[read // sides], read), valued
    )


def _read_twice(sub: Subproblem) -> Bools:
    """The cells whose means matter beyond their own column."""
    pinned = sub.requirements.played.copy()
    if sub.problem.goal.zero_sum:
        pinned[sub.requirements.comparisons.target] = True
    return pinned


def by_step(sub: Subproblem, families: list[Columns]) -> Iterator[tuple[int, list[Columns]]]:
    """Last step first."""
    step_cells = sub.problem.model.cells.step_cells
    starts = [columns.targets.cell.searchsorted(step_cells).tolist() for columns in families]
    for step in reversed(range(len(step_cells) - 1)):
        runs = (
            (columns, start[step], start[step + 1]) for columns, start in zip(families, starts, strict=True)
        )
        yield step, [columns.between(first, last) for columns, first, last in runs if first < last]


def _solve_columns(families: list[Columns], gaps: list[Floats], means: Floats, pinned: Bools) -> None:
    """Set the targets, and then the rivals, in place."""
    for columns, gap in zip(families, gaps, strict=True):
        cells, direction = columns.targets.cell, columns.direction
        targets = columns.sufficient_targets(direction * means[cells], gap)
        held = pinned[cells]
        if not held.all():
            targets = np.where(held, targets, columns.cheapest_targets(gap))
        means[cells] = direction * targets
    for columns, gap in zip(families, gaps, strict=True):
        direction, cells = columns.direction, columns.rivals.cell
        means[cells] = direction * columns.settled_rivals(
            direction * means[columns.targets.cell], direction * means[cells], gap
        )
