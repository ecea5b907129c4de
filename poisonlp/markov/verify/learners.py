"""Reference learners: value iteration on one estimate of the game. They know nothing of any target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.errors import require_choice
from poisonlp.markov.model.arrays import read_rewards
from poisonlp.markov.model.model import Model
from poisonlp.markov.verify.equilibria import Equilibria
from poisonlp.markov.verify.expectation import balls_by_step
from poisonlp.markov.verify.iteration import MAX_SWEEPS, Iteration
from poisonlp.segments import sums_by

Learner = Literal["maximum-likelihood", "pessimistic", "optimistic"]
# Which end of each confidence set a learner believes.
LEARNERS: dict[Learner, int] = {"maximum-likelihood": 0, "pessimistic": -1, "optimistic": 1}
# In a game with several rewards, value iteration need not settle at all.
GAME_SWEEPS = 150
# Undiscounted, circling for ever can tie with ending, and a learner's values can be infinite.
_NEARLY_ONE = 1 - 1e-10


@dataclass(frozen=True, eq=False)
class Learned:
    """model: the game as the learner saw it. probability: by cell of that model.

    settled: False if discounted value iteration was still moving when it stopped, as it can in a game.
    """

    model: Model
    probability: Floats
    settled: bool = True

    @cached_property
    def policy(self) -> Floats:
        """(H, S, A_1, ..., A_n): the probability of each joint action; 0 where no decision is made."""
        return self.model.on_grid(self.probability, self.model.cells.grid_numbers())


def learn(
    model: Model, learner: Learner, mean_rewards: ArrayLike | None = None, *, zero_sum: bool = False
) -> Learned:
    """What a learner makes of the model. It chooses only among the actions that it saw at a node.

    Parameters
    ----------
    learner : "maximum-likelihood", "pessimistic" or "optimistic".
    mean_rewards : other means than the model's, shaped like `model.rewards`.
    zero_sum : each player solves its own estimate as a zero-sum game, and plays its side of that.
    """
    require_choice("learner", learner, LEARNERS)
    means = model.statistics.means
    if mean_rewards is not None:
        dense, _ = read_rewards(mean_rewards, model.reward_range, model.counts)
        means = dense.reshape(-1, dense.shape[-1])[model.statistics.number]
    return run_learner(model, learner, means, zero_sum)


def run_learner(
    model: Model, learner: Learner, means: Floats, zero_sum: bool, clipped: bool = True
) -> Learned:
    """`means` are by entry of the model's statistics."""
    outlook = LEARNERS[learner]
    believer: Literal["maximum-likelihood", "pessimistic"] = (
        "pessimistic" if outlook else "maximum-likelihood"
    )
    model = model if model.learner == believer else model.assuming(learner=believer)
    if not zero_sum and means.shape[1] == model.cells.players:
        return _iterate(model, means, outlook, clipped)
    first = _iterate(model, means[:, :1], outlook, clipped)
    second = _iterate(model, means[:, :1], -outlook, clipped) if outlook else first
    strategies = [
        sums_by(choices, side.probability, len(model.cells.action))[choices]
        for side, choices in ((first, model.cells.choices(0)), (second, model.cells.choices(1)))
    ]
    return Learned(model, strategies[0] * strategies[1], first.settled and second.settled)


def _iterate(model: Model, means: Floats, outlook: int, clipped: bool) -> Learned:
    cells = model.cells
    rewards: Sequence[Floats] = [
        _believed(model, player, own, outlook, clipped) for player, own in enumerate(means.T)
    ]
    discount = None if model.discount is None else min(model.discount, _NEARLY_ONE)
    sweeps = MAX_SWEEPS if len(rewards) == 1 else GAME_SWEEPS
    solved = Iteration(cells, balls_by_step(model), discount).solve(
        rewards, outlook, Equilibria(cells), sweeps
    )
    probability = np.zeros(len(cells))
    for play, start in zip(solved.plays, cells.step_cells, strict=False):
        probability[start + play.cell] = 1 if play.probability is None else play.probability
    return Learned(model, probability, solved.settled)


def _believed(model: Model, player: int, means: Floats, outlook: int, clipped: bool) -> Floats:
    low, high = sorted(model.sign * model.reward_range[player])
    gains = model.dynamics.by_cell(model.sign * means, min(max(0.0, low), high))
    if not outlook:
        return gains
    radii = model.reward_radii(player)
    known = radii < np.inf
    # An unbounded range has no edge for an unvisited cell to take, so one far beyond the data stands in.
    far = 1e6 * (np.abs(gains[known]) + radii[known]).max(initial=1)
    ends = gains + outlook * radii
    return np.where(known & (not clipped), ends, np.clip(ends, max(low, -far), min(high, far)))
