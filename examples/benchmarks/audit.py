"""The certificate against one LP a decision, its memory at 10,000 states, and the audit on several logs.

Run: python -m examples.benchmarks.audit [--tables radius memory audit quality] [--baseline FOLDER]

`--baseline` names a checkout of another version, whose audit is then timed on the same logs. One that passes
`--cap` seconds is stopped. Every audit runs in a process of its own, with its kernels warm and BLAS on one
thread. The quality table, which compares the audit's attacks with those of `solve`, runs only if it is named.
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import poisonlp
from examples.benchmarks import families
from examples.benchmarks.peers import header, row, timed

ROOT = Path(__file__).parents[2]
DISCOUNT = 0.95
SAMPLED_DECISIONS = 10
# The first two are those of commands.py. The last two are thin: every target is infeasible for every learner.
LOGS = {
    "5,000 rows, 24 cells": {"seed": 11, "steps": 2, "states": 3, "episodes": 2_500},
    "2,000,000 rows, 1,280 cells": {"seed": 11, "steps": 4, "states": 80, "episodes": 500_000},
    "16,000 rows, 64 cells": {"seed": 2, "steps": 8, "states": 2, "episodes": 2_000},
    "713 states, discounted": {
        "seed": 2,
        "steps": 30,
        "states": 713,
        "episodes": 4_000,
        "players": 1,
        "actions": 3,
    },
}
TIMED_AUDIT = """
import sys, time, poisonlp
from poisonlp.markov.synthetic import random_model
for states in (3, 400):
    poisonlp.solve(*random_model(2, states, (2,), 3, 1000), intervals="unclipped", solver="structured")
case = poisonlp.load(sys.argv[1])
print("loaded", flush=True)
wall, cpu = time.perf_counter(), time.process_time()
poisonlp.audit(case.model, focus=case.target, **case.options)
print(time.perf_counter() - wall, time.process_time() - cpu)
"""
MEASURED_CERTIFICATE = """
import resource, sys, time, poisonlp
from examples.benchmarks import audit
model = audit.MODELS[sys.argv[1]](10_000)
for budget in (None, model.plays / 500):
    start = time.perf_counter()
    poisonlp.certify(model, budget=budget)
    print(time.perf_counter() - start)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""


def maze(states):
    return families.build(families.maze(round(states**0.5)), discount=DISCOUNT)[0]


def scattered(states):
    """Each of four actions leads to three states at random."""
    random = np.random.default_rng(0)
    successors, chances = (
        random.integers(states, size=(states, 4, 3)),
        random.dirichlet(np.ones(3), (states, 4)),
    )
    game = families.stage(random.uniform(-1, 1, (states, 4, 1)), successors, chances)
    return families.build(game, discount=DISCOUNT)[0]


MODELS = {"maze": maze, "scattered": scattered}


def by_one_lp(model, policy, state, rival):
    """The least L1 change at which this rival is as good as the policy's action; infinite for that action.

    The columns are the policy's values, and the rise and the fall of each mean that is played or compared.
    """
    states, played = len(policy), policy.argmax(axis=1)
    if rival == played[state]:
        return np.inf
    cells = np.append(4 * np.arange(states) + played, 4 * state + rival)
    means, counts = model.rewards.ravel()[cells], model.counts.ravel()[cells]
    own = sparse.csr_array((np.ones(states + 1), (np.arange(states + 1), cells // 4)))
    changes = sparse.eye_array(states + 1)
    rows = sparse.hstack([own - DISCOUNT * model.transitions[cells][:, :-1], -changes, changes], format="csr")
    bounds = [(None, None)] * states + [(0, room) for room in np.r_[1 - means, means + 1]]
    found = linprog(
        np.r_[np.zeros(states), counts, counts], rows[-1:], means[-1:], rows[:-1], means[:-1], bounds
    )
    return found.fun


def radius_table(options, logs):
    header("Model", "Decisions", "`certify`", "One LP a decision", "Ratio")
    for name, build in MODELS.items():
        model = build(options.states)
        found, seconds = timed(partial(poisonlp.certify, model))
        policy, weakest = found.learned.policy[0], found.weakest[0]
        exact = by_one_lp(model, policy, int(weakest.state), int(weakest.rival))
        assert np.isclose(exact, found.radius, rtol=1e-4), (exact, found.radius)
        # A decision has three rivals, and so really needs three LPs. The peer is charged for one.
        sample = np.random.default_rng(0).choice(len(policy), SAMPLED_DECISIONS, replace=False)
        each = [
            timed(partial(by_one_lp, model, policy, state, policy[state].argmin()), 0)[1] for state in sample
        ]
        peer = np.mean(each) * found.decisions
        row(name, f"{found.decisions:,}", f"{seconds:.3f} s", f"{peer:.0f} s", f"{peer / seconds:,.0f}×")
    print(f"\nThe LPs' time is that of {SAMPLED_DECISIONS} decisions at random, scaled up.")


def memory_table(options, logs):
    header("10,000 states", "Radius", "With a robust policy", "Peak memory")
    for name in MODELS:
        command = [sys.executable, "-c", MEASURED_CERTIFICATE, name]
        run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
        radius, robust, megabytes = map(float, run.stdout.split())
        row(name, f"{radius:.2f} s", f"{robust:.1f} s", f"{megabytes:,.0f} MB")


def audit_seconds(problem, cap, checkout=None):
    """Elapsed and processor time; both infinite if it passes the cap."""
    environment = os.environ | ({"PYTHONPATH": str(checkout.resolve())} if checkout else {})
    command = [sys.executable, "-c", TIMED_AUDIT, problem]
    with subprocess.Popen(
        command, cwd=problem.parent, env=environment, stdout=subprocess.PIPE, text=True
    ) as run:
        run.stdout.readline()
        try:
            run.wait(cap)
        except subprocess.TimeoutExpired:
            run.kill()
            return np.inf, np.inf
        return tuple(map(float, run.stdout.read().split()))


def audit_table(options, logs):
    def shown(seconds):
        return (
            f"over {options.cap:g} s" if seconds[0] == np.inf else f"{seconds[0]:.2f} s ({seconds[1]:.2f} s)"
        )

    header("Log", "Audit (processor time)", "Baseline", "Ratio")
    for name, problem in logs():
        now, before, ratio = audit_seconds(problem, options.cap), "", ""
        if options.baseline:
            old = audit_seconds(problem, options.cap, options.baseline)
            before = shown(old)
            ratio = f"{old[0] / now[0]:.1f}×" if old[0] < np.inf else f"over {options.cap / now[0]:.1f}×"
        row(name, shown(now), before, ratio)


def quality_table(options, logs):
    header("Log", "Attacks compared", "Median excess over `solve`", "Greatest")
    for name, problem in logs():
        case = poisonlp.load(problem)
        [exposure] = poisonlp.audit(case.model, [case.target], **case.options).targets
        points = [(exposure.shared, {"future": "shared"})]
        for learner, price in exposure.prices.items():
            points += [(price, {"learner": learner}), (price.nash, {"learner": learner, "concept": "nash"})]
        for setting, curve in exposure.detail.curves.items():
            points += [(point, {setting: at}) for at, point in zip(curve.values, curve.points, strict=True)]
        excess = [
            point.cost / poisonlp.solve(case.model, case.target, **case.options | changes).cost - 1
            for point, changes in points
            if point and point.cost
        ]
        row(name, len(excess), f"{max(np.median(excess), 0):.2%}", f"{max(excess):.2%}")


def main():
    tables = {"radius": radius_table, "memory": memory_table, "audit": audit_table, "quality": quality_table}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", nargs="+", choices=tables, default=["radius", "memory", "audit"])
    parser.add_argument("--baseline", type=Path, metavar="FOLDER")
    parser.add_argument("--states", type=int, default=1_000, help="of the models in the first table")
    parser.add_argument("--cap", type=float, default=100)
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with TemporaryDirectory() as folder:

        def logs():
            for name, sizes in LOGS.items():
                problem = poisonlp.generate("random", Path(folder, "log.csv"), **sizes).problem
                if "discounted" in name:
                    problem.write_text(problem.read_text() + f'discount = {DISCOUNT}\nends = "truncated"\n')
                yield name, problem

        for name in options.tables:
            tables[name](options, logs)


if __name__ == "__main__":
    main()
