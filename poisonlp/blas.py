"""Holds BLAS to one thread. Its own would fight the players' threads, and make rounding vary by machine."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

_holders: list[ThreadpoolController] = []
_limiters: dict[ThreadpoolController, Any] = {}
_lock = Lock()


@cache
def _controller(with_scipy: bool) -> ThreadpoolController:
    """It knows the libraries that were loaded before it, and SciPy brings a BLAS of its own."""
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is the process's, so the first solve to start sets it and the last to end restores it."""
    with _lock:
        controller = _controller("scipy.linalg.cython_blas" in sys.modules)
        if controller not in _limiters:
            _limiters[controller] = controller.limit(limits=1, user_api="blas")
        _holders.append(controller)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            while _limiters and not _holders:
                _limiters.popitem()[1].restore_original_limits()
