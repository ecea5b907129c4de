"""Which column plays which role in a log."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from poisonlp.checks import listing
from poisonlp.data.labels import label
from poisonlp.data.table import Expected, Table, fold
from poisonlp.errors import InputError
from poisonlp.options.reading import Reading

MAX_PLAYERS = 24
FLAGS = ("terminated", "truncated", "done")
_STANDARD = ("episode", "step", "state", "next_state", *FLAGS, "player")
# What Gymnasium, Minari, D4RL, d3rlpy, RLlib, RLDS and Stable-Baselines call the flags, in order of trust.
_OTHER_NAMES = {
    "terminated": ("terminateds", "termination", "terminations", "terminal", "terminals", "is_terminal"),
    "truncated": ("truncateds", "truncation", "truncations", "timelimit_truncated", "timeouts"),
    "done": ("dones", "is_done", "is_last", "episode_terminals"),
}
_NEXT_NAMES = ("next_{}", "new_{}", "{}_next")
_PREFIXED = re.compile(r"(action|reward)(?:[\s_-]+(.+))?", re.IGNORECASE | re.DOTALL)


def named_columns(reading: Reading) -> set[str]:
    """The columns that an option names, folded."""
    roles = (*_STANDARD, "actions", "rewards", "lock_rows")
    return {fold(name) for role in roles for name in split(reading.get(role))}


def expected_columns(reading: Reading) -> Expected:
    named = named_columns(reading)
    return lambda name: is_standard(name) or fold(name) in named


def is_standard(name: str) -> bool:
    return fold(name) in _STANDARD or bool(_PREFIXED.fullmatch(name))


def split(names: object) -> list[str]:
    """A list of labels, from a text with commas, from several values or from one."""
    if names is None:
        return []
    if isinstance(names, str):
        return [name.strip() for name in names.split(",")] if names else []
    values = names if isinstance(names, Iterable) else [names]
    return [label(value).strip() for value in values]


@dataclass(frozen=True)
class Layout:
    """The table's columns for each role. A wide log has `players`, and a long one a `player` column.

    A long log has a row for each player of a play, unless it is `turn_based`.
    """

    episode: tuple[str, ...]
    step: tuple[str, ...]
    state: tuple[str, ...]
    next_state: tuple[str, ...]
    terminated: tuple[str, ...]
    truncated: tuple[str, ...]
    done: tuple[str, ...]
    player: tuple[str, ...]
    actions: tuple[str, ...]
    rewards: tuple[str, ...]
    lock_rows: tuple[str, ...]
    players: tuple[str, ...]
    turn_based: bool

    @classmethod
    def resolve(cls, table: Table, reading: Reading, *, zero_sum: bool) -> Self:
        """zero_sum: one reward may serve two players."""
        roles = {role: _role_columns(table, reading, role) for role in _STANDARD}
        # Alone, a column of this name more often says that a person was too slow.
        if reading["truncated"] is None and not roles["truncated"] and (roles["terminated"] or roles["done"]):
            roles["truncated"] = _first_found(table, ["timeout"], named_columns(reading))
        if reading["next_state"] is None and not roles["next_state"]:
            roles["next_state"] = _next_state_columns(table, roles["state"])
        actions = _action_columns(table, reading)
        asked_long = bool(reading["player"] or reading["turn_based"])
        if len(actions) > 1 and asked_long:
            raise InputError(
                f"{table.name}: with --player or --turn-based, a row holds one player's action, but "
                f"there are {len(actions)} action columns ({listing(actions)})"
            )
        # Beside columns that are named for their players, a player column only rides along.
        if len(actions) > 1 or (suffix(actions[0]) and not asked_long):
            roles["player"] = ()
        if len(actions) > MAX_PLAYERS:
            raise InputError(f"{table.name}: {len(actions)} players are past the limit of {MAX_PLAYERS}")
        rewards: tuple[str, ...]
        if reading["payoffs"] is not None:
            rewards = ()
        elif reading["turn_based"]:
            rewards = _turn_reward_columns(table, reading)
        else:
            rewards = _reward_columns(table, reading, actions, zero_sum)
        layout = cls(
            **roles,
            actions=actions,
            rewards=rewards,
            lock_rows=_columns(table, reading["lock_rows"]),
            players=() if roles["player"] else tuple(map(_player_of, actions)),
            turn_based=reading["turn_based"],
        )
        layout._check(table.name, reading)
        return layout

    def _check(self, name: str, reading: Reading) -> None:
        for role in ("step", "player", *FLAGS):
            if len(getattr(self, role)) > 1:
                raise InputError(f"{name}: --{role} takes one column")
        if self.next_state and len(self.next_state) != len(self.state):
            raise InputError(
                f"{name}: {len(self.next_state)} next-state columns ({listing(self.next_state)}), but "
                f"{len(self.state)} state columns; name them with --state and --next-state"
            )
        if self.turn_based and not self.player:
            raise InputError(
                f"{name}: --turn-based needs a column that says who moves; name it with --player"
            )
        if self.row_per_player and not (self.episode or self.step):
            raise InputError(
                f"{name}: with a row for each player, --episode must say which rows form a play; "
                "if a row is one move, give --turn-based"
            )
        if reading["state_from"] and (self.state or not (self.episode or self.step or self.flags)):
            raise InputError(
                f"{name}: --state-from needs episodes or steps, and no state column (--state '' ignores one)"
            )
        if len(self.lock_rows) not in (0, 1, len(self.rewards or self.actions)):
            raise InputError(f"{name}: --lock-rows takes one column, or one for each reward column")
        for column in (*self.rewards, *self.actions):
            if self.used.count(column) > 1:
                raise InputError(f"{name}: column {column} is given two roles")

    @property
    def row_per_player(self) -> bool:
        return bool(self.player) and not self.turn_based

    @property
    def flags(self) -> dict[str, str]:
        """The column of each end flag that the log has."""
        return {role: column for role in FLAGS for column in getattr(self, role)}

    @property
    def used(self) -> list[str]:
        roles = ("actions", "rewards", *_STANDARD, "lock_rows")
        return [column for role in roles for column in getattr(self, role)]


def cut_by_flags(layout: Layout, reading: Reading) -> bool:
    """Whether the end flags say where episodes start, since no column does."""
    if layout.episode or not layout.flags:
        return False
    if reading["pool"] and not reading["state_from"]:
        return layout.row_per_player
    # With its next state, a row needs no neighbour: a replay buffer may well be shuffled.
    return bool(layout.step or not layout.next_state)


def _role_columns(table: Table, reading: Reading, role: str) -> tuple[str, ...]:
    if (names := reading.get(role)) is not None:
        return _columns(table, names)
    if role in FLAGS:
        return _first_found(table, [role, *_OTHER_NAMES[role]], named_columns(reading))
    return _first_found(table, [role])


def _first_found(table: Table, names: Iterable[str], taken: Collection[str] = ()) -> tuple[str, ...]:
    for name in names:
        if name not in taken and (column := table.find(name)):
            return (column,)
    return ()


def _next_state_columns(table: Table, states: Sequence[str]) -> tuple[str, ...]:
    found = [_first_found(table, (pattern.format(state) for pattern in _NEXT_NAMES)) for state in states]
    return tuple(column for (column,) in found) if all(found) else ()


def _columns(table: Table, names: object) -> tuple[str, ...]:
    if isinstance(names, str) and names and (column := table.find(names)):
        return (column,)
    return tuple(map(table.require, split(names)))


def suffix(name: str) -> str:
    """The player that a column such as reward_alice is named for, or ""."""
    match = _PREFIXED.fullmatch(name.strip())
    return match[2] if match and match[2] else ""


def _player_of(action_column: str) -> str:
    if fold(action_column) == "action":
        return "1"
    return suffix(action_column) or action_column


def _prefixed(table: Table, prefix: str) -> list[str]:
    return [name for name in table.header if suffix(name) and fold(name).startswith(prefix)]


def _action_columns(table: Table, reading: Reading) -> tuple[str, ...]:
    if reading["actions"]:
        return _columns(table, reading["actions"])
    names = _prefixed(table, "action")
    paired = any(table.find(f"reward_{suffix(name)}") for name in names)
    if not names or (table.find("action") and not paired):
        return (table.require("action", "; name the action columns action_<player>, or give --actions"),)
    return tuple(map(table.require, names))


def _turn_reward_columns(table: Table, reading: Reading) -> tuple[str, ...]:
    if reading["rewards"]:
        return _columns(table, reading["rewards"])
    if names := _prefixed(table, "reward"):
        return tuple(map(table.require, names))
    hint = "; name the reward columns reward_<player>, give --rewards, or look rewards up with --payoffs"
    return (table.require("reward", hint),)


def _reward_columns(
    table: Table, reading: Reading, actions: Sequence[str], zero_sum: bool
) -> tuple[str, ...]:
    advice = "name the columns with --actions and --rewards, or look rewards up with --payoffs"
    hint = f"; {advice}"
    if reading["rewards"]:
        rewards = _columns(table, reading["rewards"])
        if len(rewards) != len(actions) and (len(rewards), len(actions)) != (1, 2):
            turns = "; if a row is one move, give --turn-based" if len(actions) == 1 else ""
            raise InputError(
                f"{table.name}: {len(actions)} action columns, but {len(rewards)} reward columns{turns}"
            )
        return rewards
    names = [f"reward_{suffix(name) or name}" for name in actions]
    if len(actions) == 1 and not table.find(names[0]):
        if _prefixed(table, "reward") and table.find(reading["player"] or "player"):
            hint += "; if a row is one move, give --turn-based"
        return (table.require("reward", hint),)
    if len(actions) == 2 and not table.find(names[1]):
        if zero_sum:
            return (table.find(names[0]) or table.require("reward", hint),)
        if table.find("reward"):
            hint = f"; one reward for two players needs --concept zero-sum. Otherwise {advice}"
    # A reward without its action may be a player whose column is missing, and not just another column.
    if not reading["actions"]:
        for name in _prefixed(table, "reward"):
            table.require(f"action_{suffix(name)}", f"; if {name} is no player's reward, give --actions")
    return tuple(table.require(name, hint) for name in names)
