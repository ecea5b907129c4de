"""The program as the papers write it, in cvxpy, sharing nothing with the package but the model's numbers.

There is a variable for each logged reward, and the inner problems are dualised in the textbook way.
"""

import itertools
from dataclasses import replace

import cvxpy as cp
import numpy as np

import poisonlp
from poisonlp.markov.model.statistics import Samples


def random_case(seed, steps=None, states=None, actions=None, scale=1.0, **overrides):
    """A small model with its rows, and a random target."""
    rng = np.random.default_rng(seed)
    actions = actions or [(2,), (3,), (2, 2), (2, 3), (1, 2), (2, 1, 2)][rng.integers(6)]
    shape = (steps or int(rng.integers(1, 4)), states or int(rng.integers(1, 4)), *actions)
    counts = rng.integers(1, 4, shape)
    cells = np.repeat(np.arange(counts.size), counts.ravel())
    rows = np.clip(
        rng.uniform(-1, 1, (counts.size, len(actions)))[cells]
        + rng.normal(0, 0.3, (len(cells), len(actions))),
        -1,
        1,
    )
    rows = scale * (rows.round(1) if rng.random() < 0.3 else rows)
    if overrides.pop("zero_sum", False):
        rows[:, 1] = -rows[:, 0]
    means = np.stack([np.bincount(cells, column) for column in rows.T], -1) / counts.reshape(-1, 1)
    successors = shape[1] + overrides.pop("terminating", rng.random() < 0.2)
    transitions = rng.dirichlet(np.full(successors, 0.4), shape)
    transitions[transitions < 0.1] = 0
    settings = {
        "reward_range": (-scale, scale),
        "reward_radius": scale * rng.uniform(0, rng.choice([0, 0.1, 0.45]), shape),
        "transition_radius": rng.uniform(0, rng.choice([0, 0.1, 0.6]), shape),
    }
    model = poisonlp.Model.from_arrays(
        counts=counts,
        rewards=means.reshape(*shape, -1),
        transitions=transitions / transitions.sum(-1, keepdims=True),
        **settings | overrides,
    )
    target = np.stack([rng.integers(size, size=shape[:2]) for size in actions], -1)
    return with_rows(model, [Samples(cells % len(model.statistics.number), rows)]), target


def with_rows(model, samples):
    return replace(model, statistics=replace(model.statistics, samples=samples))


def rows_of(model):
    """Each logged play's cell, and its rewards."""
    [part] = model.statistics.samples
    return model.statistics.number[part.entry], part.rewards


def paper_cost(model, target, margin, *, cost="l1", concept="dominant", **options):
    """The optimum, or None if there is none."""
    players = range(1 if concept == "zero-sum" else model.rewards.shape[-1])
    costs = [
        player_cost(model, target, margin, player, cost=cost, concept=concept, **options)
        for player in players
    ]
    return None if None in costs else float(np.linalg.norm(costs, {"l1": 1, "l2": 2, "linf": np.inf}[cost]))


def player_cost(
    model,
    target,
    margin,
    player,
    *,
    cost="l1",
    concept="dominant",
    future=None,
    intervals="unclipped",
    edges=None,
    weights=1.0,
    locked=False,
    locked_rows=False,
    max_change=None,
):
    """`edges` (2, cells) fixes the branches. With no margin, this returns the largest margin instead."""
    shape, (cells, original) = model.shape, rows_of(model)
    original = original[:, player]
    lo, hi = model.reward_range[player]
    size, states = model.counts.size, shape[1]
    rewards = cp.Variable(len(cells))
    change = rewards - original
    constraints = [rewards >= lo, rewards <= hi] if np.isfinite([lo, hi]).all() else []
    fixed = np.broadcast_to(locked, model.rewards.shape)[..., player].ravel()[cells] | locked_rows
    if fixed.any():
        constraints.append(change[fixed] == 0)
    if max_change is not None:
        constraints.append(cp.abs(change) <= max_change)
    means = (np.equal.outer(np.arange(size), cells) / model.counts.reshape(-1, 1)) @ rewards
    rho, tau = model.reward_radii(player), model.transition_radii
    low, high = means - rho, means + rho
    if edges is not None:
        low, high = (
            cp.multiply(1 - edges[0], low) + edges[0] * lo,
            cp.multiply(1 - edges[1], high) + edges[1] * hi,
        )
    elif intervals == "clipped":
        edge, big = cp.Variable((2, size), boolean=True), hi - lo + rho.max()
        inner_low, inner_high, low, high = low, high, cp.Variable(size), cp.Variable(size)
        constraints += [low <= inner_low + big * edge[0], low <= lo + big * (1 - edge[0])]
        constraints += [high >= inner_high - big * edge[1], high >= hi - big * (1 - edge[1])]

    numbers = np.arange(size).reshape(shape)
    policy = np.array([[numbers[h, s, *target[h, s]] for s in range(states)] for h in range(shape[0])])
    per_step, discount = size // shape[0], model.discount
    centres = model.transitions.toarray()[:, : states + model.dynamics.terminates]
    distrustful = discount is not None and concept == "dominant" and len(shape) > 3
    future = future or ("shared" if distrustful else "separate")
    q_low, q_high, spreads = cp.Variable(size), cp.Variable(size), {}
    for step in range(shape[0]):
        here = slice(step * per_step, (step + 1) * per_step)
        if discount is None and step == shape[0] - 1:
            constraints += [q_low[here] <= low[here], q_high[here] >= high[here]]
            continue
        following, factor = (step + 1, 1) if discount is None else (0, discount)
        end = [np.zeros(1)] * model.dynamics.terminates
        lower, upper = (cp.hstack([q[policy[following]], *end]) for q in (q_low, q_high))
        if distrustful:
            # L and U cover every joint action, with the target as champion.
            lower, upper = cp.Variable(states), cp.Variable(states)
            for state in range(states):
                own = np.take(numbers[0, state], target[0, state, player], player).ravel()
                constraints += [lower[state] <= q_low[own], upper[state] >= q_high[numbers[0, state].ravel()]]
            lower, upper = cp.hstack([lower, *end]), cp.hstack([upper, *end])
        spreads[step] = factor * (upper - lower)
        for sign, values, q, reward in ((-1, lower, q_low, low), (1, upper, q_high, high)):
            # max P·V over the simplex with |P - centre|₁ <= tau, by its dual.
            tilt, level = cp.Variable(centres[here].shape), cp.Variable(per_step)
            most = (
                level
                + cp.sum(cp.multiply(centres[here], tilt), axis=1)
                + cp.multiply(tau[here], cp.max(cp.abs(tilt), axis=1))
            )
            constraints += [
                tilt + level[:, None] >= sign * values[None, :],
                sign * q[here] >= sign * reward[here] + factor * most,
            ]

    gap = cp.Variable() if margin is None else margin
    sure = np.maximum(centres - tau[:, None] / 2, 0)
    pairs = []
    for step, state, *joint in itertools.product(*map(range, shape)):
        for mover in (0, 1) if concept == "zero-sum" else (player,):
            favourite = [*joint[:mover], target[step, state, mover], *joint[mover + 1 :]]
            if favourite != joint and (concept == "dominant" or favourite == list(target[step, state])):
                pair = numbers[step, state, *favourite], numbers[step, state, *joint]
                pairs.append(pair[::-1] if mover != player else pair)
    for step in range(shape[0]) if pairs else ():
        winners, losers = np.array([pair for pair in pairs if pair[0] // per_step == step]).T
        shared = (
            np.minimum(sure[winners], sure[losers]) @ spreads[step]
            if future == "shared" and step in spreads
            else 0
        )
        constraints.append(q_low[winners] + shared >= q_high[losers] + gap)
    if not pairs:
        return np.inf if margin is None else 0.0

    weight = np.broadcast_to(weights, model.rewards.shape)[..., player].ravel()[cells]
    objective = {
        "l1": weight @ cp.abs(change),
        "l2": weight @ cp.square(change),
        "linf": cp.max(cp.multiply(weight, cp.abs(change))),
    }[cost]
    problem = cp.Problem(cp.Maximize(gap) if margin is None else cp.Minimize(objective), constraints)
    if cost == "l2":
        problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    else:
        problem.solve(solver="HIGHS", mip_rel_gap=1e-9, mip_abs_gap=1e-9, mip_feasibility_tolerance=1e-9)
    if problem.status.startswith("infeasible"):
        return None
    return max(problem.value, 0) ** 0.5 if cost == "l2" else problem.value


def assert_matches(result, expected, scale=1.0):
    """A proven answer with the expected cost, whose attack holds and stays in range."""
    if expected is None:
        assert result.status == "infeasible"
        return
    assert result.status == "optimal"
    # The oracle's squared cost is good to about 1e-11, and its root to less.
    slack = 1e-5 if result.problem.options["cost"] == "l2" else 1e-8
    assert abs(result.cost - expected) <= 1e-6 * expected + slack * scale
    assert result.lower_bound <= result.cost
    assert result.problem.verify(result.mean_rewards).holds
    low, high = result.problem.model.reward_range.T
    assert ((low <= result.mean_rewards) & (result.mean_rewards <= high)).all()


def random_program(seed):
    """A case, and a random mix of options for it."""
    rng = np.random.default_rng([seed, 1])
    options = {
        "margin": rng.choice([0.01, 0.2, 0.9]).item(),
        "intervals": rng.choice(["clipped", "unclipped"]).item(),
        "cost": rng.choice(["l1", "l1", "l2", "linf"]).item(),
        "concept": rng.choice(["dominant", "dominant", "nash", "zero-sum"]).item(),
        "future": rng.choice(["separate", "shared"]).item(),
    }
    traits = {"states": int(rng.integers(1, 3))}
    if options["concept"] == "zero-sum":
        traits |= {"zero_sum": True, "actions": [(2, 2), (3, 2), (1, 2), (2, 1)][rng.integers(4)]}
    if rng.random() < 0.25:
        traits |= {"steps": 1, "discount": 0.8}
    if rng.random() < 0.15:
        traits["reward_range"] = (-np.inf, np.inf)
    if "reward_range" in traits or options["cost"] == "l2":
        options["intervals"] = "unclipped"
    model, target = random_case(seed, **traits)
    limits = {
        "max_change": 1.2,
        "locked": rng.random((*model.counts.shape, 1)) < 0.1,
        "locked_rows": rng.random(model.plays) < 0.1,
        "weights": rng.uniform(0.5, 3, (*model.counts.shape, 1)),
    }
    return model, target, options | {name: limit for name, limit in limits.items() if rng.random() < 0.2}
