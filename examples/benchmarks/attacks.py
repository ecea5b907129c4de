"""How often `welfare` and `steer --largest` prove their answers with the default effort, and how soon.

Each row is 18 requests: lowering profit, raising it and the largest move, in three norms, at two budgets.
"""

import time
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
from threadpoolctl import threadpool_limits

from poisonlp import continuous

GAMES = Path(__file__).parents[2] / "instances" / "games"


def games():
    """Each game's name, the game, and two budgets under which bounds or rows start or stop binding."""
    random = np.random.default_rng(2027)
    yield "Cournot, 10 firms", continuous.read_game(GAMES / "cournot-mixed.toml"), (10, 40)
    yield "River basin", continuous.read_game(GAMES / "river-basin.toml"), (3, 20)
    yield "Karate club", continuous.network(nx.karate_club_graph(), 0.1, weight=None), (1.5, 6)
    yield "Cournot, 100 firms", continuous.cournot(10, 0.05, random.uniform(0.5, 1, 100), (0, 50)), (3, 15)


def ask(game, goal, **options):
    start = time.perf_counter()
    if goal == "largest":
        result = continuous.steer(game, largest=True, **options)
    else:
        result = continuous.welfare(game, maximize=goal == "raise", **options)
    return result, time.perf_counter() - start


def main():
    print("| Game | Victims | Proven optimal | Largest gap | Median time | Longest time |")
    print("|---|---|---:|---:|---:|---:|")
    for name, game, budgets in games():
        for victims in ([0, 1], None):
            requests = product(("lower", "raise", "largest"), (1, 2, np.inf), budgets)
            runs = [
                ask(game, goal, norm=norm, budget=budget, victims=victims) for goal, norm, budget in requests
            ]
            results, seconds = zip(*runs, strict=True)
            proven = [result.status for result in results].count("optimal")
            cells = f"{proven} of {len(runs)} | {max(result.gap for result in results):.1%}"
            times = f"{np.median(seconds):.2f} s | {max(seconds):.1f} s"
            print(f"| {name} | {len(victims) if victims else 'all'} | {cells} | {times} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
