"""What a policy earns, on the logged means and transition frequencies."""

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats
from poisonlp.errors import InputError
from poisonlp.markov.goal.allowed import Allowed, describe_node
from poisonlp.markov.goal.targets import Target, read_forbidden, read_target
from poisonlp.markov.model.model import Model
from poisonlp.markov.verify.expectation import Balls, Transitions, balls_by_step
from poisonlp.markov.verify.iteration import Iteration, Play
from poisonlp.markov.verify.learners import Learned
from poisonlp.segments import sums_by


def evaluate(model: Model, policy: Learned | Target) -> float | Floats:
    """A policy's expected return from the log's starting states. Several rewards give one each.

    Parameters
    ----------
    policy : what `learn` returned, the probability of each joint action (shaped like the counts), or a
        target.

    An unvisited cell pays 0, cut to the range, and ends the episode. Under a discount of 1, the return is NaN
    if play can go on earning for ever.
    """
    probability = _probability(model, policy)
    rewards = [model.means(player) for player in range(model.reward_columns)]
    silent = model.cells.by_node.sum(probability) == 0
    probability[model.cells.by_node.first[silent]] = 1
    unplanned = silent & model.dynamics.left
    if unplanned.any():
        reached = np.flatnonzero(_occupied(model, probability) & unplanned)
        if reached.size:
            raise InputError(
                f"the policy reaches {describe_node(model, reached[0])}, but names no action there"
            )
    returns = expected_returns(model, probability, rewards)
    return float(returns[0]) if len(returns) == 1 else returns


def expected_returns(model: Model, probability: Floats, rewards: list[Floats]) -> Floats:
    """`probability` and each of the `rewards` are by cell."""
    cells, goes_on = model.cells, model.dynamics.explored
    endless = np.zeros(len(cells), bool)
    if model.discount == 1:
        endless = _endless(model, probability, goes_on)[cells.node] & (probability > 0)
    balls, plays = [], []
    for step, (centres, _, _) in enumerate(balls_by_step(model)):
        here = slice(cells.step_cells[step], cells.step_cells[step + 1])
        mass = centres.mass * (goes_on & ~endless)[here].repeat(np.diff(centres.start))
        balls.append(Balls(Transitions(centres.start, centres.successor, mass)))
        played = probability[here].nonzero()[0]
        starts = cells.by_node.start[cells.step_nodes[step] : cells.step_nodes[step + 1] + 1] - here.start
        plays.append(Play(played, probability[here][played], played.searchsorted(starts)))
    earning = [1.0 * (endless & (reward != 0)) for reward in rewards] if endless.any() else []
    solved = Iteration(cells, balls, model.discount).solve(
        [*rewards, *earning], 0, lambda step, q: plays[step]
    )
    returns = np.array([model.dynamics.start_shares @ values[:-1] for values in solved.values])
    if earning:
        return np.where(returns[len(rewards) :] > np.finfo(float).eps, np.nan, returns[: len(rewards)])
    return returns


def _probability(model: Model, policy: Learned | Target) -> Floats:
    """By cell; 0 throughout a node at which the policy does not settle what is played."""
    cells = model.cells
    if isinstance(policy, Learned):
        numbers, chances = policy.model.cells.grid_numbers(), policy.probability
    elif isinstance(policy, np.ndarray) and policy.shape == model.shape and policy.shape[2:] != (1,):
        numbers = np.flatnonzero(policy)
        chances = policy.ravel()[np.flatnonzero(policy)].astype(float)
    else:
        allowed = Allowed.of(model, read_target(model.labels, policy), read_forbidden(model.labels, None))
        if allowed.probability is not None:
            return allowed.probability.copy()
        played = np.all([allowed.choices[cells.choices(player)] for player in range(cells.players)], axis=0)
        return 1.0 * (played & cells.by_node.spread(cells.by_node.sum(1 * played) == 1))
    found = cells.find(numbers)
    probability = sums_by(found[found >= 0], chances[found >= 0], len(cells))
    sums = cells.by_node.sum(probability)
    wrong = (cells.by_node.min(probability) < 0) | ~(np.isclose(sums, 1) | (sums == 0))
    if wrong.any():
        place = describe_node(model, wrong.argmax())
        raise InputError(f"the policy's probabilities of the available actions at {place} do not sum to 1")
    return probability


def _moves(model: Model, weights: Floats) -> sparse.csr_array:
    """(nodes, nodes + 1): where the cells with these weights lead."""
    cells = model.cells
    playing = sparse.csr_array((weights, np.arange(len(cells)), cells.by_node.start))
    moves = playing @ model.dynamics.successors
    moves.eliminate_zeros()
    return moves


def _occupied(model: Model, probability: Floats) -> Bools:
    """By node: whether the policy can reach it."""
    from scipy.sparse.csgraph import dijkstra

    moves = _moves(model, probability * model.dynamics.explored)[:, :-1]
    return dijkstra(moves, indices=np.flatnonzero(model.dynamics.start_shares), min_only=True) < np.inf


def _endless(model: Model, probability: Floats, goes_on: Bools) -> Bools:
    """By node: whether it lies in a class of nodes that play never leaves."""
    from scipy.sparse.csgraph import connected_components

    moves = _moves(model, probability * goes_on)
    classes = np.append(connected_components(moves[:, :-1], connection="strong")[1], -1)
    origin, end = moves.nonzero()
    stopping = model.cells.node[(probability > 0) & ~goes_on]
    left = np.concatenate([classes[origin[classes[origin] != classes[end]]], classes[stopping]])
    return ~np.isin(classes[:-1], left)
