"""The coverage map: every cell's count against the count that the theorem asks for."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.explain.coverage import Coverage
from poisonlp.markov.model.model import Model
from poisonlp.report.figures import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More rows or columns than this would be thinner than a pixel.
MOST_ROWS, MOST_COLUMNS = 400, 720
_CELLS_AT_ONCE = 1 << 18
EMPTY, IMPOSSIBLE = "#1b1b1b", "#d9d9d9"


@dataclass(frozen=True)
class _Axis:
    """place: where some cells lie on it."""

    name: str
    size: int
    label: Callable[[int], str]
    place: Callable[[Ints], Ints]


def coverage_map(model: Model, coverage: Coverage) -> "Figure":
    """A picture of how often each cell was played.

    Where cells outnumber pixels, a patch shows its least count, so that no hole is lost.

    Parameters
    ----------
    model : the model whose cells are drawn.
    coverage : that of a check or an audit on it, which gives the count that is needed.
    """
    figure = new_figure(9, 5)
    from matplotlib import colormaps
    from matplotlib.colors import LogNorm, to_rgba
    from matplotlib.patches import Patch

    rows, columns = _arrange(_axes(model))
    counts = model.statistics.counts
    shown = _least_counts(model, rows, columns)
    height, width = _size(rows), _size(columns)
    figure.set_size_inches(np.clip(3.5 + 0.7 * width, 6, 10), np.clip(2.2 + 0.45 * height, 3.6, 7.5))
    seen, needed = counts[counts > 0], coverage.required_count
    least, most = (seen.min(), seen.max()) if seen.size else (1, 1)
    if needed:
        reach = max(needed / least, most / needed, 2)
        colours = colormaps["RdBu"]
        norm = LogNorm(needed / reach**1.25, needed * reach**1.25)
    else:
        colours, norm = colormaps["Blues"], LogNorm(least / 2, most * 2)
    pixels = colours(norm(np.clip(shown, norm.vmin, norm.vmax)))
    pixels[shown == 0], pixels[shown == np.inf] = to_rgba(EMPTY), to_rgba(IMPOSSIBLE)
    axes = figure.subplots()
    axes.imshow(pixels, extent=(0, width, height, 0), aspect="auto", interpolation="nearest")
    _mark(axes.yaxis, rows, axes.axhline, room=30)
    _mark(axes.xaxis, columns, axes.axvline, room=20)
    if sum(len(label.get_text()) + 2 for label in axes.get_xticklabels()) > 9 * figure.get_figwidth():
        axes.tick_params("x", labelrotation=90)
    if height <= 24 and width <= 20:
        for (row, column), count in np.ndenumerate(shown):
            ink = "white" if pixels[row, column, :3].mean() < 0.5 else "black"
            axes.text(
                column + 0.5, row + 0.5, _count_text(count), ha="center", va="center", color=ink, size=8
            )

    _scale(figure, axes, colours, norm, (least, most), needed)
    keys = ((0, EMPTY, "never played"), (np.inf, IMPOSSIBLE, "no such cell"))
    if patches := [Patch(color=colour, label=text) for value, colour, text in keys if (shown == value).any()]:
        figure.legend(handles=patches, loc="outside lower center", ncols=2, frameon=False)
    pooled = "" if shown.shape == (height, width) else "\neach patch shows the least count of its cells"
    figure.suptitle(_headline(coverage) + pooled, size=11)
    return figure


def _count_text(count: float) -> str:
    if count == np.inf:
        return ""
    return f"{count:,.0f}" if count < 1e4 else f"{count / 1e3:,.0f}k"


def _headline(coverage: Coverage) -> str:
    facts = f"{coverage.cells:,} cells, {coverage.empty_cells:,} never played"
    if not coverage.required_count:
        return facts
    return f"{facts}, {coverage.short_cells:,} below the theorem's {coverage.required_count:,} plays"


def _axes(model: Model) -> list[_Axis]:
    labels, cells = model.labels, model.cells

    def along(axis: int, name: str, names: Sequence[object]) -> _Axis:
        return _Axis(name, len(names), lambda place: str(names[place]), partial(cells.coordinate, axis))

    def moves(among: Ints) -> Ints:
        """The others wait, which is their last action."""
        return np.min([cells.coordinate(2 + player, among) for player in range(cells.players)], axis=0)

    if model.shape[:2] == (1, 1) and cells.players == 2:
        return [
            along(2 + seat, f"action of player {labels.players[seat]}", labels.actions[seat])
            for seat in (0, 1)
        ]
    size = math.prod(model.action_counts)
    if model.turn_based:
        action = replace(along(2, "move", labels.actions[0]), place=moves)
    elif cells.players == 1:
        action = along(2, "action", labels.actions[0])
    else:
        action = _Axis(
            "joint action",
            size,
            lambda joint: ",".join(model.cell(joint).actions),
            lambda among: cells.grid_numbers(among) % size,
        )
    return [along(0, "step", labels.steps), along(1, "state", labels.states), action]


def _arrange(axes: list[_Axis]) -> tuple[list[_Axis], list[_Axis]]:
    """Share the axes out between rows and columns, so that cells come out nearest to square."""
    if len(axes) == 2:
        return axes[:1], axes[1:]

    def skew(layout: tuple[tuple[int, ...], tuple[int, ...]]) -> float:
        height, width = (math.prod(axes[axis].size for axis in side) for side in layout)
        return abs(math.log(width / height / 1.5))

    layouts = ((1, 2), (0,)), ((1,), (0, 2)), ((0, 1), (2,)), ((2,), (0, 1))
    rows, columns = (
        [axes[axis] for axis in side if axes[axis].size > 1] or [axes[side[-1]]]
        for side in min(layouts, key=skew)
    )
    return rows, columns


def _size(axes: list[_Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def _patches(axes: list[_Axis], cells: Ints, patches: int) -> Ints:
    """Each of these cells' patch, along one side of the picture."""
    places = np.ravel_multi_index([axis.place(cells) for axis in axes], [axis.size for axis in axes])
    return np.minimum((places * (patches / _size(axes))).astype(np.int64), patches - 1)


def _least_counts(model: Model, rows: list[_Axis], columns: list[_Axis]) -> Floats:
    """By patch, over the cells that exist; infinite where none does."""
    height, width = min(_size(rows), MOST_ROWS), min(_size(columns), MOST_COLUMNS)
    least = np.full(height * width, np.inf)
    for first in range(0, len(model.cells), _CELLS_AT_ONCE):
        cells = np.arange(first, min(first + _CELLS_AT_ONCE, len(model.cells)))
        patches = _patches(rows, cells, height) * width + _patches(columns, cells, width)
        np.minimum.at(least, patches, model.visits[cells].astype(float))
    return least.reshape(height, width)


def _mark(ruler: Any, axes: list[_Axis], line: Callable[..., Any], room: int) -> None:
    """Label every row if there is `room`, else some of the outer axis's groups."""
    outer, inner = axes[0], _size(axes[1:])
    if outer.size * inner <= room:
        places = itertools.product(*(range(axis.size) for axis in axes))
        texts = [
            " · ".join(literal(axis.label(at), 20) for axis, at in zip(axes, place, strict=True))
            for place in places
        ]
        ruler.set_ticks(np.arange(len(texts)) + 0.5, texts)
        ruler.set_label_text(literal(" · ".join(axis.name for axis in axes)))
    else:
        groups = range(0, outer.size, math.ceil(outer.size / room))
        ruler.set_ticks(
            (np.array(groups) + 0.5) * inner, [literal(outer.label(group), 20) for group in groups]
        )
        within = (f", then {axis.name} ({axis.label(0)} to {axis.label(axis.size - 1)})" for axis in axes[1:])
        ruler.set_label_text(literal(outer.name + "".join(within), 80))
    if outer.size <= 40:
        for group in range(1, outer.size):
            line(group * inner, color="white", linewidth=1.2)
    ruler.set_tick_params(length=0, labelsize=9)


def _scale(
    figure: "Figure", axes: Any, colours: Any, norm: Any, span: tuple[float, float], needed: Any
) -> None:
    from matplotlib.cm import ScalarMappable

    bar = figure.colorbar(ScalarMappable(norm, colours), ax=axes, label="plays in the cell", aspect=25)
    ticks = {needed: f"{needed:,} needed"} if needed else {}
    for count in (*span, *10.0 ** np.arange(10)):
        if norm.vmin <= count <= norm.vmax and all(abs(norm(count) - norm(tick)) > 0.07 for tick in ticks):
            ticks[count] = f"{count:,.0f}"
    bar.set_ticks(list(ticks), labels=list(ticks.values()))
    bar.minorticks_off()
