"""Brute force for the certificate: every policy listed, dense algebra, and SciPy's LP."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linprog

import poisonlp
from poisonlp.markov.model.statistics import Samples


@dataclass
class Log:
    """One player's rows. `successors` is (H, S, A, S), and a row that sums to less than 1 may end."""

    model: poisonlp.Model
    cell: np.ndarray
    reward: np.ndarray
    successors: np.ndarray
    starts: np.ndarray
    options: dict
    fall: np.ndarray
    rise: np.ndarray
    weight: np.ndarray

    @property
    def counts(self):
        return np.bincount(self.cell, minlength=self.successors[..., 0].size)

    def policies(self):
        steps, states, actions, _ = self.successors.shape
        played = self.counts.reshape(steps * states, actions) > 0
        return [np.array(each) for each in itertools.product(*map(np.flatnonzero, played))]

    def occupancies(self, probability):
        """(nodes, rows): the weight of each logged reward in the value of each node."""
        steps, states, actions, _ = self.successors.shape
        nodes = steps * states
        onward = np.zeros((steps, states, actions, steps, states))
        if self.model.discount is not None:
            onward[0, :, :, 0] = self.model.discount * self.successors[0]
        for step in range(steps - 1):
            onward[step, :, :, step + 1] = self.successors[step]
        playing = (np.eye(nodes)[:, :, None] * probability.reshape(nodes, actions)).reshape(nodes, -1)
        visits = np.linalg.solve(np.eye(nodes) - playing @ onward.reshape(-1, nodes), playing)
        return self.model.sign * visits[:, self.cell] / self.counts[self.cell]

    def pure(self, policy):
        return self.occupancies(np.eye(self.successors.shape[2])[policy])

    def from_start(self, occupancies):
        return self.starts @ occupancies[: len(self.starts)]


def random_log(seed, kind="finite", reward_range=(0, 1), minimize=False, restricted=False, rounded=False):
    """`kind` is finite, discounted or episodic. Some actions are never played."""
    random = np.random.default_rng(seed)
    steps, states, actions = (2, 2, 3) if kind == "finite" else (1, 3, 3)
    counts = random.integers(0, 4, (steps, states, actions))
    counts[..., 0] += counts.sum(axis=-1) == 0
    successors = random.dirichlet(np.full(states + 1, 0.6), counts.shape)
    successors[..., -1] = 0 if kind == "discounted" else successors[..., -1] + 0.2
    successors /= successors.sum(axis=-1, keepdims=True)
    cell = np.arange(counts.size).repeat(counts.ravel())
    reward = random.integers(0, 3, len(cell)) / 2 if rounded else random.random(len(cell))
    means = np.bincount(cell, reward, counts.size) / np.maximum(counts.ravel(), 1)
    starts = random.dirichlet(np.ones(states))
    model = poisonlp.Model.from_arrays(
        counts=counts,
        rewards=means.reshape(*counts.shape, 1),
        transitions=successors,
        reward_range=reward_range,
        starts=starts,
        radius_scale=0,
        minimize=minimize,
        discount={"finite": None, "discounted": 0.8, "episodic": 1}[kind],
    )
    model = with_rows(model, cell, reward[:, None])
    fall, rise, weight, options = reward - reward_range[0], reward_range[1] - reward, np.ones(len(cell)), {}
    if restricted:
        weights, locked = random.uniform(0.5, 2, counts.shape), random.random(len(cell)) < 0.3
        options = {"weights": weights, "locked_rows": locked, "max_change": 0.3}
        fall, rise = (np.where(locked, 0, np.minimum(room, 0.3)) for room in (fall, rise))
        weight = weights.ravel()[cell]
    return Log(model, cell, reward, successors[..., :-1], starts, options, fall, rise, weight)


def with_rows(model, cell, rewards):
    return replace(model, statistics=replace(model.statistics, samples=[Samples(cell, rewards)]))


def best_policy(log):
    return max(log.policies(), key=lambda policy: (log.pure(policy) @ log.reward).sum())


def least_change(weights, reward, fall, rise, prices):
    """The least L1 change to the rows that brings weights·reward to 0."""
    bounds = [(0, room) for room in (*fall, *rise)]
    found = linprog(np.r_[prices, prices], [np.r_[-weights, weights]], [-weights @ reward], bounds=bounds)
    return found.fun if found.status == 0 else np.inf


def radii(log):
    """The least tampering, in L1 and in rows, at which the best policy is no longer the only one."""
    policies, best = log.policies(), best_policy(log)
    amounts, counts = [np.inf], [np.inf]
    for policy in policies:
        if (policy == best).all():
            continue
        # That is when another matches it at a node where they differ.
        for weights in (log.pure(best) - log.pure(policy))[policy != best]:
            weights = np.where(np.abs(weights) < 1e-13, 0, weights)
            amounts.append(least_change(weights, log.reward, log.fall, log.rise, log.weight))
            effects = np.abs(weights) * np.minimum(np.where(weights > 0, log.fall, log.rise), 1e9)
            enough = np.append(0, np.sort(effects)[::-1].cumsum()) >= weights @ log.reward - 1e-11
            counts.append(enough.argmax() if enough.any() else np.inf)
    return min(amounts), min(counts)


def guarantee(log, weightings, budget):
    """The least, over tamperings of the rows, of the best of these returns."""
    rows = len(log.reward)
    matrix = [np.r_[-1, -weights, weights] for weights in weightings] + [np.r_[0, log.weight, log.weight]]
    limits = [-weights @ log.reward for weights in weightings] + [budget]
    bounds = [(None, None), *((0, room) for room in (*log.fall, *log.rise))]
    return log.model.sign * linprog(np.eye(2 * rows + 1)[0], matrix, limits, bounds=bounds).fun
