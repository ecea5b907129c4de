"""Values and Q-values under a rule of play: by backward induction or, with a discount, as a fixed point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.model.cells import Cells
from poisonlp.markov.verify.expectation import Balls, Transitions
from poisonlp.resolvent import Resolvent
from poisonlp.segments import Segments

# A node's equation holds once its residual is this share of its own numbers.
ROUNDING = 2 * float(np.finfo(float).eps)
# Two cells that tie can pass their rounding back and forth for ever. Below this share, more of it is allowed.
_STALL = 1e-13
MAX_SWEEPS = 100_000


class Play(NamedTuple):
    """What is played at one step's nodes, in cells counted within the step.

    Node k plays cell[k] or, if it may mix, those of start[k] : start[k + 1] with their probabilities.
    """

    cell: Ints
    probability: Floats | None = None
    start: Ints | None = None

    def average(self, by_cell: Floats) -> Floats:
        if self.probability is None or self.start is None:
            return by_cell.take(self.cell)
        return np.add.reduceat(by_cell.take(self.cell) * self.probability, self.start[:-1])

    def following(self, transitions: Transitions, weight: float, size: int) -> sparse.coo_array:
        """By node and successor, the end included, of a model with one step: the chance times the weight."""
        position, successor, mass = transitions.entries(self.cell)
        node = position
        if self.probability is not None and self.start is not None:
            node = Segments(self.start).owner[position]
            mass = mass * self.probability[position]
        return sparse.coo_array((weight * mass, (node, successor)), (size, size))


Rule = Callable[[int, Sequence[Floats]], Play]
"""Takes a step, and the Q-values of its cells for each reward."""


class Solved(NamedTuple):
    """For each reward, q by cell and values by node (and 0 for the end). plays: by step."""

    q: list[Floats]
    values: list[Floats]
    plays: list[Play]
    settled: bool = True


@dataclass(frozen=True, eq=False)
class Iteration:
    cells: Cells
    balls: list[Balls]
    discount: float | None
    resolvent: Resolvent = field(default_factory=Resolvent)

    def solve(
        self,
        rewards: Sequence[Floats],
        outlook: int,
        rule: Rule,
        sweeps: int = MAX_SWEEPS,
        guess: Floats | None = None,
    ) -> Solved:
        """`outlook` says which plausible transitions are believed.

        A discounted iteration takes at most so many `sweeps`. It starts from the `guess` at the values.
        """
        values = [np.zeros(self.cells.nodes + 1) for _ in rewards]
        if self.discount is not None:
            if guess is not None and rewards[0].any() and np.isfinite(guess).all():
                values[0][:-1] = guess[:-1]
            return self._fixed_point(rewards, outlook, rule, values, sweeps)
        q, plays = [reward.copy() for reward in rewards], []
        nodes, cells = self.cells.step_nodes, self.cells.step_cells
        for step in reversed(range(len(self.balls))):
            here = [each[cells[step] : cells[step + 1]] for each in q]
            if step + 1 < len(self.balls):
                for own, value in zip(here, values, strict=True):
                    own += self.balls[step].extreme(value, outlook).expect(value)
            plays.append(rule(step, here))
            for own, value in zip(here, values, strict=True):
                value[nodes[step] : nodes[step + 1]] = plays[-1].average(own)
        return Solved(q, values, plays[::-1])

    def _fixed_point(
        self, rewards: Sequence[Floats], outlook: int, rule: Rule, values: list[Floats], sweeps: int
    ) -> Solved:
        """Policy iteration, which can cycle where players pull against each other. So ever more plain
        sweeps, which cannot, come between its steps.
        """
        discount, rounding = self.discount or 0.0, ROUNDING
        rounds = until_solve = 0
        last_play: Play | None = None
        # A value whose truth is 0 sheds digits for ever, and never comes within a share of itself.
        least_size = ROUNDING * min(np.abs(each[each != 0]).min(initial=1) for each in rewards)
        for _ in range(sweeps):
            believed = [self.balls[0].extreme(value, outlook) for value in values]
            q = [r + discount * p.expect(v) for r, p, v in zip(rewards, believed, values, strict=True)]
            play, residuals = rule(0, q), []
            for reward, own, transitions, value in zip(rewards, q, believed, values, strict=True):
                residual = play.average(own) - value[:-1]
                sizes = play.average(np.abs(reward) + transitions.expect(np.abs(value))) + np.abs(value[:-1])
                sizes += least_size
                if not until_solve and (np.abs(residual) <= _STALL * sizes).all():
                    rounding = min(2 * rounding, _STALL)
                residuals.append(np.where(np.abs(residual) <= rounding * sizes, 0, residual))
            if not any(residual.any() for residual in residuals):
                return Solved(q, values, [play])
            if until_solve:
                until_solve -= 1
            else:
                rounds += 1
                until_solve = 2 ** (rounds // 3) - 1
                play_settled = last_play is None or np.array_equal(play.cell, last_play.cell)
                solve, last_play = self.resolvent.solve if play_settled else self.resolvent.estimate, play
                for number, transitions in enumerate(believed):
                    following = play.following(transitions, discount, self.cells.nodes + 1)
                    residuals[number] = solve(following, np.append(residuals[number], 0))[:-1]
            for value, residual in zip(values, residuals, strict=True):
                value[:-1] += residual
        return Solved(q, values, [play], settled=False)
