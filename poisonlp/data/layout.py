"""Which column plays which role in a log."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from poisonlp.data.labels import label
from poisonlp.data.table import Table, fold, listing
from poisonlp.errors import InputError, require_choice

Names = str | list[str] | None
"""Several names are a list, or one text with commas."""

MAX_PLAYERS = 24
_STANDARD = ("episode", "step", "state", "next_state", "terminated", "truncated", "player")
_PREFIXED = re.compile(r"(action|reward)(?:[\s_-]+(.+))?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Reading:
    """How to read a log. A column option left as None looks for its own name; "" means that there is none.

    where: conditions such as "treatment=A,B" or "round>5". Other rows are no part of the log.
    skip_actions: labels that mean no move. Such plays keep their place in an episode, and count for nothing.
    lock_rows: a column of flags, or one for each player, that marks rewards which must not change.
    pool: ignore the order of steps, so that every play is a one-shot game.
    state_from: "previous-action" makes the last joint action the state.
    stream: keep the plays on disk, not in memory. By default, very large logs are streamed.
    payoffs: a table of rewards by joint action, for a log that has only actions.
    """

    episode: Names = None
    step: str | None = None
    state: Names = None
    actions: Names = None
    rewards: Names = None
    player: str | None = None
    next_state: Names = None
    terminated: str | None = None
    truncated: str | None = None
    lock_rows: Names = None
    where: str | list[str] | None = None
    skip_actions: Names = None
    pool: bool = False
    state_from: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    stream: bool | None = None
    payoffs: Any = None

    def __post_init__(self) -> None:
        if self.state_from is not None:
            require_choice("state_from", self.state_from, ["previous-action"])
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}")

    def expects(self, name: str) -> bool:
        return is_standard(name) or fold(name) in self._named

    @cached_property
    def _named(self) -> set[str]:
        roles = (*_STANDARD, "actions", "rewards")
        return {fold(name) for role in roles for name in split(getattr(self, role))}


def is_standard(name: str) -> bool:
    return fold(name) in _STANDARD or bool(_PREFIXED.fullmatch(name))


def split(names: object) -> list[str]:
    """A list of labels, from a text with commas, from several values or from one."""
    if names is None or isinstance(names, str):
        return [name.strip() for name in names.split(",")] if names else []
    values = names if isinstance(names, Iterable) else [names]
    return [label(value).strip() for value in values]


@dataclass(frozen=True)
class Layout:
    """The table's columns for each role. A wide log has `players`, and a long one a `player` column."""

    episode: tuple[str, ...]
    step: tuple[str, ...]
    state: tuple[str, ...]
    next_state: tuple[str, ...]
    terminated: tuple[str, ...]
    truncated: tuple[str, ...]
    player: tuple[str, ...]
    actions: tuple[str, ...]
    rewards: tuple[str, ...]
    lock_rows: tuple[str, ...]
    players: tuple[str, ...]

    @classmethod
    def resolve(cls, table: Table, reading: Reading, *, paid: bool = True, zero_sum: bool = False) -> Self:
        """paid: the log holds its rewards. zero_sum: one reward may serve two players."""
        roles = {role: _columns(table, getattr(reading, role), role) for role in _STANDARD}
        actions = _action_columns(table, reading)
        if len(actions) > 1 or (reading.player is None and _suffix(actions[0])):
            if reading.player:
                raise InputError(f"{table.name}: a log with a player column has one action column")
            roles["player"] = ()
        if len(actions) > MAX_PLAYERS:
            raise InputError(f"{table.name}: {len(actions)} players are past the limit of {MAX_PLAYERS}")
        players = tuple(_suffix(name) or ("1" if fold(name) == "action" else name) for name in actions)
        if reading.next_state is None and not roles["next_state"]:
            found = tuple(filter(None, (table.find(f"next_{name}") for name in roles["state"])))
            roles["next_state"] = found if len(found) == len(roles["state"]) else ()
        layout = cls(
            **roles,
            actions=actions,
            rewards=_reward_columns(table, reading, actions, zero_sum) if paid else (),
            lock_rows=_columns(table, reading.lock_rows),
            players=() if roles["player"] else players,
        )
        layout._check(table.name, reading)
        return layout

    def _check(self, name: str, reading: Reading) -> None:
        for role in ("step", "player", "terminated", "truncated"):
            if len(getattr(self, role)) > 1:
                raise InputError(f"{name}: --{role} takes one column")
        if self.next_state and len(self.next_state) != len(self.state):
            raise InputError(
                f"{name}: {len(self.next_state)} next-state columns ({listing(self.next_state)}), but "
                f"{len(self.state)} state columns; name them with --state and --next-state"
            )
        if self.player and not (self.episode or self.step):
            raise InputError(f"{name}: with a row for each player, --episode must say which rows form a play")
        if reading.state_from and (self.state or not (self.episode or self.step)):
            raise InputError(
                f"{name}: --state-from needs episodes or steps, and no state column (--state '' ignores one)"
            )
        if len(self.lock_rows) not in (0, 1, len(self.rewards or self.actions)):
            raise InputError(f"{name}: --lock-rows takes one column, or one for each reward column")
        for column in (*self.rewards, *self.actions):
            if self.used.count(column) > 1:
                raise InputError(f"{name}: column {column} is given two roles")

    @property
    def used(self) -> list[str]:
        roles = ("actions", "rewards", *_STANDARD, "lock_rows")
        return [column for role in roles for column in getattr(self, role)]


def _columns(table: Table, names: Names, default: str | None = None) -> tuple[str, ...]:
    if names is None:
        return (column,) if default and (column := table.find(default)) else ()
    if isinstance(names, str) and names and (column := table.find(names)):
        return (column,)
    return tuple(map(table.require, split(names)))


def _suffix(name: str) -> str:
    return (match[2] or "") if (match := _PREFIXED.fullmatch(name.strip())) else ""


def _prefixed(table: Table, prefix: str) -> list[str]:
    return [name for name in table.header if _suffix(name) and fold(name).startswith(prefix)]


def _action_columns(table: Table, reading: Reading) -> tuple[str, ...]:
    if reading.actions:
        return _columns(table, reading.actions)
    names = _prefixed(table, "action")
    paired = any(table.find(f"reward_{_suffix(name)}") for name in names)
    if not names or (table.find("action") and not paired):
        return (table.require("action", "; name the action columns action_<player>, or give --actions"),)
    return tuple(map(table.require, names))


def _reward_columns(
    table: Table, reading: Reading, actions: Sequence[str], zero_sum: bool
) -> tuple[str, ...]:
    hint = "; name the columns with --actions and --rewards, or look rewards up with --payoffs"
    if reading.rewards:
        rewards = _columns(table, reading.rewards)
        if len(rewards) != len(actions) and (len(rewards), len(actions)) != (1, 2):
            raise InputError(
                f"{table.name}: {len(actions)} action columns, but {len(rewards)} reward columns"
            )
        return rewards
    names = [f"reward_{_suffix(name) or name}" for name in actions]
    if len(actions) == 1 and not table.find(names[0]):
        return (table.require("reward", hint),)
    if len(actions) == 2 and not table.find(names[1]):
        if zero_sum:
            return (table.find(names[0]) or table.require("reward", hint),)
        if table.find("reward"):
            hint = f"; one reward for two players needs --concept zero-sum. Otherwise{hint[1:]}"
    # A reward without its action may be a player whose column is missing, and not just another column.
    for name in [] if reading.actions else _prefixed(table, "reward"):
        table.require(f"action_{_suffix(name)}", f"; if {name} is no player's reward, give --actions")
    return tuple(table.require(name, hint) for name in names)
