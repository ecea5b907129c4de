"""The command as a process of its own."""

import atexit
import gc
import io
import os
import sys
import threading

from poisonlp.lp.watch import WORKER_NAME


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Most of a small job is importing, whose objects the collector would sweep again and again, and at exit.
    gc.set_threshold(200_000)
    code = 0
    try:
        # Imported here, so that Ctrl-C during start-up is as quiet as later.
        from poisonlp.cli.app import main

        main()
    except KeyboardInterrupt:
        code = 130
    except SystemExit as stop:
        code = int(stop.code or 0)
    if any(thread.name == WORKER_NAME for thread in threading.enumerate()):
        # A solver that still holds a thread can crash the interpreter's shutdown. So skip that, but for
        # the handlers that remove temporary files. All output was flushed as it was printed.
        atexit._run_exitfuncs()
        os._exit(code)
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    run()
