"""Exact, verified minimum-cost reward poisoning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from poisonlp.errors import InputError as InputError
    from poisonlp.errors import NoSolutionError as NoSolutionError
    from poisonlp.markov.model import Labels as Labels
    from poisonlp.markov.model import Model as Model

# Names load on first use, so that a command pays only for the libraries it needs.
_HOMES = {
    "InputError": "errors",
    "NoSolutionError": "errors",
    "Labels": "markov.model",
    "Model": "markov.model",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'poisonlp' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"poisonlp.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
