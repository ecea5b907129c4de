"""An input and its options, from a log, a payoff table or a TOML problem file, ready to solve."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.data.formats import format_of, is_path
from poisonlp.data.labels import positions
from poisonlp.data.layout import Reading, split
from poisonlp.data.table import listing
from poisonlp.errors import InputError
from poisonlp.files import read_toml, validate
from poisonlp.logs.log import Log, read_log
from poisonlp.logs.lookup import Lookup, read_locks, read_target, read_weights
from poisonlp.logs.modelling import Modelling
from poisonlp.logs.options import given, names
from poisonlp.markov.model import Model
from poisonlp.markov.options import Options
from poisonlp.markov.validation import floats, number


@dataclass(frozen=True)
class Attack:
    """The keys that concern the attacker. Most pass straight to `solve`.

    target: one action label for each player, or a table of the log's step, state and action columns.
    weights: one for each player, or a table with a `weight` column and any of the log's step, state,
        action and player columns. lock_cells: such a table, without weights.
    """

    target: str | int | list[str | int | float] | None = None
    margin: float | None = None
    budget: float | None = None
    intervals: str | None = None
    concept: str | None = None
    future: str | None = None
    cost: str | None = None
    edits: str | None = None
    solver: str | None = None
    gap: float | None = None
    time_limit: float | None = None
    threads: int | None = None
    max_change: float | None = None
    weights: str | list[float] | None = None
    lock_players: str | int | list[str | int] | None = None
    lock_cells: str | None = None


GROUPS = (Reading, Modelling, Attack)
KEYS = tuple(name for group in GROUPS for name in names(group))
"""Every option of `load`, and so every key of a problem file but `data`."""

_FILES = ("data", "payoffs", "transitions", "lock_cells")


@dataclass(frozen=True, eq=False)
class Case:
    """target: (n,) or (H, S, n) action numbers, or None. options: the keywords given for `solve`."""

    log: Log
    model: Model
    target: Ints | None
    options: dict[str, Any]

    @property
    def inputs(self) -> tuple[Path, ...]:
        """Every file that was read, or that the problem file names. None of them may be overwritten."""
        return tuple(dict.fromkeys(self.log.inputs))

    def policy(self, target: Any) -> Ints:
        """Another target for this model, given in any way that `load` takes one."""
        return _target(self.log, self.model, target)


def load(source: Any, **options: Any) -> Case:
    """Read a log, a dataframe, an .nfg file or a problem file.

    The options are the fields of `Reading`, `Modelling` and `Attack`. Those that are not None override a
    problem file's keys, and so does `data`.
    """
    keys = given(options, (*KEYS, "data"))
    named_files: list[Path] = []
    if is_path(source) and Path(source).suffix.lower() == ".toml":
        written = _read_problem(Path(source))
        # The problem still needs its own files, even where an option replaces one for this run.
        named_files = [*(value for value in written.values() if isinstance(value, Path)), Path(source)]
        # A margin and a budget ask opposite questions, so either replaces the other.
        if keys.keys() & {"margin", "budget"}:
            written = {name: value for name, value in written.items() if name not in ("margin", "budget")}
        keys = written | keys
        # A poisoned copy has rewards of its own, so payoffs="" drops the file's table.
        if isinstance(keys.get("payoffs"), str) and not keys["payoffs"]:
            del keys["payoffs"]
        source = keys.pop("data")
    elif "data" in keys:
        raise InputError("data replaces the log of a problem file, but the input is not one")
    reading, modelling, attack = (
        {name: keys[name] for name in names(group) if name in keys} for group in GROUPS
    )
    target, weights, players, cells = (
        attack.pop(name, None) for name in ("target", "weights", "lock_players", "lock_cells")
    )
    _check_values(keys)

    zero_sum = attack.get("concept") == "zero-sum"
    horizon = 1 if "discount" in modelling else modelling.get("window", np.inf)
    log = read_log(source, zero_sum=zero_sum, horizon=horizon, **reading)
    log.inputs.extend(path.resolve() for path in named_files)
    if zero_sum:
        _require_zero_sum(log)
    model = log.model(**modelling)
    limits = {
        "weights": None if weights is None else _weights(log, model, weights),
        "locked": _locks(log, model, players, cells),
        "locked_rows": log.locked_rows,
    }
    return Case(
        log, model, None if target is None else _target(log, model, target), attack | given(limits, limits)
    )


def _read_problem(path: Path) -> dict[str, Any]:
    from pydantic import ConfigDict, create_model

    hints = {name: hint for group in GROUPS for name, hint in get_type_hints(group).items()}
    types: dict[str, Any] = {name: (str if hint is Any else hint, None) for name, hint in hints.items()}
    schema = create_model(
        "Problem", __config__=ConfigDict(extra="forbid", strict=True), data=(str, ...), **types
    )
    written = read_toml(path)
    if "kind" in written and "data" not in written:
        raise InputError(f"{path}: this is a continuous game, which the `poisonlp game` commands take")
    keys = validate(schema, written, path).model_dump(exclude_unset=True)
    for name, value in keys.items():
        if name in _FILES and not value:
            raise InputError(f"{path}: key {name!r} is empty, but must name a file")
        if name in _FILES or (name in ("target", "weights") and _names_file(value, path.parent)):
            keys[name] = path.parent / value
    if keys["data"].suffix.lower() == ".toml":
        raise InputError(f"{path}: data must name a log or an .nfg file, not another problem file")
    try:
        _check_values(keys)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return keys


def _check_values(keys: dict[str, Any]) -> None:
    """What can be checked before a long read."""
    for group in (Reading, Modelling, Options):
        group(**{name: keys[name] for name in names(group) if name in keys})


def _names_file(value: Any, folder: Path) -> bool:
    return isinstance(value, str) and (
        format_of(Path(value)) is not None or ("." in value and os.path.isfile(folder / value))
    )


def _is_table(value: Any) -> bool:
    if isinstance(value, str):
        return _names_file(value, Path())
    return not isinstance(value, list | tuple | np.ndarray | np.generic | int | float)


def _lookup(log: Log, model: Model, table: Any) -> Lookup:
    stepped = bool(log.layout.step) and not log.reading.pool and model.discount is None
    return log.lookup(table, model.labels, stepped)


def _target(log: Log, model: Model, target: Any) -> Ints:
    if _is_table(target):
        return read_target(_lookup(log, model, target), model)
    if np.ndim(target) > 1:
        return target
    players = model.labels.players
    labels = split(target)
    # One player's action may itself hold commas.
    if len(players) == 1 and isinstance(target, str) and positions([target], model.labels.actions[0]) != [-1]:
        labels = [target]
    if len(labels) != len(players):
        raise InputError(
            f"{log.table.name}: the target must be a table's file, or one action for each of the "
            f"{len(players)} players ({listing(players)}), not {listing(labels)!r}"
        )
    chosen = []
    for player, label, actions in zip(players, labels, model.labels.actions, strict=True):
        [action] = positions([label], actions)
        if action < 0:
            raise InputError(
                f"{log.table.name}: the target action {label!r} is unknown; "
                f"player {player} has {listing(actions)}"
            )
        chosen.append(action)
    return np.array(chosen)


def _weights(log: Log, model: Model, weights: Any) -> Floats:
    if _is_table(weights):
        array = read_weights(_lookup(log, model, weights), model)
    else:
        array = floats("weights", split(weights) if isinstance(weights, str) else weights)
        if array.ndim == 1 and len(array) != len(model.labels.players):
            raise InputError(f"weights must be one for each of the players {listing(model.labels.players)}")
        for player, weight in zip(model.labels.players, array, strict=True) if array.ndim == 1 else ():
            number(f"the weight of player {player}", float(weight), above=0)
    if array.ndim and array.shape[-1] > model.rewards.shape[-1]:
        if (array != array[..., :1]).any():
            raise InputError("a game with one reward takes no weights by player")
        return array[..., :1]
    return array


def _locks(log: Log, model: Model, players: Any, cells: Any) -> Bools | None:
    if players is None and cells is None:
        return None
    chosen = split(players)
    for player in set(chosen) - set(model.labels.players):
        raise InputError(
            f"lock_players: there is no player {player!r}; they are {listing(model.labels.players)}"
        )
    locked = np.isin(model.labels.players, chosen)
    if cells is not None:
        locked = locked | read_locks(_lookup(log, model, cells), model)
    # A lone zero-sum reward belongs to both players.
    return locked if model.rewards.shape[-1] > 1 else np.asarray(locked.any(axis=-1, keepdims=True))


def _require_zero_sum(log: Log) -> None:
    for plays in log.parts:
        if plays.rewards.shape[1] == 2:
            bad = np.abs(plays.rewards.sum(axis=1)) > 1e-9 * np.abs(plays.rewards).max()
            if bad.any():
                first, second = plays.rewards[bad.argmax()]
                raise InputError(
                    f"{log.table.place(plays.rows[bad.argmax(), 0])}: concept zero-sum needs rewards that "
                    f"sum to zero, not {first:g} and {second:g}"
                )
