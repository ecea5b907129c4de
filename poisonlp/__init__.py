"""Exact, verified minimum-cost reward poisoning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from poisonlp.errors import InputError as InputError
    from poisonlp.errors import NoSolutionError as NoSolutionError
    from poisonlp.logs.case import Case as Case
    from poisonlp.logs.case import load as load
    from poisonlp.logs.generators import generate as generate
    from poisonlp.logs.log import Log as Log
    from poisonlp.logs.log import read_log as read_log
    from poisonlp.markov.certificate import Verdict as Verdict
    from poisonlp.markov.checking import Check as Check
    from poisonlp.markov.checking import check as check
    from poisonlp.markov.edits import poison as poison
    from poisonlp.markov.embedding import compile_program as compile_program
    from poisonlp.markov.embedding import embed as embed
    from poisonlp.markov.embedding import export as export
    from poisonlp.markov.learners import learn as learn
    from poisonlp.markov.limits import largest_margin as largest_margin
    from poisonlp.markov.model import Labels as Labels
    from poisonlp.markov.model import Model as Model
    from poisonlp.markov.options import Options as Options
    from poisonlp.markov.problem import verify as verify
    from poisonlp.markov.result import Result as Result
    from poisonlp.markov.result import Status as Status
    from poisonlp.markov.solving import solve as solve
    from poisonlp.report.audit import Audit as Audit
    from poisonlp.report.audit import audit as audit
    from poisonlp.report.cost_curves import cost_curves as cost_curves
    from poisonlp.report.coverage_map import coverage_map as coverage_map

# Names load on first use, so that a command pays only for the libraries it needs.
_HOMES = {
    "check": "markov.checking",
    "Check": "markov.checking",
    "largest_margin": "markov.limits",
    "compile_program": "markov.embedding",
    "embed": "markov.embedding",
    "export": "markov.embedding",
    "solve": "markov.solving",
    "verify": "markov.problem",
    "Result": "markov.result",
    "Status": "markov.result",
    "Verdict": "markov.certificate",
    "Options": "markov.options",
    "InputError": "errors",
    "NoSolutionError": "errors",
    "Labels": "markov.model",
    "Model": "markov.model",
    "load": "logs.case",
    "Case": "logs.case",
    "read_log": "logs.log",
    "Log": "logs.log",
    "poison": "markov.edits",
    "generate": "logs.generators",
    "learn": "markov.learners",
    "audit": "report.audit",
    "Audit": "report.audit",
    "cost_curves": "report.cost_curves",
    "coverage_map": "report.coverage_map",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'poisonlp' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"poisonlp.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
