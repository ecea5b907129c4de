"""Coded rows to plays: one joint action in one state, with its rewards and what followed it."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Self

import numpy as np
import polars as pl

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.checks import MAX_REWARD
from poisonlp.data.layout import FLAGS, MAX_PLAYERS, cut_by_flags
from poisonlp.data.overlap import overlapped
from poisonlp.data.rows import Coding, Columns, gather
from poisonlp.data.turns import WAIT, Openings
from poisonlp.data.values import BLANK, index_type
from poisonlp.errors import InputError

_SEAT_HINT = "--player is the seat in the game, not the participant"


class End(IntEnum):
    """UNSAID: the episode stops, and no column says why. In a log with a `done` flag, it is a flagged end."""

    GOES_ON = 0
    TERMINATED = 1
    TRUNCATED = 2
    UNSAID = 3


@dataclass(frozen=True, eq=False)
class Plays:
    """Whole episodes, in the order of the table. Every array has one entry for each play.

    rows: (plays, 1) in a wide or turn-based log, (plays, n) in a long one.
    steps: from 0. joint: the joint action's number, in C order. following: the next state, or BLANK.
    rewards: (plays, n). locked: (plays, 1) or (plays, n). Either has no columns if the log has none.
    """

    rows: Ints
    steps: Ints
    states: Ints
    joint: Ints
    following: Ints
    ends: Ints
    rewards: Floats
    locked: Bools

    def __getitem__(self, index: Ints | int) -> Self:
        """As with an array, a single number gives one play, whose fields lack the first axis."""
        return type(self)(*(gather(getattr(self, field.name), index) for field in fields(self)))

    def __len__(self) -> int:
        return len(self.steps)


class Linker:
    """Builds the plays of one part. `skipped`, `conflicts` and `cut` are what a note should mention."""

    def __init__(self, coding: Coding) -> None:
        self.coding, self.table, self.layout = coding, coding.table, coding.layout
        self.skipped = self.conflicts = 0
        self.cut = False
        self.openings = Openings(len(coding.names.states), len(coding.names.players))

    def __call__(self, rows: Columns) -> Plays:
        self._decode(rows)
        self._number_steps(rows)
        order = self._order(rows)
        if order is not None:
            _reorder(rows, order)
        if self.layout.row_per_player:
            self._widen(rows)
        plays = self._link(rows)
        if self.layout.turn_based:
            self._note_openings(rows, plays)
        if order is not None:
            plays = _in_table_order(plays, order)
        if (skipped := (plays.joint < 0) | (plays.states < 0)).any():
            self.skipped += int(skipped.sum())
            plays = plays[np.flatnonzero(~skipped)]
        self._check_rewards(plays)
        return plays

    def _decode(self, rows: Columns) -> None:
        coding, layout = self.coding, self.layout
        for name, meaning, columns in (
            ("state", coding.states, layout.state),
            ("player", coding.players, layout.player),
        ):
            if columns:
                rows[name] = meaning[rows[name]]
                if rows[name].min() < 0:
                    row = rows["row"][rows[name].argmin()]
                    raise self.table.fault(row, self.table.emptiest(row, columns), "")
        locks = {f"lock{index}": column for index, column in enumerate(layout.lock_rows)}
        for name, column in (layout.flags | locks).items():
            rows[name] = coding.flags[rows[name]]
            if rows[name].min() < 0:
                cause = f"but it must be true or false (or 1 or 0){_ignoring(name)}"
                raise self.table.fault(rows["row"][rows[name].argmin()], column, cause)
        if layout.next_state:
            rows["next_state"] = coding.states[rows["next_state"]]

    def _number_steps(self, rows: Columns) -> None:
        """From 0, within episodes that the end flags cut if no column names them."""
        coding, layout = self.coding, self.layout
        seats = ["player"] if layout.row_per_player else []
        if cut_by_flags(layout, coding.reading) and not self._is_one_episode(rows):
            self.cut = True
            flags = pl.DataFrame({name: rows[name] for name in (*layout.flags, *seats)})
            ends = pl.max_horizontal(list(layout.flags)).cast(pl.Int64)
            episodes = ends.cum_sum() - ends
            if seats:
                episodes = episodes.over(seats)
            rows["episode"] = flags.select(episodes.hash()).to_series().to_numpy()
        if layout.step:
            steps = rows["step"]
            if coding.names.first_step:
                steps = steps - np.int64(coding.names.first_step)
            # A long log's sort key is the step times the number of players.
            rows["step"] = steps.astype(index_type((int(steps.max()) + 1) * MAX_PLAYERS))
        elif "episode" in rows:
            # Without steps, the order of the rows is all there is.
            keys = pl.DataFrame({name: rows[name] for name in ("episode", *seats)})
            rows["step"] = keys.select(pl.int_range(pl.len()).over(keys.columns)).to_series().to_numpy()

    def _is_one_episode(self, rows: Columns) -> bool:
        """Steps that never repeat already order the rows, wherever the flagged one stands."""
        if not self.layout.step:
            return False
        rows_per_step = len(self.coding.names.players) if self.layout.row_per_player else 1
        return pl.Series(rows["step"]).n_unique() * rows_per_step >= len(rows["step"])

    def _order(self, rows: Columns) -> Ints | None:
        """How to sort by episode, step and player, or None if the rows are as good as sorted."""
        if "step" not in rows or not (self._sequential or "episode" in rows or self.layout.row_per_player):
            return None
        step = rows["step"]
        if self.layout.row_per_player:
            step = step * len(self.coding.names.players) + rows["player"]
        if _is_grouped(rows, step):
            return None
        if "episode" not in rows:
            return np.argsort(step)
        # One key sorts several times faster than two. The hashes leave ample room between them for steps.
        return np.argsort((rows["episode"] >> 1) + step.astype(np.uint64))

    @property
    def _sequential(self) -> bool:
        return not self.coding.reading["pool"] or bool(self.coding.reading["state_from"])

    def _widen(self, rows: Columns) -> None:
        """From a row for each player to a row for each play."""
        players, table = self.coding.names.players, self.table
        self._require_full_plays(rows, rows.pop("player"))
        for name in list(rows):
            values = rows.pop(name).reshape(-1, len(players))
            if name in ("row", "rewards"):
                rows[name] = values
            elif name in ("action0", "lock0"):
                rows |= {f"{name[:-1]}{seat}": values[:, seat] for seat in range(len(players))}
            elif name not in ("episode", "step") and (differs := values != values[:, :1]).any():
                play, seat = np.argwhere(differs)[0]
                origins = rows["row"][play]
                raise InputError(
                    f"{table.place(origins[seat])}: {', '.join(getattr(self.layout, name))} differs "
                    f"from row {table.row_number(origins[0])} of the same play, but players share it"
                )
            else:
                rows[name] = values[:, 0]

    def _require_full_plays(self, rows: Columns, seats: Ints) -> None:
        """Each play must have exactly one row for each player."""
        players, table = self.coding.names.players, self.table
        starts = _starts(rows)
        starts[1:] |= rows["step"][1:] != rows["step"][:-1]
        if (again := ~starts[1:] & (seats[1:] == seats[:-1])).any():
            first, second = sorted(rows["row"][again.argmax() :][:2])
            raise InputError(
                f"{table.place(second)}: player {players[seats[again.argmax()]]} already has row "
                f"{table.row_number(first)} in {self._describe(second)}; --episode must single out one game, "
                f"and {_SEAT_HINT}"
            )
        firsts = np.flatnonzero(starts)
        if (sizes := np.diff(firsts, append=len(seats))).min() < len(players):
            start = firsts[sizes.argmin()]
            absent = min(set(range(len(players))) - set(seats[start : start + sizes.min()]))
            row = rows["row"][start]
            raise InputError(
                f"{table.place(row)}: {self._describe(row)} has no row for player {players[absent]}; "
                f"{_SEAT_HINT}. If the players take turns, give --turn-based"
            )

    def _link(self, rows: Columns) -> Plays:
        origins = rows["row"].reshape(len(rows["row"]), -1)
        size = len(origins)
        starts = _starts(rows) if "step" in rows else np.ones(size, bool)
        if self.layout.step:
            self._check_steps(rows["step"], starts, origins[:, 0])
        joint = self._joint(rows, origins)
        states = rows["state"] if "state" in rows else np.zeros(size, np.int8)
        last = np.roll(starts, -1)
        if self.coding.reading["state_from"]:
            following = self.coding.names.state_after(joint)
            states = np.where(starts, 0, np.roll(following, 1))
        else:
            following = np.roll(states, -1)
            following[last] = BLANK
        if (given := rows.get("next_state")) is not None:
            self.conflicts += int(((given >= 0) & ~last & (given != following)).sum())
            following = np.where(given >= 0, given, following)
        pooled = self.coding.reading["pool"] or "step" not in rows
        locks = [rows[name] > 0 for name in rows if name.startswith("lock")]
        return Plays(
            origins,
            np.zeros(size, np.int32) if pooled else rows["step"].astype(np.int32, copy=False),
            states,
            joint,
            following,
            self._ends(rows, last, following, origins[:, 0]),
            rows.get("rewards", np.empty((size, 0))),
            np.stack(locks, axis=1) if locks else np.empty((size, 0), bool),
        )

    def _check_steps(self, steps: Ints, starts: Bools, origins: Ints) -> None:
        if not (self._sequential or self.layout.episode):
            return
        good = np.empty(len(steps), bool)
        if self._sequential:
            np.equal(np.diff(steps), 1, out=good[1:])
            good[starts] = steps[starts] == 0
        else:
            np.not_equal(steps[1:], steps[:-1], out=good[1:])
            good[starts] = True
        if good.all():
            return
        faults = np.flatnonzero(~good)
        play = faults[origins[faults].argmin()]
        row, first = origins[play], self.coding.names.first_step
        place, episode = self.table.place(row), self._describe(row, step=False)
        if not starts[play] and steps[play] == steps[play - 1]:
            earlier, later = sorted(origins[play - 1 : play + 1])
            hint = "" if self.layout.episode else "; name the columns that tell episodes apart with --episode"
            raise InputError(
                f"{self.table.place(later)}: step {int(steps[play]) + first} of {episode} is repeated: "
                f"it is also in row {self.table.row_number(earlier)}{hint}"
            )
        missing = first if starts[play] else first + int(steps[play - 1]) + 1
        raise InputError(
            f"{place}: step {missing} of {episode} is missing before step {int(steps[play]) + first}; "
            f"every episode starts at step {first} and has no gaps, unless --pool ignores the order"
        )

    def _joint(self, rows: Columns, origins: Ints) -> Ints:
        """BLANK where a player made no move."""
        names = self.coding.names
        joint = np.zeros(len(origins), index_type(names.joint_actions))
        idle = np.zeros(len(origins), bool)
        for seat, (meaning, labels) in enumerate(zip(self.coding.actions, names.actions, strict=True)):
            if self.layout.turn_based:
                actions = np.where(rows["player"] == seat, meaning[rows["action0"]], labels.index(WAIT))
            else:
                actions = meaning[rows.pop(f"action{seat}")]
            if actions.min() < 0:
                if self.coding.reading["skip_actions"] is None:
                    row, column = source(origins[actions < 0].min(axis=0), seat, self.layout.actions)
                    hint = "is blank; if that is a missed move, leave such plays out with --skip-actions ''"
                    raise self.table.fault(row, column, "", hint)
                idle |= actions < 0
            joint *= len(labels)
            joint += actions
        joint[idle] = BLANK
        return joint

    def _ends(self, rows: Columns, last: Bools, following: Ints, origins: Ints) -> Ints:
        # Without episodes, a row is a transition of its own, and goes on if it says where to.
        stops = last if "step" in rows else following < 0
        # A column that says "not terminated" or "not done" has said what the stop means.
        said = "terminated" in rows or "done" in rows
        ends = np.where(stops, np.int8(End.TRUNCATED if said else End.UNSAID), np.int8(End.GOES_ON))
        if self.coding.reading["pool"]:
            return ends
        # Beside a flag for one kind of end, `done` marks the other kind. The later entries overrule it.
        done = End.UNSAID
        if "terminated" in rows:
            done = End.TRUNCATED
        elif "truncated" in rows:
            done = End.TERMINATED
        for name, end in (("done", done), ("truncated", End.TRUNCATED), ("terminated", End.TERMINATED)):
            if name in rows:
                flagged = rows[name] > 0
                if (early := flagged & ~last).any():
                    raise self.table.fault(
                        origins[early.argmax()], self.layout.flags[name], self._goes_on(name)
                    )
                ends[flagged] = end
        return ends

    def _goes_on(self, flag: str) -> str:
        if self.layout.episode:
            return f"but the episode goes on{_ignoring(flag)}"
        return "but the episode goes on; if the steps count through all episodes, ignore them with --step ''"

    def _note_openings(self, rows: Columns, plays: Plays) -> None:
        if "step" in rows:
            self.openings.add_first_moves(rows["player"][rows["step"] == 0])
        elif self.layout.next_state:
            entered = plays.following[(plays.ends == End.GOES_ON) & (plays.following >= 0)]
            self.openings.add_transitions(plays.states, rows["player"], entered)

    def _check_rewards(self, plays: Plays) -> None:
        rewards = plays.rewards
        if not -MAX_REWARD <= rewards.min(initial=0) <= rewards.max(initial=0) <= MAX_REWARD:
            play, seat = np.argwhere(~(np.abs(rewards) <= MAX_REWARD))[0]
            row, column = source(plays.rows[play], seat, self.layout.rewards)
            limit = f" within ±{MAX_REWARD:g}" if np.isfinite(rewards[play, seat]) else ""
            blank = "is blank or NaN, but a reward is a finite number"
            raise self.table.fault(row, column, f"but a reward is a finite number{limit}", blank)

    def _describe(self, row: int, step: bool = True) -> str:
        if self.layout.episode:
            parts = (self.table.cell(row, column) for column in self.layout.episode)
            text = f"episode {','.join(parts)}"
        else:
            text = "its episode" if self.layout.flags else "the log"
        if step and self.layout.step:
            return f"step {self.table.cell(row, self.layout.step[0])} of {text}"
        return text


def source(origin: Ints, seat: int, columns: tuple[str, ...]) -> tuple[int, str]:
    """The row and column that hold one player's part of a play."""
    return origin[seat % len(origin)], columns[seat % len(columns)]


def _ignoring(role: str) -> str:
    return f"; --{role} '' ignores the column" if role in FLAGS else ""


def _reorder(rows: Columns, order: Ints) -> None:
    """In place and a column at a time, so that the rows are never held twice."""
    names = list(rows)
    columns = list(overlapped(lambda name: gather(rows.pop(name), order), names))
    rows.update(zip(names, columns, strict=True))


def _in_table_order(plays: Plays, order: Ints) -> Plays:
    """Undo the sort of the rows. A play stands where its first player's row stood."""
    places = np.full(len(order), -1)
    places[order.reshape(len(plays), -1)[:, 0]] = np.arange(len(plays))
    return plays[places[places >= 0]]


def _is_grouped(rows: Columns, keys: Ints) -> bool:
    """Whether each episode's rows stand together, in the order of these keys."""
    starts = _starts(rows)
    if not (starts[1:] | (keys[1:] >= keys[:-1])).all():
        return False
    if "episode" not in rows:
        return True
    episodes = np.sort(rows["episode"][starts])
    return bool((episodes[1:] != episodes[:-1]).all())


def _starts(rows: Columns) -> Bools:
    """Where an episode starts. Without an episode column, the log is one episode."""
    starts = np.zeros(len(rows["row"]), bool)
    if "episode" in rows:
        np.not_equal(rows["episode"][1:], rows["episode"][:-1], out=starts[1:])
    starts[0] = True
    return starts
