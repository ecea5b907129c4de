"""Models with the structure of real ones: sparse, local, and often with illegal actions.

A family gives one step of a game. `build` repeats or discounts it, and makes it exact or estimated.
"""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

import poisonlp
from examples.benchmarks import tasks
from poisonlp.markov.model.statistics import Samples
from poisonlp.markov.synthetic import grid_game


class Stage(NamedTuple):
    """rewards: (S, A_1, ..., A_n, n). transitions: (cells, S + 1). legal: shaped like the counts, or None."""

    rewards: np.ndarray
    transitions: sparse.csr_array
    legal: np.ndarray | None = None


def stage(rewards, successors, chances, legal=None):
    """successors and chances have one more axis than the cells. Successor S ends the episode."""
    successors, chances = np.broadcast_arrays(successors, chances)
    rows = np.arange(successors.size) // successors.shape[-1]
    shape = (successors[..., 0].size, len(rewards) + 1)
    transitions = sparse.csr_array((chances.ravel(), (rows, successors.ravel())), shape)
    transitions.eliminate_zeros()
    return Stage(rewards / np.abs(rewards).max() * 0.5, transitions, legal)


def of_log(log):
    ends = log["reward"].min(), log["reward"].max()
    model = poisonlp.load(log, reward_range=ends, discount=0.9).model
    rewards = model.rewards[0]
    return Stage(rewards / np.abs(rewards).max() * 0.5, model.transitions, model.counts[0] > 0)


def taxi():
    return of_log(tasks.taxi())


def frozen_lake():
    return of_log(tasks.frozen_lake(8))


def maze(side, seed=0):
    """Four moves, which slip sideways one time in five. A fifth of the squares' sides are walls."""
    random, squares = np.random.default_rng(seed), np.arange(side * side).reshape(side, side)
    neighbours = np.tile(squares[..., None], 4)
    open_down, open_right = random.random((side - 1, side)) > 0.2, random.random((side, side - 1)) > 0.2
    neighbours[1:, :, 0] -= side * open_down
    neighbours[:, :-1, 1] += open_right
    neighbours[:-1, :, 2] += side * open_down
    neighbours[:, 1:, 3] -= open_right
    turns = (np.arange(4)[:, None] + [0, 1, 3]) % 4
    rewards = random.uniform(-0.2, 0, (side * side, 4, 1))
    rewards[-1] = 1
    return stage(rewards, neighbours.reshape(-1, 4)[:, turns], np.array([0.8, 0.1, 0.1]))


def inventory(capacity, orders=8):
    """The state is the stock. An order that would not fit is illegal, and demand is binomial."""
    stock, order, demand = np.ogrid[: capacity + 1, :orders, :10]
    held, chances = np.minimum(stock + order, capacity), stats.binom.pmf(demand, 9, 0.4)
    profit = (3 * np.minimum(held, demand) * chances).sum(-1, keepdims=True) - order - 5 * stock / capacity
    return stage(profit, np.maximum(held - demand, 0), chances, (stock + order <= capacity)[..., 0])


def queues(length):
    """Two queues in tandem. The controller admits or refuses, and serves the first slowly or fast."""
    first, second, admit, fast = np.indices((length, length, 2, 2)).reshape(4, length * length, 4)
    passing = (first > 0) & (second < length - 1)
    successors = [
        np.minimum(first + admit, length - 1) * length + second,
        (first - passing) * length + second + passing,
        first * length + np.maximum(second - 1, 0),
        first * length + second,
    ]
    chances = np.broadcast_arrays(0.3, 0.2 + 0.15 * fast, 0.3, 0.2 - 0.15 * fast)
    rewards = admit - 0.3 * fast - (first + second) / length
    return stage(rewards[..., None], np.stack(successors, -1), np.stack(chances, -1))


def gambler(goal, stakes=12):
    """A stake may not pass the fortune, or what is still missing."""
    fortune, stake = np.ogrid[1:goal, 1 : stakes + 1]
    after = np.stack([fortune + stake, fortune - stake], -1)
    successors = np.where((after <= 0) | (after >= goal), goal - 1, after - 1)
    rewards = 0.4 * (after[..., :1] >= goal) - stake[..., None] / 500
    return stage(rewards, successors, np.array([0.4, 0.6]), stake <= np.minimum(fortune, goal - fortune))


def forest(ages):
    """Wait or cut. A fire sends any age back to 0, so one state follows every other."""
    age, cut = np.ogrid[:ages, :2]
    older = np.minimum(age + 1, ages - 1) * (1 - cut)
    rewards = np.where(cut, age / ages, 2.0 * (age == ages - 1))
    return stage(rewards[..., None], np.stack([older, 0 * older], -1), np.array([0.9, 0.1]))


def machines(count):
    """A ring of machines, each up or down. One is restarted at each step, and one may fail."""
    state, restarted, failing = np.ogrid[: 2**count, :count, : count + 1]
    after = state | (1 << restarted)
    neighbour_down = 1 - (state >> ((failing + 1) % count) & 1)
    weights = np.where(failing < count, 1 + 2 * neighbour_down, 3 * count)
    rewards = np.bitwise_count(state) / count - 0.02 * restarted / count
    return stage(rewards, after & ~(1 << failing), weights / weights.sum(-1, keepdims=True))


def two_player_grid(width, height, slip=0.1):
    means, successors, chances, _ = grid_game(width, height, slip)
    return stage(means, successors, chances)


def pricing(prices):
    """Two firms with logit demand. The state is the last pair of prices."""
    levels = np.linspace(1.3, 2.1, prices)[np.array(list(itertools.product(range(prices), repeat=2)))]
    appeal = np.exp((2 - levels) / 0.25)
    profits = (levels - 1) * appeal / (1 + appeal.sum(-1, keepdims=True))
    rewards = profits[None] - 0.05 * np.abs(levels[None] - levels[:, None])
    successors = np.tile(np.arange(prices**2), prices**2)[:, None]
    return stage(rewards.reshape(-1, prices, prices, 2), successors, np.ones(1))


def mountain_car(bins):
    """Position and speed on a lattice. The next point is shared among its four neighbours."""
    position, speed, push = np.meshgrid(
        np.linspace(-1.2, 0.6, bins), np.linspace(-0.07, 0.07, bins), [-1, 0, 1], indexing="ij"
    )
    speed = np.clip(speed + 0.001 * push - 0.0025 * np.cos(3 * position), -0.07, 0.07)
    reached = np.clip(position + speed, -1.2, 0.6)
    row, down = np.divmod((reached[..., None] + 1.2) / 1.8 * (bins - 1.001), 1)
    column, right = np.divmod((speed[..., None] + 0.07) / 0.14 * (bins - 1.001), 1)
    lower, further = np.divmod(np.arange(4), 2)
    successors = ((row + lower) * bins + column + further).astype(int)
    chances = np.where(lower, down, 1 - down) * np.where(further, right, 1 - right)
    rewards = (reached >= 0.5) - 0.1 * np.abs(push)
    return stage(rewards.reshape(-1, 3, 1), successors.reshape(-1, 3, 4), chances.reshape(-1, 3, 4))


def battery(levels, prices=20):
    """Charge or sell up to five units, at a price that takes a random walk."""
    charge, price, bought = np.indices((levels, prices, 11)).reshape(3, -1, 11)
    bought = bought - 5
    after = np.clip(charge + bought, 0, levels - 1)
    successors = after[..., None] * prices + np.clip(price[..., None] + [-1, 0, 1], 0, prices - 1)
    rewards = -bought * (1 + price / prices) - 0.05 * bought**2
    return stage(rewards[..., None], successors, np.array([0.3, 0.4, 0.3]), after == charge + bought)


def recommender(items, slate=20, seed=0):
    """The state is the last item. A user takes the one shown, leaves, or turns to a popular one."""
    random, popularity = np.random.default_rng(seed), 1 / np.arange(1, items + 1)
    shown, popular = random.choice(items, (2, items, slate), p=popularity / popularity.sum())
    click = random.beta(2, 5, (items, slate, 1))
    chances = np.concatenate([click, 0.7 * (1 - click), 0.3 * (1 - click)], -1)
    return stage(click, np.stack([shown, popular, np.full_like(shown, items)], -1), chances)


def diagnosis(depth, seed=0):
    """A tree: each of three tests has two outcomes, and play ends at the leaves."""
    nodes = (6**depth - 1) // 5
    children = np.minimum(6 * np.arange(nodes)[:, None, None] + np.arange(1, 7).reshape(3, 2), nodes)
    random = np.random.default_rng(seed)
    return stage(random.normal(size=(nodes, 3, 1)), children, random.dirichlet([2, 2], (nodes, 3)))


def fishery(stocks):
    """Three fleets each take up to three units of a stock that grows back at random."""
    stock, *efforts = np.indices((stocks, 4, 4, 4))
    left = np.maximum(stock - sum(efforts), 0)
    successors = np.minimum(left[..., None] + [2, 4, 7], stocks - 1)
    rewards = np.stack([effort * stock / stocks - 0.1 * effort**2 for effort in efforts], -1)
    return stage(rewards, successors, np.array([0.25, 0.5, 0.25]))


def build(game, steps=None, discount=None, estimated=False, seed=0):
    """A model, and a random stationary target of legal actions.

    An exact model has 20 to 200 plays of each cell, and no radii. An estimated one has a hundred times as
    many, its transitions are the frequencies among those, and its radii shrink with them.
    """
    random, shape = np.random.default_rng(seed), (steps or 1, *game.rewards.shape[:-1])
    legal = np.ones(shape[1:], bool) if game.legal is None else game.legal
    counts = random.integers(20, 201, shape) * legal * (100 if estimated else 1)
    transitions = sparse.vstack([game.transitions] * shape[0], format="csr")
    rewards, radius = np.broadcast_to(game.rewards, (*shape, len(shape) - 2)), 0.0
    if estimated:
        radius = 1 / np.sqrt(np.maximum(counts, 1))
        plays = np.repeat(counts.ravel(), np.diff(transitions.indptr))
        transitions.data = 1.0 + random.poisson(plays * transitions.data)
        transitions.data /= np.repeat(transitions.sum(axis=1), np.diff(transitions.indptr))
        rewards = rewards + 0.2 * radius[..., None] * random.normal(size=rewards.shape)
    model = poisonlp.Model.from_arrays(
        counts=counts,
        rewards=rewards,
        transitions=transitions,
        reward_range=(-1, 1),
        reward_radius=radius / 2,
        transition_radius=radius,
        discount=discount,
        available=None if game.legal is None else np.broadcast_to(legal, shape),
    )
    chosen = (random.random(legal.shape) * legal).reshape(len(legal), math.prod(shape[2:])).argmax(axis=1)
    return model, np.stack(np.unravel_index(chosen, shape[2:]), axis=-1)


def with_whole_rewards(model, top, plays, seed=0):
    """The same game with so many (least, most) rows of each cell, whose rewards are whole and from 0 to
    `top`.
    """
    random, statistics = np.random.default_rng(seed), model.statistics
    counts = random.integers(*plays, size=len(statistics.counts), endpoint=True) * (statistics.counts > 0)
    entries = np.arange(len(counts)).repeat(counts)
    rewards = random.binomial(top, (statistics.means[entries] + 1) / 2).astype(float)
    means = (
        np.stack([np.bincount(entries, own, len(counts)) for own in rewards.T], -1)
        / np.maximum(counts, 1)[:, None]
    )
    statistics = replace(statistics, counts=counts, means=means, samples=[Samples(entries, rewards)])
    return replace(model, statistics=statistics, reward_range=np.tile([0.0, top], (rewards.shape[1], 1)))


def with_means(model, means):
    """The same model, which has every cell, with these means."""
    return replace(model, statistics=replace(model.statistics, means=means.reshape(-1, means.shape[-1])))
