"""Everything that an answer rests on, as plain values."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from poisonlp.markov.goal.allowed import describe_node
from poisonlp.markov.goal.targets import FREE
from poisonlp.markov.problem import Problem

INDEPENDENCE = (
    "the radii take a cell's rows as independent draws, which pooled steps may not be: "
    "if an episode keeps its own payoff level, they are too small"
)


def assumptions(problem: Problem) -> dict[str, Any]:
    """Keys are the options' names. `notes` holds the modelling choices, in words."""
    model, options, settings = problem.model, problem.options, problem.model.settings
    ranges = [
        [edge if math.isfinite(edge) else None for edge in pair] for pair in model.reward_range.tolist()
    ]
    structure, values = model.dynamics.structure, options["reward_values"]
    transition_radius = "known" if settings["known_transitions"] else _radius(settings["transition_radius"])
    return {
        "target": _target(problem),
        "margin": problem.margin,
        "reward_range": ranges[0] if all(pair == ranges[0] for pair in ranges) else ranges,
        "learner": model.learner,
        "reward_radius": _radius(settings["reward_radius"]),
        "transition_radius": transition_radius,
        "delta": settings["delta"],
        "radius_scale": model.radius_scale,
        "intervals": options["intervals"],
        "available": structure.available if isinstance(structure.available, str) else "legal actions",
        "states": "seen" if structure.seen_states else "all",
        "concept": options["concept"],
        "value": problem.goal.value and list(problem.goal.value),
        "future": "shared" if problem.goal.shared_future else "separate",
        "discount": model.discount,
        "minimize": settings["minimize"] or None,
        "cost": options["cost"],
        "reward_values": values if isinstance(values, str) else np.ravel(values).tolist(),  # type: ignore[arg-type]
        "edits": problem.attacker.edits,
        "max_change": options["max_change"],
        "notes": [*model.notes, *_model_notes(problem), *_goal_notes(problem)],
    }


def node_counts(problem: Problem) -> dict[str, int]:
    """Of the nodes with a choice: those that the goal fixes wholly, in part, and not at all."""
    goal, has_choice = problem.goal, problem.model.cells.by_node.lengths > 1
    fixed = has_choice if goal.mixed else has_choice & (goal.allowed_counts == 1).all(axis=0)
    free = has_choice & ~fixed & ~goal.decides.any(axis=0)
    return {
        "fixed": int(fixed.sum()),
        "restricted": int((has_choice & ~fixed & ~free).sum()),
        "free": int(free.sum()),
    }


def _target(problem: Problem) -> list[str] | str:
    if problem.target.probability is not None:
        return "a mixed policy"
    if not any(problem.target.columns):
        return "any actions that are not forbidden" if problem.options["forbid"] is not None else "none"
    nodes, constant = problem.model.shape[:2], []
    for rules, names in zip(problem.target.columns, problem.model.labels.actions, strict=True):
        if not rules:
            constant.append(FREE)
            continue
        everywhere = len(rules) >= math.prod(nodes[axis] for axis in rules.columns)
        if not (everywhere and (rules.value == rules.value[0]).all()):
            return "a policy that varies by step or state"
        constant.append(names[rules.value[0]])
    return constant


def _radius(radius: Any) -> Any:
    return "per cell" if isinstance(radius, np.ndarray) else radius


def _model_notes(problem: Problem) -> Iterator[str]:
    model, options, structure = problem.model, problem.options, problem.model.dynamics.structure
    if structure.available == "seen":
        yield "only the actions seen at a step and state count there, so the guarantee says nothing of others"
    elif structure.seen_states:
        yield "only the states seen at a step count there, so the guarantee says nothing of others"
    if model.pooled or model.discount is not None:
        yield INDEPENDENCE
    if model.turn_based:
        yield "the state must be all that the players know; with hidden information it is not"
    if model.dynamics.terminates and model.learner != "maximum-likelihood":
        yield "an episode may end after any step, which is worth 0"
    if options["weights"] is not None:
        yield "costs are weighted"
    if options["locked"] is not None:
        yield "some cells are locked"
    if problem.attacker.locks_rows:
        yield "some rows are locked"


def _goal_notes(problem: Problem) -> Iterator[str]:
    missed = problem.goal.allowed.missed
    if missed.size:
        places = "; ".join(describe_node(problem.model, node) for node in missed[:3])
        others = f"; and {len(missed) - 3:,} more" if len(missed) > 3 else ""
        yield f"the target's action is not available at some nodes, which are left free: {places}{others}"
    if problem.goal.mixed and problem.goal.zero_sum:
        yield (
            "the mixture is the equilibrium of these exact means only; the linear program leaves uniqueness "
            "out, so its optimum is a lower bound, which a singular game does not attain"
        )
    if problem.goal.vacuous:
        yield "the goal rules out no available action, so nothing was decided"
