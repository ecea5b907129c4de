"""One pass over a table, which turns each row into numbers and gathers the labels.

The coded rows are split into parts of whole episodes. There is one part, unless the log is streamed.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from poisonlp.arrays import Ints
from poisonlp.checks import listing
from poisonlp.data.filters import Filter
from poisonlp.data.labels import JOINER, identity, positions
from poisonlp.data.layout import MAX_PLAYERS, Layout, cut_by_flags, split
from poisonlp.data.overlap import overlapped
from poisonlp.data.spool import Spool
from poisonlp.data.table import ROW, Table, named
from poisonlp.data.turns import WAIT, seating
from poisonlp.data.values import (
    BLANK,
    MISSING,
    Numbers,
    Vocabulary,
    in_order,
    key,
    narrowest_type,
    places,
    whole_numbers,
)
from poisonlp.errors import InputError
from poisonlp.options.reading import Reading

STREAM_ROWS = 20_000_000
PART_ROWS = 2_000_000
MAX_PARTS = 256
START = "start"
# Far enough within 64 bits that the difference of two steps fits.
_MAX_STEP = 2**53
# The steps in this many rows of a batch give an early lower bound on the horizon.
_SAMPLED_STEPS = 10_000
# NumPy prints only the ends of a long array, and Python prints an object's address.
_UNFAITHFUL = re.compile(r"^\[.*\s\.\.\.,?\s|object at 0x", re.DOTALL)

Columns = dict[str, Any]
SizeCheck = Callable[[tuple[int, ...]], None]
"""Refuses a model of shape (H, S, A_1, ..., A_n) if it is too large."""


@dataclass(frozen=True)
class Names:
    """A log's labels. The first `visited` states are played in; the rest appear only as next states.

    In a turn-based log, each player's actions end with WAIT.
    """

    first_step: int
    states: tuple[str, ...]
    visited: int
    players: tuple[str, ...]
    actions: tuple[tuple[str, ...], ...]
    turn_based: bool

    @property
    def joint_actions(self) -> int:
        return math.prod(map(len, self.actions))

    def action_of(self, seat: int, joint: Ints) -> Ints:
        """One player's part of each joint action."""
        return joint // self._stride(seat) % len(self.actions[seat])

    def actions_among(self, labels: Sequence[Sequence[str]], joint: Ints) -> Iterator[Ints]:
        """By player: its part of each joint action, as a position among other labels for its actions."""
        for seat, (own, others) in enumerate(zip(self.actions, labels, strict=True)):
            yield np.array(positions(own, others))[self.action_of(seat, joint)]

    def _stride(self, seat: int) -> int:
        return math.prod(map(len, self.actions[seat + 1 :]))

    @cached_property
    def playable(self) -> Ints:
        """Every joint action that can be played, sorted. Where players take turns, all but one wait."""
        if not self.turn_based:
            return np.arange(self.joint_actions)
        all_wait = self.joint_actions - 1
        moves = [
            all_wait - np.arange(1, len(labels)) * self._stride(seat)
            for seat, labels in enumerate(self.actions)
        ]
        return np.sort(np.concatenate(moves))

    def remembering(self) -> "Names":
        """With START and then each playable joint action as the states."""
        parts = [
            np.array(labels, object)[self.action_of(seat, self.playable)]
            for seat, labels in enumerate(self.actions)
        ]
        states = (START, *map(JOINER.join, zip(*parts, strict=True)))
        return replace(self, states=states, visited=len(states))

    def state_after(self, joint: Ints) -> Ints:
        """Each joint action as one of those states. BLANK stays BLANK."""
        places = self.playable.searchsorted(joint) if self.turn_based else joint
        return np.where(joint == BLANK, BLANK, places + 1)


@dataclass(frozen=True, eq=False)
class Coding:
    """What the codes in the coded rows mean. Each array is indexed by code."""

    table: Table
    layout: Layout
    reading: Reading
    names: Names
    states: Ints
    players: Ints
    actions: list[Ints]
    flags: Ints


class Coder:
    """Coded rows have the columns row, episode (a hash), step, state, next_state, player, terminated,
    truncated, done, and action0, reward0, lock0 and so on, each where the log has it. As arrays, the rewards
    are joined into one, (rows, columns).
    """

    def __init__(self, table: Table, layout: Layout, reading: Reading, check_size: SizeCheck) -> None:
        self.table, self.layout, self.reading, self.check_size = table, layout, reading, check_size
        self.numbers = Numbers(table, layout.rewards, reading["decimal"])
        self.states, self.players, self.flags = Vocabulary(), Vocabulary(), Vocabulary()
        self.actions = [Vocabulary() for _ in layout.actions]
        self.streamed = table.height > STREAM_ROWS if reading["stream"] is None else reading["stream"]
        self.first_steps: list[int] = []
        self.step_counts = [1]
        self.visited: set[int] = set()
        self.moves: dict[int, set[int]] = {}
        self.filter = Filter(table, reading)

    def run(self) -> tuple[Iterator[Columns], Coding]:
        """The parts, and what their codes mean."""
        table, spool = self.table, Spool(self.streamed)

        def code(batch: pl.DataFrame) -> Columns:
            with table.reading():
                batch = self.filter.keep(batch)
                return _arrays(self._code(batch)) if len(batch) else {}

        batches = filter(None, overlapped(code, table.batches([*self.layout.used, *self.filter.columns])))
        if self.streamed:
            for rows in batches:
                for part, dealt in self._deal(rows).items():
                    spool.append(part, dealt)
        elif rows := _join(batches, table.height):
            spool.append(0, rows)
        if not spool.numbers():
            if self.filter.conditions:
                raise InputError(f"{table.name}: no row meets {self.filter}")
            raise InputError(f"{table.name}: there are no rows; the log is empty")
        return (_whole_part(spool.pop(number)) for number in spool.numbers()), self._coding()

    def _deal(self, rows: Columns) -> dict[int, Columns]:
        if not self.layout.episode:
            # Rows can be parted anywhere only if each is a transition of its own.
            linked = self.layout.step or cut_by_flags(self.layout, self.reading)
            return {0 if linked else int(rows["row"][0]) // PART_ROWS: rows}
        parts = min(math.ceil(self.table.height / PART_ROWS), MAX_PARTS)
        # Narrow integers get a radix sort.
        part = (rows["episode"] % parts).astype(np.uint16)
        groups = np.split(np.argsort(part, kind="stable"), np.bincount(part).cumsum()[:-1])
        return {
            number: {name: gather(values, group) for name, values in rows.items()}
            for number, group in enumerate(groups)
            if len(group)
        }

    def _code(self, batch: pl.DataFrame) -> pl.DataFrame:
        table, layout = self.table, self.layout
        labelled = {
            "state": (self.states, layout.state),
            "next_state": (self.states, layout.next_state),
            "player": (self.players, layout.player),
            **{role: (self.flags, [column]) for role, column in layout.flags.items()},
            **{f"action{i}": (self.actions[i], [column]) for i, column in enumerate(layout.actions)},
            **{f"lock{i}": (self.flags, [column]) for i, column in enumerate(layout.lock_rows)},
        }
        columns = {
            name: words.code(key(table, source)) for name, (words, source) in labelled.items() if source
        }
        if layout.episode:
            columns["episode"] = self._episode_hash()
        rows = batch.select(row=ROW, **columns).with_columns(
            *(self.numbers(batch[column]).alias(f"reward{i}") for i, column in enumerate(layout.rewards)),
            *(whole_numbers(batch[column]).alias("step") for column in layout.step),
        )
        if layout.episode and rows["episode"].has_nulls():
            row = rows["row"].filter(rows["episode"].is_null())[0]
            raise table.fault(row, table.emptiest(row, layout.episode), "")
        if layout.step:
            bad = rows["step"].is_null() | ~rows["step"].is_between(-_MAX_STEP, _MAX_STEP)
            if bad.any():
                raise table.fault(rows["row"].filter(bad)[0], layout.step[0], "but a step is a whole number")
            self.first_steps.append(rows.select(pl.min("step")).item())
            self.step_counts.append(rows["step"].head(_SAMPLED_STEPS).n_unique())
        if layout.next_state:
            self.visited.update(rows["state"].unique())
        if layout.player:
            self._check_players()
            for (player,), moves in rows.select("player", "action0").unique().group_by("player"):
                self.moves.setdefault(player, set()).update(moves["action0"])
        self._check_size()
        return rows

    def _episode_hash(self) -> pl.Expr:
        """Null if any of the episode's columns is blank."""
        parts = [self._episode_part(column) for column in self.layout.episode]
        hashes = parts[0].hash() if len(parts) == 1 else pl.struct(parts).hash()
        return pl.when(pl.all_horizontal(part.is_not_null() for part in parts)).then(hashes)

    def _episode_part(self, column: str) -> pl.Expr:
        if self.table.schema[column].is_integer() or self.table.schema[column] == pl.Binary:
            return named(column)
        text = self.table.text(column).str.strip_chars()
        return pl.when(text != "").then(text)

    def _check_players(self) -> None:
        if len(self.players) > MAX_PLAYERS:
            raise InputError(
                f"{self.table.name}: column {self.layout.player[0]} names more than {MAX_PLAYERS} players; "
                "--player is the seat in the game, not the person (--player '' reads one player)"
            )

    def _check_size(self) -> None:
        """After each batch, so that a column of ids is refused before the whole file is read."""
        skipped = len(split(self.reading["skip_actions"]))
        sizes = [len(words) for words in self.actions]
        if self.layout.player:
            sizes = sorted(min(len(moves), *sizes) for moves in list(self.moves.values()))
            sizes = sizes[len(sizes) - len(self.players) :]
        states = max(len(self.states), 1)
        self._require_fit(max(self.step_counts), states, [max(size - skipped, 1) for size in sizes])

    def _require_fit(self, steps: int, states: int, sizes: Sequence[int]) -> None:
        # Only the mover has a choice, so the players' actions do not multiply.
        if self.layout.turn_based:
            sizes = [max(sizes, default=1)]
        self.check_size((steps, states, *sizes))

    def _coding(self) -> Coding:
        layout = self.layout
        players = layout.players or tuple(self._labels(self.players.texts(), layout.player))
        if layout.turn_based:
            players = seating(self.table.name, players, layout.rewards or split(self.reading["rewards"]))
        seats = places(self.players.texts(), players)
        texts, columns = [vocabulary.texts() for vocabulary in self.actions], layout.actions
        played = texts
        if layout.player:
            moves = [
                (seats[player], texts[0][action]) for player, own in self.moves.items() for action in own
            ]
            played = [[action for player, action in moves if player == seat] for seat in range(len(players))]
            texts, columns = texts * len(players), columns * len(players)
        actions = tuple(map(self._action_labels, played, columns))
        self._require_fit(1, 1, list(map(len, actions)))
        if layout.turn_based:
            actions = self._with_waits(actions)
        if math.prod(map(len, actions)) > np.iinfo(np.int64).max:
            raise InputError(
                f"{self.table.name}: {len(players)} players have too many joint actions to number"
            )
        state_texts = self._state_texts()
        states, visited = self._states(state_texts)
        first_step = min(self.first_steps, default=0)
        names = Names(first_step, tuple(states), visited, players, actions, layout.turn_based)
        if self.reading["state_from"]:
            if not layout.turn_based:
                self._require_fit(1, names.joint_actions + 1, list(map(len, actions)))
            names = names.remembering()
        return Coding(
            self.table,
            layout,
            self.reading,
            names,
            places(state_texts, states),
            seats,
            list(map(places, texts, actions)),
            self.flags.flags(),
        )

    def _with_waits(self, actions: Sequence[tuple[str, ...]]) -> tuple[tuple[str, ...], ...]:
        if any(WAIT in labels for labels in actions):
            raise InputError(
                f"{self.table.name}: the action {WAIT!r} stands for not being the mover; "
                f"rename it, or leave its rows out with --where '{self.layout.actions[0]}!={WAIT}'"
            )
        return tuple((*labels, WAIT) for labels in actions)

    def _state_texts(self) -> list[str]:
        """By code. The next-state column has gaps where episodes end, which changes how it is written."""
        texts = self.states.texts()
        if not self.layout.next_state:
            return texts
        played = {texts[code] for code in self.visited}

        def meant(text: str) -> str:
            if all(part.lower() in MISSING for part in text.split(JOINER)):
                return ""
            whole = re.sub(r"[.,]0+(?=\||$)", "", text)
            return whole if whole in played else text

        return [text if text in played else meant(text) for text in texts]

    def _states(self, texts: Sequence[str]) -> tuple[list[str], int]:
        """The states, and how many of them are played in."""
        if not self.layout.state:
            return ["0"], 1
        played = self._labels([texts[code] for code in self.visited] or texts, self.layout.state)
        return [*played, *in_order(list(set(texts) - {"", *played}))], len(played)

    def _labels(self, texts: Sequence[str], columns: Sequence[str]) -> list[str]:
        labels = in_order(list(set(texts) - {""}))
        column = f"{self.table.name}: column {listing(columns)}"
        if not labels:
            raise InputError(f"{column} is blank or skipped in every row")
        if printed := next(filter(_UNFAITHFUL.search, labels), None):
            raise InputError(
                f"{column} has {printed[:80]!r}, which is how a value was printed, and not the value; "
                "log a label that tells the values apart"
            )
        return labels

    def _action_labels(self, texts: Sequence[str], column: str) -> tuple[str, ...]:
        """In the order of the column's type, if it declares one."""
        skipped = set(map(identity, split(self.reading["skip_actions"])))
        labels = self._labels([text for text in texts if identity(text) not in skipped], [column])
        declared = self.table.schema[column]
        if isinstance(declared, pl.Enum):
            order = dict.fromkeys(declared.categories.str.strip_chars())
            played = set(labels)
            return tuple(label for label in order if label in played)
        return tuple(labels)


def gather(array: Any, index: Ints | int) -> Any:
    """Rows of an array, with each column kept contiguous."""
    return array.T.take(index, axis=-1).T


def _whole_part(pieces: list[Columns]) -> Columns:
    if len(pieces) == 1:
        return pieces[0]
    return _join(pieces, sum(len(rows["row"]) for rows in pieces))


def _join(batches: Iterable[Columns], most: int) -> Columns:
    """Each batch is copied as it comes, so that they are never all held at once."""
    joined: Columns = {}
    size = 0
    for batch in batches:
        for name, values in batch.items():
            if name not in joined or values.itemsize > joined[name].itemsize:
                wider = np.empty((most, *values.shape[1:]), values.dtype, order="F")
                if name in joined:
                    wider[:size] = joined[name][:size]
                joined[name] = wider
            joined[name][size : size + len(values)] = values
        size += len(batch["row"])
    return {name: values[:size] for name, values in joined.items()}


def _arrays(rows: pl.DataFrame) -> Columns:
    """Each as narrow as its values allow, since fresh memory costs more time than the arithmetic does."""
    rewards = [name for name in rows.columns if name.startswith("reward")]
    arrays = {column.name: column.to_numpy() for column in rows.drop(rewards)}
    for name in arrays.keys() - {"row", "episode"}:
        arrays[name] = arrays[name].astype(narrowest_type(int(np.abs(arrays[name]).max())))
    if rewards:
        arrays["rewards"] = rows.select(rewards).to_numpy(order="fortran")
    return arrays
