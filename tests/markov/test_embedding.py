import pickle

import cvxpy as cp
import highspy
import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

import poisonlp
from poisonlp import InputError
from poisonlp.markov.synthetic import random_model
from tests.markov.oracle import random_case, random_program


@pytest.mark.parametrize("seed", range(200, 230))
def test_arrays_cvxpy_and_files_all_have_the_same_optimum(tmp_path, seed):
    model, target, options = random_program(seed)
    expected, quadratic = poisonlp.solve(model, target, **options).cost, options["cost"] == "l2"
    embedding = poisonlp.embed(model, target, **options)
    problem = cp.Problem(cp.Minimize(embedding.cost), embedding.constraints)
    problem.solve(**{"solver": "CLARABEL"} if quadratic else {"solver": "HIGHS", "mip_rel_gap": 1e-8})
    if expected is None:
        assert problem.status == "infeasible"
        return
    objective = pytest.approx(expected ** (1 + quadratic), rel=1e-5, abs=1e-6)
    assert problem.value == objective
    assert embedding.attack().cost == pytest.approx(expected, rel=1e-4, abs=1e-4)

    path = tmp_path / ("program.mps" if seed % 2 else "program.lp")
    program = poisonlp.export(model, target, path, **options)
    assert (len(list(program.rows)), len(list(program.columns))) == program.matrix.shape
    reader = highspy.Highs()
    reader.setOptionValue("output_flag", False)
    reader.setOptionValue("mip_rel_gap", 1e-8)
    reader.readModel(str(path))
    reader.run()
    assert reader.getObjectiveValue() == objective


def test_any_solvers_point_maps_back_to_a_verified_attack():
    model, target = random_case(4, 3, 2, (2, 2), reward_radius=0.2)
    program = pickle.loads(pickle.dumps(poisonlp.compile_program(model, target, margin=0.1)))
    rows, bounds = LinearConstraint(program.matrix, ub=program.limit), Bounds(program.lower, program.upper)
    x = milp(
        program.cost,
        constraints=rows,
        bounds=bounds,
        integrality=program.integer,
        options={"mip_rel_gap": 1e-8},
    ).x
    noisy = program.attack(x + np.random.default_rng(0).normal(0, 1e-8, len(x)))
    assert program.integer.any()
    assert noisy.cost == pytest.approx(poisonlp.solve(model, target, margin=0.1).cost, rel=1e-5)
    assert noisy.problem.verify(noisy.mean_rewards).holds
    assert program.attack(np.zeros(len(x))).status == "unknown"
    assert program.rows[0].kind == "dominance"


def test_a_callers_constraints_survive_even_against_the_attack():
    model, target = random_case(1, 2, 2, (2, 2), reward_radius=0.01, transition_radius=0.05)
    embedding = poisonlp.embed(model, target, margin=0.1, intervals="unclipped")
    counts, before = model.counts.ravel(), model.rewards.reshape(-1, 2)
    totals_kept = counts @ embedding.mean_rewards == counts @ before
    cp.Problem(cp.Minimize(embedding.cost), [*embedding.constraints, totals_kept]).solve(solver="HIGHS")
    result = embedding.attack()
    assert counts @ result.mean_rewards.reshape(-1, 2) == pytest.approx(counts @ before, abs=1e-6)
    assert result.cost > poisonlp.solve(model, target, margin=0.1, intervals="unclipped").cost


def test_the_programs_size_does_not_grow_with_the_counts():
    few, many = (random_model(3, 4, (2, 2), 3, count) for count in (10, 10**6))
    options = {"reward_radius": 0.01, "transition_radius": 0.1}
    assert (
        poisonlp.compile_program(*few, **options).matrix.nnz
        == poisonlp.compile_program(*many, **options).matrix.nnz
    )


def test_an_unknown_format_writes_nothing(tmp_path):
    with pytest.raises(InputError, match=r"\.mps, \.lp"):
        poisonlp.export(*random_case(0), tmp_path / "program.txt")
    assert not list(tmp_path.iterdir())
