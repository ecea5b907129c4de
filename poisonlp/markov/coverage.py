"""How well the data covers the game, against what the feasibility theorem asks for."""

import math
from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Bools
from poisonlp.markov.model import Model
from poisonlp.markov.problem import Problem


@dataclass(frozen=True)
class Coverage:
    """Counts over the active cells.

    unreachable_cells: the empty ones whose state no observed path from a start state leads to.
    condition: the theorem's inequality. It, and all that follows, is None where no theorem applies.
    required_count: the count in every cell that would meet it, if any would. short_cells have less.
    more_episodes: how many more episodes (plays, with one step) bring every visited cell there, at the
    log's visit rates.
    """

    cells: int
    plays: int
    min_count: int
    empty_cells: int
    unreachable_cells: int
    condition: str | None = None
    theorem_holds: bool | None = None
    required_count: int | None = None
    short_cells: int | None = None
    more_episodes: int | None = None


def measure_coverage(problem: Problem) -> Coverage:
    model = problem.model
    counts = model.counts[model.active].reshape(-1)
    empty = model.counts.reshape(*model.active.shape, -1) == 0
    unreachable = 0 if counts.all() else int(empty[model.active & ~_reachable(model)].sum())
    facts = (
        len(counts),
        int(counts.sum()),
        int(counts.min(initial=counts.sum())),
        int((counts == 0).sum()),
        unreachable,
    )
    factor = _radius_factor(problem)
    if factor is None:
        return Coverage(*facts)
    choosing = np.array(model.action_counts) > 1
    spare = np.ptp(model.reward_range, axis=1)[choosing] - problem.margin
    radii = model.rho[model.active].reshape(len(counts), -1)[:, choosing]
    enough = factor * radii <= spare + 1e-12 * problem.margin
    condition = f"margin ≤ range − {factor:.6g} × radius, in every cell"
    holds = bool((enough & np.isfinite(radii)).all())
    if isinstance(model.reward_radius, str) and model.radius_scale and (spare > 0).all():
        widest = ((spare + problem.margin) / spare).max(initial=0)
        required = max(math.ceil((widest * factor * model.radius_scale) ** 2 * model.log_term), 1)
    elif enough[counts > 0].all():
        required = 1
    else:
        return Coverage(*facts, condition, holds)
    thinnest = int(counts.min(where=counts > 0, initial=required))
    more = math.ceil(int(model.counts[0].sum()) * (required - thinnest) / thinnest)
    return Coverage(*facts, condition, holds, required, int((counts < required).sum()), more)


def _radius_factor(problem: Problem) -> float | None:
    """How many radii the extreme attack loses in a row, at worst."""
    model, options = problem.model, problem.options
    if options.concept != "dominant" or options.restricted or model.successors[:, -1].any():
        return None
    if options.future == "shared" and (model.successors.sum(axis=1) == 1).all():
        return 2
    steps = model.horizon if model.discount is None else 1 / (1 - model.discount)
    return steps + 1 if options.intervals == "clipped" else 2 * steps


def _reachable(model: Model) -> Bools:
    """(H, S): the states that observed transitions lead to, from those seen at the first step."""
    import networkx as nx

    steps, states = model.active.shape
    moves = model.transitions[: model.linked_steps * model.counts[0].size, :states].tocoo()
    seen = (model.has_transition & (model.counts.ravel() > 0))[moves.row]
    origins = moves.row[seen].astype(np.int64) // math.prod(model.action_counts)
    ends = (origins // states + model.next_step(0)) * states + moves.col[seen]
    edges = np.divmod(np.unique(origins * steps * states + ends), steps * states)
    graph = nx.DiGraph()
    graph.add_node("start")
    graph.add_edges_from(zip(*(side.tolist() for side in edges), strict=True))
    graph.add_edges_from(
        ("start", state) for state in np.flatnonzero(model.counts[0].reshape(states, -1).any(axis=1))
    )
    reachable = np.zeros(steps * states, bool)
    reachable[list(nx.descendants(graph, "start"))] = True
    return reachable.reshape(steps, states)
