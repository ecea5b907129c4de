"""The one way that loops are compiled. Importing this loads Numba, so only large work does."""

import logging
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering lets sums vectorise. The flags that assume finite numbers stay off.
_compile = partial(njit, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"})

# An unsigned index spares a compiled loop the test for a negative one. Mixing the two kinds gives a float.
unsigned = cast(Callable[[Any], int], np.uint64)
signed = cast(Callable[[Any], int], np.int64)


@cache
def _fingerprint(folder: Path) -> int:
    """Of the sources in a folder. A kernel calls only kernels of its own folder."""
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))


def kernel(function: Function, **options: bool) -> Function:
    """Compile on first call, release the GIL, and cache on disk where a folder can be written."""
    # Numba names a cache after its function. It would trust one from an older version of a callee's file,
    # and fail on one whose types no longer exist.
    code = function.__code__
    named = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    named.__qualname__ = f"{function.__qualname__}_{_fingerprint(Path(code.co_filename).parent)}"
    try:
        return cast(Function, _compile(cache=True, **options)(named))
    except RuntimeError:
        return cast(Function, _compile(cache=False, **options)(function))


def inner_kernel(function: Function) -> Function:
    """A kernel that makes no array, and gets none from a call. So it need not count references to them,
    which on a tuple of arrays takes longer than a short loop.
    """
    return kernel(function, _nrt=False)


@cache
def _announce() -> None:
    logging.getLogger("poisonlp").info("compiling kernels on first use; this takes some seconds")


class _CompileNotice(event.Listener):
    def on_start(self, started: Any) -> None:
        # A function that `exec` made has no module.
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("poisonlp."):
            _announce()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
