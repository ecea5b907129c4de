"""What looks like a mistake in a log that is nonetheless valid."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from poisonlp.checks import listing
from poisonlp.data.layout import Layout
from poisonlp.data.table import Table, fold
from poisonlp.data.turns import WAIT
from poisonlp.logs.record import Record
from poisonlp.markov.model.limits import MAX_CELLS, MAX_GRID, require_grid

_NO_MOVE = {"none", "null", "nan", "na", "n/a", "#n/a", "timeout", "missing", "invalid", "-", "?", "-1"}
_MOST_RARE_ACTIONS = 3
# An action is rare below this share of the usual count. One that is named like no move is suspected sooner.
_RARE, _RARE_NO_MOVE = 1 / 50, 1 / 4
# Among so few actions, the median count may itself be a rare one's.
_FEW_ACTIONS = 4
_MANY_VALUES = 100
_LOOKALIKES = {
    "state": ("is the state", r"states|obs|observations?|(current|cur)_(state|obs)"),
    "next_state": ("is the next state", r"(next|new)_?(states?|obs|observations?)"),
    "episode": ("names the episode", r"episodes|(episode|eps?|traj|trajectory)_(id|index|idx|number)"),
    "done": (
        "flags an episode's end",
        r"(.+_)?(done|terminated|terminal|truncated|game_over|episode_end)(_.+)?",
    ),
}


def size_hint(table: Table, layout: Layout, shape: tuple[int, ...]) -> str:
    """Name the column behind the longest axis."""
    axis = int(np.argmax(shape))
    if axis == 0:
        return f"; {table.name} has very long episodes: use --window, --pool or --discount"
    columns = layout.state if axis == 1 else [layout.actions[(axis - 2) % len(layout.actions)]]
    if not columns:
        return f"; {table.name} has too many joint actions for them to be states"
    return (
        f"; in {table.name}, column {listing(columns)} has at least {shape[axis]:,} values. "
        "If it is continuous or an id, bin it or name another column"
    )


def require_fit(table: Table, layout: Layout, shape: tuple[int, ...], sparse: bool = False) -> None:
    """A `sparse` model has only some of the grid's cells, which it counts itself."""
    hint = "" if sparse else ". Or count only the cells that were seen, with --available seen"
    require_grid(shape, MAX_GRID if sparse else MAX_CELLS, size_hint(table, layout, shape) + hint)


def suspects(log: Record, conflicts: int) -> Iterator[str]:
    if not log.exact:
        yield from islice(_rare_actions(log), _MOST_RARE_ACTIONS)
        yield from _columns_like_ids(log)
    yield from _unread_columns(log)
    if conflicts:
        yield (
            f"{log.table.name}: in {conflicts:,} plays {listing(log.layout.next_state)} is not the state of "
            "the episode's next row; it is used as given"
        )


def _columns_like_ids(log: Record) -> Iterator[str]:
    sizes = {listing(log.layout.state): log.names.visited} if log.layout.state else {}
    sizes |= zip(log.layout.actions, map(len, log.names.actions), strict=False)
    for column, size in sizes.items():
        if size > max(_MANY_VALUES, log.plays / 2):
            yield (
                f"{log.table.name}: column {column} has {size:,} values in {log.plays:,} plays, so most "
                "cells are unvisited; if it is continuous or an id, bin it or name another column"
            )


def _unread_columns(log: Record) -> Iterator[str]:
    """Columns with a name that other libraries give to a role which this log leaves empty."""
    layout, reading = log.layout, log.reading
    filled = {role for role in _LOOKALIKES if getattr(layout, role) or reading.get(role) is not None}
    if layout.flags or reading["pool"]:
        filled.add("done")
    if reading["state_from"]:
        filled.add("state")
    if reading["pool"] or not layout.state:
        filled.add("next_state")
    unread = [column for column in log.table.schema if column not in layout.used]
    for role, (meaning, pattern) in _LOOKALIKES.items():
        columns = [column for column in unread if re.fullmatch(pattern, fold(column))]
        if columns and role not in filled:
            yield (
                f"{log.table.name}: column {listing(columns)} is not read; if it {meaning}, "
                f"give --{role.replace('_', '-')} {columns[0]!r}"
            )


def _rare_actions(log: Record) -> Iterator[str]:
    names = log.names
    tallies = pl.concat(pl.Series(plays.joint).value_counts() for plays in log.parts)
    joints, repeats = (column.to_numpy() for column in tallies)
    for seat, (player, labels) in enumerate(zip(names.players, names.actions, strict=True)):
        counts = np.bincount(names.action_of(seat, joints), repeats, len(labels))
        if log.layout.turn_based:
            counts = counts[: labels.index(WAIT)]
        usual = counts.max() if len(counts) <= _FEW_ACTIONS else np.median(counts)
        for action in np.argsort(counts, kind="stable")[:_MOST_RARE_ACTIONS].tolist():
            label, count = labels[action], int(counts[action])
            share = _RARE_NO_MOVE if label.lower() in _NO_MOVE else _RARE
            if 0 < count < share * usual:
                yield (
                    f"{_first_place(log, seat, action)}: player {player} plays {label!r} in only {count:,} "
                    f"of {log.plays:,} plays, and so rare an action can make every target infeasible. "
                    f"If it is a timeout or a typo, leave those plays out with --skip-actions {label!r}"
                )


def _first_place(log: Record, seat: int, action: int) -> str:
    play = log.first_play(lambda plays: log.names.action_of(seat, plays.joint) == action)
    assert play is not None
    return log.place(play, seat)
