import os
import pickle
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats

import poisonlp
from poisonlp.auditing import solves, sweep
from poisonlp.markov.explain import limits
from poisonlp.markov.problem import Problem
from poisonlp.markov.synthetic import random_model
from poisonlp.report.audit_tables import failures, headline


@pytest.fixture(scope="module")
def model():
    return random_model(2, 2, (2, 2), 2, 100, seed=1)[0]


@pytest.fixture(scope="module")
def audited(model):
    return poisonlp.audit(model, margin=0.05, details=2)


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    return poisonlp.load(
        poisonlp.generate("repeated", tmp_path_factory.mktemp("log") / "log.csv", steps=2).problem
    )


def costs(audit):
    return {exposure.name: exposure.cost for exposure in audit.targets}


def test_every_constant_target_costs_what_solve_says_cheapest_first(model, audited):
    assert sorted(costs(audited)) == ["0,0", "0,1", "1,0", "1,1"]
    assert list(costs(audited).values()) == sorted(costs(audited).values())
    for exposure in audited.targets:
        alone = poisonlp.solve(model, exposure.target, margin=0.05)
        shared = poisonlp.solve(model, exposure.target, margin=0.05, future="shared")
        assert (exposure.cost, exposure.shared.cost) == pytest.approx((alone.cost, shared.cost))
        assert exposure.edits == alone.edits
    assert [exposure.detail is not None for exposure in audited.targets] == [True, True, False, False]


@pytest.mark.parametrize("setting", ["margin", "radius_scale"])
def test_a_curve_rises_to_where_it_turns_infeasible(model, audited, setting):
    exposure = audited.targets[0]
    curve = exposure.detail.curves[setting]

    def solved(value):
        return poisonlp.solve(model, exposure.target, **{"margin": 0.05, setting: value})

    found = [point.cost for point in curve.points]
    assert found == pytest.approx([solved(value).cost for value in curve.values])
    assert found == sorted(found)
    assert curve.values[-1] > 0.99 * curve.limit.achieved
    assert solved(curve.limit.achieved * 0.9999).cost is not None
    assert solved(curve.limit.bound * 1.0001).status == "infeasible"


def test_a_larger_models_limits_are_brackets_around_the_true_ones(model, audited, monkeypatch):
    monkeypatch.setattr(limits, "SOLVED_UP_TO", 0)
    exact = audited.targets[0]
    rough = poisonlp.audit(model, [exact.target], margin=0.05, margins=[0.05], radius_scales=[1]).targets[0]
    for setting, curve in rough.detail.curves.items():
        assert curve.limit.achieved - 1e-6 <= exact.detail.curves[setting].limit.achieved <= curve.limit.bound


def test_an_infeasible_point_keeps_the_others(model):
    detail = poisonlp.audit(model, [[0, 0]], margins=np.array([5, 0.1]), radius_scales=[0]).targets[0].detail
    assert [point.status for point in detail.curves["margin"].points] == ["optimal", "infeasible"]


def test_a_failed_point_keeps_the_others(model, audited, monkeypatch):
    real = solves.solve_problem

    def flaky(problem, watch):
        if all(rules.value.all() for rules in problem.target.columns):
            raise RuntimeError("the solver fell over")
        return real(problem, watch)

    monkeypatch.setattr(solves, "solve_problem", flaky)
    audit = poisonlp.audit(model, margin=0.05, details=0, jobs=2)
    assert costs(audit) == pytest.approx(costs(audited) | {"1,1": None})
    assert audit.targets[-1].status == "unknown"
    assert failures(audit) == ["RuntimeError: the solver fell over"]


def test_given_policies_and_a_focus(model):
    policy = np.arange(8).reshape(2, 2, 2) // 3 % 2
    named = poisonlp.audit(model, {"mine": policy, "same": ["1", "1"]}, details=0)
    assert {each.name: each.target for each in named.targets} == {"mine": None, "same": ("1", "1")}
    assert costs(named)["mine"] == pytest.approx(poisonlp.solve(model, policy).cost)
    for focus, name, count in ((policy, "given policy", 5), ([1, 0], "1,0", 4)):
        audit = poisonlp.audit(model, focus=focus, details=0, margins=[0.1], radius_scales=[1])
        assert [each.name for each in audit.targets if each.detail] == [name]
        assert len(audit.targets) == count


@pytest.mark.parametrize("edits", ["fewest", "even"])
def test_shifts_are_the_distances_between_clean_and_poisoned_rewards(logged, edits):
    detail = (
        poisonlp.audit(logged.model, [logged.target], edits=edits, margins=[0.02], radius_scales=[1])
        .targets[0]
        .detail
    )
    columns = zip(
        detail.shifts,
        logged.model.statistics.samples[0].rewards.T,
        poisonlp.poison(detail.result).T,
        strict=True,
    )
    for shift, old, new in columns:
        assert shift.wasserstein == pytest.approx(stats.wasserstein_distance(old, new))
        assert shift.ks == pytest.approx(stats.ks_2samp(old, new, method="asymp").statistic)
        assert (shift.mean_before, shift.mean_after) == pytest.approx((old.mean(), new.mean()))
        assert (shift.edited_share, shift.largest_change) == pytest.approx(
            ((old != new).mean(), abs(new - old).max())
        )


def test_the_learners_are_turned(audited):
    lessons = audited.targets[0].detail.lessons
    assert [lesson.poisoned.on_target for lesson in lessons] == [1, 1, 1]
    assert max(lesson.clean.on_target for lesson in lessons) < 1


@pytest.mark.parametrize(
    "options",
    [
        {"cost": "l2"},
        {"cost": "linf"},
        {"concept": "nash"},
        {"future": "shared"},
        {"discount": 0.5},
        {"intervals": "unclipped", "solver": "clarabel"},
        {"max_change": 0.9, "radius_scale": 0.2},
        {"weights": [1, 3], "states": "seen"},
        {"locked": [True, False]},
        {"time_limit": 20},
    ],
    ids=str,
)
def test_every_option_reaches_the_solves(logged, options):
    audit = poisonlp.audit(logged.model, [[0, 1]], margins=[0.03], radius_scales=[0.1], **options)
    alone = poisonlp.solve(logged.model, [0, 1], **options)
    assert not failures(audit)
    assert (audit.targets[0].status, audit.targets[0].cost) == (alone.status, pytest.approx(alone.cost))
    point = audit.targets[0].detail.curves["margin"].points[0]
    assert point.cost == pytest.approx(poisonlp.solve(logged.model, [0, 1], margin=0.03, **options).cost)


def test_headlines(model, audited):
    assert headline(audited).startswith(f"The cheapest target is {audited.targets[0].name}: it costs")
    assert (
        headline(poisonlp.audit(model, margin=3, details=0)) == "No target has an attack under this program."
    )
    poisoned = replace(
        model, statistics=replace(model.statistics, means=audited.targets[0].detail.result.entry_means)
    )
    assert "already certifies" in headline(poisonlp.audit(poisoned, margin=0.05, details=0))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"targets": []}, "no target"),
        ({"targets": [[0, 7]]}, "target"),
        ({"margins": [0]}, "margins"),
        ({"radius_scales": [-1]}, "radius_scale"),
        ({"jobs": 0}, "jobs"),
        ({"details": -1}, "details"),
        ({"solver": "nonesuch"}, "solver"),
        ({"margn": 1}, "did you mean"),
    ],
)
def test_bad_input_is_refused_before_any_solve(model, keywords, message):
    with pytest.raises(poisonlp.InputError, match=message):
        poisonlp.audit(model, progress=lambda *_: pytest.fail("it started"), **keywords)


def test_too_many_targets_are_refused():
    with pytest.raises(poisonlp.InputError, match="4,900 constant targets, past the limit of 4,096"):
        poisonlp.audit(random_model(1, 1, (70, 70), 1, 1)[0])


def test_it_pickles_prints_nothing_and_counts_its_progress(model, capfd):
    seen = []
    audit = poisonlp.audit(model, details=0, progress=lambda done, total: seen.append((done, total)))
    assert costs(pickle.loads(pickle.dumps(audit))) == costs(audit)
    assert seen == [(done, 8) for done in range(9)]
    assert capfd.readouterr() == ("", "")


def test_quick_work_stays_here_without_the_logs_rows(logged):
    def probe(problem):
        return os.getpid(), problem.model.statistics.samples

    for options, kind in (({}, type(None)), ({"cost": "l2"}, list)):
        with sweep.open_sweep(Problem.pose(logged.model, [0, 0], **options), None, None, None) as opened:
            assert [(pid, type(rows)) for pid, rows in opened.run([probe] * 3)] == [(os.getpid(), kind)] * 3


def test_many_short_jobs_go_to_processes_and_outlive_a_dead_one(model, monkeypatch):
    monkeypatch.setattr(sweep, "PATIENCE", 1e-9)
    monkeypatch.setattr(sweep, "WORTH_PROCESSES", 0)
    monkeypatch.setattr("joblib._parallel_backends.cpu_count", lambda: 2)
    here = os.getpid()

    def job(fatal, problem):
        if fatal and os.getpid() != here:
            os._exit(1)
        time.sleep(0.001)
        return os.getpid()

    with sweep.open_sweep(Problem.pose(model, [0, 0]), None, None, None) as opened:
        first, dead, *rest = opened.run([partial(job, number == 1) for number in range(6)])
    assert first == here
    assert isinstance(dead, sweep.Failure)
    assert [isinstance(pid, int) and pid != here for pid in rest] == [True] * 4


def test_a_dask_cluster_gives_the_same_audit(cli, logged, monkeypatch):
    distributed = pytest.importorskip("distributed")
    # Dask finds its own address by routing a socket to a public one, unless told.
    monkeypatch.setattr("distributed.utils._get_ip", lambda *_, **__: "127.0.0.1")
    settings = {"host": "127.0.0.1", "protocol": "tcp", "processes": False, "dashboard_address": None}
    http = {"dashboard_address": "127.0.0.1:0"}
    command = "audit", logged.inputs[-1], "--details", 1, "--margins", 0.1, "--radius-scales", 0.5, "--json"
    with distributed.LocalCluster(n_workers=2, scheduler_kwargs=http, **settings) as cluster:
        remote = cli(*command, "--dask", cluster.scheduler_address)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0
    assert (remote.code, remote.json) == (0, cli(*command).json)
    assert len(remote.json["targets"]) == 4
