"""The policies that an audit prices: those given, or else those that an attacker is likeliest to want."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from poisonlp.arrays import Ints
from poisonlp.auditing.certify.estimate import Estimate
from poisonlp.auditing.planning import plan
from poisonlp.errors import InputError
from poisonlp.markov.goal.allowed import Allowed
from poisonlp.markov.goal.targets import FREE, Target, read_forbidden, read_target
from poisonlp.markov.model.model import Model
from poisonlp.markov.model.rules import ActionSets, Rules

MAX_TARGETS = 4096
# Where there are more joint actions than that, this many of the most played stand for them.
MOST_PLAYED = 8
WORST, AVOID, FORBIDDEN = "worst policy", "avoid learned actions", "avoid forbidden actions"

Item = TypeVar("Item")
Targets = Iterable[Target] | Mapping[str, Target]


@dataclass(frozen=True, eq=False)
class Aim:
    """A goal, as `solve` takes it. actions: each player's, if the target is constant."""

    name: str
    policy: Target
    forbid: object = None
    actions: tuple[str, ...] | None = None


def listed(values: Iterable[Item] | None) -> list[Item]:
    found = [] if values is None else list(itertools.islice(values, MAX_TARGETS + 1))
    if len(found) > MAX_TARGETS:
        raise InputError(f"an audit takes at most {MAX_TARGETS:,} targets, margins, radius scales or budgets")
    return found


def given_aims(model: Model, targets: Targets, forbid: object) -> list[Aim]:
    named: Iterable[tuple[str | None, Target]]
    if isinstance(targets, Mapping):
        named = listed(targets.items())
    else:
        named = ((None, target) for target in listed(targets))
    aims = [given_aim(model, target, forbid, name) for name, target in named]
    if not aims:
        raise InputError("there is no target to audit")
    return aims


def given_aim(model: Model, target: Target, forbid: object, name: str | None = None) -> Aim:
    """The forbidden actions are part of the goal, as they are in `solve`."""
    aim = Aim(FORBIDDEN, None)
    if target is not None:
        sets = read_target(model.labels, target)
        constant = _constant_actions(model, sets)
        aim = Aim("given policy", sets) if constant is None else constant_aim(model, constant)
    return replace(aim, name=str(name or aim.name), forbid=forbid)


def _constant_actions(model: Model, target: ActionSets) -> Ints | None:
    """Each player's action, or -1 if it is free, where the target says the same at every node."""
    if target.probability is not None:
        return None
    actions = np.full(len(target.columns), -1)
    for player, rules in enumerate(target.columns):
        if rules:
            actions[player] = rules.value[0]
            if (rules.value != rules.value[0]).any():
                return None
    if any(rules and rules.columns for rules in target.columns):
        nothing = read_forbidden(model.labels, None)
        own, constant = (
            Allowed.of(model, each, nothing) for each in (target, read_target(model.labels, actions))
        )
        if (own.choices != constant.choices).any():
            return None
    return actions


def constant_aim(model: Model, actions: Ints) -> Aim:
    labels = zip(model.labels.actions, actions.tolist(), strict=True)
    names = tuple(FREE if action < 0 else own[action] for own, action in labels)
    # In a turn-based game, one action that every mover plays goes by its own name.
    name = names[0] if model.turn_based and len(set(names)) == 1 else ",".join(names)
    return Aim(name, actions, actions=names)


def default_aims(model: Model, estimate: Estimate) -> list[Aim]:
    constants = [constant_aim(model, np.array(actions)) for actions in _constants(model)]
    if len(model.labels.states) == 1 or not (estimate.model.cells.sizes > 1).any():
        return constants
    return [*constants, _worst(estimate), _avoidance(estimate)]


def _constants(model: Model) -> Iterable[Iterable[int]]:
    sizes, statistics = model.action_counts, model.statistics
    if model.turn_based:
        # The last action is to wait.
        return ([action] * len(sizes) for action in range(min(min(sizes) - 1, MAX_TARGETS)))
    if math.prod(sizes) <= MAX_TARGETS:
        return itertools.product(*map(range, sizes))
    joint, entry = np.unique(statistics.number % math.prod(sizes), return_inverse=True)
    commonest = np.argsort(-np.bincount(entry, statistics.counts), kind="stable")[:MOST_PLAYED]
    return np.transpose(np.unravel_index(joint[commonest], sizes))


def _worst(estimate: Estimate) -> Aim:
    """The logged actions with the least return: in a game the players' total, or the first's if zero-sum."""
    model, cells = estimate.model, estimate.model.cells
    total = model.statistics.means[:, : len(estimate.problem.payees)].sum(axis=1)
    losses = -model.sign * model.dynamics.by_cell(total, 0.0)
    worst = plan(model, losses, (model.visits > 0) | cells.by_node.spread(~model.dynamics.left)).best
    return Aim(
        WORST, _action_sets(model, worst, np.broadcast_to(model.dynamics.left, cells.sizes.shape), WORST)
    )


def _avoidance(estimate: Estimate) -> Aim:
    """Anything but what is learned now, wherever the log shows another action."""
    model = estimate.model
    return Aim(AVOID, None, _action_sets(model, estimate.chosen, model.cells.sizes > 1, AVOID))


def _action_sets(model: Model, chosen: Ints, where: np.ndarray, source: str) -> ActionSets:
    """Each player's action in the chosen cell of each node, for the players and nodes that are flagged."""
    cells, columns = model.cells, []
    for player, flags in enumerate(where):
        places = {0: cells.step[flags], 1: cells.state[flags]}
        columns.append(Rules(places, cells.coordinate(2 + player, chosen[flags]), source))
    return ActionSets(tuple(columns))


def including(aims: list[Aim], focus: Aim | None) -> tuple[list[Aim], Aim | None]:
    """The aims with the focus among them, each under a name of its own; and the focus."""
    place = None
    if focus is not None:
        same = (
            place
            for place, aim in enumerate(aims)
            if focus.actions and aim.actions == focus.actions and aim.forbid is focus.forbid
        )
        place = next(same, len(aims))
        aims = aims if place < len(aims) else [*aims, focus]
    named: dict[str, Aim] = {}
    for aim in aims:
        names = itertools.chain([aim.name], (f"{aim.name} ({number})" for number in itertools.count(2)))
        name = next(name for name in names if name not in named)
        named[name] = replace(aim, name=name)
    aims = list(named.values())
    return aims, None if place is None else aims[place]
