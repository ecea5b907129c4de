"""One log as each learner sees it, from which all of an audit's problems are posed."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from poisonlp.auditing.aims import Aim
from poisonlp.errors import InputError
from poisonlp.markov.model.model import Model
from poisonlp.markov.problem import Problem


@dataclass(frozen=True, eq=False)
class Views:
    """problem: the audited options, with no goal. Each learner's cells and transitions are built once."""

    problem: Problem
    _models: dict[str, Model] = field(default_factory=dict, init=False)

    def model(self, learner: Any) -> Model:
        model = self.problem.model
        if learner not in self._models:
            self._models[learner] = model if learner == model.learner else model.assuming(learner=learner)
        return self._models[learner]

    @cached_property
    def certain(self) -> set[str]:
        """The learners that see the maximum-likelihood learner's game, since the log leaves them no doubt."""
        found = {"maximum-likelihood"}
        for learner in ("pessimistic", "any"):
            with suppress(InputError):
                if self.is_certain(learner):
                    found.add(learner)
        return found

    def is_certain(self, learner: str, **settings: Any) -> bool:
        """Whether this learner sees that game under these settings."""
        view = self.model("maximum-likelihood")
        if len(view.cells) > np.count_nonzero(view.statistics.counts):
            return False
        model = self.model(learner).assuming(**settings) if settings else self.model(learner)
        if len(model.cells) != len(view.cells) or model.transition_radii.any():
            return False
        if any(model.reward_radii(player).any() for player in range(model.reward_columns)):
            return False
        return not (model.dynamics.successors != view.dynamics.successors).nnz

    def pose(self, aim: Aim, learner: str | None = None, **changes: Any) -> Problem:
        """By default as audited. The changes are to the options."""
        options: dict[str, Any] = {**self.problem.options, "forbid": aim.forbid, **changes}
        return Problem.pose(self.model(learner or self.problem.model.learner), aim.policy, **options)

    def for_workers(self) -> Self:
        """Without the log's rows, unless the cost needs them."""
        problem = self.problem
        if (
            problem.options["cost"] != "l1"
            or problem.attacker.restricted
            or problem.attacker.values is not None
        ):
            return self
        return type(self)(replace(problem, model=problem.model.without_samples()))
