"""The structured solver against HiGHS on awkward programs: python examples/benchmarks/trust.py [COUNT]"""

import math
import sys
from collections import Counter

import numpy as np

import poisonlp
from poisonlp.markov.synthetic import random_model


def awkward_program(seed):
    """A model, a target and options, mixing the traits that trouble interior-point methods."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    steps, states = int(random.integers(2, 9)), int(random.integers(1, 13))
    actions = pick((2,), (5,), (2, 2), (3, 3), (2, 4), (2, 2, 2))
    base, target = random_model(steps, states, actions, pick(1, 2, 4, states), 1, seed)
    shape = base.counts.shape
    counts = (10 ** random.uniform(*pick((0, 0), (0, 6), (2, 4), (6, 6)), shape)).astype(int)
    means = pick(base.rewards, 2 * base.rewards, (2 * base.rewards).round(), np.zeros_like(base.rewards))
    scale = pick(1, 1, 1e-6, 1e6)
    model = poisonlp.Model.from_arrays(
        counts=counts,
        rewards=scale * means,
        transitions=base.transitions,
        reward_range=pick((-scale, scale), (-scale, scale), (-scale, scale), (-math.inf, math.inf)),
        reward_radius=scale
        * pick(0, 1e-3, 0.05, 0.3 / np.sqrt(counts) / steps, random.uniform(0, 0.1, shape), 3),
        transition_radius=pick(0, 1e-3, 0.05, 0.5, 1 / np.sqrt(counts), 2),
    )
    options = {"intervals": "unclipped", "margin": scale * pick(1e-3, 0.05, 0.3)}
    if random.random() < 0.4:
        edge = poisonlp.check(model, target, gap=1e-7, solver="highs", **options).max_margin.achieved
        if 0 < edge < math.inf:
            options["margin"] = edge * (1 + pick(-1, 1) * pick(1e-2, 1e-4, 1e-6))
    return model, target, options


def compare(seed):
    """The status, whether it is proven and HiGHS's answer matches, and whether HiGHS had to take over."""
    model, target, options = awkward_program(seed)
    ours, theirs = (poisonlp.solve(model, target, solver=name, **options) for name in ("structured", "highs"))
    agree = ours.status == theirs.status == "infeasible"
    if ours.status == "optimal" and theirs.cost is not None:
        holds = ours.problem.verify(ours.mean_rewards).holds
        agree = holds and math.isclose(ours.cost, theirs.cost, rel_tol=1e-6)
    return ours.status, agree, "highs" in ours.solvers


def main(count=2000):
    outcomes = [compare(seed) for seed in range(10_000, 10_000 + count)]
    statuses = Counter(status for status, _, _ in outcomes)
    wrong, handed = sum(not agree for _, agree, _ in outcomes), sum(handed for _, _, handed in outcomes)
    print("| Programs | Optimal | Infeasible | Disagreements with HiGHS | Handed over to HiGHS |")
    print("|---|---|---|---|---|")
    print(
        f"| {count} | {statuses['optimal']} | {statuses['infeasible']} | {wrong} "
        f"| {handed} ({handed / count:.2%}) |"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
