"""Exact, verified minimum-cost reward poisoning."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from poisonlp.auditing.certify.certificate import Certificate as Certificate
    from poisonlp.auditing.certify.certifying import certify as certify
    from poisonlp.errors import InputError as InputError
    from poisonlp.errors import NoSolutionError as NoSolutionError
    from poisonlp.errors import ProofError as ProofError
    from poisonlp.logs.case import Case as Case
    from poisonlp.logs.case import load as load
    from poisonlp.logs.generators import generate as generate
    from poisonlp.logs.log import Log as Log
    from poisonlp.logs.log import read_log as read_log
    from poisonlp.markov.checking import Check as Check
    from poisonlp.markov.checking import check as check
    from poisonlp.markov.embedding import compile_program as compile_program
    from poisonlp.markov.embedding import embed as embed
    from poisonlp.markov.embedding import export as export
    from poisonlp.markov.model.labels import Labels as Labels
    from poisonlp.markov.model.model import Model as Model
    from poisonlp.markov.problem import verify as verify
    from poisonlp.markov.result import Result as Result
    from poisonlp.markov.result import poison as poison
    from poisonlp.markov.search.outcome import Status as Status
    from poisonlp.markov.solving import largest_margin as largest_margin
    from poisonlp.markov.solving import solve as solve
    from poisonlp.markov.verify.evaluation import evaluate as evaluate
    from poisonlp.markov.verify.judge import Verdict as Verdict
    from poisonlp.markov.verify.learners import learn as learn
    from poisonlp.options.solving import Options as Options
    from poisonlp.report.audit import Audit as Audit
    from poisonlp.report.audit import audit as audit
    from poisonlp.report.cost_curves import cost_curves as cost_curves
    from poisonlp.report.coverage_map import coverage_map as coverage_map
    from poisonlp.report.value_curves import value_curves as value_curves

# Names load on first use, so that a command pays only for the libraries it needs.
_HOMES = {
    "InputError": "errors",
    "NoSolutionError": "errors",
    "ProofError": "errors",
    "Case": "logs.case",
    "load": "logs.case",
    "generate": "logs.generators",
    "Log": "logs.log",
    "read_log": "logs.log",
    "Check": "markov.checking",
    "check": "markov.checking",
    "compile_program": "markov.embedding",
    "embed": "markov.embedding",
    "export": "markov.embedding",
    "Labels": "markov.model.labels",
    "Model": "markov.model.model",
    "verify": "markov.problem",
    "Result": "markov.result",
    "poison": "markov.result",
    "Status": "markov.search.outcome",
    "largest_margin": "markov.solving",
    "solve": "markov.solving",
    "evaluate": "markov.verify.evaluation",
    "Verdict": "markov.verify.judge",
    "learn": "markov.verify.learners",
    "Options": "options.solving",
    "Certificate": "auditing.certify.certificate",
    "certify": "auditing.certify.certifying",
    "Audit": "report.audit",
    "audit": "report.audit",
    "cost_curves": "report.cost_curves",
    "coverage_map": "report.coverage_map",
    "value_curves": "report.value_curves",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'poisonlp' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"poisonlp.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__
