"""A map over a stream that keeps a few items in hand at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")


def overlapped(
    function: Callable[[Item], Output], items: Iterable[Item], workers: int = 2
) -> Iterator[Output]:
    """In order. Unlike `Executor.map`, it reads only a little ahead, so memory stays bounded."""
    pending: deque[Future[Output]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
