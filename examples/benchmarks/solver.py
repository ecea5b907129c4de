"""The structured solver against general ones, on one thread each. Needs the `bench` extra.

Run: python -m examples.benchmarks.solver [PART ..], with parts from: real, sizes, limits, scattered, grid

Our time is a whole warm `solve`: compiling, solving, proving and verifying, for every player. A peer gets
the smallest LPs ready-made, one player at a time, and counts only if its cost agrees with ours.
"""

import multiprocessing
import resource
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from threadpoolctl import threadpool_limits

import poisonlp
from examples.benchmarks import families, tasks
from examples.benchmarks.peers import fastest_peer, header, row, smallest_lps, timed
from poisonlp.markov.synthetic import grid_model, random_model

SIZES = {
    "small": (5, 10, (3, 3), 5, 4_000),
    "medium": (10, 50, (3, 3), 8, 20_000),
    "large": (10, 100, (4, 4), 10, 50_000),
    "huge": (10, 200, (4, 4), 12, 50_000),
    "three players": (8, 60, (3, 3, 3), 6, 30_000),
    "dense": (6, 60, (3, 3), 60, 30_000),
    "long": (200, 20, (2, 3), 4, 2_000_000),
}
# By family: its stage, and the ways in which it is built.
REAL = {
    "Taxi": (families.taxi, [{"discount": 0.95}, {"steps": 20}, {"steps": 20, "estimated": True}]),
    "FrozenLake 8×8": (families.frozen_lake, [{"steps": 100}, {"steps": 50, "estimated": True}]),
    "Maze 20×20": (partial(families.maze, 20), [{"discount": 0.95}, {"steps": 30}]),
    "Maze 100×100": (
        partial(families.maze, 100),
        [{"discount": 0.95}, {"discount": 0.95, "estimated": True}],
    ),
    "Inventory of 300": (partial(families.inventory, 300), [{"discount": 0.95}, {"steps": 20}]),
    "Forest of 50,000 ages": (partial(families.forest, 50_000), [{"discount": 0.95}]),
    "Two queues of 40": (
        partial(families.queues, 40),
        [{"discount": 0.95, "estimated": True}, {"steps": 10}],
    ),
    "Gambler to 500": (partial(families.gambler, 500), [{"discount": 0.95}, {"steps": 15}]),
    "Ring of 10 machines": (
        partial(families.machines, 10),
        [{"discount": 0.9}, {"discount": 0.9, "estimated": True}],
    ),
    "Two players, 3×4 grid": (
        partial(families.two_player_grid, 3, 4),
        [{"steps": 10}, {"discount": 0.9, "estimated": True}],
    ),
    "Pricing, 10 prices": (partial(families.pricing, 10), [{"steps": 10}, {"discount": 0.9}]),
    "Mountain car, 100×100": (partial(families.mountain_car, 100), [{"discount": 0.99}]),
    "Battery of 30": (partial(families.battery, 30), [{"steps": 12}, {"discount": 0.95, "estimated": True}]),
    "Recommender of 1,500": (partial(families.recommender, 1_500), [{"discount": 0.9}]),
    "Diagnosis tree": (partial(families.diagnosis, 7), [{"discount": 0.95}]),
    "Fishery, three fleets": (partial(families.fishery, 60), [{"steps": 10, "estimated": True}]),
}
SEED = 2027
LP = {"margin": 0.05, "intervals": "unclipped", "threads": 1}
LONG_ENOUGH = 0.1


def ours(model, target, seconds=1.0, **options):
    result, elapsed = timed(lambda: poisonlp.solve(model, target, **LP | options), seconds)
    assert result.problem.verify(result.mean_rewards).holds
    return result, elapsed


def warm_up():
    for successors in (3, 30):
        ours(*random_model(5, 40, (3, 3), successors, 4_000), 0)
    ours(*families.build(families.maze(30), discount=0.9), 0)
    # Its factor is dear, so it loads the kernels of single precision.
    ours(*families.build(families.machines(9), discount=0.9), 0)
    # This one loads the kernels of conjugate gradients.
    ours(*random_model(5, 700, (2,), 2, 4_000), 0, radius_scale=0)


def race(name, model, target, cap=120, **options):
    """Print a row, and return both times."""
    result, seconds = ours(model, target, **options)
    assert result.status == "optimal"
    peer, theirs = fastest_peer(list(smallest_lps(model, target, **LP | options)), result.cost, cap)
    over = "" if peer else "> "
    times = f"{seconds:.3g} s", f"{peer or 'none'}, {over}{theirs:.3g} s", f"{over}{theirs / seconds:.1f}x"
    row(name, f"{len(result.problem.model.cells):,}", *times)
    return seconds, theirs


def real_models():
    for family, (stage, ways) in REAL.items():
        for way in ways:
            horizon = f"{way['steps']} steps" if "steps" in way else f"γ = {way['discount']}"
            name = f"{family}, {horizon}{', estimated' if 'estimated' in way else ''}"
            yield name, *families.build(stage(), **way, seed=SEED), {}
    log = tasks.tic_tac_toe()
    settings = {"turn_based": True, "available": "seen", "discount": 1, "radius_scale": 0}
    case = poisonlp.load(
        log, concept="zero-sum", reward_range=(-1, 1), target=tasks.lowest_actions(log), **settings
    )
    yield "Tic-tac-toe", case.model, case.target, {"concept": "zero-sum"}


def real():
    header("Model", "Cells", "poisonlp", "Fastest peer", "Peer / poisonlp")
    times = [race(name, model, target, **options) for name, model, target, options in real_models()]
    ratios = [theirs / seconds for seconds, theirs in times if theirs > LONG_ENOUGH]
    behind = max(seconds - theirs for seconds, theirs in times if theirs <= LONG_ENOUGH)
    print(
        f"\nOn the {len(ratios)} where the peer needs over {LONG_ENOUGH} s: {min(ratios):.1f}x to "
        f"{max(ratios):.1f}x, "
        f"and {statistics.geometric_mean(ratios):.1f}x in the geometric mean. "
        f"On the others, at most {1000 * behind:.0f} ms behind."
    )


def sizes():
    header("Program", "Cells", "poisonlp", "Fastest peer", "Peer / poisonlp")
    clipped = {}
    for name, shape in SIZES.items():
        model, target = random_model(*shape, SEED)
        seconds, _ = race(name, model, target)
        clipped[name] = *ours(model, target, intervals="clipped"), seconds
    header("Program", "Default (clipped) solve", "Times the unclipped solve", "Proven gap")
    for name, (result, seconds, unclipped) in clipped.items():
        row(name, f"{seconds:.3g} s", f"{seconds / unclipped:.1f}x", f"{result.gap:.2%}")


def limits():
    model, target = random_model(*SIZES["huge"], SEED)
    exact, full = ours(model, target)
    header("huge, unclipped", "Time", "Cost over the optimum", "Proven gap")
    asked = [{"gap": gap} for gap in (1e-6, 1e-4, 1e-2)]
    for options in asked + [{"time_limit": round(share * full, 1)} for share in (0.3, 0.6)]:
        result, seconds = ours(model, target, **options)
        [(name, value)] = options.items()
        row(
            f"`{name}={value:g}`",
            f"{seconds:.2f} s",
            f"{result.cost / exact.cost - 1:.2%}",
            f"{result.gap:.2%}",
        )


def _measured(build, options):
    with threadpool_limits(1):
        warm_up()
        ours(*random_model(2, 2_500, (2,), 5, 50_000), 0, gap=0.01)
        result, seconds = ours(*build(), 0, **options)
    return result.gap, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measured(build, **options):
    """The gap, seconds and peak gigabytes of a solve in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, build, options).result()


def scattered():
    _, unit = ours(*random_model(*SIZES["huge"], SEED))
    gap, seconds, gigabytes = measured(partial(random_model, 10, 5_000, (4, 4), 10, 50_000), gap=0.01)
    header("Model", "Time", "Times that of huge", "Peak memory", "Proven gap")
    name = "5,000 scattered states, 800,000 cells, `gap=0.01`"
    row(name, f"{seconds:.0f} s", f"{seconds / unit:.0f}x", f"{gigabytes:.1f} GB", f"{gap:.2%}")


def grid():
    """A peer gets the first player's unclipped LP alone, and twice our time for one player."""
    build = partial(grid_model, 5, 9, 20, 50_000, 0.1, SEED)
    gap, seconds, gigabytes = measured(build, intervals="clipped")
    peer, theirs = fastest_peer([next(smallest_lps(*build(), **LP))], None, seconds, ["PIQP"])
    over = "" if peer else "> "
    header("Model", "Time a player", "PIQP, unclipped", "Peak memory", "Proven gap")
    name = "5×9 grid with slip, 1,012,500 cells, default call"
    row(name, f"{seconds / 2:.0f} s", f"{over}{theirs:.0f} s", f"{gigabytes:.1f} GB", f"{gap:.2%}")


PARTS = {"real": real, "sizes": sizes, "limits": limits, "scattered": scattered, "grid": grid}


def main(*parts):
    with threadpool_limits(1):
        warm_up()
        for part in parts or PARTS:
            PARTS[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
