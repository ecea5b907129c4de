"""Every Markov command, as a whole process and as a warm library call, on a small and a large generated log.

Run: python -m examples.benchmarks.commands [--sizes small large] [--commands NAME ..] [--seconds S]

A library call starts from a loaded model; the `load` row is what the commands spend on reading. The ratio is
to a process that only reads the same log with polars. A command that passes `--cap` seconds is left out.
"""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import poisonlp
from examples.benchmarks.peers import header, row, timed

SIZES = {
    "small": {"steps": 2, "states": 3, "actions": 2, "episodes": 2_500},
    "large": {"steps": 4, "states": 80, "actions": 2, "episodes": 500_000},
}
SEED = 11


def jobs(folder, size):
    """For each row of the table, the command's arguments and the same work through the library."""
    problem = poisonlp.generate("random", folder / "log.csv", seed=SEED, **SIZES[size]).problem
    case = poisonlp.load(problem)
    sizes = [part for name, value in SIZES[size].items() for part in (f"--{name}", value)]

    def call(function, *arguments, **options):
        return function(case.model, case.target, *arguments, **case.options | options)

    # Kernels compile once for each installation, which is no part of any command's time.
    poisonlp.solve(case.model, case.target, radius_scale=0.1, intervals="unclipped", solver="structured")

    def check():
        found = call(poisonlp.check)
        return found.max_margin, found.max_radius_scale

    copy, poisoned, program = folder / "copy.csv", folder / "poisoned.csv", folder / "program.mps"
    return {
        "generate": (
            ["generate", "random", "--out", copy, "--seed", SEED, *sizes],
            lambda: poisonlp.generate("random", copy, seed=SEED, **SIZES[size]),
        ),
        "load": (None, lambda: poisonlp.load(problem)),
        "verify": (["verify", problem], lambda: call(poisonlp.verify)),
        "check": (["check", problem], check),
        "solve": (["solve", problem], lambda: call(poisonlp.solve)),
        "solve --out": (
            ["solve", problem, "--out", poisoned],
            lambda: case.log.write(call(poisonlp.solve), poisoned),
        ),
        "solve --learner pessimistic": (
            ["solve", problem, "--learner", "pessimistic"],
            lambda: call(poisonlp.solve, learner="pessimistic"),
        ),
        "solve --cost count": (
            ["solve", problem, "--cost", "count"],
            lambda: call(poisonlp.solve, cost="count"),
        ),
        "certify": (["certify", problem], lambda: poisonlp.certify(case.model)),
        "export": (["export", problem, "--out", program], lambda: call(poisonlp.export, program)),
        "audit": (["audit", problem], lambda: poisonlp.audit(case.model, focus=case.target, **case.options)),
    }


def process(cap, *arguments):
    run = subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, timeout=cap)
    if run.returncode not in (0, 3):
        run.check_returncode()


def rows(folder, size, options):
    def seconds(work):
        return timed(work, options.seconds)[1]

    work, run = jobs(folder, size), partial(process, options.cap)
    reading = seconds(
        partial(run, "-c", "import sys, polars; polars.read_csv(sys.argv[1])", folder / "log.csv")
    )
    for name in options.commands or work:
        arguments, call = work[name]
        try:
            whole = arguments and seconds(partial(run, "-m", "poisonlp", *arguments))
        except subprocess.TimeoutExpired:
            yield name, f"over {options.cap:g} s", "", ""
            continue
        shown = (f"{whole:.2f} s", f"{whole / reading:.1f}×") if whole else ("", "")
        yield name, *shown, f"{1000 * seconds(call):,.1f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--commands", nargs="+", metavar="NAME")
    parser.add_argument("--seconds", type=float, default=1.0, help="for which each job is repeated")
    parser.add_argument("--cap", type=float, default=60)
    options = parser.parse_args()
    header("Input", "Command", "Whole process", "Against reading with polars", "Library call")
    for size in options.sizes:
        steps, states, actions, episodes = SIZES[size].values()
        label = f"{steps * episodes:,} rows, {steps * states * actions**2:,} cells"
        with TemporaryDirectory() as folder:
            for name, *cells in rows(Path(folder), size, options):
                row(label, f"`{name}`", *cells)


if __name__ == "__main__":
    main()
