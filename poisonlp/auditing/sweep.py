"""Many independent jobs on one model: here, on local workers, or on a Dask cluster."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from poisonlp.auditing.neighbours import is_quick
from poisonlp.auditing.options import Client, Cluster, Progress
from poisonlp.auditing.views import Views
from poisonlp.errors import InputError, import_extra
from poisonlp.lp.watch import WORKER_NAME
from poisonlp.markov.explain.limits import is_small

Answer = TypeVar("Answer")
Job = Callable[[Views], Answer]

# Seconds. A job this long, or on a large model, spends its time in a solver, so threads can share such jobs
# out. Others spend it in Python, where threads only take turns.
SOLVER_BOUND = 1.0
# Processes start only once this long has been spent without them, and this much is left.
PATIENCE, WORTH_PROCESSES = 0.5, 10.0


@dataclass(frozen=True)
class Failure:
    """Stands in for the answer of a job that raised, or whose worker died."""

    error: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        return cls(f"{type(error).__name__}: {error}")


@dataclass(eq=False)
class Sweep:
    """Runs batches of jobs. `progress` gets the jobs done and the jobs known so far.

    seconds, timed, last: the time that jobs have taken here, how many they were, and the time of the latest.
    """

    views: Views
    workers: int | None
    client: Any
    progress: Progress
    done: int = 0
    total: int = 0
    seconds: float = 0.0
    timed: int = 0
    last: float = 0.0

    def run(self, jobs: Sequence[Job[Answer]]) -> Iterator[Answer | Failure]:
        """Each job's answer or `Failure`, in order."""
        self.total += len(jobs)
        self.progress(self.done, self.total)
        for answer in self._answers(list(jobs)):
            self.done += 1
            self.progress(self.done, self.total)
            yield answer

    def meanwhile(self, work: Callable[[], Answer]) -> Callable[[], Answer]:
        """Start the work, and return a call that waits for its answer.

        It needs the log's rows, so it stays in this process. It is mostly outside Python, so it can go on
        beside the jobs.
        """
        if self.workers == 1:
            return work
        future: Future[Answer] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name=WORKER_NAME, daemon=True).start()
        return future.result

    def _answers(self, jobs: list[Job[Answer]]) -> Iterator[Answer | Failure]:
        while jobs and self._stays_here(len(jobs)):
            start = time.monotonic()
            answer = _attempt(jobs.pop(0), self.views)
            self.last = time.monotonic() - start
            self.seconds += self.last
            self.timed += 1
            yield answer
        while jobs:
            try:
                for answer in self._share_out(jobs.copy()):
                    jobs.pop(0)
                    yield answer
            except Exception as error:
                # A dead worker takes the pool with it. The oldest open job is blamed, and the rest go on.
                del jobs[:1]
                yield Failure.of(error)

    @property
    def _in_solver(self) -> bool:
        return self.last >= SOLVER_BOUND or not is_small(self.views.problem)

    def _stays_here(self, left: int) -> bool:
        if self.client is not None or self.workers is not None:
            return self.client is None and self.workers == 1
        if self._in_solver:
            return left == 1
        return self.seconds < PATIENCE or left * self.seconds / self.timed < WORTH_PROCESSES

    def _share_out(self, jobs: list[Job[Answer]]) -> Iterator[Answer | Failure]:
        from joblib import Parallel, cpu_count, delayed, parallel_config

        workers, attempt = self.workers or -1, _attempt
        if self.client is not None:
            backend = {"backend": "dask", "client": self.client, "scatter": [self.views]}
        elif self.workers is None and not self._in_solver:
            backend = {"prefer": "processes"}
        else:
            backend, attempt = {"prefer": "threads"}, _attempt_as_worker
            if self.workers is None and is_quick(self.views.problem):
                # Quick solves often wait for their turn in Python, so one more thread keeps every core busy.
                workers = cpu_count() + 1
        with parallel_config(**backend):
            parallel = Parallel(n_jobs=workers, return_as="generator")
        return parallel(delayed(attempt)(job, self.views) for job in jobs)


@contextmanager
def open_sweep(
    views: Views, workers: int | None, dask: str | Cluster | Client | None, progress: Progress | None
) -> Iterator[Sweep]:
    """`dask` is a scheduler's address, a cluster or a client."""
    with ExitStack() as stack:
        if dask is not None and not hasattr(dask, "submit"):
            dask = stack.enter_context(_connected(getattr(dask, "scheduler_address", dask)))
        yield Sweep(views.for_workers(), workers, dask, progress or (lambda done, total: None))


def _connected(address: object) -> Any:
    if not isinstance(address, str):
        raise InputError(f"dask must be a scheduler's address, a cluster or a client, not {address!r}")
    connect = import_extra("distributed", "dask").Client
    try:
        return connect(address, set_as_default=False, timeout=5)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error


def _attempt(job: Job[Answer], views: Views) -> Answer | Failure:
    try:
        return job(views)
    except Exception as error:
        return Failure.of(error)


def _attempt_as_worker(job: Job[Answer], views: Views) -> Answer | Failure:
    """The name tells a command that is being stopped that this thread may be inside a solver."""
    thread = threading.current_thread()
    name, thread.name = thread.name, WORKER_NAME
    try:
        return _attempt(job, views)
    finally:
        thread.name = name
