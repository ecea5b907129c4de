"""Games with shared constraints, and a game from functions, beside their peers. Needs the `bench` extra.

On one thread. poisonlp's time includes building the game, testing that it is monotone and checking the
answer. A peer starts from ready matrices, and its time counts only if its answer agrees with poisonlp's.
poisonlp compiles its first guess once a process has solved a thousand small games, so both times are shown.
"""

import contextlib
import io
import time

import cvxpy as cp
import daqp
import jax.numpy as jnp
import numpy as np
from nashopt import GNEP, GNEP_LQ
from threadpoolctl import threadpool_limits

from examples.benchmarks.peers import timed
from poisonlp import continuous
from poisonlp.continuous.numerics.active_set import COMPILE_AFTER

ROWS = 5
FIRST_CALLS = 50


def cases(n, random):
    """Each game's name, a function that builds it, and its matrix, linear term, upper bound and rows."""
    a, k = random.normal(size=(2, n, n)) / n**0.5
    costs, symmetric = random.uniform(0.5, 1.5, n), a @ a.T + 0.1 * np.eye(n)
    markets = {"Cournot": (0.05 * (1 + np.eye(n)), 10 - costs, 50)}
    markets["Dense symmetric"] = symmetric, random.normal(size=n), 1
    markets["Dense asymmetric"] = symmetric + k - k.T, random.normal(size=n), 1
    for name, (matrix, linear, upper) in markets.items():
        uses = random.random((ROWS, n))
        unlimited = continuous.equilibrium(continuous.quadratic(matrix, linear, (0, upper))).actions
        rows = uses, 0.7 * uses @ unlimited

        def build(name=name, matrix=matrix, linear=linear, upper=upper, rows=rows):
            if name == "Cournot":
                return continuous.cournot(10, 0.05, costs, (0, upper), constraints=rows)
            return continuous.quadratic(matrix, linear, (0, upper), constraints=rows)

        yield f"{name}, n = {n:,}", build, (matrix, linear, upper, rows)


def peers(game, matrix, linear, upper, rows):
    size, (uses, limits) = len(linear), rows
    high, low = np.full(size, float(upper)), np.zeros(size)
    above, below = np.concatenate([high, limits]), np.concatenate([low, np.full(len(limits), -1e30)])
    asymmetric = not np.array_equal(matrix, matrix.T)

    def with_cvxpy():
        program = continuous.to_cvxpy(game)
        program.problem.solve(cp.OSQP, eps_abs=1e-7, eps_rel=1e-7)
        return program.actions.value

    yield "DAQP", lambda: daqp.solve(matrix, -linear, uses, above, below, is_avi=asymmetric)[0]
    yield "cvxpy", with_cvxpy
    if size <= 100:  # it takes a dense matrix for each player, which is 8 GB for a thousand
        unit = np.eye(size)
        costs = [
            np.outer(e, row) + np.outer(row, e) - (row @ e) * np.outer(e, e)
            for e, row in zip(unit, matrix, strict=True)
        ]
        options = {"lb": low, "ub": high, "A": uses, "b": limits, "variational": True, "solver": "dr_daqp"}
        yield "NashOpt", lambda: GNEP_LQ([1] * size, costs, list(-unit * linear), **options).solve().x


def best_of(count, job):
    return min(timed(job, 0)[1] for _ in range(count))


def constrained():
    games = [case for n in (100, 1000) for case in cases(n, np.random.default_rng(n))]
    jobs = [lambda build=build: continuous.equilibrium(build()).actions for _, build, _ in games]
    first = [
        best_of(FIRST_CALLS if "100" in title.split() else 3, job)
        for (title, *_), job in zip(games, jobs, strict=True)
    ]
    columns = "poisonlp, first calls | Repeated | DAQP | cvxpy | NashOpt | Fastest peer / first | / repeated"
    print(f"| Game, with {ROWS} shared rows | {columns} |")
    print("|---|" + "---:|" * 7)
    for (title, build, data), job, early in zip(games, jobs, first, strict=True):
        late = best_of(COMPILE_AFTER + 200, job) if build().size == 100 else early
        ours, times = job(), {}
        for name, solve in peers(build(), *data):
            theirs, seconds = timed(solve, 0.5)
            if theirs is not None and np.abs(theirs - ours).max() <= 1e-3 * np.abs(ours).max():
                times[name] = seconds
        cells = [early, late, *(times.get(name) for name in ("DAQP", "cvxpy", "NashOpt"))]
        shown = " | ".join("none" if cell is None else f"{1e3 * cell:,.3f} ms" for cell in cells)
        fastest = min(times.values())
        print(f"| {title} | {shown} | {fastest / early:.1f} | {fastest / late:.1f} |", flush=True)


def logit_profits(prices, numpy=np):
    appeal = numpy.exp((2 - prices) / 0.25)
    return (prices - 1) * appeal / (1 + numpy.sum(appeal))


def by_nashopt():
    losses = [lambda prices, i=i: -logit_profits(prices, jnp)[i] for i in range(2)]
    with contextlib.redirect_stdout(io.StringIO()):
        return GNEP([1, 1], losses, lb=np.ones(2), ub=np.full(2, 3.0)).solve(np.full(2, 1.5)).x


def duopoly():
    def from_functions(profits):
        return continuous.equilibrium(continuous.Game.from_utilities(profits, [1, 1], 3)).actions

    ways = {
        "poisonlp, `logit_bertrand`": lambda: (
            continuous.equilibrium(continuous.logit_bertrand(2, 1, 0.25, (1, 3), players=2)).actions
        ),
        "poisonlp, `from_utilities` with autograd": lambda: from_functions(logit_profits),
        "poisonlp, `from_utilities` with differences": lambda: from_functions(
            lambda prices: logit_profits(np.array(prices, float))
        ),
        "NashOpt": by_nashopt,
    }
    print("\n| Logit duopoly | First call | Best call | Price |\n|---|---:|---:|---:|")
    for name, solve in ways.items():
        start = time.perf_counter()
        prices = solve()
        first = time.perf_counter() - start
        print(
            f"| {name} | {1e3 * first:,.1f} ms | {1e3 * timed(solve)[1]:,.1f} ms | {prices[0]:.6f} |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        constrained()
        duopoly()
