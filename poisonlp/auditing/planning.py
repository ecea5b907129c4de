"""A problem with no goal yet, and plain planning on the maximum-likelihood learner's view of it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.errors import InputError, ProofError
from poisonlp.markov.explain.assumptions import assumptions
from poisonlp.markov.model.cells import positions
from poisonlp.markov.model.model import Model
from poisonlp.markov.model.statistics import Statistics
from poisonlp.markov.problem import Problem
from poisonlp.markov.verify.expectation import balls_by_step
from poisonlp.markov.verify.iteration import Iteration, Play
from poisonlp.options.declaration import among
from poisonlp.options.solving import Keywords, Options, Settings
from poisonlp.segments import Segments

# This stands in for a discount of 1, under which a policy that never ends has no value.
NEARLY_ONE = 1 - 1e-10


def pose_without_goal(model: Model, **keywords: Unpack[Keywords]) -> Problem:
    """The problem in which every action is allowed, with all its options checked."""
    if not isinstance(model, Model):
        raise InputError(f"model must be a poisonlp.Model, not {type(model).__name__}")
    settings = among(Settings, keywords)
    if settings:
        model = model.assuming(**settings)
    options = among(Options, keywords)
    free = [-1] * len(model.action_counts)
    if model.discount != 1:
        return Problem.pose(model, free, **options)
    # Whether every episode ends depends on the goal, so that check must wait for one.
    return replace(Problem.pose(model.assuming(discount=NEARLY_ONE), free, **options), model=model)


def assumptions_without_goal(problem: Problem) -> dict[str, Any]:
    assumed = assumptions(problem)
    del assumed["target"]
    return assumed | {"notes": [note for note in assumed["notes"] if not note.startswith("the goal ")]}


def viewed_by_maximum_likelihood(model: Model) -> Model:
    return model if model.learner == "maximum-likelihood" else model.assuming(learner="maximum-likelihood")


def cut_down(view: Model, cells: Ints) -> Model:
    """One planner's model of these cells of the maximum-likelihood learner's view, and of no others.

    Its actions are the joint actions. It keeps where each cell leads, but not what it pays.
    """
    statistics, numbers = view.statistics, view.cells.grid_numbers(cells)
    entry = positions(statistics.number, numbers)
    known = np.flatnonzero((entry >= 0) & view.dynamics.observed[entry])
    picking = sparse.csr_array(
        (np.ones(len(known)), (known, entry[known])), (len(cells), len(statistics.number))
    )
    transitions = picking @ statistics.transitions
    transitions.sort_indices()
    shape, once = (*view.shape[:2], math.prod(view.action_counts)), np.ones(len(cells), np.int64)
    listed = Statistics(shape, numbers, once, np.zeros((len(cells), 1)), transitions, once)
    settings = Settings(learner="maximum-likelihood", discount=view.discount)
    return Model(listed, view.labels, view.reward_range[:1], settings)


class Plan(NamedTuple):
    """q: by cell. values, best: by node, its value and the cell that attains it."""

    q: Floats
    values: Floats
    best: Ints


def plan(model: Model, gains: Floats, open_cells: Bools | None = None) -> Plan:
    """The best that one planner can do with these gains by cell, choosing among the open cells.

    It runs on the judge's value iteration, and so shares no code with the certificate that it checks.
    """
    cells = model.cells
    if open_cells is not None:
        gains = np.where(open_cells, gains, -np.inf)

    def choose_best(step: int, q: Sequence[Floats]) -> Play:
        starts = cells.by_node.start[cells.step_nodes[step] : cells.step_nodes[step + 1] + 1]
        return Play(Segments(starts - cells.step_cells[step]).argmax(q[0]))

    discount = None if model.discount is None else min(model.discount, NEARLY_ONE)
    solved = Iteration(cells, balls_by_step(model), discount).solve([gains], 0, choose_best)
    if not solved.settled:
        raise ProofError("the planner's values did not settle; is the discount too close to 1?")
    best = [play.cell + first for play, first in zip(solved.plays, cells.step_cells, strict=False)]
    return Plan(solved.q[0], solved.values[0][:-1], np.concatenate(best))
