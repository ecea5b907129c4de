"""Reference learners: value iteration on one estimate of the game. They know nothing of any target.

In each state a learner plays the pure equilibrium of its Q-values with the highest total. Where there is
none it plays a coarse correlated equilibrium, which one LP finds for all such states at once.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from poisonlp.arrays import Floats
from poisonlp.errors import require_choice
from poisonlp.lp.program import Program
from poisonlp.lp.watch import Watch
from poisonlp.markov import validation
from poisonlp.markov.model import Model
from poisonlp.markov.worst_case import highest_expectation

# Which end of each confidence set a learner believes.
LEARNERS = {"maximum-likelihood": 0, "pessimistic": -1, "optimistic": 1}
ROUNDS = 120
MAX_SWEEPS = 250


@dataclass(frozen=True, eq=False)
class Learned:
    """policy: (H, S, A_1, ..., A_n), the probability of each joint action; 0 where no decision is made.

    settled: False if discounted value iteration was still moving when it stopped, as it can in a game.
    """

    policy: Floats
    settled: bool = True


def learn(
    model: Model, learner: str, mean_rewards: ArrayLike | None = None, *, zero_sum: bool = False
) -> Learned:
    """What a learner makes of the model, or of the model with other `mean_rewards`.

    With `zero_sum`, each player solves its own estimate as a zero-sum game and plays its side of that.
    """
    require_choice("learner", learner, LEARNERS)
    means, outlook = model.rewards, LEARNERS[learner]
    if mean_rewards is not None:
        means, _ = validation.rewards(mean_rewards, model.reward_range, model.counts)
    if not zero_sum and means.shape[-1] == len(model.action_counts):
        return _iterate(_Estimate.of(model, means, outlook))
    first, second = (_iterate(_Estimate.of(model, means[..., :1], side * outlook)) for side in (1, -1))
    policy = first.policy.sum(axis=3, keepdims=True) * second.policy.sum(axis=2, keepdims=True)
    return Learned(policy, first.settled and second.settled)


@dataclass(frozen=True, eq=False)
class _Estimate:
    """rewards: (H, S, joint actions, columns), as the learner believes them."""

    model: Model
    rewards: Floats
    outlook: int

    @classmethod
    def of(cls, model: Model, means: Floats, outlook: int) -> "_Estimate":
        columns, visited = means.shape[-1], model.counts[..., None] > 0
        rho = np.where(visited, model.rho[..., :columns], 0)
        low, high = model.reward_range[:columns].T
        rewards = np.clip(means + outlook * rho, low, high)
        # An unbounded range has no edge for an unvisited cell to take, so one beyond the data stands in.
        far = 2 * np.abs(rewards).max() + 1
        low, high = np.where(np.isfinite(low), low, -far), np.where(np.isfinite(high), high, far)
        rewards = np.where(visited, rewards, (low + high + outlook * (high - low)) / 2)
        return cls(model, rewards.reshape(*model.active.shape, -1, columns), outlook)

    def q_values(self, step: int, values: Floats) -> Floats:
        """(S, joint actions, columns), from the next step's values (S, columns)."""
        model, rewards = self.model, self.rewards[step]
        if step >= model.linked_steps:
            return rewards
        centres, successors = model.step_centres[step], model.successors[step]
        values = np.pad(values, ((0, 1), (0, 0)))
        if self.outlook:
            balls = centres, model.tau[step].ravel(), successors
            highest = [highest_expectation(*balls, self.outlook * column) for column in values.T]
            future = self.outlook * np.stack(highest, axis=1)
        else:
            known = model.has_transition.reshape(model.horizon, -1, 1)[step]
            future = np.where(known, centres @ values, values[successors].mean(axis=0))
        return rewards + (1 if model.discount is None else model.discount) * future.reshape(rewards.shape)


def _iterate(estimate: _Estimate) -> Learned:
    model, rewards = estimate.model, estimate.rewards
    policy, values = np.zeros(rewards.shape[:-1]), np.zeros_like(rewards[0, :, 0])

    def back_up(step: int, values: Floats, choose: bool) -> Floats:
        q, active = estimate.q_values(step, values), model.active[step]
        if choose and active.any():
            policy[step, active] = _equilibria(q[active], model.action_counts)
        return np.einsum("sa,sac->sc", policy[step], q)

    if model.discount is None:
        for step in reversed(range(model.horizon)):
            values = back_up(step, values, choose=True)
        return Learned(policy.reshape(model.counts.shape))
    precision = 1e-10 * np.abs(rewards).max()
    for _ in range(ROUNDS):
        before, values = values, back_up(0, values, choose=True)
        # A change that is the same in every state alters no choice, unless episodes can end.
        change = (values - before)[model.active[0]]
        if (np.abs(change) if model.terminates else np.ptp(change, axis=0)).max() <= precision:
            return Learned(policy.reshape(model.counts.shape))
        # Choosing equilibria is the dear part, so each choice serves for several sweeps.
        for _ in range(min(int(0.25 / (1 - model.discount)), MAX_SWEEPS)):
            values = back_up(0, values, choose=False)
    return Learned(policy.reshape(model.counts.shape), settled=False)


def _equilibria(q: Floats, sizes: tuple[int, ...]) -> Floats:
    """(states, joint actions): one equilibrium of each state's game. A lone column of two is zero-sum."""
    q = np.concatenate([q, -q], axis=2) if q.shape[2] < len(sizes) else q
    q = q - q.min(axis=1, keepdims=True)
    games = [q[..., player].reshape(-1, *sizes) for player in range(len(sizes))]
    stable = np.ones(games[0].shape, bool)
    for axis, game in enumerate(games, 1):
        stable &= game >= game.max(axis=axis, keepdims=True) - 1e-12 * game.max()
    stable = stable.reshape(len(q), -1)
    policy = np.zeros(stable.shape)
    policy[np.arange(len(q)), np.where(stable, q.sum(axis=2), -np.inf).argmax(axis=1)] = 1
    if (mixed := ~stable.any(axis=1)).any():
        policy[mixed] = _correlated([game[mixed] for game in games])
    return policy


def _correlated(games: list[Floats]) -> Floats:
    """The coarse correlated equilibria with the highest total. Each game is (states, A_1, ..., A_n)."""
    from poisonlp.lp import highs

    states, joint = len(games[0]), math.prod(games[0].shape[1:])
    gains = [
        (np.take(game, [action], axis) - game).reshape(states, joint)
        for axis, game in enumerate(games, 1)
        for action in range(game.shape[axis])
    ]
    rows = np.stack([*gains, np.ones((states, joint)), -np.ones((states, joint))], axis=1)
    rows /= np.maximum(np.abs(rows).max(axis=2, keepdims=True), 1e-300)
    matrix = sparse.csr_array(sparse.bsr_array((rows, np.arange(states), np.arange(states + 1))))
    limit = np.tile([*[0.0] * len(gains), 1.0, -1.0], states)
    total, zeros = np.sum(games, axis=0).ravel(), np.zeros(states * joint)
    program = Program(-total / total.max(), zeros, matrix, limit, zeros, zeros + 1, zeros > 0)
    point = highs.solve(program, Watch(), 0.0, solver="simplex").point
    if point is None or (matrix @ point - limit).max() > 1e-6:
        raise RuntimeError("HiGHS found no correlated equilibrium, though every game has one")
    policy = np.where(point > 1e-9, point, 0).reshape(states, joint)
    return policy / policy.sum(axis=1, keepdims=True)
