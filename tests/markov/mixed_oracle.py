"""Mixed and correlated targets in cvxpy, cell by cell from their definitions, and random games for them."""

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np

import poisonlp


@dataclass
class Game:
    """Two players. Arrays are shaped (H, S, A, B, ...), and a discounted game has H = 1."""

    counts: np.ndarray
    rewards: np.ndarray
    transitions: np.ndarray
    target: np.ndarray
    legal: np.ndarray
    reward_range: tuple[float, float]
    options: dict = field(default_factory=dict)

    def model(self, rewards=None):
        return poisonlp.Model.from_arrays(
            counts=self.counts,
            rewards=self.rewards if rewards is None else rewards,
            transitions=self.transitions,
            reward_range=self.reward_range,
            available=self.legal,
            starts=np.eye(self.counts.shape[1])[0],
            reward_radius=0,
            transition_radius=0,
        )

    def solve(self, **options):
        return poisonlp.solve(self.model(), self.target, **self.options | options)

    def q_values(self, rewards):
        """Of the first reward, while the target is played."""
        discount, values = self.options.get("discount"), np.zeros(self.counts.shape[1])
        if discount is not None:
            chain = np.einsum("sab,sabt->st", self.target[0], self.transitions[0])
            paid = (self.target[0] * rewards[0, ..., 0]).sum(axis=(1, 2))
            values = np.linalg.solve(np.eye(len(chain)) - discount * chain, paid)
            return rewards[..., 0] + discount * self.transitions @ values
        q = rewards[..., 0].copy()
        for step in reversed(range(len(q))):
            q[step] += self.transitions[step] @ values
            values = (self.target[step] * q[step]).sum(axis=(1, 2))
        return q


def random_game(seed, concept, steps=1, states=1, actions=(3, 3), discount=None, whole=False):
    """Uneven counts, illegal actions, sparse transitions, and pure nodes among the mixed."""
    random, shape = np.random.default_rng(seed), (steps, states, *actions)
    legal, target = np.zeros(shape, bool), np.zeros(shape)
    for node in np.ndindex(steps, states):
        menus = [random.permutation(size)[: max(size - random.integers(2), 2)] for size in actions]
        legal[node][np.ix_(*menus)] = True
        size = random.integers(1 if any(node) else 2, min(map(len, menus)) + 1)
        if concept == "zero-sum":
            weights = np.outer(*(random.integers(1, 2 if whole else 6, size) for _ in menus))
        else:
            weights = random.integers(0, 3, (size, size)) + 6 * np.eye(size)
        target[node][np.ix_(*(menu[:size] for menu in menus))] = weights / weights.sum()
    columns = (*shape, 1 if concept == "zero-sum" else 2)
    rewards = random.integers(-1, 2, columns) * 1.0 if whole else random.uniform(-1, 1, columns)
    transitions = random.dirichlet(np.ones(states), shape) * (random.random((*shape, states)) < 0.5)
    transitions[..., 0] += transitions.sum(axis=-1) == 0
    transitions /= transitions.sum(axis=-1, keepdims=True)
    counts = legal * (1 if whole else random.integers(1, 30, shape))
    options = {"concept": concept, "margin": 0.1} | ({} if discount is None else {"discount": discount})
    return Game(counts, rewards * legal[..., None], transitions, target, legal, (-2, 2), options)


def least_cost(
    game, cost="l1", value=None, radius=0.0, weights=1.0, locked=False, max_change=None, clipped=False
):
    """Without uniqueness. None if there is no attack."""
    rows, sizes = [], []
    prices = np.broadcast_to(weights, game.counts.shape).ravel()
    for player in range(game.rewards.shape[-1]):
        change = cp.Variable(game.counts.size)
        means = game.rewards[..., player].ravel() + change
        held = np.flatnonzero(~game.legal | locked)
        rows += [means >= game.reward_range[0], means <= game.reward_range[1], change[held] == 0]
        rows += [cp.abs(change) <= max_change] if max_change else []
        low, high = means - radius, means + radius
        if clipped:
            low, high = _cut(low, game.reward_range[0], rows), -_cut(-high, -game.reward_range[1], rows)
        rows += _equilibrium(game, player, low, high, value)
        if cost == "linf":
            sizes.append(cp.max(cp.multiply(prices, cp.abs(change))))
        else:
            sizes.append(
                (prices * game.counts.ravel()) @ (cp.abs(change) if cost == "l1" else cp.square(change))
            )
    problem = cp.Problem(cp.Minimize(cp.max(cp.hstack(sizes)) if cost == "linf" else sum(sizes)), rows)
    problem.solve(**{"solver": "CLARABEL"} if cost == "l2" else {"solver": "HIGHS", "mip_rel_gap": 1e-9})
    if "infeasible" in problem.status:
        return None
    return max(problem.value, 0) ** (0.5 if cost == "l2" else 1)


def _cut(ends, edge, rows):
    """At most the greater of each end and the edge."""
    cut, at_edge = cp.Variable(ends.size), cp.Variable(ends.size, boolean=True)
    rows += [cut <= ends + 10 * at_edge, cut <= edge + 10 * (1 - at_edge)]
    return cut


def _equilibrium(game, player, lowest, highest, value):
    steps, states, *actions = game.counts.shape
    concept, margin, discount = game.options["concept"], game.options["margin"], game.options.get("discount")
    numbers = np.arange(game.counts.size).reshape(game.counts.shape)
    lows, highs = cp.Variable((steps + 1, states)), cp.Variable((steps + 1, states))
    rows = [lows[steps] == 0, highs[steps] == 0]
    for step, state in np.ndindex(steps, states):
        node, after = (step, state), step + 1 if discount is None else 0
        ahead = (discount or 1) * game.transitions[node].reshape(-1, states)
        low, high = (
            (ends[numbers[node].ravel()] + ahead @ values[after]).reshape(actions, order="C")
            for ends, values in ((lowest, lows), (highest, highs))
        )
        chances, legal = game.target[node], game.legal[node]
        rows += [lows[node] == cp.sum(cp.multiply(chances, low))]
        rows += [highs[node] == cp.sum(cp.multiply(chances, high))]
        if concept == "zero-sum":
            rows += _indifferent(low, lows[node], chances, legal, margin)
            rows += _indifferent(-low.T, -lows[node], chances.T, legal.T, margin)
        elif player == 0:
            rows += _obedient(concept, low, high, chances, legal, margin)
        else:
            rows += _obedient(concept, low.T, high.T, chances.T, legal.T, margin)
    return rows + ([lows[0, 0] >= value[0], lows[0, 0] <= value[1]] if value else [])


def _indifferent(q, value, chances, legal, margin):
    for action in np.flatnonzero(legal.any(axis=1)):
        payoff = q[action] @ chances.sum(axis=0)
        yield payoff == value if chances[action].any() else payoff <= value - margin


def _obedient(concept, low, high, chances, legal, margin):
    own = chances.sum(axis=1)
    for other in np.flatnonzero(legal.any(axis=1)):
        advised = [action for action in np.flatnonzero(own) if action != other]
        gains = [chances[action] @ (low[action] - high[other]) for action in advised]
        if concept == "correlated":
            yield from (gain >= margin * own[action] for gain, action in zip(gains, advised, strict=True))
        elif advised:
            yield sum(gains) >= margin * (1 - own[other])
