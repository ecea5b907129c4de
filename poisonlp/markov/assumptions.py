"""Everything that an answer rests on, as plain values."""

import math
from typing import Any

import numpy as np

from poisonlp.markov.problem import Problem


def assumptions(problem: Problem) -> dict[str, Any]:
    """Keys are the options' names. `notes` holds the modelling choices, in words."""
    model, options = problem.model, problem.options
    ranges = [
        [edge if math.isfinite(edge) else None for edge in pair] for pair in model.reward_range.tolist()
    ]
    played = np.unique(problem.target[model.active], axis=0)
    notes = list(model.notes)
    if model.states == "seen":
        notes.append("only the states seen at a step count there, so the guarantee says nothing of others")
    if model.discount is not None and options.concept == "dominant" and len(model.action_counts) > 1:
        notes.append("the target is dominant given that it is followed later; other equilibria may remain")
    if model.terminates:
        notes.append("an episode may end after any step, which is worth 0")
    notes += [
        text
        for given, text in (
            (options.weights, "costs are weighted"),
            (options.locked, "some cells are locked"),
            (options.locked_rows, "some rows are locked"),
        )
        if given is not None
    ]
    constant = (
        [names[action] for names, action in zip(model.labels.actions, played[0], strict=True)]
        if len(played) == 1
        else None
    )
    return {
        "target": constant or "a policy that varies by step or state",
        "margin": problem.margin,
        "reward_range": ranges[0] if all(pair == ranges[0] for pair in ranges) else ranges,
        "reward_radius": _radius(model.reward_radius),
        "transition_radius": "known" if model.known_transitions else _radius(model.transition_radius),
        "delta": model.delta,
        "radius_scale": model.radius_scale,
        "intervals": options.intervals,
        "states": model.states,
        "concept": options.concept,
        "future": options.future,
        "discount": model.discount,
        "cost": options.cost,
        "edits": options.edits,
        "max_change": options.max_change,
        "notes": notes,
    }


def _radius(radius: Any) -> Any:
    return "per cell" if isinstance(radius, np.ndarray) else radius
