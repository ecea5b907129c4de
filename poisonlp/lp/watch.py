"""Time limits, interruption and progress for solvers that run in worker threads."""

import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

WORKER_NAME = "poisonlp-worker"
# A solver that ignores its time limit is left behind after this many seconds more.
GRACE = 0.5


def thread_count(asked: int | None) -> int:
    """By default, one for each core."""
    return asked or os.cpu_count() or 1


@dataclass(frozen=True)
class Watch:
    deadline: float = math.inf
    stop: threading.Event = field(default_factory=threading.Event)
    report: Callable[[str], None] = lambda text: None

    @classmethod
    def start(cls, seconds: float | None, report: Callable[[str], None] | None = None) -> "Watch":
        return cls(
            time.monotonic() + (math.inf if seconds is None else seconds),
            report=report or (lambda text: None),
        )

    def about(self, subject: str) -> "Watch":
        return Watch(self.deadline, self.stop, lambda text: self.report(f"{subject}: {text}"))

    def reserving(self, seconds: float) -> "Watch":
        """The same with an earlier deadline, which leaves time for what must follow."""
        return Watch(self.deadline - seconds, self.stop, self.report)

    def shared_by(self, turns: int) -> "Watch":
        """The first of so many equal turns in the time that is left."""
        return Watch(min(self.deadline, time.monotonic() + self.seconds_left / turns), self.stop, self.report)

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.stop.is_set() else max(self.deadline - time.monotonic(), 0.0)

    @property
    def expired(self) -> bool:
        return self.seconds_left == 0

    def run(self, jobs: Sequence[Callable[[], None]], threads: int | None = None) -> None:
        """Run the jobs in threads, so that this one can take Ctrl-C while a solver holds another."""
        waiting = iter(jobs)
        outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

        def work() -> None:
            try:
                for job in waiting:
                    job()
                outcomes.put(None)
            except BaseException as error:
                outcomes.put(error)

        workers = min(len(jobs), thread_count(threads))
        try:
            for _ in range(workers):
                threading.Thread(target=work, name=WORKER_NAME, daemon=True).start()
            while workers and time.monotonic() < self.deadline + GRACE:
                try:
                    error = outcomes.get(timeout=0.1)
                except Empty:
                    continue
                if error is not None:
                    raise error
                workers -= 1
        finally:
            if workers:
                self.stop.set()
