"""Many independent jobs on one problem: here, on local workers, or on a Dask cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from poisonlp.errors import InputError, import_extra
from poisonlp.markov.problem import Problem

Job = Callable[[Problem], Any]
Progress = Callable[[int, int], None]

# Seconds. Workers start only when this much work has been done without them and some is left.
PATIENCE = 0.5
# Shorter jobs spend their time in Python, where threads only take turns.
SOLVER_BOUND = 0.03
WORTH_PROCESSES = 6.0


@dataclass(frozen=True)
class Failure:
    """Stands in for the answer of a job that raised, or whose worker died."""

    error: str


@dataclass(eq=False)
class Sweep:
    """Runs batches of jobs. `progress` gets the jobs done and the jobs known so far."""

    problem: Problem
    workers: int | None
    client: Any
    progress: Progress
    done: int = 0
    total: int = 0
    seconds: float = 0.0
    timed: int = 0

    def run(self, jobs: Sequence[Job]) -> Iterator[Any]:
        """Each job's answer or `Failure`, in order."""
        self.total += len(jobs)
        self.progress(self.done, self.total)
        for answer in self._answers(list(jobs)):
            self.done += 1
            self.progress(self.done, self.total)
            yield answer

    def _answers(self, jobs: list[Job]) -> Iterator[Any]:
        while jobs and self._stays_here(len(jobs)):
            start = time.monotonic()
            answer = _attempt(jobs.pop(0), self.problem)
            self.seconds = self.seconds + time.monotonic() - start
            self.timed = self.timed + 1
            yield answer
        while jobs:
            try:
                for answer in self._share_out(jobs.copy()):
                    jobs.pop(0)
                    yield answer
            except Exception as error:
                # A dead worker takes the pool with it. The oldest open job is blamed, and the rest go on.
                del jobs[:1]
                yield _failure(error)

    def _stays_here(self, left: int) -> bool:
        if self.client is not None or self.workers is not None:
            return self.client is None and self.workers == 1
        each = self.seconds / max(self.timed, 1)
        return self.seconds < PATIENCE or (each < SOLVER_BOUND and each * left < WORTH_PROCESSES)

    def _share_out(self, jobs: list[Job]) -> Iterator[Any]:
        from joblib import Parallel, delayed, parallel_config

        if self.client is not None:
            backend = {"backend": "dask", "client": self.client, "scatter": [self.problem]}
        else:
            quick = self.timed and self.seconds / self.timed < SOLVER_BOUND
            backend = {"prefer": "processes" if quick else "threads"}
        with parallel_config(**backend):
            parallel = Parallel(n_jobs=self.workers or -1, return_as="generator")
        return parallel(delayed(_attempt)(job, self.problem) for job in jobs)


@contextmanager
def open_sweep(
    problem: Problem, workers: int | None, dask: Any, progress: Progress | None
) -> Iterator[Sweep]:
    """`dask` is a scheduler's address, a cluster or a client.

    Workers get the log's rows only if the cost needs them.
    """
    if problem.options["cost"] == "l1" and not problem.attacker.restricted:
        problem = replace(problem, model=problem.model.without_samples())
    with ExitStack() as stack:
        if dask is not None and not hasattr(dask, "submit"):
            connect = import_extra("distributed", "dask").Client
            try:
                dask = stack.enter_context(connect(dask, set_as_default=False, timeout=5))
            except (OSError, ValueError) as error:
                raise InputError(f"no Dask scheduler answers at {dask}: {error}") from error
        yield Sweep(problem, workers, dask, progress or (lambda done, total: None))


def _attempt(job: Job, problem: Problem) -> Any:
    try:
        return job(problem)
    except Exception as error:
        return _failure(error)


def _failure(error: Exception) -> Failure:
    return Failure(f"{type(error).__name__}: {error}")
