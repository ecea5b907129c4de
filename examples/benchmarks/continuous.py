"""Equilibria of continuous games beside general solvers, on one thread. Needs the `bench` extra.

poisonlp's time includes building the game and checking that it is monotone. A peer starts from ready
matrices, and its time counts only if its answer agrees with poisonlp's.
"""

import tracemalloc

import cvxpy as cp
import daqp
import networkx as nx
import numpy as np
from nashopt import GNEP_LQ
from quantecon.optimize import lcp_lemke
from scipy.optimize import root
from threadpoolctl import threadpool_limits

from examples.benchmarks.peers import timed
from poisonlp import continuous


def peers(game, matrix, linear, upper):
    size, symmetric = len(linear), np.array_equal(matrix, matrix.T)
    bounds, unit = (np.full(size, float(upper)), np.zeros(size)), np.eye(size)
    # Lemke's method has no upper bounds of its own. They are added only if they bind.
    boxed = (continuous.equilibrium(game).actions == upper).any()
    lcp = (
        (np.block([[matrix, unit], [-unit, 0 * unit]]), np.r_[-linear, bounds[0]])
        if boxed
        else (matrix, -linear)
    )

    def with_cvxpy():
        program = continuous.to_cvxpy(game)
        program.problem.solve(cp.OSQP, eps_abs=1e-7, eps_rel=1e-7)
        return program.actions.value

    def with_root():
        def jacobian(x):
            aim = x + linear - matrix @ x
            return np.where(((aim > 0) & (aim < upper))[:, None], matrix, unit)

        def residual(x):
            return x - np.clip(x + linear - matrix @ x, 0, upper)

        return root(residual, np.zeros(size), jac=jacobian, options={"maxfev": 300}).x

    def with_nashopt():
        costs = [
            np.outer(e, row) + np.outer(row, e) - (row @ e) * np.outer(e, e)
            for e, row in zip(unit, matrix, strict=True)
        ]
        slopes, box = list(-unit * linear), {"lb": bounds[1], "ub": bounds[0]}
        # Its fast solver insists on a shared constraint, so it gets one that never binds.
        box |= {"A": np.ones((1, size)), "b": np.array([2.0 * size * upper])}
        return GNEP_LQ([1] * size, costs, slopes, variational=True, solver="dr_daqp", **box).solve().x

    yield "daqp", lambda: daqp.solve(matrix, -linear, np.zeros((0, size)), *bounds, is_avi=not symmetric)[0]
    yield "QuantEcon (Lemke)", lambda: lcp_lemke(*lcp).z[:size]
    yield "cvxpy (OSQP)", with_cvxpy
    yield "scipy.optimize.root", with_root
    if size <= 100:  # it takes a dense matrix per player
        yield "NashOpt", with_nashopt


def compare(title, build, matrix, linear, upper):
    ours, seconds = timed(lambda: continuous.equilibrium(build()).actions, 0.5)
    print(f"| {title} | poisonlp | {seconds * 1e3:.3g} | 1 |")
    for name, solve in peers(build(), matrix, linear, upper):
        theirs, taken = timed(solve, 0.5)
        agrees = theirs is not None and np.abs(theirs - ours).max() <= 1e-3 * np.abs(ours).max()
        print(f"| | {name} | {taken * 1e3:.3g} | {f'{taken / seconds:.1f}' if agrees else 'wrong answer'} |")


def measure(title, build):
    game = build()
    result, seconds = timed(lambda: continuous.equilibrium(build()), 0.5)
    tracemalloc.start()
    continuous.equilibrium(build())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    each = f"{seconds / game.size * 1e9:.0f} | {peak / game.size:.0f}"
    print(f"| {title} | {game.size:,} | {seconds * 1e3:.3g} | {each} | {result.relative_residual:.0e} |")


def main():
    random = np.random.default_rng(0)
    lcp_lemke(np.eye(2), -np.ones(2))  # compiles
    print("| Game | Solver | ms | Times poisonlp's |\n|---|---|---:|---:|")
    for n in (100, 1000):
        costs = np.tile([0.5] + [0.6] * 6 + [0.7] * 3, n // 10)
        compare(
            f"Cournot, n = {n:,}",
            lambda c=costs: continuous.cournot(10, 0.05, c, (0, 50)),
            0.05 * (1 + np.eye(n)),
            10 - costs,
            50,
        )
    for n in (100, 1000):
        a, k = random.normal(size=(2, n, n)) / n**0.5
        matrix, linear = a @ a.T + 0.1 * np.eye(n) + k - k.T, random.normal(size=n)
        compare(
            f"Dense asymmetric, n = {n:,}",
            lambda m=matrix, q=linear: continuous.quadratic(m, q, (0, 1)),
            matrix,
            linear,
            1,
        )

    print("\n| Game | Players | ms | ns per player | Peak bytes per player | Relative residual |")
    print("|---|---:|---:|---:|---:|---:|")
    for n in (10**4, 10**5, 10**6):
        costs = random.uniform(0.5, 0.7, n)
        measure("Cournot", lambda c=costs: continuous.cournot(10, 0.05, c, (0, 50)))
    for n in (10**4, 10**5):
        links, benefits = (
            nx.to_scipy_sparse_array(nx.barabasi_albert_graph(n, 3, seed=0)),
            random.normal(1, 1, n),
        )
        measure("Network", lambda g=links, b=benefits: continuous.network(g, 0.02, (0, 3), benefits=b))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
