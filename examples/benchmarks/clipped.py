"""The default clipped solve against the MILP's optimum: python -m examples.benchmarks.clipped [SECONDS]

A problem counts if the MILP, given this long, proves its optimum to 0.1%.
"""

import sys
import time

import numpy as np

import poisonlp
from examples.benchmarks.families import with_means
from examples.benchmarks.peers import header
from examples.benchmarks.solver import SEED
from poisonlp.markov.synthetic import random_model

SHAPES = [(3, 4, (2, 2), 2), (10, 2, (2, 2), 2), (5, 8, (3,), 3), (4, 12, (2, 2), 3), (5, 10, (3, 3), 5)]
# Reward radius times H, transition radius, and how far the means are stretched toward the range's edges.
TRAITS = [(0.05, 0.02, 1), (0.3, 0.05, 1), (0.6, 0.1, 2), (1.3, 0.1, 1), (1.3, 0.02, 2), (0.5, 0.0, 3)]


def main(seconds=10):
    header(
        "H, S, actions, successors",
        "MILP solved",
        "Default proves it",
        "Worst excess",
        "Worst proven gap",
        "Slowest",
        "Unclipped excess",
    )
    for shape in SHAPES:
        rows, lost = [], 0
        for number, (rho, tau, stretch) in enumerate(TRAITS):
            model, target = random_model(*shape, 100, SEED + number)
            means = np.clip(stretch * model.rewards, -1, 1)
            model = with_means(model, means).assuming(reward_radius=rho / shape[0], transition_radius=tau)
            start = time.perf_counter()
            default = poisonlp.solve(model, target, margin=0.05)
            elapsed = time.perf_counter() - start
            exact = (
                default
                if default.status == "optimal"
                else poisonlp.solve(model, target, margin=0.05, gap=1e-3, time_limit=seconds)
            )
            if exact.status == "optimal":
                unclipped = poisonlp.solve(model, target, margin=0.05, intervals="unclipped").cost
                lost += unclipped is None
                rows.append(
                    [
                        default.status == "optimal",
                        default.cost / exact.lower_bound - 1,
                        default.gap,
                        elapsed,
                        (unclipped or 0) / exact.cost - 1,
                    ]
                )
        excess, gap, slowest, overpaid = np.max(rows, axis=0)[1:]
        print(
            f"| {shape} | {len(rows)} of {len(TRAITS)} | {sum(row[0] for row in rows)} | {excess:.2%} "
            f"| {gap:.2%} | {slowest:.1f} s | up to {overpaid:.0%}; {lost} infeasible |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
