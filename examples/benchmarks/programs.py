"""The other programs against plain cvxpy models, on one thread: python examples/benchmarks/programs.py"""

import math
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
from solver import LP, SEED, header, ours, plain_cvxpy, timed
from threadpoolctl import threadpool_limits

import poisonlp
from poisonlp.markov.synthetic import random_model

PROGRAMS = {
    "nash": ((10, 50, (4, 4), 10), {"concept": "nash"}),
    "zero-sum": ((10, 50, (4, 4), 10), {"concept": "zero-sum"}),
    "discount 0.9": ((1, 250, (3, 3), 8), {"discount": 0.9}),
    "shared future": ((10, 50, (3, 3), 8), {"future": "shared"}),
    "l2": ((8, 40, (3, 3), 8), {"cost": "l2"}),
    "linf": ((10, 50, (3, 3), 8), {"cost": "linf"}),
}


def one_step():
    model, _ = random_model(1, 1, (3, 3), 1, 80, SEED)
    means, counts, rho = model.rewards[0, 0], model.counts[0, 0], model.reward_radius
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
            model = replace(model, rewards=model.rewards[..., :1] * [1, -1])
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
            f"| {steps}, {states}, {successors} | {model.reward_radius:.3f} "
            f"| {before} | {shared:,.0f} | {saving} |"
        )


def main():
    with threadpool_limits(1):
        one_step()
        others()
        shared_future()


if __name__ == "__main__":
    main()
