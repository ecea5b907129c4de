import os
import threading
import time
from functools import partial

import pytest

import poisonlp
from poisonlp.auditing import sweep
from poisonlp.auditing.planning import pose_without_goal
from poisonlp.auditing.views import Views


def views_of(model, **options):
    return Views(pose_without_goal(model, **options))


def test_quick_work_stays_here_without_the_logs_rows(logged):
    def probe(views):
        return os.getpid(), views.problem.model.statistics.samples

    for options, kind in (({}, type(None)), ({"cost": "l2"}, list)):
        with sweep.open_sweep(views_of(logged.model, **options), None, None, None) as opened:
            assert [(pid, type(rows)) for pid, rows in opened.run([probe] * 3)] == [(os.getpid(), kind)] * 3


def test_many_short_jobs_go_to_processes_and_outlive_a_dead_one(logged, monkeypatch):
    monkeypatch.setattr(sweep, "PATIENCE", 1e-9)
    monkeypatch.setattr(sweep, "WORTH_PROCESSES", 0)
    monkeypatch.setattr("joblib._parallel_backends.cpu_count", lambda: 2)
    here = os.getpid()

    def job(fatal, views):
        if fatal and os.getpid() != here:
            os._exit(1)
        time.sleep(0.001)
        return os.getpid()

    with sweep.open_sweep(views_of(logged.model), None, None, None) as opened:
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
    command = "audit", logged.inputs[-1], "--details", 0, "--margins", 0.1, "--radius-scales", 0.5, "--json"
    with distributed.LocalCluster(n_workers=2, scheduler_kwargs=http, **settings) as cluster:
        remote = cli(*command, "--dask", cluster.scheduler_address)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0
        direct = poisonlp.audit(logged.model, dask=cluster, details=0, **logged.options)
    assert not direct.failures
    assert [each.cost for each in direct.targets] == [each["cost"] for each in remote.json["targets"]]
    assert (remote.code, remote.json) == (0, cli(*command).json)
    assert len(remote.json["targets"]) == 4


@pytest.mark.parametrize("workers", [None, 1])
def test_work_beside_the_jobs_gives_its_answer_or_its_error(logged, workers):
    with sweep.open_sweep(views_of(logged.model), workers, None, None) as opened:
        where, broken = opened.meanwhile(threading.get_ident), opened.meanwhile(lambda: 1 / 0)
        assert (where() == threading.get_ident()) == (workers == 1)
        with pytest.raises(ZeroDivisionError):
            broken()
