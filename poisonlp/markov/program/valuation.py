"""The signed values and futures that some rewards give under the definitions, for all sides at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.errors import ProofError
from poisonlp.lp.balls import Balls
from poisonlp.markov.goal.requirements import Requirements
from poisonlp.markov.program.tolerances import VALUE_ROUNDING, VALUE_STALL
from poisonlp.markov.verify.judge import WarmStart
from poisonlp.resolvent import Resolvent
from poisonlp.segments import Segments, distinct, ranges

MAX_SWEEPS = 100_000
# A few sweeps after a Newton step often save the next, which costs much more.
_SWEEPS = 2
# After this many Newton steps, residuals are measured against the largest value. Mass that a ball takes from
# a large value leaves its rounding behind, in one that may be tiny.
_MANY_STEPS = 24


class Valued(NamedTuple):
    """values: by value, with the end's zeros last. futures: by bound, discounted; 0 where not needed."""

    values: Floats
    futures: Floats


@dataclass(frozen=True, eq=False)
class Stage:
    """One step. `bounds` are those needed, with their balls; `read` are those that its definitions read.

    by_row, by_value: the runs of `read` in each definition, and of definitions for each of `defines`.
    """

    bounds: Ints
    balls: Balls
    read: Ints
    weights: Floats
    by_row: Segments
    by_value: Segments
    defines: Ints

    def rows(self, signed_q: Floats) -> Floats:
        """Each definition's left side, from the signed Q of what it reads."""
        return signed_q if len(signed_q) == len(self.by_row) else self.by_row.sum(signed_q * self.weights)


class Valuation:
    def __init__(self, requirements: Requirements) -> None:
        self.requirements, self.model, self.sides = requirements, requirements.model, requirements.sides
        self.bounds = np.flatnonzero(requirements.needed)
        self.size = (self.model.cells.nodes + 1) * self.sides
        self.resolvent = Resolvent()
        self._last_values: dict[tuple[bool, bool], Floats] = {}

    def requiring(self, requirements: Requirements) -> "Valuation":
        """Other champions give much the same values, so they start from the same."""
        other = Valuation(requirements)
        other.resolvent, other._last_values = self.resolvent, self._last_values
        return other

    def expect(self, values: Floats) -> None:
        """The next discounted evaluation starts from these."""
        self._last_values[False, False] = values

    @property
    def warm_start(self) -> WarmStart:
        """For the judge of means that are near those last evaluated."""
        values = self._last_values.get((False, False))
        return WarmStart(self.resolvent, () if values is None else list(-values.reshape(-1, self.sides).T))

    @cached_property
    def balls(self) -> Balls:
        """Of the needed bounds. Their successors are numbers of values."""
        successors = self.model.dynamics.successors
        cell, side = np.divmod(self.bounds, self.sides)
        lengths = np.diff(successors.indptr)[cell]
        entries = ranges(successors.indptr[cell], lengths)
        spare = self.model.transition_radii[cell] / 2
        following = successors.indices[entries] * self.sides + side.repeat(lengths)
        return Balls(
            Segments.of_lengths(lengths), following, successors.data[entries], spare if spare.any() else None
        )

    def _balls_of(self, bounds: Ints) -> Balls:
        return self.balls.take(self._ball_numbers[bounds])

    @cached_property
    def _ball_numbers(self) -> Ints:
        return self.requirements.needed.cumsum() - 1

    @cached_property
    def stages(self) -> list[Stage]:
        cells, definitions, stages = self.model.cells, self.requirements.definitions, []
        reads, by_value = definitions.reads, Segments.of_equal(definitions.defines)
        defines = definitions.defines[by_value.first]
        bound_starts = self.bounds.searchsorted(np.multiply(cells.step_cells, self.sides)).tolist()
        value_starts = defines.searchsorted(np.multiply(cells.step_nodes, self.sides)).tolist()
        for step in range(self.model.horizon):
            (first, last), (low, high) = bound_starts[step : step + 2], value_starts[step : step + 2]
            rows = by_value.start[low : high + 1]
            entries = reads.indptr[rows[0] : rows[-1] + 1]
            read = slice(entries[0], entries[-1])
            runs = Segments(entries - entries[0]), Segments(rows - rows[0])
            needed = self.bounds[first:last], self.balls.between(first, last)
            stages.append(Stage(*needed, reads.indices[read], reads.data[read], *runs, defines[low:high]))
        return stages

    def start(self) -> Valued:
        return Valued(np.zeros(self.size), np.zeros(self.requirements.needed.size))

    def orientation(self, adverse: bool = False) -> Floats:
        """By side: 1 if it takes the highest expectation of its signed values, and -1 if the lowest."""
        return np.where(self.requirements.adverse | adverse, 1.0, -1.0)

    def tops(self, step: int, values: Floats, orientation: Floats | float = 1.0) -> Floats:
        """By side: the highest oriented value that can follow the step. `values` may be several sets."""
        dynamics, by_node = self.model.dynamics, values.reshape(*values.shape[:-1], -1, self.sides)
        following = by_node[..., dynamics.next_nodes[step], :] * orientation
        return following.max(axis=-2, initial=0 if dynamics.may_end[step] else -np.inf)

    def look_ahead(self, step: int, valued: Valued, adverse: bool = False) -> None:
        """Fill in the step's futures from the next step's values. The last step's stay 0."""
        if self.model.discount is not None or step + 1 < self.model.horizon:
            self._look_ahead(step, self.stages[step], valued, adverse)

    def _look_ahead(self, step: int, stage: Stage, valued: Valued, adverse: bool) -> None:
        weight = self.model.next_weight
        if stage.balls.spare is None:
            valued.futures[stage.bounds] = weight * stage.balls.expected(valued.values)
            return
        heights = valued.values.take(stage.balls.successor)
        orientation, side = self.orientation(adverse), stage.bounds % self.sides
        if (orientation < 0).any():
            heights *= stage.balls.rows.spread(orientation[side])
        tops = self.tops(step, valued.values, orientation)[side]
        valued.futures[stage.bounds] = weight * orientation[side] * stage.balls.highest(heights, tops)

    def back_up(self, step: int, read_bounds: Floats, valued: Valued, kindest: bool = False) -> None:
        """Fill in the step's values, from the signed rewards that its definitions read."""
        stage = self.stages[step]
        rows = stage.rows(read_bounds + valued.futures.take(stage.read))
        if len(rows) > len(stage.defines):
            rows = stage.by_value.min(rows) if kindest else stage.by_value.max(rows)
        valued.values[stage.defines] = rows

    def evaluate(self, bounds: Floats, kindest: bool = False, adverse: bool = False) -> Valued:
        """A value is the greatest of its definitions, or the least if `kindest`.

        `bounds` are signed rewards.
        """
        valued, bounds = self.start(), bounds.ravel()
        if self.model.discount is not None:
            return self._fixed_point(bounds.take(self.stages[0].read), valued, kindest, adverse)
        for step in reversed(range(self.model.horizon)):
            self.look_ahead(step, valued, adverse)
            self.back_up(step, bounds.take(self.stages[step].read), valued, kindest)
        return valued

    def transitions(self, values: Floats) -> sparse.csr_array:
        """(needed bounds, values): the plausible transitions that each side takes at these values."""
        position, successor, mass = self._taken(self.bounds, self.balls, values, False)
        return sparse.csr_array((mass, (position, successor)), (len(self.bounds), self.size))

    def _taken(self, bounds: Ints, balls: Balls, values: Floats, adverse: bool) -> tuple[Ints, Ints, Floats]:
        """Those transitions' entries, for some bounds with their balls: position, successor and mass."""
        if balls.spare is None:
            return balls.rows.owner, balls.successor, balls.mass
        (cell, side), orientation = np.divmod(bounds, self.sides), self.orientation(adverse)
        kept = balls.kept_mass(values.take(balls.successor) * balls.rows.spread(orientation[side]))
        best_nodes, oriented = [], values.reshape(-1, self.sides) * orientation
        for following, may_end in zip(
            self.model.dynamics.next_nodes, self.model.dynamics.may_end, strict=True
        ):
            nodes = np.arange(following.start, following.stop)
            nodes = np.append(nodes, len(oriented) - 1) if may_end else nodes
            best_nodes.append(nodes[oriented[nodes].argmax(axis=0)])
        step = self.model.cells.step[self.model.cells.node[cell]]
        best = np.array(best_nodes)[step, side] * self.sides + side
        positions = np.append(balls.rows.owner, np.arange(len(bounds)))
        return positions, np.append(balls.successor, best), np.append(kept, balls.spare)

    @cached_property
    def _played_stage(self) -> Stage:
        """A discounted model's one step, with only the bounds that the values depend on."""
        bounds = distinct(self.stages[0].read)
        return replace(self.stages[0], bounds=bounds, balls=self._balls_of(bounds))

    def _fixed_point(self, rewards: Floats, valued: Valued, kindest: bool, adverse: bool) -> Valued:
        """Newton's method. Sweeps between its steps grow in number, which ends any cycle."""
        stage, values, rounding = self._played_stage, valued.values, VALUE_ROUNDING
        newton_steps, sweeps_left, last_chosen = 0, 0, stage.by_value.first
        # The rewards of one search are much alike, so the last values are a good start.
        values[stage.defines] = self._last_values.get((kindest, adverse), values)[stage.defines]
        # A value whose truth is 0 sheds digits for ever, and never comes within a share of itself.
        least_size = VALUE_ROUNDING * np.abs(values).max()
        for _ in range(MAX_SWEEPS):
            self._look_ahead(0, stage, valued, adverse)
            rows = stage.rows(rewards + valued.futures.take(stage.read))
            chosen = stage.by_value.argmax(-rows if kindest else rows)
            residual = np.zeros(self.size)
            residual[stage.defines] = rows[chosen] - values[stage.defines]
            if sweeps_left and residual.any():
                sweeps_left -= 1
                values += residual
                continue
            by_side = self._fixed_following or self._following(chosen, values, adverse)
            sizes = np.abs(values) + least_size
            for side, following in enumerate(by_side):
                sizes[side :: self.sides] += following @ sizes[side :: self.sides]
            sizes[stage.defines] += stage.rows(np.abs(rewards))[chosen]
            if (np.abs(residual) <= VALUE_STALL * sizes).all():
                rounding *= 2
            if (np.abs(residual) <= rounding * sizes).all():
                self._last_values[kindest, adverse] = values.copy()
                self.look_ahead(0, valued, adverse)
                return valued
            residual[np.abs(residual) <= rounding * sizes / 2] = 0
            choices_settled = np.array_equal(chosen, last_chosen)
            solve, last_chosen = self.resolvent.solve if choices_settled else self.resolvent.estimate, chosen
            for side, following in enumerate(by_side):
                if residual[side :: self.sides].any():
                    values[side :: self.sides] += solve(following, residual[side :: self.sides])
            newton_steps += 1
            if newton_steps == _MANY_STEPS:
                least_size = np.abs(values).max()
            sweeps_left = 0 if self._fixed_following else _SWEEPS * 2 ** (newton_steps // 8)
        raise ProofError("the discounted values did not settle; is the discount too close to 1?")

    @cached_property
    def _fixed_following(self) -> list[sparse.coo_array] | None:
        stage = self.stages[0]
        linear = stage.balls.spare is None and len(stage.by_row) == len(stage.defines)
        return self._following(stage.by_value.first, np.zeros(self.size), False) if linear else None

    def _following(self, chosen: Ints, values: Floats, adverse: bool) -> list[sparse.coo_array]:
        """By side, (nodes + 1, nodes + 1): how the chosen definitions make each value depend on the next."""
        stage, nodes = self.stages[0], self.size // self.sides
        lengths = stage.by_row.lengths[chosen]
        entries = ranges(stage.by_row.first[chosen], lengths)
        read = stage.read[entries]
        position, successor, mass = self._taken(read, self._balls_of(read), values, adverse)
        mass = self.model.next_weight * stage.weights[entries][position] * mass
        node, side = np.divmod(stage.defines.repeat(lengths)[position], self.sides)
        by_side = (np.flatnonzero(side == each) for each in range(self.sides))
        return [
            sparse.coo_array((mass[own], (node[own], successor[own] // self.sides)), (nodes, nodes))
            for own in by_side
        ]
