"""Small logs, and a model estimated from them by plain loops, for the tests of reading and writing."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import polars as pl

import poisonlp

OPTIONS = {"reward_range": (-2, 2), "radius_scale": 0, "margin": 0.1, "target": "a,x"}
CASES = Path(__file__).parent / "cases"
EXACT = {"reward_range": (0, 1), "radius_scale": 0, "margin": 0.1, "target": "R"}
"""Under these, four plays of L at 0.8 and four of R at 0.2 cost 2.8 to overturn."""


def random_log(seed=0, episodes=150, steps=3, states=2, uneven=False):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, steps + 1, episodes) if uneven else np.full(episodes, steps)
    rows = int(lengths.sum())
    return pl.DataFrame(
        {
            "episode": np.repeat(np.arange(episodes), lengths),
            "step": np.concatenate([np.arange(length) for length in lengths]),
            "state": random.choice([f"s{index}" for index in range(states)], rows),
            "action_1": random.choice(["a", "b"], rows),
            "action_2": random.choice(["x", "y"], rows),
            "reward_1": random.uniform(-1, 1, rows).round(2),
            "reward_2": random.uniform(-1, 1, rows).round(2),
        }
    )


def lengthen(wide):
    shared = [name for name in wide.columns if not name.startswith(("action", "reward"))]
    return pl.concat(
        wide.select(*shared, player=pl.lit(seat), action=f"action_{seat}", reward=f"reward_{seat}")
        for seat in "12"
    )


def solved(source, **options):
    case = poisonlp.load(source, **OPTIONS | options)
    return case, poisonlp.solve(case.model, case.target, **case.options)


def exact_cost(source, **options):
    return solved(source, **EXACT | options)[1].cost


def holds(source, **options):
    case = poisonlp.load(source, **OPTIONS | options)
    return poisonlp.verify(case.model, case.target, **case.options).holds


def statistics(model):
    """Each visited cell's count, means and next-state counts, by label."""
    found, states = {}, [*model.labels.states, "END"]
    for number in np.flatnonzero(model.counts):
        cell = model.labels.cell(number)
        moves = model.transitions[[number]].toarray()[0] * model.transition_counts.flat[number]
        found[cell.step, cell.state, *cell.actions] = (
            int(model.counts.flat[number]),
            model.rewards.reshape(model.counts.size, -1)[number].round(9).tolist(),
            {state: round(count) for state, count in zip(states, moves, strict=True) if count},
        )
    return found


def by_hand(frame, horizon=None, discounted=False, terminal=False):
    """What `statistics` should give. Steps past `horizon` wrap round."""
    rows = {(row["episode"], row["step"]): row for row in frame.iter_rows(named=True)}
    horizon = 1 if discounted else horizon or frame["step"].max() + 1
    rewards, moves = defaultdict(list), defaultdict(Counter)
    for (episode, step), row in rows.items():
        cell = (step % horizon, row["state"], row["action_1"], row["action_2"])
        rewards[cell].append((row["reward_1"], row["reward_2"]))
        if discounted or step % horizon < horizon - 1:
            if (episode, step + 1) in rows:
                moves[cell][rows[episode, step + 1]["state"]] += 1
            elif terminal:
                moves[cell]["END"] += 1
    return {
        cell: (len(paid), np.mean(paid, axis=0).round(9).tolist(), dict(moves[cell]))
        for cell, paid in rewards.items()
    }
