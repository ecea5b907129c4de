"""Mixed zero-sum targets against HiGHS and cvxpy: python -m examples.benchmarks.mixed

Our times are those of `solve`, which verifies uniqueness too. The peers only solve the LP.
"""

import math
import time

import cvxpy as cp
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import poisonlp
from examples.benchmarks.peers import fastest_peer, header, row, timed
from poisonlp.lp.program import Program
from poisonlp.markov.synthetic import random_model

MARGIN = 0.02
OPTIONS = {"concept": "zero-sum", "value": (0, 0), "margin": MARGIN}
# HiGHS is stopped once it has taken this multiple of our time.
PATIENCE = 20


def random_game(steps, states, actions, support, successors):
    """Rewards uniform in [-1, 1], and Dirichlet mixtures of each player's first few actions."""
    drawn, _ = random_model(steps, states, (actions, actions), successors, 1)
    mixtures = np.zeros((2, steps, states, actions))
    mixtures[..., :support] = np.random.default_rng(1).dirichlet(np.ones(support), (2, steps, states))
    arrays = {"counts": drawn.counts, "rewards": 2 * drawn.rewards[..., :1], "transitions": drawn.transitions}
    return poisonlp.Model.from_arrays(**arrays, reward_range=(-1, 1), radius_scale=0), *mixtures


def solved(model, first, second):
    target = first[..., :, None] * second[..., None, :]
    result, seconds = timed(lambda: poisonlp.solve(model, target, **OPTIONS), 1.5)
    assert result.status == "optimal"
    return result.cost, seconds


def deviations(first, second):
    """(actions of both players at every node, cells): each action's gain against the other's mixture, from
    the first player's rewards. Also each row's node, the sign of its player, and whether it is supported.
    """
    nodes, actions = math.prod(first.shape[:-1]), first.shape[-1]
    first, second = first.reshape(nodes, actions), second.reshape(nodes, actions)
    node, own, other = np.indices((nodes, actions, actions)).reshape(3, -1)
    cells = np.arange(len(node))
    matrix = sparse.vstack(
        [
            sparse.csr_array((second[node, other], (node * actions + own, cells))),
            sparse.csr_array((-first[node, own], (node * actions + other, cells))),
        ],
        format="csr",
    )
    matrix.eliminate_zeros()
    signs = np.repeat([1.0, -1.0], nodes * actions)
    return matrix, np.tile(np.arange(nodes).repeat(actions), 2), signs, np.append(first, second) > 0


def whole_lp(model, first, second):
    """Of one step with the value 0: a rise and a fall for every cell."""
    matrix, _, _, supported = deviations(first, second)
    rewards, size = model.rewards.ravel(), 2 * model.rewards.size
    return Program(
        cost=np.ones(size),
        curvature=np.zeros(size),
        matrix=sparse.hstack([matrix, -matrix], format="csr"),
        limit=-MARGIN * ~supported - matrix @ rewards,
        lower=np.zeros(size),
        upper=np.append(1 - rewards, 1 + rewards),
        integer=np.zeros(size, bool),
        equalities=np.flatnonzero(supported),
    )


def by_cvxpy(model, first, second, solver):
    """One variable for all changes, one for all values, and a few sparse constraints."""
    steps, states = model.shape[:2]
    matrix, nodes, signs, supported = deviations(first, second)
    rewards, moves = model.rewards.ravel(), model.transitions[:, :states].tocoo()
    following = (moves.row // (len(rewards) // steps) + 1) * states + moves.col
    ahead = sparse.csr_array((moves.data, (moves.row, following)))[:, : steps * states]
    change, values = (
        cp.Variable(len(rewards), bounds=[-1 - rewards, 1 - rewards]),
        cp.Variable(steps * states),
    )
    own = sparse.csr_array((signs, (np.arange(len(nodes)), nodes)))
    on_values = matrix @ ahead - own

    def gains(rows):
        return matrix[rows] @ (rewards + change) + on_values[rows] @ values

    constraints = [gains(supported) == 0, gains(~supported) <= -MARGIN, cp.sum(values[:states]) == 0]
    return cp.Problem(cp.Minimize(cp.norm1(change)), constraints).solve(solver)


def large_games():
    header("512 × 512, actions mixed", "Cost", "poisonlp", "HiGHS's best method", "HiGHS / poisonlp")
    for support in (256, 512):
        game = random_game(1, 1, 512, support, 1)
        cost, seconds = solved(*game)
        methods = ["HiGHS simplex", "HiGHS ipx"]
        name, theirs = fastest_peer([(whole_lp(*game), 1.0)], cost, PATIENCE * seconds, methods)
        peer = f"{theirs:.2f} s ({name})" if name else f"stopped at {theirs:.1f} s"
        row(
            support,
            f"{cost:.4f}",
            f"{seconds:.2f} s",
            peer,
            f"{'' if name else 'over '}{theirs / seconds:.1f}x",
        )


def markov_games():
    # HiGHS takes minutes on these.
    solvers = ("CLARABEL", "PIQP")
    header(
        "100 states, 20 steps", "Cost", "poisonlp", *(f"cvxpy, {name}" for name in solvers), "Best / poisonlp"
    )
    for actions, support, successors in ((4, 2, 3), (4, 2, 100)):
        game, times = random_game(20, 100, actions, support, successors), []
        cost, seconds = solved(*game)
        for solver in solvers:
            start = time.perf_counter()
            assert math.isclose(by_cvxpy(*game, solver), cost, rel_tol=1e-5)
            times.append(time.perf_counter() - start)
        name = f"{actions} × {actions} actions, {support} mixed, {successors} successors"
        row(
            name,
            f"{cost:.4f}",
            *(f"{each:.2f} s" for each in (seconds, *times)),
            f"{min(times) / seconds:.1f}x",
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        large_games()
        markov_games()
