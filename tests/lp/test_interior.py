import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import poisonlp
from examples.benchmarks import families
from poisonlp.lp import highs, solvers
from poisonlp.lp.structured import first_order, groups, interior, iterative, methods, panel, symbolic, systems
from poisonlp.lp.structured.cholesky import CholeskySystem
from poisonlp.lp.structured.layout import arrange
from poisonlp.lp.watch import Watch
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.branches import in_question
from poisonlp.markov.program.compiler import compile_subproblem
from poisonlp.markov.search.outcome import open_searches
from poisonlp.markov.search.scope import Choice
from poisonlp.markov.synthetic import grid_model, random_model


def first_program(model, target, **options):
    search = open_searches(
        Problem.pose(model, target, margin=0.05, intervals="unclipped", **options), Watch()
    )[0]
    choice = Choice(in_question(search.scope.sub))
    return compile_subproblem(
        *search.scope.prepare(choice), search.objective, search.scope.scale, choice.branches
    ).program


@pytest.mark.parametrize("inexact", [False, True])
@pytest.mark.parametrize("radius_scale", [0, 1])
@pytest.mark.parametrize("slip", [0, 0.1])
def test_every_reduced_system_reaches_the_simplex_optimum(monkeypatch, slip, radius_scale, inexact):
    monkeypatch.setattr(systems, "_ITERATIVE_WORK", 1e-9 if inexact else np.inf)
    monkeypatch.setattr(iterative, "_SPARSE_WORK", 0)
    program = first_program(*grid_model(2, 2, 5, 10_000, slip), radius_scale=radius_scale)
    ours, theirs = (solvers.solve(program, [name], Watch(), 1e-7) for name in ("structured", "highs"))
    optimum = program.objective(theirs.point)
    assert ours.settled and program.violation(ours.point) < 1e-9
    assert program.objective(ours.point) == pytest.approx(optimum, rel=1e-7)
    assert optimum * (1 - 1e-7) <= ours.bound <= optimum * (1 + 1e-12)


def test_conjugate_gradients_give_way_to_a_factor_that_is_cheaper(monkeypatch):
    monkeypatch.setattr(systems, "_ITERATIVE_WORK", 1e-9)
    program = first_program(*random_model(1, 60, (3,), 5, 10_000), discount=0.9)
    plan = systems.Plan(program, np.inf)
    assert plan.iterative
    claims = interior.solve(program, plan, Watch(), 1e-8)
    assert any(solvers.check(program, claim, solvers.Solution(), 1e-7).settled for claim in claims)
    assert not plan.iterative


@pytest.mark.parametrize("seed", range(5))
def test_chains_and_triangles_solve_their_groups(seed):
    random = np.random.default_rng(seed)
    model, target = random_model(2, 3, (4, 3), 2, 100, seed)
    for concept in ("dominant", "nash"):
        program = first_program(model, target, concept=concept, cost="l2" if seed % 2 else "l1")
        layout, order = arrange(program)
        columns = sparse.hstack([program.local, program.uses]).toarray()[order]
        resistance, compliance = random.lognormal(size=len(order)), random.lognormal(size=columns.shape[1])
        factors, right = groups.GroupFactors.empty(layout.groups), random.normal(size=len(order))
        factors.pivot[:] = resistance
        groups.factor_groups(layout.groups, layout.flexible, compliance, factors)
        solved = right.copy()
        groups.solve_groups(layout.groups, factors, solved)
        assert (np.diag(resistance) + columns * compliance @ columns.T) @ solved == pytest.approx(right)
        assert layout.groups.chains.size or layout.groups.triangles.size


@pytest.mark.parametrize(("width", "height"), [(1, 0), (1, 5), (3, 2), (8, 0), (9, 30), (37, 11), (70, 0)])
@pytest.mark.parametrize(("precision", "error"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_a_panel_is_factored_as_lapack_would(width, height, precision, error):
    root = np.random.default_rng(width).normal(size=(width + height, 2 * (width + height)))
    matrix, arguments = root @ root.T, panel.Arguments.of(precision)
    block, update = matrix[:, :width].astype(precision).ravel(), np.zeros(height**2 + 1, precision)
    assert not panel.factor_panel(-block, width, width + height, arguments)
    assert panel.factor_panel(block, width, width + height, arguments)
    panel.find_update(block[width * width :], width, height, update, arguments)
    expected = np.linalg.cholesky(matrix)[:, :width]
    found = np.tril(block.reshape(-1, width))
    np.fill_diagonal(found, 1 / found.diagonal())
    assert found == pytest.approx(expected, abs=error)
    below = expected[width:]
    found = np.tril(update[:-1].reshape(height, height))
    assert found == pytest.approx(np.tril(-below @ below.T), abs=error * width)


@pytest.mark.parametrize("shape", [{"steps": 6}, {"discount": 0.95, "estimated": True}])
@pytest.mark.parametrize("gap", [1e-2, 1e-7])
def test_single_precision_serves_the_first_steps_and_costs_few_more(monkeypatch, shape, gap):
    program, factorise = (
        first_program(*families.build(families.battery(8), **shape)),
        CholeskySystem.factorise,
    )

    def precisions(dear_factor):
        used = []
        monkeypatch.setattr(interior, "DEAR_FACTOR", dear_factor)
        monkeypatch.setattr(
            CholeskySystem, "factorise", lambda *given: used.append(given[-1]) or factorise(*given)
        )
        claims = interior.solve(program, systems.Plan(program, np.inf), Watch(), gap / 2)
        assert any(solvers.check(program, claim, solvers.Solution(), gap).settled for claim in claims)
        return used

    mixed, double = precisions(0), precisions(np.inf)
    assert mixed[:3] == [np.float32] * 3 and mixed[-1] == np.float64
    assert set(double) == {np.float64} and len(mixed) <= len(double) + 2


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
        "from poisonlp.lp.structured.symbolic import _postorder\n"
        "print(_postorder(numpy.array([2, -1, -1])))"
    )
    blocked = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    run = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | blocked, capture_output=True, text=True, check=True
    )
    assert run.stdout == "[1 0 2]\n"
    assert "compiling kernels on first use" in run.stderr


@pytest.mark.parametrize("discount", [None, 0.9])
def test_the_first_order_method_brackets_the_optimum(monkeypatch, discount):
    model, target = random_model(1 if discount else 4, 150, (3,), 8, 50_000)
    options = {"margin": 0.05, "intervals": "unclipped", "discount": discount}
    optimum = poisonlp.solve(model, target, **options).cost
    monkeypatch.setattr(methods, "MOST_WORK", 0)
    monkeypatch.setattr(methods.interior, "solve", None)
    rough = poisonlp.solve(model, target, gap=0.02, solver="structured", **options)
    assert (rough.status, rough.solvers) == ("optimal", ("structured",))
    assert 0.98 * optimum <= rough.lower_bound <= optimum * (1 + 1e-6) and optimum <= rough.cost * (1 + 1e-6)


def test_a_trial_of_the_first_order_method_ends_early_where_transitions_mix_slowly(monkeypatch):
    model, target = families.build(families.battery(8), steps=10)
    program, reports = first_program(model, target), []
    assert not list(first_order.solve(program, Watch(report=reports.append), 0.01, on_trial=True))
    assert len(reports) == 2
    assert list(first_order.solve(program, Watch(), 0.01))
    scattered = first_program(*random_model(4, 150, (3,), 8, 50_000))
    assert next(first_order.solve(scattered, Watch(), 0.01, on_trial=True)).point is not None

    options = {"margin": 0.05, "intervals": "unclipped", "solver": "structured"}
    optimum = poisonlp.solve(model, target, **options).cost
    monkeypatch.setattr(methods, "_FIRST_ORDER_WORK", 1)
    monkeypatch.setattr(methods, "_LONGEST_TRY", np.inf)
    rough = poisonlp.solve(model, target, gap=0.01, **options)
    assert (rough.status, rough.solvers) == ("optimal", ("structured",))
    assert rough.cost == pytest.approx(optimum, rel=0.01)


def test_scattered_states_at_a_loose_gap_never_form_the_matrix_pattern(monkeypatch):
    monkeypatch.setattr(symbolic, "adjacency", None)
    model, target = random_model(3, 2_500, (3,), 10, 50_000)
    result = poisonlp.solve(model, target, margin=0.05, intervals="unclipped", gap=0.02)
    assert (result.status, result.solvers) == ("optimal", ("structured",))


@pytest.mark.parametrize(("most_work", "status"), [(np.inf, "optimal"), (1, "feasible")])
def test_another_method_takes_over_where_no_incomplete_factor_fits(monkeypatch, most_work, status):
    monkeypatch.setattr(systems, "_ITERATIVE_WORK", 1e-9)
    monkeypatch.setattr(iterative.IterativeSystem, "factorise", lambda *_: False)
    monkeypatch.setattr(methods, "MOST_WORK", most_work)
    monkeypatch.setattr(methods, "_HOPELESS_WORK", 0)
    model, target = random_model(1, 300, (4,), 5, 100)
    result = poisonlp.solve(model, target, margin=0.05, discount=0.9, learner="maximum-likelihood")
    assert (result.status, result.solvers) == (status, ("structured",))
    assert result.gap < 0.1
