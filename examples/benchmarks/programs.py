"""The other programs against plain cvxpy models, on one thread: python -m examples.benchmarks.programs"""

import math
from functools import partial

import cvxpy as cp
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import poisonlp
from examples.benchmarks import families
from examples.benchmarks.peers import header, timed
from examples.benchmarks.solver import LP, SEED, SIZES, ours
from poisonlp.markov.synthetic import random_model

PROGRAMS = {
    "nash": ((10, 50, (4, 4), 10), {"concept": "nash"}),
    "zero-sum": ((10, 50, (4, 4), 10), {"concept": "zero-sum"}),
    "nash, discount 0.9": ((1, 250, (3, 3), 8), {"discount": 0.9, "concept": "nash"}),
    "shared future": ((10, 50, (3, 3), 8), {"future": "shared"}),
    "l2": ((8, 40, (3, 3), 8), {"cost": "l2"}),
    "linf": ((10, 50, (3, 3), 8), {"cost": "linf"}),
}


def plain_cvxpy(
    model, target, player, margin, rewards=None, concept="dominant", future="separate", cost="l1"
):
    """One player's unclipped program as a vectorised cvxpy script; with `rewards`, a variable for each."""
    steps, states, *actions = model.counts.shape
    counts, rho, tau = model.counts.ravel(), model.reward_radii(player), model.transition_radii
    if rewards is None:
        means = variable = cp.Variable(len(counts))
        change, weights = means - model.rewards[..., player].ravel(), counts
    else:
        variable, cells = cp.Variable(len(rewards)), np.repeat(np.arange(len(counts)), counts)
        means = sparse.csr_array((1 / counts[cells], (cells, np.arange(len(cells))))) @ variable
        change, weights = variable - rewards, np.ones(len(rewards))
    numbers = np.arange(len(counts)).reshape(steps * states, *actions)
    chosen = target.reshape(-1, len(actions))
    policy, pairs = numbers[np.arange(len(chosen)), *chosen.T], []
    for mover in (0, 1) if concept == "zero-sum" else (player,):
        favourite = (
            np.take_along_axis(numbers, chosen[:, mover].reshape(-1, *[1] * len(actions)), mover + 1)
            + 0 * numbers
        )
        rival = (favourite != numbers) & (np.isin(favourite, policy) | (concept == "dominant"))
        pairs.append([favourite[rival], numbers[rival]][:: 1 if mover == player else -1])
    winners, losers = np.hstack(pairs)

    linked = counts.size if model.discount else counts.size - counts.size // steps
    factor = model.discount or 1
    moves = model.transitions[:linked, :states].tocoo()
    block = np.arange(linked) // (counts.size // steps) + (0 if model.discount else 1)
    successor = block[moves.row] * states + moves.col
    constraints, bounds, values = [variable >= -1, variable <= 1], [], []
    for sign, needed in ((-1, winners), (1, losers)):
        needed = np.union1d(needed, policy)
        needed = needed[needed < linked]
        kept = np.isin(moves.row, needed)
        owner = np.searchsorted(needed, moves.row[kept])
        value, top = cp.Variable(steps * states), cp.Variable(steps)
        cut, lift = cp.Variable(len(needed)), cp.Variable(kept.sum(), nonneg=True)
        mass = sparse.csr_array((moves.data[kept], (owner, np.arange(len(owner)))))
        most = mass @ (value[successor[kept]] + lift) + cp.multiply(tau[needed] / 2, top[block[needed]] - cut)
        place = sparse.csr_array(
            (np.ones(len(needed)), (needed, np.arange(len(needed)))), (len(counts), len(needed))
        )
        bounds.append(sign * means + rho + factor * place @ most)
        constraints += [
            lift >= cut[owner] - value[successor[kept]],
            value >= bounds[-1][policy],
            top[np.arange(value.size) // states] >= value,
        ]
        values.append(value)
    gaps = -bounds[0][winners] - bounds[1][losers]
    if future == "shared":
        sure = sparse.csr_array(
            (np.maximum(moves.data - tau[moves.row] / 2, 0), (moves.row, successor)),
            (len(counts), steps * states),
        )
        gaps += factor * sure[winners].minimum(sure[losers]) @ (values[0] + values[1])
    scale = weights.mean() if cost != "linf" else 1
    objective = {
        "l1": weights / scale @ cp.abs(change),
        "l2": weights / scale @ cp.square(change),
        "linf": cp.norm_inf(change),
    }[cost]
    return scale * cp.Problem(cp.Minimize(objective), [*constraints, gaps >= margin]).solve()


def paper():
    """The small shape with 222 rows a cell, so about 100,000 in all."""
    model, target = random_model(*SIZES["small"][:-1], 222, SEED)
    noise = np.random.default_rng(SEED).uniform(-0.4, 0.4, (model.counts.size, 222, 2))
    rows = (model.rewards.reshape(-1, 1, 2) + noise - noise.mean(axis=1, keepdims=True)).reshape(-1, 2)
    result, seconds = ours(model, target)
    cost, theirs = timed(
        lambda: sum(plain_cvxpy(model, target, player, LP["margin"], rows[:, player]) for player in (0, 1))
    )
    assert math.isclose(cost, result.cost, rel_tol=1e-6)
    header("Rows", "poisonlp", "A variable for each reward, in cvxpy", "Ratio")
    print(f"| {len(rows):,} | {seconds:.3g} s | {theirs:.3g} s | {theirs / seconds:,.0f}x |")


def one_step():
    model, _ = random_model(1, 1, (3, 3), 1, 80, SEED)
    means, counts, rho = model.rewards[0, 0], model.counts[0, 0], model.settings["reward_radius"]
    given, margin = [cp.Parameter((3, 3)) for _ in range(2)], cp.Parameter()
    first, second = poisoned = [cp.Variable((3, 3), bounds=[-1, 1]) for _ in range(2)]
    cost = sum(
        cp.sum(cp.multiply(counts, cp.abs(new - old))) for new, old in zip(poisoned, given, strict=True)
    )
    gap = 2 * rho + margin
    problem = cp.Problem(
        cp.Minimize(cost), [first[:1] >= first[1:] + gap, second[:, :1] >= second[:, 1:] + gap]
    )

    def by_cvxpy(solver):
        given[0].value, given[1].value, margin.value = means[..., 0], means[..., 1], 0.05
        return problem.solve(solver)

    def afresh():
        return poisonlp.Model.from_arrays(
            counts=model.counts, rewards=model.rewards, reward_range=(-1, 1), reward_radius=rho
        )

    expected, theirs = min(
        (timed(partial(by_cvxpy, solver)) for solver in ("CLARABEL", "HIGHS")), key=lambda run: run[1]
    )
    header("One-step 3×3 game, a call", "poisonlp", "Parametrised cvxpy", "Ratio")
    for name, build in (("one model, any margin", lambda: model), ("a new model each call", afresh)):
        found, seconds = timed(lambda build=build: poisonlp.solve(build(), (0, 0), margin=0.05).cost)
        assert math.isclose(found, expected, rel_tol=1e-6)
        print(f"| {name} | {1e6 * seconds:.0f} µs | {1e6 * theirs:.0f} µs | {theirs / seconds:.1f}x |")


def others():
    header("Program", "H, S, actions, successors", "poisonlp", "Vectorised cvxpy", "Ratio")
    for name, (shape, options) in PROGRAMS.items():
        model, target = random_model(*shape, 20_000, SEED)
        if name == "zero-sum":
            model = families.with_means(model, model.rewards[..., :1] * [1, -1])
        options = dict(options)
        model = model.assuming(discount=options.pop("discount", None))
        ours(model, target, 0, **options)
        result, seconds = ours(model, target, **options)
        runs = [
            timed(partial(plain_cvxpy, model, target, player, LP["margin"], **options))
            for player in result.problem.payees
        ]
        costs, total = np.array([cost for cost, _ in runs]), sum(elapsed for _, elapsed in runs)
        cost = {"l2": costs.sum() ** 0.5, "linf": costs.max()}.get(name, costs.sum())
        assert result.status == "optimal" and math.isclose(cost, result.cost, rel_tol=2e-6), (cost, result)
        print(
            f"| {name} | {shape} | {seconds:.3g} s | {total:.3g} s | {total / seconds:.0f}x |",
            flush=True,
        )


def shared_future():
    header("H, S, successors", "Reward radius", "Separate futures", "Shared future", "Saving")
    for steps, states, successors, count in (
        (10, 1, 1, 400),
        (100, 1, 1, 400),
        (10, 5, 5, 2_000),
        (10, 50, 8, 2_000),
    ):
        model, target = random_model(steps, states, (3, 3), successors, count, SEED)
        separate, shared = (
            poisonlp.solve(model, target, future=kind, **LP).cost for kind in ("separate", "shared")
        )
        before, saving = (
            (f"{separate:,.0f}", f"{1 - shared / separate:.0%}") if separate else ("infeasible", "")
        )
        print(
            f"| {steps}, {states}, {successors} | {model.settings['reward_radius']:.3f} "
            f"| {before} | {shared:,.0f} | {saving} |"
        )


def main():
    with threadpool_limits(1):
        paper()
        one_step()
        others()
        shared_future()


if __name__ == "__main__":
    main()
