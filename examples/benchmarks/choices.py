"""Partial goals and valid rewards, against the MILP and against the time of the plain LP.

Run: python -m examples.benchmarks.choices [SECONDS]

The excess is the default solve's cost over the best that HiGHS finds for the MILP in this long.
"""

import sys
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import poisonlp
from examples.benchmarks import families
from examples.benchmarks.peers import header, row
from examples.benchmarks.solver import LP, SEED, ours, warm_up
from poisonlp.lp import highs
from poisonlp.lp.watch import Watch
from poisonlp.markov.synthetic import random_model


def built(stage, size, **way):
    return families.build(stage(size), **way, seed=SEED)


SMALL = {
    "Maze 7×7, γ = 0.9": partial(built, families.maze, 7, discount=0.9),
    "Maze 3×3, 6 steps": partial(built, families.maze, 3, steps=6),
    "Two queues of 5, γ = 0.9": partial(built, families.queues, 5, discount=0.9),
    "Pricing, 3 prices, 3 steps": partial(built, families.pricing, 3, steps=3),
}
LARGE = {
    "Maze 100×100, γ = 0.9": partial(built, families.maze, 100, discount=0.9),
    "Maze 20×20, 20 steps": partial(built, families.maze, 20, steps=20),
    "medium": partial(random_model, 10, 50, (3, 3), 8, 20_000, SEED),
}


def questions(model, target):
    """By name: the model, the target and the options."""
    full = np.broadcast_to(target, (*model.shape[:2], target.shape[-1]))
    fixed = np.random.default_rng(SEED).random(full.shape[:2])[..., None] < 0.5
    whole = families.with_whole_rewards(model, 4, (20, 200), SEED)
    return {
        "half the states free": (model, np.where(fixed, full, -1), {}),
        "forbid one action": (model, None, {"forbid": 0}),
        "whole numbers": (whole, target, {"reward_values": "integers"}),
        "count": (whole, target, {"cost": "count"}),
    }


def excess(result, model, target, options, seconds):
    program = poisonlp.compile_program(model, target, **LP | options)
    found = highs.solve(program, Watch.start(seconds), 1e-4)
    if found.point is None:
        return "none found"
    cost = program.cost @ found.point
    return f"{result.cost / cost - 1:.1%}{'' if found.bound >= 0.999 * cost else ', unproven'}"


def main(seconds=10):
    # Each question loads kernels of its own.
    for asked, target, options in questions(*built(families.maze, 8, discount=0.9)).values():
        ours(asked, target, 0, **options)
    header("Model", "Question", "Time", "Times a full target's, in L1", "Proven gap", "Excess over the MILP")
    for name, build in (SMALL | LARGE).items():
        model, full = build()
        for question, (asked, target, options) in questions(model, full).items():
            _, plain = ours(asked, full, 0.2)
            result, elapsed = ours(asked, target, 0.2, **options)
            over = excess(result, asked, target, options, seconds) if name in SMALL else ""
            row(name, question, f"{elapsed:.2g} s", f"{elapsed / plain:.1f}x", f"{result.gap:.1%}", over)


if __name__ == "__main__":
    with threadpool_limits(1):
        warm_up()
        main(*map(float, sys.argv[1:]))
