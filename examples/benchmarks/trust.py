"""Awkward programs against tame twins: python -m examples.benchmarks.trust [COUNT]

Each program has a twin with the same optimum, but with ordinary numbers, which a general solver solves. The
program itself is distorted by a scale, an offset, a huge penalty or a huge weight, and goes to the structured
solver.
"""

import math
import sys
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed

import poisonlp
from poisonlp.markov.synthetic import random_model

DISTORTIONS = ("none", "scale", "offset", "penalty", "weight")
AGREEMENT = 3e-6


@dataclass(frozen=True)
class Case:
    arrays: dict
    target: np.ndarray
    options: dict

    def solve(self, solver):
        model = poisonlp.Model.from_arrays(**self.arrays)
        return poisonlp.solve(model, self.target, solver=solver, threads=1, **self.options)

    def changed(self, options=None, **arrays):
        return replace(self, arrays=self.arrays | arrays, options=self.options | (options or {}))


def tame_case(seed):
    """It mixes the traits that trouble interior-point methods."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    concept, discount = pick("dominant", "dominant", "nash", "zero-sum"), pick(None, None, None, 0.5, 0.95)
    steps, states = 1 if discount else int(random.integers(1, 7)), int(random.integers(1, 9))
    actions = pick((2, 2), (3, 2)) if concept == "zero-sum" else pick((2,), (5,), (2, 2), (3, 3), (2, 2, 2))
    base, target = random_model(steps, states, actions, pick(1, 2, 4, states), 1, seed)
    counts = (10 ** random.uniform(*pick((0, 0), (0, 6), (2, 4), (6, 6)), base.shape)).astype(int)
    means = pick(base.rewards, 2 * base.rewards, (2 * base.rewards).round(), np.zeros_like(base.rewards))
    arrays = {
        "counts": counts * (random.random(base.shape) >= pick(0, 0, 0, 0.02, 0.1)),
        "rewards": means[..., :1] if concept == "zero-sum" else means,
        "transitions": base.transitions,
        "reward_range": pick((-1, 1), (-1, 1), (-1, 1), (-math.inf, math.inf)),
        "reward_radius": pick(
            0, 0, 1e-3, 0.05, 0.3 / np.sqrt(counts) / steps, random.uniform(0, 0.1, base.shape), 3
        ),
        "transition_radius": pick(0, 0, 1e-3, 0.05, 0.5, 1 / np.sqrt(counts), 2),
        "known_transitions": pick(False, False, False, True),
        "discount": discount,
    }
    options = {
        "concept": concept,
        "cost": pick("l1", "l1", "l2", "linf"),
        "future": pick("separate", "shared"),
        "intervals": "clipped" if base.counts.size <= 24 and random.random() < 0.5 else "unclipped",
        "margin": pick(1e-3, 0.05, 0.3),
    }
    if random.random() < 0.25:
        edge = poisonlp.check(poisonlp.Model.from_arrays(**arrays), target, **options).max_margin.achieved
        if 1e-3 < edge < 10:
            options["margin"] = edge * (1 + pick(-1, 1) * pick(1e-2, 1e-4))
    return Case(arrays, target, options), random


def twins(seed):
    """The distortion's name, the tame case, the awkward one, and the ratio of their costs."""
    tame, random = tame_case(seed)
    name, arrays, margin = DISTORTIONS[seed % len(DISTORTIONS)], tame.arrays, tame.options["margin"]
    rewards, (low, high) = arrays["rewards"], arrays["reward_range"]
    if name == "scale":
        scale = random.choice([1e-9, 1e-6, 1e6, 1e9])
        scaled = {
            key: scale * np.asarray(arrays[key]) for key in ("rewards", "reward_range", "reward_radius")
        }
        return name, tame, tame.changed({"margin": scale * margin}, **scaled), scale
    if name == "offset":
        # The twin gets the rounding that the offset causes.
        offset = random.choice([1e4, -1e6, 1e8]) * min(1, 20 * margin) // 1
        awkward = tame.changed(rewards=rewards + offset, reward_range=(low + offset, high + offset))
        return name, tame.changed(rewards=rewards + offset - offset), awkward, 1
    if name == "penalty" and arrays["counts"].all():
        return name, with_penalty(tame, 1e3), with_penalty(tame, random.choice([1e7, 1e9, 1e12])), 1
    if name == "weight":
        heavy = np.zeros(rewards.shape, bool)
        heavy[np.unravel_index(random.integers(heavy.size), heavy.shape)] = True
        locked = tame.changed({"locked": heavy})
        if locked.solve("auto").cost is not None:
            return name, locked, tame.changed({"weights": np.where(heavy, 1e16, 1)}), 1
    return "none", tame, tame, 1


def with_penalty(case, penalty):
    """One rival of the first player loses this much. Both twins' ranges reach as far as the greater loss."""
    rewards, (low, high) = case.arrays["rewards"].copy(), case.arrays["reward_range"]
    rival = (case.target[-1, 0, 0] + 1) % rewards.shape[2]
    rewards[-1, 0, rival, *case.target[-1, 0, 1:], 0] = -penalty
    ranges = [(min(low, -penalty), high), *[(low, high)] * (rewards.shape[-1] - 1)]
    return case.changed(rewards=rewards, reward_range=ranges)


def compare(seed):
    """The distortion, the verdict on the awkward program's answer, and whether another solver took over."""
    name, tame, awkward, ratio = twins(seed)
    theirs = tame.solve("clarabel" if tame.options["cost"] == "l2" else "highs")
    ours = awkward.solve("structured")
    handed_over = ours.solvers not in ((), ("structured",)) and tame.options["intervals"] == "unclipped"
    if name == "penalty" and (
        theirs.cost is None or np.abs(theirs.mean_rewards - tame.arrays["rewards"]).max() > 500
    ):
        # The twin's range is too narrow for the comparison, so only the answer's own proof counts.
        theirs, ratio = ours, 1
    return name, verdict(ours, theirs, ratio), handed_over


def verdict(ours, theirs, ratio):
    if ours.cost is not None and not ours.problem.verify(ours.mean_rewards).holds:
        return "wrong"
    if ours.status == "optimal" and ours.gap > 1e-6:
        return "wrong"
    for first, second, factor in ((ours, theirs, ratio), (theirs, ours, 1 / ratio)):
        bound = math.inf if first.status == "infeasible" else first.lower_bound
        if second.cost is not None and bound > factor * second.cost * (1 + AGREEMENT):
            return "wrong"
    return str(ours.status)


def main(count=20_000):
    outcomes = Parallel(-1)(delayed(compare)(seed) for seed in range(10_000, 10_000 + count))
    verdicts = ("optimal", "infeasible", "feasible", "unknown", "wrong")
    print(f"| Distortion | Programs | {' | '.join(map(str.capitalize, verdicts))} | Handed over |")
    print("|---" * (len(verdicts) + 3) + "|")
    for name in (*DISTORTIONS, "all"):
        own = [outcome for outcome in outcomes if name in (outcome[0], "all")]
        found = Counter(verdict for _, verdict, _ in own)
        cells = [len(own), *(found[verdict] for verdict in verdicts), sum(handed for *_, handed in own)]
        print(f"| {name} | {' | '.join(f'{cell:,}' for cell in cells)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
