"""The command as a process of its own."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType

from poisonlp.lp.watch import WORKER_NAME

# A shell reports a process that a signal ended as this plus the signal's number.
_SIGNALLED = 128


def _stop(number: int, frame: FrameType | None) -> None:
    """Unwind as Ctrl-C does, which removes drafts and temporary copies of the log."""
    # A second signal must not cut the cleaning short.
    if not isinstance(sys.exception(), SystemExit):
        raise SystemExit(_SIGNALLED + number)


def _handle_stops(handler: Callable[[int, FrameType | None], None] | signal.Handlers) -> None:
    for number in signal.Signals:
        # Windows has no SIGHUP, and nohup asks for it to be ignored.
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _reserve_standard_output() -> None:
    """Some solvers print from C. Their text goes to standard error, and so never into the answer."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stderr is not None:
        answer = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        sys.stdout = os.fdopen(answer, "w", 1, sys.stdout.encoding, "backslashreplace")


def run() -> None:
    _reserve_standard_output()
    # Most of a small job is importing, whose objects the collector would sweep again and again, and at exit.
    gc.set_threshold(200_000)
    code = 0
    try:
        _handle_stops(_stop)
        # Imported here, so that Ctrl-C during start-up is as quiet as later.
        from poisonlp.cli.app import main

        main()
    except KeyboardInterrupt:
        code = _SIGNALLED + signal.SIGINT
    except SystemExit as stop:
        code = int(stop.code or 0)
    _handle_stops(signal.SIG_IGN)
    if any(thread.name == WORKER_NAME for thread in threading.enumerate()):
        # A solver that still holds a thread can crash the interpreter's shutdown. So skip that, but for
        # the handlers that remove temporary files. All output was flushed as it was printed.
        atexit._run_exitfuncs()
        os._exit(code)
    gc.freeze()
    sys.exit(code)


# CPython keeps frames in small chunks, and asks the system for one at each call that crosses into the next.
# An import that happens to run at such a depth takes twice as long. One large frame gets one large chunk.
run.__code__ = run.__code__.replace(co_stacksize=2**16)

if __name__ == "__main__":
    run()
