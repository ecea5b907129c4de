"""The loop, compiled. The built-in parts are named tuples, and this teaches Numba to call their methods."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from numba import types
from numba.extending import overload_method

from poisonlp.continuous.learning import adversaries, learners, loop, payoffs, susa
from poisonlp.jit import inner_kernel

_MODULES = (payoffs, susa, learners, adversaries)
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

play_rounds = inner_kernel(loop.play_rounds)
