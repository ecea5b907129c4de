import os
import subprocess
import sys

import numpy as np
import pytest

from poisonlp.lp import highs, interior
from poisonlp.lp.watch import Watch
from poisonlp.markov.branches import in_question
from poisonlp.markov.compiler import compile_part
from poisonlp.markov.problem import Problem
from poisonlp.markov.solving import open_searches
from poisonlp.markov.synthetic import grid_model, random_model


def first_program(model, target, **options):
    search = open_searches(
        Problem.pose(model, target, margin=0.05, intervals="unclipped", **options), Watch()
    )[0]
    return compile_part(search.part, search.skeleton, search.objective, in_question(search.part)).program


@pytest.mark.parametrize("iterative", [False, True])
@pytest.mark.parametrize("slip", [0, 0.1])
def test_both_reduced_systems_reach_the_simplex_optimum(monkeypatch, slip, iterative):
    monkeypatch.setattr(interior, "_FLOPS_PER_NONZERO", 0 if iterative else np.inf)
    program = first_program(*grid_model(2, 2, 5, 10_000, slip))
    ours, theirs = interior.solve(program, Watch(), 1e-7), highs.solve(program.flatten(), Watch(), 0)
    optimum = program.objective(theirs.point)
    assert program.violation(ours.point) < 1e-9
    assert program.objective(ours.point) == pytest.approx(optimum, rel=1e-7)
    assert optimum * (1 - 1e-7) <= program.lower_bound(ours.duals) <= optimum * (1 + 1e-12)


def test_no_duals_however_wrong_prove_too_much():
    program = first_program(*random_model(3, 4, (2, 2), 3, 100), transition_radius=0.3)
    solved, random = highs.solve(program.flatten(), Watch(), 0), np.random.default_rng(0)
    for noise in np.logspace(-9, 3, 60):
        duals = solved.duals + random.normal(0, noise, len(solved.duals))
        assert program.lower_bound(duals) <= program.objective(solved.point)
        assert not program.refutes(duals)


def test_kernels_compile_with_a_notice_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    script = (
        "import logging, numpy; logging.basicConfig(level='INFO')\n"
        "from poisonlp.lp.elimination import _room\n"
        "print(_room(numpy.ones(1), numpy.full(1, -4.0)))"
    )
    blocked = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    run = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | blocked, capture_output=True, text=True, check=True
    )
    assert run.stdout == "0.25\n"
    assert "compiling kernels on first use" in run.stderr
