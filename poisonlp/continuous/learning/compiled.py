"""The loop, compiled. The built-in parts are named tuples, and this teaches Numba to call their methods."""

import inspect
import zlib
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from numba import types
from numba.extending import overload_method, register_jitable

from poisonlp.continuous.learning import adversaries, learners, loop, payoffs, susa
from poisonlp.jit import kernel

_MODULES = (payoffs, susa, learners, adversaries, loop)
_PARTS = [part for module in _MODULES for part in vars(module).values() if hasattr(part, "_fields")]
# Nothing in a round allocates, and counting references to its arrays would cost more than the arithmetic.
_OPTIONS: dict[str, Any] = {
    "strict": False,
    "jit_options": {
        "_nrt": False,
        "forceinline": True,
        "error_model": "numpy",
        "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    },
}


def _register(name: str, example: Callable[..., Any]) -> None:
    @overload_method(types.BaseNamedTuple, name, **_OPTIONS)
    @wraps(example)  # Numba reads the signature, which all methods of one name share
    def method(part: Any, *arguments: Any) -> Any:
        return getattr(part.instance_class, name, None) if part.instance_class in _PARTS else None


_METHODS = {name: item for part in _PARTS for name, item in vars(part).items() if inspect.isfunction(item)}
for _name, _method in _METHODS.items():
    if not _name.startswith("_"):
        _register(_name, _method)
register_jitable(**_OPTIONS["jit_options"])(loop.play_rounds)


def _build(stamp: int) -> Callable[..., float]:
    def play_rounds(
        payoffs: Any, learner: Any, adversary: Any, state: Any, first: int, z: Any, noise: Any, spent: float
    ) -> float:
        return loop.play_rounds(payoffs, learner, adversary, state, first, z, noise, spent)

    # Numba's disk cache watches only this file, and fails on one that names a class which has moved. It
    # names its files after the function, so a stamp of the other sources in that name avoids both.
    play_rounds.__qualname__ = f"play_rounds_{stamp:08x}"
    return kernel(play_rounds)


play_rounds = _build(zlib.crc32(b"".join(Path(inspect.getfile(module)).read_bytes() for module in _MODULES)))
