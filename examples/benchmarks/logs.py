"""Whole commands on large and small logs, against processes that only copy the file or import libraries.

Run: python -m examples.benchmarks.logs [--rows N] [--repeats N]

The Akata row needs POISONLP_DATA. Memory is each process's peak resident size, which needs Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

POISONLP = "-m", "poisonlp"
STEPS, DOES_NOT_HOLD = 5, 3
SHAPE = ["--steps", STEPS, "--states", 10, "--actions", 3]
WIDE = ["--steps", STEPS, "--states", 5_000, "--actions", 2]
LOAD = "import sys, poisonlp; poisonlp.load(sys.argv[1], discount=0.95, ends='truncated')"
COPY = "import sys, polars; polars.read_{0}(sys.argv[1]).write_{0}(sys.argv[2])"
AKATA = "--actions answer1,answer2 --rewards points1,points2 --target J,J --reward-range 0 10 --margin 0.5"


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float


def run(*arguments):
    # Linux counts a parent's memory in its child's peak, so this process imports nothing large.
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode and not ("verify" in arguments and child.returncode == DOES_NOT_HOLD):
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return Usage(time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def best(repeats, *commands):
    """Each command's fastest run. They take turns, so that a busy spell slows all alike."""
    rounds = [[run(*command) for command in commands] for _ in range(repeats)]
    return [min(runs, key=lambda usage: usage.seconds) for runs in zip(*rounds, strict=True)]


def generate(path, rows, shape=SHAPE):
    run(*POISONLP, "generate", "random", "--out", path, "--episodes", rows // STEPS, "--seed", 5, *shape)
    return path


def solve(log, *options):
    return *POISONLP, "solve", log.with_suffix(".toml"), "--out", log.with_stem("out"), *options


def copy(log):
    return "-c", COPY.format(log.suffix[1:]), log, log.with_stem("copy")


def report(work, ours, against, theirs):
    print(
        f"| {work} | {ours.seconds:.2f} s, {ours.megabytes:,.0f} MB | {against} "
        f"| {theirs.seconds:.2f} s, {theirs.megabytes:,.0f} MB "
        f"| {ours.seconds / theirs.seconds:.2f}x | {ours.megabytes / theirs.megabytes:.2f}x |",
        flush=True,
    )


def main(rows=10_000_000, repeats=3):
    # An installed package has its bytecode, and a checkout may not.
    run("-m", "compileall", "-q", *find_spec("poisonlp").submodule_search_locations)
    print("| Work | Ours | Against | Theirs | Time | Memory |\n|---|---|---|---|---|---|")
    unclipped = "--intervals", "unclipped"
    with TemporaryDirectory() as folder:
        large = generate(Path(folder, "large.csv"), rows)
        small = generate(Path(folder, "small.csv"), rows // 10)
        default, lp, tenth, floor = best(
            repeats, solve(large), solve(large, *unclipped), solve(small, *unclipped), copy(large)
        )
        report(f"`solve --out`, CSV of {rows:,} rows", default, "polars reads and writes it", floor)
        report("The same, unclipped", lp, "polars reads and writes it", floor)
        report("The same, unclipped", lp, "a tenth of the rows", tenth)

        streaming = *unclipped, "--stream"
        large = generate(Path(folder, "large.parquet"), rows)
        huge = generate(Path(folder, "huge.parquet"), 5 * rows)
        streamed, fivefold, floor = best(1, solve(large, *streaming), solve(huge, *streaming), copy(large))
        report(f"Streamed Parquet, {rows:,} rows", streamed, "polars reads and writes it", floor)
        report(f"Streamed Parquet, {5 * rows:,} rows", fivefold, "a fifth of the rows", streamed)

        counting = *streaming, "--cost", "count"
        counted, fivefold = best(1, solve(large, *counting), solve(huge, *counting))
        report(f"The same with `--cost count`, {5 * rows:,} rows", fivefold, "a fifth of the rows", counted)

        wide = generate(Path(folder, "wide.csv"), rows // 5, WIDE)
        verify = *POISONLP, "verify", wide.with_suffix(".toml"), "--discount", 0.95, "--ends", "truncated"
        verified, loaded = best(repeats, verify, ("-c", LOAD, wide.with_suffix(".toml")))
        report(f"`verify`, discounted, 5,000 states, {rows // 5:,} rows", verified, "`load` alone", loaded)

    if "POISONLP_DATA" in os.environ:
        akata = Path(os.environ["POISONLP_DATA"], "akata", "experiment_pd.csv")
        command = *POISONLP, "solve", akata, *AKATA.split()
        ours, imports = best(3 * repeats, command, ("-c", "import cvxpy, polars"))
        report("`solve`, the Akata log", ours, "`import cvxpy, polars`", imports)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
