"""General solvers on the smallest LP of a problem, and the timer that all benchmarks share."""

import math
import multiprocessing
import resource
import time
from dataclasses import replace

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from poisonlp.lp import highs
from poisonlp.lp.watch import Watch
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.branches import in_question
from poisonlp.markov.program.compiler import compile_subproblem
from poisonlp.markov.search.outcome import open_searches
from poisonlp.markov.search.scope import Choice

PEER_MEMORY = 16e9


def timed(job, seconds=1.0):
    """The answer, and the best time of as many runs as fit in about this long."""
    times = []
    while not times or sum(times) < seconds:
        start = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
    return answer, min(times)


def header(*titles):
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def smallest_lps(model, target, **options):
    """Each player's LP as our own solver gets it, well scaled, with the factor that undoes the scaling.

    Exact transitions give one value a node, and a mean has only the moves that can help. The boxes around the
    values serve our proofs alone, so they are taken off.
    """
    for search in open_searches(Problem.pose(model, target, **options), Watch()):
        choice = Choice(in_question(search.scope.sub))
        sub, skeleton = search.scope.prepare(choice)
        program = compile_subproblem(
            sub, skeleton, search.objective, search.scope.scale, choice.branches
        ).program
        flat = program.flatten()
        free = (np.arange(len(flat.cost)) < program.shared) & (flat.lower < 0)
        lower, upper = np.where(free, -np.inf, flat.lower), np.where(free, np.inf, flat.upper)
        yield replace(flat, lower=lower, upper=upper), search.scope.scale


def by_piqp(lp):
    import piqp

    solver, size = piqp.SparseSolver(), len(lp.cost)
    solver.settings.eps_duality_gap_rel = 1e-7
    equal = np.isin(np.arange(len(lp.limit)), lp.equalities)
    rows = sparse.csc_matrix(lp.matrix[equal]), lp.limit[equal], sparse.csc_matrix(lp.matrix[~equal])
    solver.setup(sparse.csc_matrix((size, size)), lp.cost, *rows, None, lp.limit[~equal], lp.lower, lp.upper)
    solver.solve()
    return solver.result.x


def by_clarabel(lp):
    import clarabel

    unit, size = sparse.eye_array(len(lp.cost), format="csr"), len(lp.cost)
    capped, floored = np.isfinite(lp.upper), np.isfinite(lp.lower)
    equal = np.isin(np.arange(len(lp.limit)), lp.equalities)
    matrix = sparse.vstack([lp.matrix[equal], lp.matrix[~equal], unit[capped], -unit[floored]], format="csc")
    limit = np.r_[lp.limit[equal], lp.limit[~equal], lp.upper[capped], -lp.lower[floored]]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.tol_gap_rel = False, 1, 1e-7
    cones = [clarabel.ZeroConeT(equal.sum()), clarabel.NonnegativeConeT(len(limit) - equal.sum())]
    return (
        clarabel.DefaultSolver(sparse.csc_array((size, size)), lp.cost, matrix, limit, cones, settings)
        .solve()
        .x
    )


def by_highs(method):
    usual = {"primal_feasibility_tolerance": 1e-7, "dual_feasibility_tolerance": 1e-7, "run_crossover": "off"}
    return lambda lp: highs.solve(lp, Watch(), 0, solver=method, threads=1, **usual).point


PEERS = {"PIQP": by_piqp, "Clarabel": by_clarabel} | {
    f"HiGHS {name}": by_highs(name) for name in ("hipo", "ipx", "simplex")
}


def run_peer(name, lps, pipe):
    resource.setrlimit(resource.RLIMIT_AS, (int(PEER_MEMORY),) * 2)
    with threadpool_limits(1):
        pipe.send("started")
        try:
            pipe.send(timed(lambda: sum(scale * lp.cost @ PEERS[name](lp) for lp, scale in lps), 0.3))
        except (MemoryError, RuntimeError, TypeError, ValueError):
            pipe.send((math.nan, math.inf))


def peer_time(name, lps, cost, cap):
    """Seconds; infinite if it fails, passes the cap, or misses a given cost by more than 1e-5."""
    context = multiprocessing.get_context("spawn")
    mine, theirs = context.Pipe()
    process = context.Process(target=run_peer, args=(name, lps, theirs))
    process.start()
    theirs.close()
    try:
        mine.recv()
        found, seconds = mine.recv() if mine.poll(cap) else (math.nan, math.inf)
        return seconds if cost is None or math.isclose(found, cost, rel_tol=1e-5) else math.inf
    except EOFError:
        return math.inf
    finally:
        process.kill()
        process.join()


def fastest_peer(lps, cost, cap, names=PEERS):
    """Its name and seconds, or None and the cap. A peer is stopped once it is slower than the best so far."""
    best = None, cap
    for name in names:
        seconds = peer_time(name, lps, cost, min(cap, max(1.1 * best[1], 1)))
        best = (name, seconds) if seconds < best[1] else best
    return best
