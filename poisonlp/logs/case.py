"""An input and its options, from a log, a payoff table or a TOML problem file, ready to solve."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from poisonlp.arrays import Floats
from poisonlp.checks import floats, is_word, listing, number
from poisonlp.data.formats import is_path
from poisonlp.data.labels import positions
from poisonlp.data.layout import split
from poisonlp.errors import InputError
from poisonlp.logs import action_tables, cell_tables
from poisonlp.logs.log import Log, Source, read_plays
from poisonlp.logs.lookup import Lookup
from poisonlp.logs.modelling import keeps_seen_only
from poisonlp.logs.problem_file import names_file, read_problem
from poisonlp.markov.edits.values import Values, read_values
from poisonlp.markov.explain.remedies import Changes, changed
from poisonlp.markov.goal.combinations import unbalanced
from poisonlp.markov.goal.targets import FREE, Target
from poisonlp.markov.model.model import Model
from poisonlp.markov.model.rules import ActionSets, Rules
from poisonlp.markov.problem import Problem
from poisonlp.options.declaration import among, checked, completed
from poisonlp.options.keywords import naming_keywords
from poisonlp.options.reading import Loading, Modelling, Reading
from poisonlp.options.solving import Options


@dataclass(frozen=True, eq=False)
class Case:
    """target: as `solve` takes it, or None. options: the other keywords that were given for `solve`."""

    log: Log
    model: Model
    target: Target
    options: dict[str, Any]
    keys: Loading = field(repr=False)

    @property
    def inputs(self) -> tuple[Path, ...]:
        """Every file that was read, or that the problem file names. None of them may be overwritten."""
        return tuple(dict.fromkeys(self.log.inputs))

    def policy(self, target: Any) -> Target:
        """Another target for this model, given in any way that `load` takes one."""
        return _target(self.log, self.model, target)

    def repose(self, problem: Problem, changes: Changes) -> Problem:
        """The problem as `load` would give it with these options. Pooling the steps brings in the last one's
        transitions, so it needs the log.
        """
        if "discount" in changes and problem.model.discount is None:
            pooled = _case(self.log, self.keys | among(Loading, changes))
            options = among(Options, pooled.options) | {"margin": problem.margin}
            return Problem.pose(pooled.model, pooled.target, **options)
        return changed(problem, changes)


@naming_keywords()
def load(source: Source, **keywords: Unpack[Loading]) -> Case:
    """Read an input, and make its model.

    Parameters
    ----------
    source : a log, a dataframe, an .nfg file or a problem file.
    keywords : see `poisonlp.options.reading.Loading`. Those that are not None override a problem file's keys.
    """
    keys = checked(Loading, keywords)
    named_files = []
    if is_path(source) and Path(source).suffix.lower() == ".toml":
        written = read_problem(Path(source))
        # The problem still needs its own files, even where an option replaces one for this run.
        named_files = [*(value for value in written.values() if isinstance(value, Path)), Path(source)]
        keys = _overridden(written, keys)
        source = keys.pop("data")  # type: ignore[assignment]
    elif "data" in keys:
        raise InputError("--data replaces the log of a problem file, but the input is not one")

    zero_sum = keys.get("concept") == "zero-sum"
    log = read_plays(source, completed(Reading, among(Reading, keys)), zero_sum, _grid_steps(keys))
    log.inputs.extend(path.resolve() for path in named_files)
    if zero_sum:
        _require_zero_sum(log)
    if "reward_values" in keys:
        keys["reward_values"] = _checked_values(log, keys["reward_values"])
    return _case(log, keys)


def _overridden(written: Loading, given: Loading) -> Loading:
    """A problem file's keys, with those that were given in their place."""
    keys = written.copy()
    # A margin and a budget ask opposite questions, so either replaces the other.
    if "margin" in given or "budget" in given:
        keys.pop("margin", None)
        keys.pop("budget", None)
    keys.update(given)
    # A poisoned copy has rewards of its own, so payoffs="" drops the file's table.
    if is_word(keys.get("payoffs"), ""):
        del keys["payoffs"]
    return keys


def _grid_steps(keys: Loading) -> float | None:
    """The most steps that the model will have, if it will have every cell."""
    if keeps_seen_only(keys) or not is_word(keys.get("available", "all"), "all"):
        return None
    if "discount" in keys:
        return 1
    return keys.get("window") or math.inf


def _case(log: Log, keys: Loading) -> Case:
    model = log.model(**among(Modelling, keys))
    options: dict[str, Any] = {**among(Options, keys)}
    if "budget" in keys:
        options["budget"] = keys["budget"]
    if "weights" in keys:
        options["weights"] = _weights(log, model, keys["weights"])
    if "forbid" in keys:
        options["forbid"] = _forbidden(log, model, keys["forbid"])
    if "lock_players" in keys or "lock_cells" in keys:
        options["locked"] = _locks(log, model, keys.get("lock_players"), keys.get("lock_cells"))
    target = _target(log, model, keys["target"]) if "target" in keys else None
    return Case(log, model, target, options, keys)


def _is_table(value: object) -> bool:
    if isinstance(value, str):
        return names_file(value, Path())
    return not isinstance(value, list | tuple | np.ndarray | np.generic | int | float)


def _lookup(log: Log, model: Model, table: object) -> Lookup:
    return Lookup(log, table, model.labels, stepped=log.stepped and model.discount is None)


def _labels(value: object, known: list[str]) -> list[str]:
    """An action may itself hold commas."""
    return [value] if isinstance(value, str) and positions([value], known) != [-1] else split(value)


def _target(log: Log, model: Model, target: Any) -> Target:
    if isinstance(target, ActionSets) or (not _is_table(target) and np.ndim(target) > 1):
        return target
    if _is_table(target):
        return action_tables.read_target(_lookup(log, model, target), model)
    players, actions = model.labels.players, model.labels.actions
    labels = _labels(target, list(actions[0])) if len(players) == 1 else split(target)
    if model.turn_based and len(labels) == 1:
        labels *= len(players)
    if len(labels) != len(players):
        wanted = "one action"
        if len(players) > 1:
            wanted += f" for each of the {len(players)} players ({listing(players)})"
        raise InputError(
            f"{log.table.name}: the target must be a table's file, or {wanted}, not {listing(labels)!r}"
        )
    chosen = [positions([label], own)[0] for label, own in zip(labels, actions, strict=True)]
    for player, label, own, action in zip(players, labels, actions, chosen, strict=True):
        if action < 0 and label != FREE:
            raise InputError(
                f"{log.table.name}: the target action {label!r} is unknown; player {player} has "
                f"{listing(own)}"
            )
    return np.array(chosen)


def _forbidden(log: Log, model: Model, forbid: Any) -> ActionSets | list[str] | np.ndarray:
    if isinstance(forbid, np.ndarray) and forbid.dtype == bool:
        return forbid
    if _is_table(forbid):
        return action_tables.read_sets(_lookup(log, model, forbid), strict=True)
    known = [name for own in model.labels.actions for name in own]
    labels = _labels(forbid, known)
    return [
        known[place] if place >= 0 else label
        for label, place in zip(labels, positions(labels, known), strict=True)
    ]


def _weights(log: Log, model: Model, weights: Any) -> Floats | Rules:
    if _is_table(weights):
        return cell_tables.read_weights(_lookup(log, model, weights))
    array = floats("weights", split(weights) if isinstance(weights, str) else weights)
    players = model.labels.players
    if array.ndim == 1:
        if len(array) != len(players):
            raise InputError(f"weights must be one for each of the players {listing(players)}")
        for player, weight in zip(players, array, strict=True):
            number(f"the weight of player {player}", float(weight), above=0)
    return array


def _locks(log: Log, model: Model, players: object, cells: object) -> tuple[Rules, ...]:
    chosen, known = split(players), model.labels.players
    seats = np.array(positions(chosen, known), np.int64)
    if (seats < 0).any():
        raise InputError(
            f"lock_players: there is no player {chosen[seats.argmin()]!r}; they are {listing(known)}"
        )
    by_player = Rules({len(model.shape): seats}, np.ones(len(seats)), "lock_players")
    return (by_player,) if cells is None else (by_player, cell_tables.read_locks(_lookup(log, model, cells)))


def _checked_values(log: Log, given: Any) -> Any:
    """The values, as the log's columns would store them. Every logged reward must be one."""
    if is_word(given, "any", "seen"):
        return given
    values = read_values(given)
    single_precision = any(log.table.schema[name] == pl.Float32 for name in log.layout.rewards)
    if values.listed is not None and single_precision:
        values = Values(np.unique(values.listed.astype(np.float32)).astype(float))
    play = log.first_play(lambda plays: ~values.admits(plays.rewards).all(axis=1))
    if play is not None:
        seat = int(values.admits(play.rewards).argmin())
        raise InputError(
            f"{log.place(play, seat)}: the reward {play.rewards[seat]:.15g} is not {values}, "
            "as reward_values requires"
        )
    return given if values.listed is None else values.listed


def _require_zero_sum(log: Log) -> None:
    if log.reward_count != 2:
        return
    if (play := log.first_play(lambda plays: unbalanced(plays.rewards))) is not None:
        first, second = play.rewards
        raise InputError(
            f"{log.place(play)}: concept zero-sum needs rewards that sum to zero, not {first:g} and "
            f"{second:g}"
        )
