"""The structured solver against general ones, on one thread each. Needs the `bench` extra.

Run: python examples/benchmarks/solver.py [PART ..], with parts from: sizes, paper, scaling, grid

Our time is a whole warm `solve`: compiling, solving, proving and verifying, for every player. A peer gets
the compiled LPs for free, one player at a time, and counts only if its cost agrees with ours to 1e-6.
"""

import math
import multiprocessing
import resource
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import cvxpy as cp
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import poisonlp
from poisonlp.lp import highs
from poisonlp.lp.program import Program
from poisonlp.lp.watch import Watch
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
SEED = 2027
LP = {"margin": 0.05, "intervals": "unclipped", "threads": 1}
PEER_MEMORY = 16e9


def timed(job, seconds=1.0):
    """The answer, and the best time of as many runs as fit in about this long."""
    times = []
    while not times or sum(times) < seconds:
        start = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
    return answer, min(times)


def ours(model, target, seconds=2.0, **options):
    result, elapsed = timed(lambda: poisonlp.solve(model, target, **LP | options), seconds)
    assert result.problem.verify(result.mean_rewards).holds
    return result, elapsed


def by_piqp(lp):
    import piqp

    solver, size = piqp.SparseSolver(), len(lp.cost)
    solver.settings.eps_duality_gap_rel = 1e-7
    solver.setup(
        sparse.csc_matrix((size, size)),
        lp.cost,
        None,
        None,
        sparse.csc_matrix(lp.matrix),
        None,
        lp.limit,
        lp.lower,
        lp.upper,
    )
    solver.solve()
    return solver.result.x


def by_clarabel(lp):
    import clarabel

    unit, size = sparse.eye_array(len(lp.cost), format="csr"), len(lp.cost)
    capped, floored = np.isfinite(lp.upper), np.isfinite(lp.lower)
    matrix, limit = (
        sparse.vstack([lp.matrix, unit[capped], -unit[floored]]),
        np.r_[lp.limit, lp.upper[capped], -lp.lower[floored]],
    )
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.tol_gap_rel = False, 1, 1e-7
    cones = [clarabel.NonnegativeConeT(len(limit))]
    return (
        clarabel.DefaultSolver(
            sparse.csc_matrix((size, size)), lp.cost, sparse.csc_matrix(matrix), limit, cones, settings
        )
        .solve()
        .x
    )


def by_highs(method):
    usual = {"primal_feasibility_tolerance": 1e-7, "dual_feasibility_tolerance": 1e-7, "run_crossover": "off"}
    return lambda lp: highs.solve(lp, Watch(), 0, solver=method, threads=1, **usual).point


PEERS = {"PIQP": by_piqp, "Clarabel": by_clarabel} | {
    f"HiGHS {name}": by_highs(name) for name in ("hipo", "ipx", "simplex")
}


def player_lps(model, target, players):
    """Each player's LP, with costs of about 1, and the factor that undoes that."""
    whole = poisonlp.compile_program(model, target, **LP)
    for player in players:
        rows, own = whole.rows.players == player, whole.columns.players == player
        scale = whole.cost[own].max()
        yield (
            Program(
                whole.cost[own] / scale,
                whole.curvature[own],
                whole.matrix[rows][:, own],
                whole.limit[rows],
                whole.lower[own],
                whole.upper[own],
                whole.integer[own],
            ),
            scale,
        )


def run_peer(name, lps, pipe):
    resource.setrlimit(resource.RLIMIT_AS, (int(PEER_MEMORY),) * 2)
    with threadpool_limits(1):
        pipe.send("started")
        try:
            pipe.send(timed(lambda: sum(scale * lp.cost @ PEERS[name](lp) for lp, scale in lps), 0.3))
        except (MemoryError, RuntimeError, TypeError, ValueError):
            pipe.send((math.nan, math.inf))


def peer_time(name, lps, cost, cap):
    """Seconds, or a word on why there are none."""
    context = multiprocessing.get_context("spawn")
    mine, theirs = context.Pipe()
    process = context.Process(target=run_peer, args=(name, lps, theirs))
    process.start()
    theirs.close()
    try:
        mine.recv()
        if not mine.poll(cap):
            return f"> {cap:.3g} s"
        found, seconds = mine.recv()
        return seconds if math.isclose(found, cost, rel_tol=1e-6) else "failed"
    except EOFError:
        return "failed"
    finally:
        process.kill()
        process.join()


def race(name, lps, cost, seconds, cap):
    """Peers after the first are stopped once they are slower than the best so far."""
    times, best = [], math.inf
    for peer in PEERS:
        times.append(peer_time(peer, lps, cost, min(cap, max(1.1 * best, 2))))
        best = min(best, times[-1]) if isinstance(times[-1], float) else best
    nonzeros = sum(lp.matrix.nnz for lp, _ in lps)
    shown = [f"{entry:.3g} s" if isinstance(entry, float) else entry for entry in times]
    ratio = f"{best / seconds:.1f}x" if best < math.inf else f"> {cap / seconds:.1f}x"
    print(
        f"| {name} | {nonzeros:,} | {seconds:.3g} s | {' | '.join(shown)} | {ratio} |",
        flush=True,
    )


def header(*titles):
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def sizes():
    header("Program", "Nonzeros", "poisonlp", *PEERS, "Fastest peer / poisonlp")
    clipped = {}
    for name, shape in SIZES.items():
        model, target = random_model(*shape, SEED)
        result, seconds = ours(model, target)
        assert result.status == "optimal"
        race(name, list(player_lps(model, target, result.problem.payees)), result.cost, seconds, 300)
        clipped[name] = *ours(model, target, intervals="clipped"), seconds
    header("Program", "Default (clipped) solve", "Times the unclipped solve", "Proven gap")
    for name, (result, seconds, unclipped) in clipped.items():
        print(f"| {name} | {seconds:.3g} s | {seconds / unclipped:.1f}x | {result.gap:.2%} |")


def plain_cvxpy(
    model, target, player, margin, rewards=None, concept="dominant", future="separate", cost="l1"
):
    """One player's unclipped program as a vectorised cvxpy script; with `rewards`, a variable for each."""
    steps, states, *actions = model.counts.shape
    counts, rho, tau = model.counts.ravel(), model.rho[..., player].ravel(), model.tau.ravel()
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

    linked, factor = model.linked_steps * counts.size // steps, model.discount or 1
    moves = model.transitions[:linked, :states].tocoo()
    block = np.arange(linked) // (counts.size // steps) + model.next_step(0)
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


def scaling():
    header("Steps (50 states, 3×3, 8 successors)", "Time", "Time a step", "Peak memory", "Memory a step")
    for steps in (10, 100, 1000):
        model, target = random_model(steps, 50, (3, 3), 8, 200 * steps**2, SEED)
        result, seconds = ours(model, target)
        assert result.status == "optimal"
        tracemalloc.start()
        ours(model, target, 0)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            f"| {steps} | {seconds:.3g} s | {1e3 * seconds / steps:.0f} ms "
            f"| {peak:,.0f} MB | {peak / steps:.1f} MB |",
            flush=True,
        )


def solve_grid():
    ours(*grid_model(4, 5, 4, 50_000, 0.0), 0)
    result, seconds = ours(*grid_model(5, 9, 20, 50_000, 0.0, SEED), 0)
    assert result.status == "optimal"
    return (
        [attack.value for attack in result.attacks],
        seconds,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )


def grid():
    """A peer gets the first player's LP alone, and twice our time for one player."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        costs, seconds, kilobytes = pool.submit(solve_grid).result()
    header("Grid world, one player", "Nonzeros", "poisonlp", *PEERS, "Fastest peer / poisonlp")
    name = f"2,025 states, slip 0.0; {kilobytes / 1e6:.1f} GB for both players"
    race(
        name,
        list(player_lps(*grid_model(5, 9, 20, 50_000, 0.0, SEED), [0])),
        costs[0],
        seconds / 2,
        1.05 * seconds,
    )


PARTS = {"sizes": sizes, "paper": paper, "scaling": scaling, "grid": grid}


def main(*parts):
    with threadpool_limits(1):
        ours(*random_model(*SIZES["small"]))
        for part in parts or PARTS:
            PARTS[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
