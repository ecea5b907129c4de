"""The shared variables of a program: the changes in the values, and in the tops that bound them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.valuation import Valued
from poisonlp.segments import Segments

SIDE_NAMES = ("low", "high")

Labelled = tuple[str | np.ndarray, Ints]
"""A run of rows or columns: their kind, and the cell that each concerns."""


def side_kinds(kind: str, sides: Ints) -> np.ndarray:
    """The labels of a kind of row or column, on each of these sides."""
    return np.array([f"{kind}_{name}" for name in SIDE_NAMES], object)[sides % 2]


@dataclass(frozen=True, eq=False)
class Variables:
    """They are in order of step, which is a good order to eliminate them in.

    number, factor: by value, its variable (or -1) and that variable's sign in it.
    top, end: (steps, sides), the variable of the top after each step and of the end there, or -1. The end's
    never needs to leave 0, but it lets a hinge treat the end like any successor.
    top_heights: the tops at the reference. lower, upper: boxes that hold every attack, as proofs need.
    """

    number: Ints
    factor: Floats
    top: Ints
    end: Ints
    top_heights: Floats
    lower: Floats
    upper: Floats
    labels: Labelled

    @property
    def count(self) -> int:
        return len(self.lower)

    def changes(self, point: Floats) -> Floats:
        """By value: its change at this point of a program."""
        return self.factor * np.append(point[: self.count], 0)[self.number]

    @classmethod
    def of(cls, sub: Subproblem, unit: float, reference: Valued, merged: bool) -> Self:
        valuation, requirements, model = sub.valuation, sub.requirements, sub.problem.model
        sides, cells, defines = requirements.sides, model.cells, requirements.definitions.defines
        keys = defines // sides if merged else defines
        by_key = Segments.of_equal(keys)
        values = defines[by_key.first]

        uncertain = np.zeros((model.horizon, sides), bool)
        if valuation.balls.spare is not None:
            cell, side = np.divmod(valuation.bounds[valuation.balls.spare > 0], sides)
            uncertain[cells.step[cells.node[cell]], side] = requirements.adverse[side]
        tops = np.argwhere(uncertain)
        ends = np.argwhere(uncertain & model.dynamics.may_end[:, None])
        later = 0 if model.discount is not None else 1
        steps = np.concatenate([cells.step[values // sides], tops[:, 0] + later, ends[:, 0] + later])
        order = steps.argsort(kind="stable")
        place, first_end = order.argsort(), len(values) + len(tops)
        of_values, of_tops, of_ends = place[: len(values)], place[len(values) : first_end], place[first_end:]
        number, factor = np.full(valuation.size, -1), np.ones(valuation.size)
        number[defines] = by_key.spread(of_values)
        factor[defines[defines != by_key.spread(values)]] = -1
        top, end = np.full((2, *uncertain.shape), -1)
        top[*tops.T], end[*ends.T] = of_tops, of_ends

        least, most = _extreme_values(sub, reference)
        heights = np.zeros((3, *uncertain.shape))
        three = np.stack([reference.values, least, most])
        for step in set(tops[:, 0].tolist()):
            heights[:, step] = valuation.tops(step, three)
        boxes = [
            np.concatenate([(extreme - reference.values)[values], (height - heights[0])[*tops.T]]) / unit
            for extreme, height in ((least, heights[1]), (most, heights[2]))
        ]
        lower = np.append(np.minimum(boxes[0], 0) - 1, np.zeros(len(ends)))
        upper = np.append(np.maximum(boxes[1], 0) + 1, np.ones(len(ends)))

        kinds = np.concatenate(
            [side_kinds("value", values), side_kinds("top", tops[:, 1]), side_kinds("absorbed", ends[:, 1])]
        )
        about = np.append(
            cells.by_node.first[values // sides], np.take(cells.step_cells, steps[len(values) :])
        )
        return cls(
            number, factor, top, end, heights[0], lower[order], upper[order], (kinds[order], about[order])
        )


def _extreme_values(sub: Subproblem, reference: Valued) -> tuple[Floats, Floats]:
    """The least and the most that each signed value can be, on any branches and with any champions."""
    model, requirements = sub.problem.model, sub.requirements
    if model.discount != 1 and not requirements.open_choices.size and requirements.adverse.all():
        # A value moves no further than the rewards that it sums, and a clip no further than the radius.
        spans = np.maximum(sub.ceiling, sub.means) - np.minimum(sub.floor, sub.means)
        farthest = (spans + sub.radii[:, 1] - sub.radii[:, 0])[requirements.played].max(initial=0)
        if model.discount is None:
            reach = farthest * np.append(model.horizon - model.cells.step, 0).repeat(requirements.sides)
        else:
            reach = farthest / (1 - model.discount)
        return reference.values - reach, reference.values + reach
    at_floor, at_ceiling = (means[:, None] + sub.radii for means in (sub.floor, sub.ceiling))
    ends = [
        sub.signed(each) for inner in (at_floor, at_ceiling) for each in (inner, np.clip(inner, *sub.edges))
    ]
    least = sub.valuation.evaluate(np.minimum.reduce(ends), kindest=bool(sub.requirements.open_choices.size))
    return least.values, sub.valuation.evaluate(np.maximum.reduce(ends), adverse=True).values
