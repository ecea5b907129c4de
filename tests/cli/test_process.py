"""What only a real process shows: signals, pipes, terminals and imports."""

import json
import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import polars as pl
import pytest

pytestmark = [
    pytest.mark.usefixtures("instances"),
    pytest.mark.skipif(os.name != "posix", reason="needs POSIX"),
]

# The hook says when it has been reached, and then never returns.
HELD = """
import sys, time
import {module} as module
from poisonlp.__main__ import run

def hold(*_, **__):
    print("held", flush=True)
    time.sleep(600)

module.{name} = hold
run()
"""
FULL = """
import resource
from poisonlp.__main__ import run

resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))
run()
"""


@contextmanager
def process(*arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    # A shell starts background jobs with Ctrl-C ignored, nohup ignores SIGHUP, and children inherit both.
    usual = {stop: signal.signal(stop, signal.default_int_handler) for stop in (signal.SIGINT, signal.SIGHUP)}
    with subprocess.Popen([sys.executable, *arguments], text=True, **streams) as child:
        for stop, handler in usual.items():
            signal.signal(stop, handler)
        try:
            yield child
        finally:
            child.kill()


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
@pytest.mark.parametrize(
    ("module", "name", "command"),
    [
        ("poisonlp.lp.solvers", "solutions", "solve --stream --out out.csv"),
        ("pathlib", "Path.replace", "solve --out out.csv"),
        ("poisonlp.lp.solvers", "solutions", "audit --jobs 2 --report out.html"),
    ],
)
def test_a_signal_stops_at_once_and_leaves_nothing(instances, monkeypatch, module, name, command, stop):
    monkeypatch.setenv("TMPDIR", str(instances))
    before, script = set(instances.iterdir()), HELD.format(module=module, name=name)
    with process("-c", script, *command.split(), "prisoners_dilemma.toml") as child:
        assert child.stdout.read(4) == "held"
        child.send_signal(signal.Signals[stop])
        assert child.wait(30) == 128 + signal.Signals[stop]
        assert child.stderr.read() == ""
    assert set(instances.iterdir()) == before


@pytest.mark.parametrize(
    "command",
    [
        "solve prisoners_dilemma.toml --out kept.csv",
        "solve prisoners_dilemma.toml --out kept.xlsx",
        "generate random --out kept.parquet",
        "solve prisoners_dilemma.toml --data log.parquet --out kept.parquet",
        "check prisoners_dilemma.toml --plot kept.pdf",
    ],
)
def test_a_full_disk_keeps_the_old_file(instances, command):
    out = instances / command.split()[-1]
    out.write_text("precious")
    pl.read_csv("prisoners_dilemma.csv").write_parquet("log.parquet")
    before = set(instances.iterdir())
    with process("-c", FULL, *command.split()) as child:
        error = child.communicate()[1]
    assert child.returncode == 2
    assert f"{out.name}: cannot write" in error
    assert "Traceback" not in error
    assert out.read_text() == "precious"
    assert set(instances.iterdir()) == before


def test_progress_shows_on_a_terminal():
    terminal, device = os.openpty()
    script, shown = HELD.format(module="poisonlp.lp.solvers", name="solutions"), b""
    with process(
        "-c", script, "solve", "prisoners_dilemma.toml", stderr=device, env=os.environ | {"TERM": "xterm"}
    ):
        while b"solving" not in shown and select.select([terminal], [], [], 30)[0]:
            shown += os.read(terminal, 4096)
    os.close(terminal)
    os.close(device)
    assert b"solving" in shown


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_changes_nothing(form):
    with process("-m", "poisonlp", "verify", "slides_bandit.toml", *form) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == ("", 3)


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [
        ("--version", {"numpy", "polars", "scipy"}),
        ("solve slides_stages.toml", {"cvxpy", "numba", "matplotlib", "joblib", "networkx"}),
        ("audit slides_bandit.toml", {"cvxpy", "numba", "matplotlib"}),
    ],
)
def test_a_small_job_loads_only_what_it_needs(arguments, unused):
    with process("-X", "importtime", "-m", "poisonlp", *arguments.split()) as child:
        imported = {line.rpartition("|")[2].strip() for line in child.communicate()[1].splitlines()}
    assert child.returncode == 0
    assert "typer" in imported
    assert not imported & unused


def test_what_a_solver_prints_from_c_stays_out_of_the_json():
    script = """
import ctypes
from poisonlp.lp import highs
from poisonlp.__main__ import run

solve = highs.solve
highs.solve = lambda *given: ctypes.CDLL(None).printf(b"chatter") and solve(*given)
run()
"""
    command = [sys.executable, "-c", script, "solve", "slides_stages.toml", "--solver", "highs", "--json"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(run.stdout)["status"] == "optimal"
    assert "chatter" in run.stderr
