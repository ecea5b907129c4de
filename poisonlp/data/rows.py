"""One pass over a table, which turns each row into numbers and gathers the labels.

The coded rows are split into parts of whole episodes. There is one part, unless the log is streamed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from poisonlp.arrays import Ints
from poisonlp.data.filters import Condition, conditions
from poisonlp.data.layout import MAX_PLAYERS, Layout, Reading, split
from poisonlp.data.overlap import overlapped
from poisonlp.data.spool import Spool
from poisonlp.data.table import ROW, Table, listing
from poisonlp.data.values import JOINER, Numbers, Vocabulary, in_order, key, whole_numbers
from poisonlp.errors import InputError

STREAM_ROWS = 20_000_000
PART_ROWS = 2_000_000
START = "start"

SizeCheck = Callable[[tuple[int, ...]], None]
"""Refuses a model of shape (H, S, A_1, ..., A_n) if it is too large."""


@dataclass(frozen=True)
class Names:
    """A log's labels. The first `visited` states are played in; the rest appear only as next states."""

    first_step: int
    states: tuple[str, ...]
    visited: int
    players: tuple[str, ...]
    actions: tuple[tuple[str, ...], ...]

    @property
    def joint_actions(self) -> int:
        return math.prod(map(len, self.actions))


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
    truncated, and action0, reward0, lock0 and so on, each where the log has it. As arrays, the rewards
    are joined into one, (rows, columns).
    """

    def __init__(self, table: Table, layout: Layout, reading: Reading, check_size: SizeCheck) -> None:
        self.table, self.layout, self.reading, self.check_size = table, layout, reading, check_size
        self.numbers = Numbers(table, layout.rewards, reading.decimal)
        self.states, self.players, self.flags = Vocabulary(), Vocabulary(), Vocabulary()
        self.actions = [Vocabulary() for _ in layout.actions]
        self.first_steps: list[int] = []
        self.visited: set[int] = set()
        self.moves: set[tuple[int, int]] = set()

    def run(self) -> tuple[Spool, Coding]:
        table, reading = self.table, self.reading
        filters = [Condition(text, table, reading.decimal) for text in conditions(reading.where)]
        stream = table.exceeds(STREAM_ROWS) if reading.stream is None else reading.stream
        spool, parts = Spool(stream), math.ceil(table.height / PART_ROWS) if stream else 1

        def code(batch: pl.DataFrame) -> dict[int, dict[str, Any]]:
            for condition in filters:
                batch = condition.keep(batch)
            return self._deal(self._code(batch), parts) if len(batch) else {}

        batches = table.batches([*self.layout.used, *(condition.column for condition in filters)])
        for dealt in overlapped(code, batches):
            for part, rows in dealt.items():
                spool.append(part, rows)
        if not spool.numbers():
            cause = f"no row meets {listing(conditions(reading.where))}" if filters else "there are no rows"
            raise InputError(f"{table.name}: {cause}" + ("" if filters else "; the log is empty"))
        return spool, self._coding()

    def _deal(self, rows: pl.DataFrame, parts: int) -> dict[int, dict[str, Any]]:
        if parts == 1 or (not self.layout.episode and self.layout.step):
            return {0: _arrays(rows)}
        part = pl.col("episode") % parts if self.layout.episode else pl.col("row") // PART_ROWS
        groups = rows.with_columns(part=part).partition_by("part", as_dict=True, include_key=False)
        return {number: _arrays(group) for (number,), group in groups.items()}

    def _code(self, batch: pl.DataFrame) -> pl.DataFrame:
        table, layout = self.table, self.layout
        labelled = {
            "state": (self.states, layout.state),
            "next_state": (self.states, layout.next_state),
            "player": (self.players, layout.player),
            "terminated": (self.flags, layout.terminated),
            "truncated": (self.flags, layout.truncated),
            **{f"action{i}": (self.actions[i], [column]) for i, column in enumerate(layout.actions)},
            **{f"lock{i}": (self.flags, [column]) for i, column in enumerate(layout.lock_rows)},
        }
        columns = {
            name: words.code(key(table, source)) for name, (words, source) in labelled.items() if source
        }
        if layout.episode:
            parts = [self._episode_part(column) for column in layout.episode]
            hashes = parts[0].hash() if len(parts) == 1 else pl.struct(parts).hash()
            columns["episode"] = pl.when(pl.all_horizontal(part.is_not_null() for part in parts)).then(hashes)
        rows = batch.select(row=ROW, **columns).with_columns(
            *(self.numbers(batch[column]).alias(f"reward{i}") for i, column in enumerate(layout.rewards)),
            *(whole_numbers(batch[column]).alias("step") for column in layout.step),
        )
        if layout.episode and rows["episode"].has_nulls():
            row = rows["row"].filter(rows["episode"].is_null())[0]
            raise table.fault(row, min(layout.episode, key=lambda column: table.cell(row, column)), "")
        if layout.step:
            if (bad := rows["step"].is_null() | (rows["step"].abs() > 2**53)).any():
                raise table.fault(rows["row"].filter(bad)[0], layout.step[0], "but a step is a whole number")
            self.first_steps.append(rows.select(pl.min("step")).item())
        if layout.next_state:
            self.visited.update(rows["state"].unique())
        self._check_size()
        if layout.player:
            self.moves.update(rows.select("player", "action0").unique().iter_rows())
        return rows

    def _episode_part(self, column: str) -> pl.Expr:
        if self.table.schema[column].is_integer():
            return pl.selectors.by_name(column).as_expr()
        text = self.table.text(column).str.strip_chars()
        return pl.when(text != "").then(text)

    def _check_size(self) -> None:
        """After each batch, so that a column of ids is refused before the whole file is read."""
        if len(self.players) > MAX_PLAYERS:
            raise InputError(
                f"{self.table.name}: column {self.layout.player[0]} names more than {MAX_PLAYERS} players; "
                "--player is the seat in the game, not the person (--player '' reads one player)"
            )
        skipped = len(split(self.reading.skip_actions))
        sizes = [len(self.states), *(len(words) - skipped for words in self.actions)]
        self.check_size((1, *(max(size, 1) for size in sizes)))

    def _coding(self) -> Coding:
        layout = self.layout
        players = layout.players or tuple(self._labels(self.players.texts(), layout.player))
        seats = self.players.positions(players)
        words, columns = self.actions, layout.actions
        seen = [vocabulary.texts() for vocabulary in words]
        if layout.player:
            moves = [(seats[player], seen[0][action]) for player, action in self.moves]
            seen = [[action for player, action in moves if player == seat] for seat in range(len(players))]
            words, columns = words * len(players), columns * len(players)
        skipped = set(split(self.reading.skip_actions))
        actions = tuple(
            tuple(self._labels([text for text in texts if text not in skipped], [column]))
            for texts, column in zip(seen, columns, strict=True)
        )
        self.check_size((1, 1, *map(len, actions)))
        states, visited = self._states(actions)
        return Coding(
            self.table,
            layout,
            self.reading,
            Names(min(self.first_steps, default=0), tuple(states), visited, players, actions),
            self.states.positions(states),
            seats,
            [vocabulary.positions(labels) for vocabulary, labels in zip(words, actions, strict=True)],
            self.flags.flags(),
        )

    def _states(self, actions: Sequence[Sequence[str]]) -> tuple[list[str], int]:
        if self.reading.state_from:
            sizes = tuple(map(len, actions))
            self.check_size((1, math.prod(sizes) + 1, *sizes))
            return [START, *map(JOINER.join, product(*actions))], math.prod(sizes) + 1
        if not self.layout.state:
            return ["0"], 1
        texts = self.states.texts()
        played = self._labels([texts[code] for code in self.visited] or texts, self.layout.state)
        return [*played, *in_order(list(set(texts) - {"", *played}))], len(played)

    def _labels(self, texts: Sequence[str], columns: Sequence[str]) -> list[str]:
        labels = set(texts) - {""}
        if not labels:
            raise InputError(f"{self.table.name}: column {listing(columns)} is blank or skipped in every row")
        declared = self.table.schema[columns[0]]
        if len(columns) == 1 and isinstance(declared, pl.Enum):
            return [
                label for label in dict.fromkeys(declared.categories.str.strip_chars()) if label in labels
            ]
        return in_order(list(labels))


def _arrays(rows: pl.DataFrame) -> dict[str, Any]:
    """Each as narrow as its values allow, since fresh memory costs more time than the arithmetic does."""
    rewards = [name for name in rows.columns if name.startswith("reward")]
    arrays = {column.name: column.to_numpy() for column in rows.drop(rewards)}
    for name in arrays.keys() - {"row", "episode"}:
        arrays[name] = arrays[name].astype(np.min_scalar_type(-int(np.abs(arrays[name]).max()) - 1))
    return arrays | ({"rewards": rows.select(rewards).to_numpy(order="fortran")} if rewards else {})
